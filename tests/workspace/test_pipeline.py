"""Real DVC on a small workspace. It is built once, and each test that changes it gets a copy."""

import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    ACTIVATED_ENVIRONMENT,
    edit_params,
    get_mural,
    parse_executed_stages,
    read_files,
    run_command,
    run_mogao,
    save_image,
)

from mogao.images.reader import read_image
from mogao.storage.tables import read_rows

TITLE = "<img src=x onerror=alert(1)> & 壁画"
WORKSPACE_NAME = "my 工作区"
SETTINGS = (
    "collections={murals: [{kind: folder, path: ../scans}]}",
    "masks={irregular: {per_bin: 2}}",
    "runs={smooth: {}, stma: {track: oracle}}",
    "train={steps: 3, crop: 64, width: 0.125, validations: 3, validation_tiles: 1}",
    "evaluate.samples_per_bin=1",
)
MASK_SCRIPT = """
import numpy as np
def drips(rng):
    return np.tile(np.arange(256) % 64 < rng.integers(7, 12), (256, 1))
"""


def get_scan(seed):
    return get_mural(seed)[100:356, :512]


@pytest.fixture(scope="module")
def built_workspace(tmp_path_factory):
    root = tmp_path_factory.mktemp("pipeline")
    for seed in range(5):
        save_image(root / "scans" / f"{seed}.png", get_scan(seed))
    (root / "scans/list.csv").write_text("file,title\n" + "".join(f"{seed},{TITLE}\n" for seed in range(5)))
    run_mogao("init", WORKSPACE_NAME, *(f"--set={setting}" for setting in SETTINGS), cwd=root)
    run_mogao("run", cwd=root / WORKSPACE_NAME)
    return root / WORKSPACE_NAME


@pytest.fixture
def workspace(built_workspace, tmp_path):
    return shutil.copytree(built_workspace.parent, tmp_path / "copy") / WORKSPACE_NAME


def run_dvc(workspace, *arguments, **options):
    return run_command("dvc", *arguments, cwd=workspace, env=ACTIVATED_ENVIRONMENT, **options)


def get_stale_stages(workspace):
    return {stage["stage"]: stage for stage in json.loads(run_mogao("status", "--json", cwd=workspace))["stages"]}


def test_plain_dvc_reruns_nothing_and_shows_metrics_and_plots(workspace):
    os.utime(workspace.parent / "scans/0.png")
    (workspace.parent / "scans/Thumbs.db").write_text("ignored")
    assert parse_executed_stages(run_dvc(workspace, "repro")) == set()

    metric_names = set(run_dvc(workspace, "metrics", "show").split())
    assert {"blind.irregular.psnr", "oracle.irregular.ssim", "validation_psnr"} < metric_names

    plots_file = workspace / "dvc_plots/index.html"
    run_dvc(workspace, "plots", "show")
    plots = plots_file.read_text()
    assert "Validation PSNR while training" in plots and '"run": "smooth"' in plots and "<DVC_" not in plots
    run_dvc(workspace, "plots", "show", "models/murals/stma/live/plots")
    assert {"ms_ssim.tsv", "samples.png"} <= set(re.findall(r"\w+\.\w+", plots_file.read_text()))


def test_report_opens_offline_and_labels_its_scores(built_workspace, page):
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.goto((built_workspace / "reports/index.html").as_uri())
    assert [url for url in requested_urls if not url.startswith("data:")] == [page.url]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    text = " ".join(page.inner_text("body").split())
    for expected in (TITLE, "3 steps in batches of 2", "VGG losses are off"):
        assert expected in text
    assert "synthetic" not in text.lower()

    metrics = json.loads((built_workspace / "reports/metrics.json").read_text())["murals"]
    for track, run, other_run in (("blind", "smooth", "stma"), ("oracle", "stma", "smooth")):
        rows = read_rows(built_workspace / f"data/evaluate/murals/{run}/irregular/scores.parquet")
        expected_psnr = np.mean([row["psnr"] for row in rows])
        assert list(metrics[track]) == [run]
        assert metrics[track][run]["masks"]["irregular"]["all"]["psnr"] == pytest.approx(expected_psnr)
        table = page.inner_text(f"[id$='{track}/comparison']")
        assert f"{expected_psnr:.2f}" in table and other_run not in table
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_adding_editing_and_removing_a_mask_type_retrains_nothing(workspace):
    dependent_stages = {"evaluate@murals-smooth", "evaluate@murals-stma", "report"}
    script = workspace / "damage.py"
    script.write_text(MASK_SCRIPT)
    edit_params(workspace, lambda params: params["masks"].update(drips={"function": "damage.py:drips", "per_bin": 2}))
    assert parse_executed_stages(run_mogao("run", cwd=workspace)) == {"masks@drips", *dependent_stages}
    assert "drips" in (workspace / "reports/index.html").read_text()

    script.write_text(f"# A comment.{MASK_SCRIPT}")
    assert "Every stage is up to date" in run_mogao("run", cwd=workspace / "stages")
    script.write_text(MASK_SCRIPT.replace("7, 12", "14, 18"))
    stale_stages = get_stale_stages(workspace)
    assert stale_stages.keys() == {"masks@drips", *dependent_stages}
    assert stale_stages["masks@drips"]["reasons"] == ["inputs changed: damage.py"]

    edit_params(workspace, lambda params: params["masks"].pop("drips"))
    assert parse_executed_stages(run_mogao("run", cwd=workspace)) == dependent_stages
    assert "drips" not in (workspace / "reports/metrics.json").read_text()


