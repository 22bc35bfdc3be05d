"""Exporting one of a workspace's collections."""

from pathlib import Path

from mogao.dataset.shards.export import export_dataset
from mogao.errors import MogaoError
from mogao.evaluation.external_predictions import export_samples
from mogao.evaluation.samples import SampleSet
from mogao.params.base import format_choices
from mogao.storage.files import create_output_directory
from mogao.workspace.dvc_access import run_dvc
from mogao.workspace.locking import lock_workspace
from mogao.workspace.paths import WorkspacePaths
from mogao.workspace.pipeline import run_pipeline
from mogao.workspace.project import read_project
from mogao.workspace.releases import is_release_checked_out


def export_collection(paths: WorkspacePaths, collection: str, output_directory: Path, *, samples: bool = False) -> int:
    """Update the dataset, and export its tiles, or with `samples` its test samples. Return their number."""
    project = read_project(paths)
    if collection not in project.collections:
        raise MogaoError(f"There is no collection {collection!r}. {format_choices(collection, project.collections)}")
    shards = paths.get_shards(collection)
    mask_files = {mask_type: paths.get_masks_file(mask_type) for mask_type in project.masks}
    with lock_workspace(paths):
        if is_release_checked_out(paths):  # whichever mogao built it, a tag is exported as it was, and stays unchanged
            run_dvc(paths, "checkout", "--force", f"shards@{collection}", "masks")
        else:
            run_pipeline(paths, ["dataset"])
        if samples:
            return _export_test_samples(shards, mask_files, project.evaluate.samples_per_bin, output_directory)
        return export_dataset(shards, paths.get_card_file(collection), mask_files, output_directory)


def _export_test_samples(
    shards: Path, mask_files: dict[str, Path], samples_per_bin: int, output_directory: Path
) -> int:
    sample_count = 0
    with create_output_directory(output_directory) as directory:
        for mask_type, mask_file in mask_files.items():
            sample_count += export_samples(SampleSet(shards, mask_file, samples_per_bin), directory / mask_type)
    return sample_count
