"""Listing the files in a user's directory."""

import os
from collections.abc import Iterator
from pathlib import Path

from mogao.errors import MogaoError

HIDDEN_PREFIXES = (".", "~$")  # Office's lock files start with ~$
SYSTEM_NAMES = {"thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin", "system volume information"}
WORKSPACE_MARKER = Path("stages", "crawl.py")  # a directory with this file is a workspace


def list_files(directory: Path) -> list[Path]:
    """Return every visible file below `directory`, sorted. Workspaces inside it are skipped."""
    if not directory.is_dir():
        raise MogaoError(f"There is no directory {directory}.")
    return sorted(_walk_directory(directory, {directory.resolve()}))


def get_relative_name(file: Path, directory: Path) -> str:
    """Return the POSIX path of `file` from `directory`. Bytes that are not UTF-8, as in old archives, are escaped."""
    return os.fsencode(file.relative_to(directory).as_posix()).decode(errors="backslashreplace")


def require_path(path: Path, setting: str) -> None:
    """Raise `MogaoError` if `path`, the value of the param `setting`, does not exist."""
    if not path.exists():
        raise MogaoError(f"params.yaml: {setting}: {path} does not exist.")


def _walk_directory(directory: Path, visited: set[Path]) -> Iterator[Path]:
    for entry in sorted(directory.iterdir()):
        if entry.name.startswith(HIDDEN_PREFIXES) or entry.name.lower() in SYSTEM_NAMES:
            continue
        if entry.is_file():
            yield entry
        elif entry.is_dir() and entry.resolve() not in visited and not (entry / WORKSPACE_MARKER).exists():
            visited.add(entry.resolve())  # symbolic links may form a cycle
            yield from _walk_directory(entry, visited)