def test_retraining_is_announced_and_the_replaced_weights_are_recoverable(workspace):
    weights_file = workspace / "models/murals/stma/weights.safetensors"
    original_weights = weights_file.read_bytes()
    edit_params(workspace, lambda params: params["runs"]["stma"].update(steps=2))

    stale_stages = get_stale_stages(workspace)
    assert list(stale_stages) == ["train@murals-stma", "evaluate@murals-stma", "report"]
    training = stale_stages["train@murals-stma"]
    assert (
        training["training"] and training["replaces_weights"] and training["reasons"] == ["params changed: runs.stma"]
    )

    output = run_mogao("run", "train", cwd=workspace)
    announcement = output.partition("This replaces the finished weights")[0]  # which the train stage prints
    assert "train@murals-stma will replace finished weights" in announcement
    assert parse_executed_stages(output) == {"train@murals-stma"}
    assert weights_file.read_bytes() != original_weights

    backup = re.search(r"`start_from: (\S+)`", announcement)[1]
    edit_params(workspace, lambda params: params["runs"]["stma"].update(start_from=backup, steps=0))
    run_mogao("run", "train", cwd=workspace)
    assert weights_file.read_bytes() == original_weights


def test_run_that_starts_from_another_run_trains_after_it(workspace):
    def add_child_run(params):
        child = {"model": "stma", "track": "oracle", "start_from": "models/murals/stma", "steps": 0}
        params["runs"].insert(0, "child", child)
        params["runs"]["stma"]["seed"] = 1

    edit_params(workspace, add_child_run)
    run_mogao("run", "train", cwd=workspace)
    weights = read_files(workspace / "models/murals", "*/weights.safetensors")
    assert weights["child/weights.safetensors"] == weights["stma/weights.safetensors"]


def test_invalid_param_stops_plain_dvc_before_any_stage(workspace):
    edit_params(workspace, lambda params: params["evaluate"].update(sample_per_bin=2))
    output = run_dvc(workspace, "repro", fails=True)
    assert "Did you mean 'samples_per_bin'?" in output
    assert parse_executed_stages(output) == set()


def test_trained_run_restores_an_image_outside_its_workspace(built_workspace, tmp_path):
    run_directory = shutil.copytree(built_workspace / "models/murals/stma", tmp_path / "model")
    original = get_scan(0)
    mask = original[..., 0] < 60
    mask_file = save_image(tmp_path / "mask.png", mask)
    lines_file = save_image(tmp_path / "lines.png", ~mask)
    image_file = built_workspace.parent / "scans/0.png"
    arguments = ("restore", image_file, "--mask", mask_file, "--model", run_directory, "--out", "restored.png")

    assert "--lines" in run_mogao(*arguments, cwd=tmp_path, fails=True)
    run_mogao(*arguments, "--lines", lines_file, cwd=tmp_path)

    is_changed = (read_image(tmp_path / "restored.png") != original).any(axis=2)
    assert not is_changed[~mask].any()
    assert is_changed[mask].mean() > 0.9


def test_dataset_mirrors_its_directory_without_torch_or_git(workspace, tmp_path):
    shutil.rmtree(workspace / ".git")
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    scans = workspace.parent / "scans"
    (scans / "0.png").unlink()
    save_image(scans / "new.png", get_scan(7))
    source_files = read_files(scans)

    output = run_mogao("run", "dataset", cwd=workspace, env=os.environ | {"PYTHONPATH": str(tmp_path)})

    per_collection_stages = {f"{stage}@murals" for stage in ("crawl", "catalog", "tiles", "lines", "shards")}
    assert parse_executed_stages(output) == {"dedupe", "split", *per_collection_stages}
    origins = {row["origin"] for file in (workspace / "data/shards/murals").iterdir() for row in read_rows(file)}
    assert origins == {"1.png", "2.png", "3.png", "4.png", "new.png"}
    assert len(read_files(workspace / "data/raw/pictures")) == 6
    assert read_files(scans) == source_files
    for file in scans.iterdir():  # the user's files are neither linked nor made read-only
        assert file.stat().st_mode & 0o200 and file.stat().st_nlink == 1


def test_export_lists_the_files_that_it_wrote(workspace, tmp_path):
    export = tmp_path / "export"
    run_mogao("export", "murals", "--out", export, cwd=workspace)
    rows = list(read_rows(workspace / "data/shards/murals/test-00000.parquet"))
    for list_name, column in (("test_images", "image"), ("test_lines", "lines")):
        files = (export / f"{list_name}.flist").read_text().splitlines()
        assert [Path(file).read_bytes() for file in files] == [row[column]["bytes"] for row in rows]
    assert len(read_files(export / "masks/irregular")) == 12
