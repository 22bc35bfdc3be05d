"""Reading text, and writing files atomically so that a half-written file is never taken for a complete one."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mogao.errors import MogaoError

TEMP_PREFIX = ".partial-"  # a workspace's .dvcignore and .gitignore hide files with this prefix


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, and rename it to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f"{TEMP_PREFIX}{os.getpid()}-{uuid.uuid4().hex}{path.suffix}")
    try:
        yield temporary_path
        if temporary_path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        temporary_path.replace(path)
    finally:
        _remove_path(temporary_path)


@contextmanager
def write_directory_atomically(path: Path) -> Iterator[Path]:
    """Yield an empty temporary directory, which replaces whatever is at `path` if the block succeeds."""
    with write_atomically(path) as temporary_directory:
        temporary_directory.mkdir()
        yield temporary_directory


@contextmanager
def create_output_directory(path: Path) -> Iterator[Path]:
    """Yield the directory to fill for a `path` that the user named. It must be new or empty, so nothing is lost."""
    if not path.exists():
        with write_directory_atomically(path) as temporary_directory:
            yield temporary_directory
    elif path.is_dir() and not any(path.iterdir()):
        yield path  # it may be a shell's working directory, so it must not be replaced
    else:
        raise MogaoError(f"{path} exists and is not an empty directory. Name a new one.")


def write_file(path: Path, content: str | bytes) -> None:
    """Write bytes, or text as UTF-8, atomically. Missing parent directories are created."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content.encode() if isinstance(content, str) else content)


def write_json(path: Path, value: object) -> None:
    """Write indented JSON atomically. NaN and infinity raise `ValueError`."""
    write_file(path, json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def read_text(path: Path) -> str:
    """Read a file that a user or their editor saved as UTF-8, UTF-16 or UTF-32."""
    content = path.read_bytes()
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line_number = content.count(b"\n", 0, error.start) + 1
        raise MogaoError(f"{path}, line {line_number}: this is not UTF-8 text. Save the file again as UTF-8.") from None


def link_or_copy(source: Path, target: Path) -> None:
    """Hard-link one of mogao's own files, or copy it where the file system has no hard links."""
    try:
        os.link(source, target)
    except OSError:
        with write_atomically(target) as temporary_path:
            shutil.copyfile(source, temporary_path)


def remove_stale_temp_files(root: Path, *directories: Path) -> None:
    """Delete what killed processes left half written, directly in `root` and anywhere in `directories`."""
    pattern = f"{TEMP_PREFIX}[0-9]*-*"
    temporary_paths = list(root.glob(pattern))
    for directory in directories:
        temporary_paths += directory.rglob(pattern)
    for path in temporary_paths:
        process_id = int(path.name.removeprefix(TEMP_PREFIX).partition("-")[0])
        if not is_process_running(process_id):
            _remove_path(path)


def is_process_running(process_id: int) -> bool:
    """Return whether the process exists and is not a zombie."""
    import psutil  # seldom needed, so not imported with the module

    try:
        return psutil.Process(process_id).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _remove_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
