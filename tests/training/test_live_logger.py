import json
from pathlib import Path

import numpy as np
import pytest
from helpers import run_command

from mogao.images.reader import read_image
from mogao.training.live_logger import LiveLogger


@pytest.mark.parametrize("has_git", [False, True], ids=["without git", "before the first commit"])
def test_logger_writes_only_its_directory(tmp_path, monkeypatch, has_git):
    monkeypatch.chdir(tmp_path)
    if has_git:
        run_command("git", "init")
    sample_grid = np.arange(48, dtype=np.uint8).reshape(4, 4, 3)

    logger = LiveLogger(Path("live"))
    logger.log_point({"step": 1, "l1": 0.5})
    logger.log_point({"step": 2, "l1": 0.25}, sample_grid)

    assert Path.cwd() == tmp_path
    assert {path.name for path in tmp_path.iterdir()} - {".git"} == {"live"}
    assert Path("live/plots/metrics/l1.tsv").read_text().splitlines() == ["step\tl1", "1\t0.5", "2\t0.25"]
    assert json.loads(Path("live/metrics.json").read_text()) == {"l1": 0.25, "step": 2}
    assert np.array_equal(read_image(Path("live/plots/images/samples.png")), sample_grid)
