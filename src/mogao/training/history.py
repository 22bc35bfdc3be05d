"""A run's progress and its loss curves."""

import csv
import io
import math
from statistics import fmean

import torch
from pydantic import BaseModel, PrivateAttr

from mogao.networks.recipe import Terms

CURVE_DECIMALS = 6

type CurvePoint = dict[str, float]  # "step", the mean of each loss term, and sometimes "validation_psnr"


class DivergenceError(Exception):
    """A loss or a weight is not finite. The message names it and the step."""


class History(BaseModel):
    """The part of a checkpoint that is not a tensor. Its field names are stored."""

    step: int = 0  # the number of completed steps
    progress: float = 0  # the fraction of the budget that is spent
    seconds: float = 0
    curves: list[CurvePoint] = []
    recent: dict[str, list[float]] = {}  # each loss term's values since the last curve point
    kept_step: int = 0  # the step of the weights that the run will store
    kept_psnr: float = -math.inf  # their validation PSNR, in dB
    _pending_losses: list[Terms] = PrivateAttr([])  # one entry for each step, still on the device

    def record_step(self, terms: Terms) -> None:
        """Count one step, and queue its loss terms without reading them."""
        self.step += 1
        self._pending_losses.append(terms)

    def discard_pending_losses(self) -> None:
        """Empty the queue, in a process that writes no curves."""
        self._pending_losses = []

    def flush_losses(self) -> None:
        """Move the queued losses to `recent`, or raise `DivergenceError`. Reading them synchronizes a GPU."""
        pending_losses, self._pending_losses = self._pending_losses, []
        first_step = self.step - len(pending_losses) + 1
        for step, terms in enumerate(pending_losses, start=first_step):
            values = torch.stack(list(terms.values())).tolist()  # one transfer for all terms
            losses = dict(zip(terms, values, strict=True))
            _check_finite(losses, step)
            for name, value in losses.items():
                self.recent.setdefault(name, []).append(value)

    def add_curve_point(self) -> CurvePoint:
        """Append the mean losses since the last point to `curves`, and return that point."""
        self.flush_losses()
        point: CurvePoint = {"step": self.step}
        point |= {name: round(fmean(values), CURVE_DECIMALS) for name, values in self.recent.items()}
        self.curves.append(point)
        self.recent = {}
        return point

    def to_csv(self) -> str:
        """Return the content of `curves.csv`. A cell is empty where its term was inactive."""
        columns = list(dict.fromkeys(column for point in self.curves for column in point))
        text = io.StringIO()
        writer = csv.DictWriter(text, columns)
        writer.writeheader()
        for point in self.curves:
            writer.writerow(point | {"step": int(point["step"])})  # a resumed run reads it as a float
        return text.getvalue()


def _check_finite(losses: dict[str, float], step: int) -> None:
    names = [name for name, value in losses.items() if not math.isfinite(value)]
    if len(names) == 1:
        raise DivergenceError(f"The {names[0]} loss stopped being finite at step {step}.")
    if names:
        raise DivergenceError(
            f"The {', '.join(names[:-1])} and {names[-1]} losses stopped being finite at step {step}."
        )
