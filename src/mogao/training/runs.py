"""Producing a run directory: by training, by copying another run, or with settings only."""

import shutil
from functools import partial
from pathlib import Path

from mogao.errors import MogaoError
from mogao.runs.run_directory import LIVE_DIRECTORY, SETTINGS_FILE, RunSettings, read_settings, write_settings
from mogao.storage.files import write_directory_atomically
from mogao.training.job import TILE_CACHE_SUFFIX, TrainingJob


def train_run(job: TrainingJob) -> None:
    """Write the job's run directory. A baseline or an external model gets one too, so all are evaluated alike."""
    run = job.run
    if not run.has_weights:
        with write_directory_atomically(job.output_directory) as directory:
            write_settings(directory, RunSettings(model=run.model, track=run.track, outside=bool(run.outputs)))
        return
    if run.start_from:
        _check_initial_run(job, run.start_from)
        if not run.has_budget:
            _copy_run(run.start_from, job.output_directory)
            return
    _launch_training(job)


def _copy_run(source_directory: Path, output_directory: Path) -> None:
    with write_directory_atomically(output_directory) as directory:
        shutil.copytree(
            source_directory,
            directory,
            dirs_exist_ok=True,
            copy_function=shutil.copyfile,
            ignore=shutil.ignore_patterns(LIVE_DIRECTORY),
        )


def _launch_training(job: TrainingJob) -> None:
    from mogao.training.distributed import launch_distributed  # torch takes seconds to import
    from mogao.training.loop import train_network

    settings_path = job.output_directory / SETTINGS_FILE
    settings_path.unlink(missing_ok=True)  # it is written last, and marks the run as complete
    try:
        launch_distributed(partial(train_network, job), job.run)
    finally:
        if job.checkpoint_directory:
            for tile_cache in job.checkpoint_directory.glob(f"*{TILE_CACHE_SUFFIX}"):
                shutil.rmtree(tile_cache, ignore_errors=True)
    if job.checkpoint_directory and settings_path.exists():
        shutil.rmtree(job.checkpoint_directory, ignore_errors=True)


def _check_initial_run(job: TrainingJob, start_from: Path) -> None:
    """Raise `MogaoError` unless `start_from` is a trained run that is compatible with the job."""
    if start_from.resolve() == job.output_directory.resolve():
        raise MogaoError(f"start_from: {start_from} is this run's output directory. Copy it, or rename this run.")
    if not start_from.is_dir():
        raise MogaoError(
            f"start_from: there is no directory {start_from}. If it is a run of this workspace, run `mogao run`."
        )
    settings = read_settings(start_from)
    if settings.training is None:
        raise MogaoError(f"start_from: {start_from} is the baseline {settings.model}, which has no weights.")

    if job.run.has_budget:
        _check_same_param(start_from, "width", settings.training.width, job.run.width)
        return
    # The run is copied unchanged, and then evaluated under this run's params.
    _check_same_param(start_from, "model", settings.model, job.run.model)
    _check_same_param(start_from, "track", settings.track, job.run.track)
    if settings.training.extractor:
        _check_same_param(start_from, "extractor", settings.training.extractor, job.extractor_name)


def _check_same_param(start_from: Path, key: str, stored_value: object, run_value: object) -> None:
    if stored_value != run_value:
        raise MogaoError(
            f"start_from: {start_from} has {key}={stored_value}, but this run has {key}={run_value}. "
            f"Set `{key}: {stored_value}` in this run."
        )
