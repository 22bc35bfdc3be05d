import json
import shutil
import sys

import cv2
from helpers import edit_params, get_mural, read_files, run_command, run_mogao, save_image

from mogao.storage.tables import read_rows


def read_tiles(workspace, split):
    return [row for file in sorted(workspace.glob(f"data/shards/murals/{split}-*")) for row in read_rows(file)]


def read_held_out_shards(workspace):
    shards = workspace / "data/shards/murals"
    return read_files(shards, "test-*") | read_files(shards, "validation-*")


def get_scan(seed):
    return get_mural(int(seed))[100:356, :512]


def run_dvc(workspace, *arguments):
    return run_command(sys.executable, "-m", "dvc", *arguments, cwd=workspace)


def test_release_freezes_held_out_tiles_and_rebuilds_in_a_clone(tmp_path):
    scans, workspace, clone = tmp_path / "scans", tmp_path / "workspace", tmp_path / "clone"
    for seed in range(6):
        save_image(scans / f"{seed}.png", get_scan(seed))
    run_mogao("init", workspace, "--collection", f"murals={scans}")
    edit_params(workspace, lambda params: params.update(masks={"top": {"function": "damage.py:top", "per_bin": 1}}))
    (workspace / "damage.py").write_text("from rows import ROWS\ndef top(): return ROWS.repeat(256, 1) < 20")
    (workspace / "rows.py").write_text("import numpy\nROWS = numpy.arange(256)[:, None]")
    (workspace / "private.py").touch()

    run_mogao("release", "v1", cwd=workspace)
    v1_shards, held_out_shards = read_files(workspace / "data/shards"), read_held_out_shards(workspace)
    train_seed, validation_seed, test_seed = (
        read_tiles(workspace, split)[0]["origin"].removesuffix(".png") for split in ("train", "validation", "test")
    )
    assert "is taken" in run_mogao("release", "v1", cwd=workspace, fails=True)

    # Overwrite a test image, link two splits, add an image and change the split params.
    enlarged = cv2.resize(get_scan(test_seed), None, fx=1.2, fy=1.2, interpolation=cv2.INTER_LANCZOS4)
    save_image(scans / f"{test_seed}.png", enlarged)
    save_image(scans / "bridge.png", cv2.hconcat([get_scan(train_seed), get_scan(validation_seed)]))
    save_image(scans / "new.png", get_scan(9))
    edit_params(workspace, lambda params: params["split"].update(seed=5, test=0.5))
    assert "bridges two released splits: bridge.png" in run_mogao("release", "v2", cwd=workspace)
    assert read_held_out_shards(workspace) == held_out_shards
    expected_origins = {f"{name}.png" for name in {*"012345", "new"} - {validation_seed, test_seed}}
    assert {row["origin"] for row in read_tiles(workspace, "train")} == expected_origins

    [change] = json.loads(run_mogao("diff", "v1", "v2", "--json", cwd=workspace))["changes"]
    assert (change["kind"], change["origin"], change["after"]) == ("came", "new.png", "train")
    assert "0 came, 1 went, 0 moved" in run_mogao("diff", "workspace", "v1", cwd=workspace)
    assert "Releases: v1, v2" in run_mogao("diff", "v1", "v3", cwd=workspace, fails=True)

    v2_shards, raw_store = read_files(workspace / "data/shards"), read_files(workspace / "data/raw")
    run_dvc(workspace, "remote", "add", "--local", "--default", "storage", tmp_path / "remote")
    run_dvc(workspace, "push", "--all-tags")
    run_command("git", "clone", "--quiet", workspace, clone)
    run_command("git", "checkout", "--quiet", "v1", cwd=workspace)
    run_dvc(workspace, "checkout", "--allow-missing")
    assert read_files(workspace / "data/shards") == v1_shards
    assert read_files(workspace / "data/raw") == raw_store

    # The clone never had the file that was overwritten, but rebuilds the same held-out tiles.
    assert {file.name for file in clone.glob("*.py")} == {"damage.py", "rows.py"}
    assert (clone / "mogao.lock").read_bytes() == (workspace / "mogao.lock").read_bytes()
    shutil.copy(workspace / ".dvc/config.local", clone / ".dvc")
    run_dvc(clone, "pull", "--allow-missing")
    assert read_files(clone / "data/shards") == v2_shards
    edit_params(clone, lambda params: params["tiles"].update(stride=128))
    (scans / "new.png").unlink()
    run_mogao("run", "dataset", cwd=clone)
    assert read_held_out_shards(clone) == held_out_shards
    assert len(read_tiles(clone, "train")) == 4 * 3
