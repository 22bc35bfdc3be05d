"""The train stage."""

import os

from mogao.execution.console import log_message
from mogao.params.base import read_params
from mogao.params.lines import LineParams
from mogao.params.masks import MaskParams
from mogao.params.runs import RunParams, read_run
from mogao.runs.run_directory import read_settings
from mogao.storage.files import write_file, write_json
from mogao.training.job import TrainingJob
from mogao.training.runs import train_run
from mogao.workspace.fingerprints import compute_checkpoint_name
from mogao.workspace.paths import WorkspacePaths
from mogao.workspace.weight_backups import back_up_finished_runs, describe_recovery, find_latest_backup


def main(paths: WorkspacePaths, collection: str, run_name: str) -> None:
    """Train one run on one collection, and write its validation PSNR for `dvc metrics`."""
    run = read_run(run_name)
    run_directory = paths.get_run(collection, run_name)
    is_main_process = os.environ.get("RANK", "0") == "0"  # torchrun starts this stage once for each GPU
    if is_main_process:
        back_up_finished_runs(paths)  # without DVC, the fingerprint stage has not done so
        if backup := find_latest_backup(paths, collection, run_name):
            log_message(f"This replaces the finished weights of {run_directory}. {describe_recovery(backup)}")

    metrics = {}
    if run.uses_collection(collection):
        train_run(_build_job(paths, collection, run_name, run))
        training = read_settings(run_directory).training if is_main_process else None
        if training and run.has_budget:
            metrics["validation_psnr"] = training.validation_psnr
    else:
        write_file(run_directory / "unused.txt", f"runs.{run_name}.collections leaves out {collection}.\n")
    if is_main_process:
        write_json(paths.get_training_metrics_file(collection, run_name), metrics)


def _build_job(paths: WorkspacePaths, collection: str, run_name: str, run: RunParams) -> TrainingJob:
    lines = read_params(LineParams, "lines")
    masks = read_params(dict[str, MaskParams], "masks")
    return TrainingJob(
        run,
        lines,
        masks,
        paths.get_shards(collection),
        paths.get_run(collection, run_name),
        checkpoint_directory=paths.get_checkpoints(collection, run_name),
        checkpoint_name=compute_checkpoint_name(paths, collection, run, lines, masks) if run.has_weights else "",
        cache_directory=paths.cache,
        use_dvclive="DVC_ROOT" in os.environ,  # DVC sets it; started by hand, the stage needs no DVC
    )
