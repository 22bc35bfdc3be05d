"""Weighted sums over each position's neighbourhood, at enough scales to reach across the largest hole."""

import math

import cv2
import numpy as np

from mogao.arrays import Array, Mask
from mogao.baselines.interpolation.anisotropic_diffusion import compute_hole_depth

CELL_SIZE = 4  # px; the sums are computed on a grid of such cells
FINEST_SIGMA = 2.5  # cells
SCALE_FACTOR = 4  # the sigma of each scale, relative to the previous one
SCALE_WEIGHT = 0.1  # the weight of each scale, relative to the previous one
MIN_SCALE_COUNT, MAX_SCALE_COUNT = 2, 5
MAX_DEPTH_IN_SIGMAS = 1.2  # a hole that is deeper, in sigmas of the coarsest scale, needs another scale


class NeighbourhoodFilter:
    """A sum of Gaussian blurs, whose coarsest one reaches from the centre of any hole to its boundary.

    Attributes:
        image_shape: (height, width) in px.
        min_energy: A filtered energy that is negligible, for use in denominators.
    """

    def __init__(self, mask: Mask) -> None:
        self.image_shape = mask.shape
        height, width = mask.shape
        self._image_size = width, height
        self._grid_size = math.ceil(width / CELL_SIZE), math.ceil(height / CELL_SIZE)
        max_depth = min(compute_hole_depth(mask).max(), max(height, width))  # the depth is unbounded if all is hole
        self._scale_count = _count_scales(max_depth / CELL_SIZE)
        self.min_energy = np.float32(SCALE_WEIGHT ** (self._scale_count - 1))

    def sum_neighbourhoods(self, values: Array) -> Array:
        """Filter a float32 image, (height, width), and return one value per cell."""
        level = cv2.resize(values, self._grid_size, interpolation=cv2.INTER_AREA)
        total = _blur_level(level)
        for scale_index in range(1, self._scale_count):
            level_size = [math.ceil(side / SCALE_FACTOR) for side in level.shape[::-1]]
            level = cv2.resize(level, level_size, interpolation=cv2.INTER_AREA)
            total = cv2.scaleAdd(cv2.resize(_blur_level(level), self._grid_size), SCALE_WEIGHT**scale_index, total)
        return total

    def upsample_cells(self, cells: Array) -> Array:
        """Interpolate one value per cell to one value per pixel."""
        return cv2.resize(cells, self._image_size)


def _count_scales(max_depth_in_cells: float) -> int:
    for scale_count in range(MIN_SCALE_COUNT, MAX_SCALE_COUNT):
        coarsest_sigma = FINEST_SIGMA * SCALE_FACTOR ** (scale_count - 1)
        if max_depth_in_cells <= MAX_DEPTH_IN_SIGMAS * coarsest_sigma:
            return scale_count
    return MAX_SCALE_COUNT


def _blur_level(level: Array) -> Array:
    return cv2.GaussianBlur(level, (0, 0), FINEST_SIGMA, borderType=cv2.BORDER_CONSTANT)
