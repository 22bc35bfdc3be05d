"""The wheel, unpacked outside the checkout, and a copy of the checkout. Both can be edited and "upgraded"."""

import json
import os
import shutil
import sys
import zipfile
from urllib.request import urlopen

import numpy as np
import pytest
from helpers import (
    ACTIVATED_ENVIRONMENT,
    CHECKOUT,
    get_mural,
    parse_executed_stages,
    read_dvc_lock,
    read_files,
    run_command,
    run_mogao,
    save_image,
    serve_web,
)
from PIL import Image

from mogao import __version__

SETTINGS = (
    "--set=collections={silk: [{kind: demo, style: silk, count: 5}]}",
    "--set=masks={irregular: {per_bin: 400}}",
)


@pytest.fixture(scope="module")
def wheel_file(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    run_command(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", directory, cwd=CHECKOUT)
    return next(directory.glob("*.whl"))


@pytest.fixture
def site(wheel_file, tmp_path):
    zipfile.ZipFile(wheel_file).extractall(tmp_path / "site")
    return tmp_path / "site"


@pytest.fixture(scope="module")
def built_workspace(wheel_file, tmp_path_factory):
    directory = tmp_path_factory.mktemp("installed")
    zipfile.ZipFile(wheel_file).extractall(directory / "site")
    run_installed(directory / "site", "init", directory / "workspace", *SETTINGS)
    run_installed(directory / "site", "run", "dataset", "--workers", 3, cwd=directory / "workspace")
    return directory / "workspace"


@pytest.fixture
def workspace(built_workspace, tmp_path):
    return shutil.copytree(built_workspace, tmp_path / "workspace")


def run_installed(site, *arguments, cwd=None):
    return run_mogao(*arguments, cwd=cwd, env=os.environ | {"PYTHONPATH": str(site)})


def append_text(file, text):
    file.write_text(file.read_text() + text)


def list_stale_stages(site, workspace):
    stages = json.loads(run_installed(site, "status", "dataset", "--json", cwd=workspace))["stages"]
    return {stage["stage"]: stage["reasons"] for stage in stages if stage["certain"]}


def test_outputs_are_independent_of_installation_and_worker_count(built_workspace, tmp_path):
    run_mogao("init", tmp_path, *SETTINGS)
    run_mogao("run", "dataset", "--workers", 1, cwd=tmp_path)
    for pattern in ("data/shards/**/*", "data/masks/*"):
        assert read_files(tmp_path, pattern) == read_files(built_workspace, pattern) != {}
    assert read_dvc_lock(tmp_path) == read_dvc_lock(built_workspace)
    assert "are synthetic" in (built_workspace / "data/shards/silk.md").read_text()


def test_wheel_is_complete_and_restores_and_serves_pages(site, tmp_path):
    original, mask = get_mural(0)[:64, :64], np.eye(64, dtype=bool)
    image_file = save_image(tmp_path / "image.png", original * ~mask[..., None])
    output_file = tmp_path / "restored.png"
    run_installed(site, "restore", image_file, "--mask", save_image(tmp_path / "mask.png", mask), "--out", output_file)
    error = np.abs(np.asarray(Image.open(output_file), float) - original)
    assert error[~mask].max() == 0 and error[mask].mean() < 0.2 * original[mask].mean()

    with serve_web(tmp_path, env=os.environ | {"PYTHONPATH": str(site)}) as url:
        assert b"<canvas" in urlopen(f"{url}/restore").read()
    shipped_files, source_files = ({*read_files(directory / "mogao")} for directory in (site, CHECKOUT / "src"))
    assert {name for name in source_files - shipped_files if "__pycache__" not in name} == set()


def test_comments_and_infrastructure_rebuild_nothing(site, workspace):
    for file in [*site.glob("mogao/**/*.py"), *workspace.glob("stages/*.py")]:
        if "template" not in file.parts:
            append_text(file, "\n\n# a comment\n")
    for name in ("console.py", "cluster.py", "parallel.py"):
        append_text(next(site.rglob(name)), "EDITED = True\n")
    assert list_stale_stages(site, workspace) == {}


def test_code_edit_reruns_the_stages_that_import_it(site, workspace):
    for unused_module in ("masks/types/cracks.py", "networks/losses.py", "lines/extractors/canny.py"):
        append_text(site / "mogao" / unused_module, "EDITED = True\n")
    append_text(site / "mogao/lines/extractors/strokes.py", "EDITED = True\n")
    expected = {"lines@silk": ["mogao's code changed: mogao/lines/extractors/strokes.py"]}
    assert list_stale_stages(site, workspace) == expected
    assert parse_executed_stages(run_installed(site, "run", "dataset", cwd=workspace)) == {"lines@silk"}


def test_newer_mogao_rebuilds_nothing_until_forced(site, workspace):
    version_file = site / "mogao/__init__.py"
    version_file.write_text(version_file.read_text().replace(__version__, "99.0"))
    append_text(site / "mogao/arrays.py", "EDITED = True\n")

    output = run_command(
        "dvc", "repro", cwd=workspace, env=ACTIVATED_ENVIRONMENT | {"PYTHONPATH": str(site)}, fails=True
    )
    assert "Run `mogao upgrade`" in output and parse_executed_stages(output) == set()
    output = run_installed(site, "run", "--force", "tiles", cwd=workspace)
    assert f"Upgraded the workspace from mogao {__version__} to 99.0" in output
    assert parse_executed_stages(output) == {"tiles@silk"}
    assert list_stale_stages(site, workspace) == {}


def test_checkout_treats_user_commits_as_edits_and_other_commits_as_upgrades(workspace, tmp_path):
    checkout = tmp_path / "checkout"
    shutil.copytree(workspace, checkout, ignore=shutil.ignore_patterns("data", ".mogao", "cache", "*.lock"))
    source = shutil.copytree(CHECKOUT / "src", checkout / "src")

    def commit_edit(module, author_email):
        append_text(source / "mogao" / module, "EDITED = True\n")
        run_command("git", "add", "src", cwd=checkout)
        run_command(
            "git", "commit", "--message", "Edit", cwd=checkout, env=os.environ | {"GIT_AUTHOR_EMAIL": author_email}
        )

    run_command("git", "config", "user.email", "user", cwd=checkout)
    commit_edit("masks/types/irregular.py", "upstream")
    run_installed(source, "upgrade", cwd=workspace)
    commit_edit("lines/extractors/strokes.py", "user")
    assert list(list_stale_stages(source, workspace)) == ["lines@silk"]
    commit_edit("arrays.py", "upstream")
    assert "must be upgraded to another build" in run_installed(source, "status", cwd=workspace)


def test_fingerprints_follow_imports(site, workspace):
    def write_fingerprints():
        run_command(sys.executable, "stages/fingerprint.py", cwd=workspace, env=os.environ | {"PYTHONPATH": str(site)})
        return read_files(workspace / "data/fingerprint")

    expected_by_module = {
        "baselines/telea.py": {"train/telea", "evaluate/telea"},
        "networks/models/stma.py": {"train/stma", "train/stma-oracle", "evaluate/stma", "evaluate/stma-oracle"},
        "masks/types/irregular.py": {"masks/irregular", "train/loom", "train/stma", "train/stma-oracle"},
        "lines/extractors/ink.py": {"train/loom", "evaluate/loom"},
        "report/page.css": {"report"},
        "sources/spiders/iiif.py": {"crawl/silk"},
        "sources/spiders/met.py": set(),
        "cli/main.py": set(),
    }
    previous = write_fingerprints()
    for module, expected in expected_by_module.items():
        append_text(site / "mogao" / module, "EDITED = True\n")
        current = write_fingerprints()
        assert {name.rpartition("/")[0] for name in current if current[name] != previous[name]} == expected, module
        previous = current
