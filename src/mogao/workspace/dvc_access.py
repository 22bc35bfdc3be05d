"""Calling DVC: its commands in a subprocess, its graph in this process, and its lock file."""

import io
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from mogao.errors import MogaoError
from mogao.params.base import parse_yaml
from mogao.storage.files import read_text, write_file
from mogao.workspace.paths import WorkspacePaths

type Logger = Callable[[str], object]
type DvcLock = dict[str, Any]


def run_dvc(paths: WorkspacePaths, *arguments: str, log: Logger | None = None) -> None:
    """Run a DVC command so that the stages' `python` is this interpreter. `log` receives each line of output."""
    _configure_without_git(paths)
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    # DVC runs each stage in the user's shell, whose start-up files could put another Python first.
    environment = os.environ | {"PATH": search_path, "SHELL": "/bin/sh"}
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "errors": "replace"} if log else {}
    with subprocess.Popen([sys.executable, "-m", "dvc", *arguments], cwd=paths.root, env=environment, **pipes) as dvc:
        if log and dvc.stdout:
            for line in filter(None, map(str.strip, dvc.stdout)):
                log(line)
    if dvc.returncode:
        raise MogaoError("The pipeline stopped; the cause is above.")


@contextmanager
def open_dvc_repo(paths: WorkspacePaths) -> Iterator[Any]:
    """Yield the locked `dvc.repo.Repo`, with the workspace as the working directory."""
    from dvc.exceptions import DvcException  # DVC takes a second to import
    from dvc.repo import Repo, lock_repo

    _configure_without_git(paths)
    try:
        with chdir(paths.root), Repo() as repo, lock_repo(repo):
            yield repo
    except DvcException as error:
        raise MogaoError(f"DVC: {error}") from None


def read_dvc_lock(paths: WorkspacePaths) -> DvcLock:
    """Return the content of dvc.lock, which has no stages if the pipeline has never run."""
    file = paths.dvc_lock_file
    lock = parse_yaml(read_text(file), file.name) if file.exists() else None
    return lock or {"schema": "2.0", "stages": {}}


def write_dvc_lock(paths: WorkspacePaths, lock: DvcLock) -> None:
    """Replace dvc.lock atomically, which DVC's own writer does not."""
    text = io.StringIO()
    YAML().dump(lock, text)
    write_file(paths.dvc_lock_file, text.getvalue())


def _configure_without_git(paths: WorkspacePaths) -> None:
    """DVC refuses to run outside a git repository unless it is configured to."""
    root = paths.root.resolve()
    has_git = any((directory / ".git").exists() for directory in (root, *root.parents))
    if not has_git and not paths.dvc_local_config_file.exists():
        write_file(paths.dvc_local_config_file, "[core]\n    no_scm = true\n")
