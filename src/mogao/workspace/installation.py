"""mogao.lock: the installation of mogao that a workspace's template files and dvc.lock belong to."""

import importlib.metadata
import json
import platform

from pydantic import BaseModel, ValidationError

from mogao import __version__
from mogao.errors import MogaoError
from mogao.storage.files import read_text, write_json
from mogao.storage.hashing import hash_value
from mogao.storage.records import check_version
from mogao.workspace.git import query_git
from mogao.workspace.paths import WorkspacePaths
from mogao.workspace.template import IS_CHECKOUT, TEMPLATE, hash_template_files

FORMAT_VERSION = 1
BUILD_LENGTH = 16  # hexadecimal digits


class Installation(BaseModel):
    """Identifies the code as it was installed. A user's edits to that code leave it unchanged."""

    version: int = FORMAT_VERSION
    mogao: str  # the release number
    build: str  # tells apart two installations with the same release number
    templates: dict[str, str]  # the SHA-256 of each template file as mogao supplied it

    def has_same_code(self, other: Installation) -> bool:
        """Return whether any difference in code between the two is the user's edit."""
        return (self.mogao, self.build) == (other.mogao, other.build)


def describe_installation() -> Installation:
    """Describe the running mogao."""
    origin = _find_last_upstream_commit() if IS_CHECKOUT else _list_recorded_hashes()
    python = platform.python_version_tuple()[:2]  # the syntax tree, and so each code hash, may depend on it
    build = hash_value([origin, python])[:BUILD_LENGTH]
    return Installation(mogao=__version__, build=build, templates=hash_template_files())


def read_installation(paths: WorkspacePaths) -> Installation | None:
    """Read a workspace's mogao.lock, if it has one."""
    file = paths.version_file
    if not file.exists():
        return None
    try:
        values = json.loads(read_text(file))
        check_version(file, values["version"], FORMAT_VERSION)
        return Installation.model_validate(values)
    except ValidationError, ValueError, KeyError, TypeError:
        raise MogaoError(f"{file} is damaged. Restore it from git, or delete it and run `mogao upgrade`.") from None


def write_installation(paths: WorkspacePaths, installation: Installation) -> None:
    """Write a workspace's mogao.lock."""
    write_json(paths.version_file, installation.model_dump())


def _list_recorded_hashes() -> str:
    """Return the hashes that the wheel recorded for the package's files."""
    lines = (importlib.metadata.distribution("mogao").read_text("RECORD") or "").splitlines()
    return "\n".join(sorted(line for line in lines if line.startswith("mogao/") and "sha256=" in line))


def _find_last_upstream_commit() -> str:
    """Return the last commit to the checkout's code by someone else. The user's commits are edits, not upgrades."""
    if not (TEMPLATE / ".git").exists():
        return ""
    user_email = (query_git(TEMPLATE, "config", "user.email") or "").strip()
    history = query_git(TEMPLATE, "log", "--format=%H %ae", "--", "src", "stages") or ""
    for line in history.splitlines():
        commit, _, author_email = line.partition(" ")
        if author_email != user_email:
            return commit
    return ""
