"""The lock that lets one mogao process at a time change a workspace."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from mogao.errors import MogaoError
from mogao.execution.console import log_message
from mogao.storage.files import is_process_running
from mogao.workspace.paths import WorkspacePaths


@contextmanager
def lock_workspace(paths: WorkspacePaths, *, wait: bool = True) -> Iterator[None]:
    """Hold the workspace's reentrant lock. If another process has it, wait, or without `wait` raise `MogaoError`."""
    lock = FileLock(paths.run_lock_file.resolve(), is_singleton=True)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        if not wait:
            raise MogaoError("Another run is using this workspace. Try again when it has ended.") from None
        log_message("Another run is using this workspace. Waiting for it to end.")
        lock.acquire()
    try:
        _remove_stale_dvc_claims(paths)
        yield
    finally:
        lock.release()


def _remove_stale_dvc_claims(paths: WorkspacePaths) -> None:
    """DVC honours a killed run's claims until its process is reaped, and fails on a half-written list."""
    claims_file = paths.dvc_claims_file
    if claims_file.exists():
        process_ids = map(int, re.findall(r'"pid": (\d+)', claims_file.read_text()))
        if not any(map(is_process_running, process_ids)):
            claims_file.unlink()
