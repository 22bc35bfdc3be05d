"""The torch implementation of `Filters`, which processes a whole batch at once on a GPU."""

from typing import override

import numpy as np
import torch
from torch import Tensor

from mogao.arrays import Array
from mogao.evaluation.filters import Filters, Formula, build_gaussian_kernel


class TorchFilters(Filters):
    """Filters on `device`, whose results hold valid positions only."""

    def __init__(self, device: torch.device) -> None:
        self.device = device

    @override
    def apply_gaussian(self, planes: Tensor, window_size: int, sigma: float) -> Tensor:
        kernel = build_gaussian_kernel(window_size, sigma).astype(np.float64)
        return _convolve_separably(planes, kernel / kernel.sum())

    @override
    def sum_windows(self, planes: Tensor, window_size: int) -> Tensor:
        return _convolve_separably(planes, np.ones(window_size))

    @override
    def crop_to_valid(self, planes: Tensor, window_size: int) -> Tensor:
        return planes

    @override
    def compute_log(self, planes: Tensor) -> Tensor:
        return torch.log(planes)

    @override
    def apply_formula(self, formula: Formula, restored: Array, originals: Array) -> Array:
        restored_planes = torch.as_tensor(restored, device=self.device).float()
        original_planes = torch.as_tensor(originals, device=self.device).float()
        return formula(self, restored_planes, original_planes).cpu().numpy()


def _convolve_separably(planes: Tensor, kernel: Array) -> Tensor:
    """Convolve in float64, because a GPU may round the inputs of a float32 convolution to TF32."""
    weights = torch.as_tensor(kernel, dtype=torch.float64, device=planes.device)
    filtered_rows = planes.double().unfold(-1, len(kernel), 1) @ weights
    return filtered_rows.unfold(-2, len(kernel), 1) @ weights
