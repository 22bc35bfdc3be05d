"""The report stage."""

from mogao.curation.releases import get_active_release
from mogao.curation.votes import read_votes
from mogao.dataset.splitting.summary import read_dataset_summary
from mogao.evaluation.studies import list_studies
from mogao.params.base import read_params
from mogao.params.project import Project
from mogao.report.outline import ReportOutline
from mogao.report.results import CollectionResults, RunResults
from mogao.report.writer import write_report
from mogao.workspace.paths import WorkspacePaths


def main(paths: WorkspacePaths) -> None:
    """Write the report on the collections, runs and mask types that params.yaml lists."""
    project = read_params(Project)
    outline = ReportOutline(
        project,
        [_read_collection(paths, project, collection) for collection in project.collections],
        {mask_type: paths.get_masks_file(mask_type) for mask_type in project.masks},
        list_studies(project, paths.evaluations),
        read_votes(paths.curation),
        get_active_release(paths.curation),
    )
    write_report(outline, paths.reports)


def _read_collection(paths: WorkspacePaths, project: Project, collection: str) -> CollectionResults:
    runs = [
        RunResults(
            run_name,
            params,
            paths.get_run(collection, run_name),
            paths.get_evaluation(collection, run_name),
            project.list_scored_masks(collection, run_name),
        )
        for run_name, params in project.resolved_runs.items()
        if params.uses_collection(collection)
    ]
    return CollectionResults(
        collection, read_dataset_summary(paths.get_split(collection)), paths.get_shards(collection), runs
    )
