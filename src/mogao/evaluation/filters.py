"""The array operations of the windowed pixel metrics, and their CPU implementation."""

from collections.abc import Callable
from functools import cache
from typing import Any

import cv2
import numpy as np

from mogao.arrays import Array

type Planes = Any  # a floating-point NumPy array or torch tensor, (..., height, width), in grey levels
type Formula = Callable[[Filters, Planes, Planes], Planes]  # from (filters, restored, original) to a value per plane


@cache
def build_gaussian_kernel(window_size: int, sigma: float) -> Array:
    """Return a one-dimensional float32 kernel that sums to 1. Both arguments are in px."""
    return cv2.getGaussianKernel(window_size, sigma, cv2.CV_32F).ravel()


class Filters:
    """Filters in OpenCV, which process one plane at a time so that it stays in the CPU's cache.

    A filter's result is valid only where its window fits inside the plane. The invalid rows are cropped at once. The
    invalid columns remain until `crop_to_valid`, because NumPy is several times as fast on contiguous rows.
    """

    def apply_gaussian(self, planes: Planes, window_size: int, sigma: float) -> Planes:
        """Return the Gaussian-weighted mean of each window."""
        kernel = build_gaussian_kernel(window_size, sigma)
        return cv2.sepFilter2D(planes, -1, kernel, kernel)[_get_valid_range(window_size)]

    def sum_windows(self, planes: Planes, window_size: int) -> Planes:
        """Return the sum of each window in float64, which is exact for grey levels and their squares."""
        sums = cv2.boxFilter(planes, cv2.CV_64F, (window_size, window_size), normalize=False)
        return sums[_get_valid_range(window_size)]

    def crop_to_valid(self, planes: Planes, window_size: int) -> Planes:
        """Remove whatever invalid positions remain after filtering with `window_size`."""
        return planes[:, _get_valid_range(window_size)]

    def compute_log(self, planes: Planes) -> Planes:
        """Return the natural logarithm of each element."""
        return np.log(planes)

    def apply_formula(self, formula: Formula, restored: Array, originals: Array) -> Array:
        """Evaluate `formula` on (batch, channels, height, width) arrays of any dtype, and return (batch, channels)."""
        values = [
            formula(self, restored[index].astype(np.float32), originals[index].astype(np.float32))
            for index in np.ndindex(restored.shape[:2])
        ]
        return np.reshape(values, restored.shape[:2])


def _get_valid_range(window_size: int) -> slice:
    return slice(window_size // 2, -((window_size - 1) // 2))
