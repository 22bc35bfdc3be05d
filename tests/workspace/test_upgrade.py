"""Upgrading the workspace that mogao 0.2.0 created, released and trained (tests/samples/v1/workspace.tar.xz)."""

import json
import tarfile

import pytest
from helpers import (
    SAMPLES,
    edit_params,
    get_mural,
    parse_executed_stages,
    read_files,
    run_command,
    run_mogao,
    save_image,
)

from mogao import __version__
from mogao.errors import MogaoError
from mogao.storage.tables import read_rows
from mogao.workspace import upgrade
from mogao.workspace.paths import WorkspacePaths
from mogao.workspace.pipeline import get_status

STORED_PATTERNS = ("data/shards/**/*", "data/evaluate/murals/loom/**/*", "models/murals/[lt]*/**/*", "curation/**/*")
UNBUILT_STAGES = {"train@murals-interrupted", "evaluate@murals-interrupted", "report"}


def extract_workspace(directory):
    with tarfile.open(SAMPLES / "workspace.tar.xz") as archive:
        archive.extractall(directory)
    return directory


@pytest.fixture
def workspace(tmp_path):
    return extract_workspace(tmp_path / "workspace")


def read_stored_files(workspace):
    return {name: content for pattern in STORED_PATTERNS for name, content in read_files(workspace, pattern).items()}


def list_stale_stages(workspace):
    """List the stages that are out of date themselves, not those that follow them."""
    return {stage.name for stage in get_status(WorkspacePaths(workspace)).stale_stages if stage.is_certain}


def test_run_upgrades_without_retraining_and_resumes_the_checkpoint(workspace):
    stored_files = read_stored_files(workspace)
    assert f"upgraded from mogao 0.2.0 to {__version__}" in run_mogao("status", cwd=workspace)

    output = run_mogao("run", cwd=workspace)

    assert "Upgraded the workspace" in output and "from step 1" in output
    assert parse_executed_stages(output) == UNBUILT_STAGES
    assert read_stored_files(workspace) == stored_files
    assert "before 0.3.0" in (workspace / "reports/index.html").read_text()
    settings = json.loads((workspace / "models/murals/interrupted/settings.json").read_text())
    assert settings["training"]["mogao_version"] == __version__
    assert "is up to date" in run_mogao("upgrade", cwd=workspace)


def test_new_release_after_upgrade_keeps_shard_bytes_and_old_tag_exports(workspace, tmp_path):
    shards = read_files(workspace / "data/shards/murals")
    assert "shards@murals" in parse_executed_stages(run_mogao("release", "v2", cwd=workspace))
    assert read_files(workspace / "data/shards/murals") == shards  # although pyarrow writes its version into each
    assert "train@murals-loom" not in list_stale_stages(workspace)

    run_command("git", "checkout", "--quiet", "v1", cwd=workspace)
    save_image(workspace / "scans/later.png", get_mural(5)[:256, :256])
    run_mogao("export", "murals", "--out", tmp_path / "export", cwd=workspace)

    expected = [row["image"]["bytes"] for row in read_rows(workspace / "data/shards/murals/train-00000.parquet")]
    exported_files = (tmp_path / "export/train_images.flist").read_text().splitlines()
    assert [(tmp_path / file).read_bytes() for file in exported_files] == expected and len(expected) == 1
    assert run_command("git", "status", "--porcelain", "--untracked-files=no", cwd=workspace) == ""


def test_changes_made_before_the_upgrade_stay_out_of_date(workspace):
    edit_params(workspace, lambda params: params["runs"]["loom"].update(seed=1))
    script = workspace / "damage.py"
    script.write_text(script.read_text().replace("7, 12", "8, 12"))
    save_image(workspace / "scans/new.png", get_mural(5)[:256, :256])

    upgrade.upgrade_workspace(WorkspacePaths(workspace))

    expected = {"crawl@murals", "masks@stripes", "train@murals-loom", "train@murals-tiny"}
    assert list_stale_stages(workspace) == expected | UNBUILT_STAGES


def test_edited_template_file_is_kept_and_its_difference_shown(workspace):
    script, config = workspace / "stages/train.py", workspace / ".dvc/config"
    script.write_text(edited_script := script.read_text() + "# my note\n")
    config.write_text(edited_config := config.read_text() + "['remote \"shelf\"']\n    url = ../shelf\n")

    assert "you have edited stages/train.py. Run `mogao upgrade`" in run_mogao("run", cwd=workspace, fails=True)
    for _ in range(2):
        with pytest.raises(MogaoError, match="\n-# my note\n"):
            upgrade.upgrade_workspace(WorkspacePaths(workspace))
    assert script.read_text() == edited_script

    script.with_name("train.py.new").replace(script)
    upgrade.upgrade_workspace(WorkspacePaths(workspace))
    assert list_stale_stages(workspace) == UNBUILT_STAGES
    assert config.read_text() == edited_config


@pytest.mark.parametrize(
    ("step", "call_count"),
    [
        ("write_installation", 1),
        ("write_file", 5),
        ("write_installation", 2),
        ("_rename_checkpoints", 1),
    ],
)
def test_interrupted_upgrade_finishes_when_repeated(workspace, monkeypatch, step, call_count):
    function, calls = getattr(upgrade, step), []

    def interrupt_call(*arguments):
        calls.append(arguments)
        if len(calls) == call_count:
            raise KeyboardInterrupt
        return function(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(upgrade, step, interrupt_call)
        upgrade.upgrade_workspace(WorkspacePaths(workspace))

    assert upgrade.upgrade_workspace(WorkspacePaths(workspace)).is_needed
    assert list_stale_stages(workspace) == UNBUILT_STAGES
    assert len(list(workspace.glob(".mogao/checkpoints/murals/interrupted/*-*-1.pt"))) == 1


def test_workspace_of_a_newer_mogao_is_refused(workspace):
    upgrade.upgrade_workspace(WorkspacePaths(workspace))
    version_file = workspace / "mogao.lock"
    version_file.write_text(version_file.read_text().replace(__version__, "99.0"))
    with pytest.raises(MogaoError, match=r"belongs to mogao 99\.0"):
        upgrade.upgrade_workspace(WorkspacePaths(workspace))
