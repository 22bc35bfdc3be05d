"""Small workspaces with evaluated runs, for the tests of the report and of the user studies."""

import csv
import json
import shutil
import sys

import numpy as np
from helpers import get_mural, run_command, run_mogao, save_image

# The name has characters that HTML, CSV and LaTeX must escape.
DAMAGED_IMAGE_NAME = "=torn <b>&$x_1$.png"
# An external model whose outputs are the originals, so that it beats every other run.
PERFECT_RUN = {"outputs": "samples/results"}
COMMON_SETTINGS = {
    "train": {"steps": 2, "crop": 64, "width": 0.125, "validations": 1, "validation_tiles": 1},
    "evaluate": {"samples_per_bin": 2, "examples": 2, "damaged": {"murals": {"pictures": "torn", "masks": "tears"}}},
    "studies": {"runs": ["smooth", "perfect"]},
    "split.test": 0.5,
}
RUN_STAGES_SCRIPT = """
import sys
from mogao.workspace.stages import run_stage
for stage in sys.argv[1:]:
    run_stage(*stage.split())
"""


def run_stages(workspace, *stages):
    """Run stages such as "train murals stma" in one process, which is faster than DVC's process per stage."""
    run_command(sys.executable, "-c", RUN_STAGES_SCRIPT, *stages, cwd=workspace)


def create_evaluated_workspace(root, runs, masks):
    """Create root/workspace from eight synthetic murals, train and evaluate `runs`, and return its path."""
    for seed in range(8):
        save_image(root / "scans" / f"{seed}.png", get_mural(seed)[100:356, :512])
    settings = COMMON_SETTINGS | {"runs": runs, "masks": masks}
    options = [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
    run_mogao("init", "workspace", "--collection", "murals=scans", *options, cwd=root)

    workspace = root / "workspace"
    save_image(workspace / "torn" / DAMAGED_IMAGE_NAME, get_mural(9)[:300, :200])
    save_image(workspace / "tears" / DAMAGED_IMAGE_NAME, np.eye(300, 200, dtype=bool))
    run_mogao("export", "murals", "--samples", "--out", "samples", cwd=workspace)
    for mask_type in masks.keys() & {"irregular", "square"}:
        shutil.copytree(workspace / "samples" / mask_type / "originals", workspace / PERFECT_RUN["outputs"] / mask_type)

    train_stages = [f"train murals {run_name}" for run_name in runs]
    evaluate_stages = [f"evaluate murals {run_name}" for run_name in runs]
    run_stages(workspace, *train_stages, *evaluate_stages)
    return workspace


def read_report_table(workspace, item_path):
    """Return the rows of reports/<item_path>.csv as dictionaries."""
    text = (workspace / "reports" / f"{item_path}.csv").read_text("utf-8-sig")
    return list(csv.DictReader(text.splitlines()))
