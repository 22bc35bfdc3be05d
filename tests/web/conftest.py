"""Fixtures for the test modules that define `template_workspace`."""

import shutil

import pytest
from helpers import serve_web


@pytest.fixture
def workspace(template_workspace, tmp_path):
    """A copy that the test may change."""
    shutil.copytree(template_workspace.parent, tmp_path, dirs_exist_ok=True)
    return tmp_path / template_workspace.name


@pytest.fixture
def server_url(workspace):
    with serve_web(workspace) as url:
        yield url
