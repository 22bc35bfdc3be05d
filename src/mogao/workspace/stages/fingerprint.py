"""The fingerprint stage, which runs before all others."""

from mogao.params.base import read_params
from mogao.params.project import Project
from mogao.workspace.paths import WorkspacePaths
from mogao.workspace.preparation import prepare_workspace
from mogao.workspace.upgrade import check_installation


def main(paths: WorkspacePaths) -> None:
    """Validate params.yaml and write the fingerprints. Stop if only a new installation would rebuild stages."""
    prepare_workspace(paths, read_params(Project))
    check_installation(paths)
