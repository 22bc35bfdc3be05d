"""Logging curves and sample images through DVCLive, for viewing while a run trains."""

import contextlib
import logging
import os
from pathlib import Path

from mogao.arrays import Pixels
from mogao.training.history import CurvePoint


class LiveLogger:
    """Writes DVCLive's files to `directory`, and replaces any from an earlier run."""

    def __init__(self, directory: Path) -> None:
        os.environ["DVC_STUDIO_OFFLINE"] = "true"
        from dvclive.live import Live  # it imports DVC, which a run without live logging does not need

        logging.getLogger("dvclive").setLevel(logging.ERROR)
        directory = directory.absolute()
        # `Live` looks for a repository above the working directory. It fails in one that has no commit yet, and
        # runs `dvc init` in one that has no DVC. The stage's outputs need neither, so it is created outside any.
        with contextlib.chdir(directory.anchor):
            self._live = Live(str(directory), save_dvc_exp=False, dvcyaml=None)

    def log_point(self, point: CurvePoint, sample_grid: Pixels | None = None) -> None:
        """Append `point` to the curves, and replace `samples.png` if `sample_grid` is given."""
        self._live.step = int(point["step"])
        for name in sorted(point.keys() - {"step"}):
            self._live.log_metric(name, point[name])
        if sample_grid is not None:
            self._live.log_image("samples.png", sample_grid)
        self._live.make_summary()
