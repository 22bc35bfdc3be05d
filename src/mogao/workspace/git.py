"""Running git in a workspace."""

import shutil
import subprocess
from pathlib import Path

from mogao.errors import MogaoError


def run_git(directory: Path, *arguments: str) -> str:
    """Run git in `directory` and return its output, or raise `MogaoError` with its error message."""
    result = _call_git(directory, *arguments)
    if result.returncode:
        raise MogaoError(f"`git {' '.join(arguments[:2])}` failed. {result.stderr.strip()}")
    return result.stdout


def query_git(directory: Path, *arguments: str) -> str | None:
    """Run git in `directory` and return its output, or None if it fails or is not installed."""
    if not shutil.which("git"):
        return None
    result = _call_git(directory, *arguments)
    return None if result.returncode else result.stdout


def has_git_repository(directory: Path) -> bool:
    """Return whether git is installed and `directory` is inside a repository."""
    return query_git(directory, "rev-parse", "--git-dir") is not None


def _call_git(directory: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["git", *arguments], cwd=directory, capture_output=True, text=True, check=False)
