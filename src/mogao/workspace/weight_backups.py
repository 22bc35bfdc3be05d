"""Hard-linked copies of finished runs. DVC deletes a run's directory before it retrains the run."""

import shutil
from pathlib import Path

from mogao.runs.run_directory import LIVE_DIRECTORY, SETTINGS_FILE, WEIGHTS_FILE
from mogao.storage.files import link_or_copy, write_atomically
from mogao.storage.hashing import hash_files
from mogao.workspace.paths import WorkspacePaths

HASH_LENGTH = 12  # hexadecimal digits of the weights' SHA-256, as the report shows them


def list_finished_runs(paths: WorkspacePaths) -> list[Path]:
    """Return the directories in models/ that hold finished weights. The settings file is written last."""
    directories = sorted(file.parent for file in paths.models.glob(f"*/*/{WEIGHTS_FILE}"))
    return [directory for directory in directories if (directory / SETTINGS_FILE).is_file()]


def back_up_finished_runs(paths: WorkspacePaths) -> None:
    """Keep each finished run in .mogao/weights/COLLECTION/RUN/HASH. mogao never deletes these copies."""
    directories = list_finished_runs(paths)
    hashes = hash_files([directory / WEIGHTS_FILE for directory in directories], paths.cache)
    for directory, sha256 in zip(directories, hashes, strict=True):
        backup = paths.weight_backups / directory.relative_to(paths.models) / sha256[:HASH_LENGTH]
        if not backup.exists():
            with write_atomically(backup) as temporary:
                shutil.copytree(
                    directory, temporary, copy_function=_link_file, ignore=shutil.ignore_patterns(LIVE_DIRECTORY)
                )
        backup.touch()  # marks it as the run's latest weights


def find_latest_backup(paths: WorkspacePaths, collection: str, run_name: str) -> Path | None:
    """Return the copy of the weights that the run had last, relative to the workspace."""
    backups = (paths.weight_backups / collection / run_name).glob("[0-9a-f]*")
    latest = max(backups, key=lambda backup: backup.stat().st_mtime_ns, default=None)
    return latest and latest.relative_to(paths.root)


def describe_recovery(backup: Path) -> str:
    """Return the instructions for getting replaced weights back."""
    return f"To get them back, revert the change, or give the run `start_from: {backup.as_posix()}` and `steps: 0`."


def _link_file(source: str, target: str) -> None:
    link_or_copy(Path(source), Path(target))
