"""The evaluate stage."""

from mogao.evaluation.runs import RunEvaluation
from mogao.params.base import read_params
from mogao.params.project import Project
from mogao.workspace.fingerprints import compute_method_digest
from mogao.workspace.paths import WorkspacePaths


def main(paths: WorkspacePaths, collection: str, run_name: str) -> None:
    """Score one run on one collection's test tiles, with each of its mask types."""
    project = read_params(Project)
    run = project.resolved_runs[run_name]
    mask_types = project.list_scored_masks(collection, run_name)
    evaluation = RunEvaluation(
        run,
        paths.get_run(collection, run_name),
        project.lines,
        paths.get_shards(collection),
        project.evaluate,
        cache_directory=paths.cache,
        method_digest=compute_method_digest(paths, run, project.lines),
    )
    if mask_types:
        # Only an image that was inherited from other weights can be a copy of a test image.
        collections = project.collections if run.start_from else []
        evaluation.check_test_leakage([paths.get_assignments_file(name) for name in collections])
    evaluation.write_results(
        {mask_type: paths.get_masks_file(mask_type) for mask_type in mask_types},
        project.evaluate.damaged.get(collection) if mask_types else None,
        output_directory=paths.get_evaluation(collection, run_name),
    )
