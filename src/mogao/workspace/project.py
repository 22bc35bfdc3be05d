"""Reading a workspace's params from any working directory."""

from contextlib import chdir

from mogao.params.base import read_params
from mogao.params.project import Project
from mogao.workspace.paths import WorkspacePaths


def read_project(paths: WorkspacePaths) -> Project:
    """Read and validate all of params.yaml. The scripts that it names are relative to the workspace."""
    with chdir(paths.root):
        return read_params(Project)
