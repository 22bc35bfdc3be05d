"""SHA-256 hashes of values, files and directories, as hexadecimal strings."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from mogao.storage.directories import get_relative_name, list_files, require_path


def hash_value(value: object) -> str:
    """Hash the `repr` of `value`. A hash that is stored must be of plain values, so that a rename cannot change it."""
    return hashlib.sha256(repr(value).encode()).hexdigest()


def hash_file(path: Path) -> str:
    """Hash a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_files(files: Sequence[Path], cache_directory: Path | None) -> list[str]:
    """Hash each file in parallel. A file whose size and timestamps are in the cache is not read again."""
    from mogao.execution.parallel import cached_map  # slow to import, and most callers hash a single file

    keys = []
    for file in files:
        status = file.stat()
        # The change time detects an edit that keeps the size and restores the modification time.
        keys.append(f"sha256 {str(file.absolute())!a} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}")
    return list(cached_map(hash_file, files, "Hashing", keys=keys, cache=cache_directory))


def hash_path(path: Path | None, setting: str, cache_directory: Path | None) -> str | None:
    """Hash a file, or a directory's file names and contents. `setting` is the param that names `path`."""
    if path is None:
        return None
    require_path(path, setting)
    files = list_files(path) if path.is_dir() else [path]
    names = [get_relative_name(file, path) for file in files]
    return hash_value(list(zip(names, hash_files(files, cache_directory), strict=True)))
