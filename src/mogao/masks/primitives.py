"""The drawing operations that the mask types share. A canvas is a uint8 tile, on which 1 is the hole."""

from collections.abc import Callable

import cv2
import numpy as np

from mogao.arrays import TILE_SIZE, Array, Mask
from mogao.masks.shapes import SUBPIXEL_BITS, compute_stroke_outline, to_fixed_point

Y_GRID, X_GRID = np.mgrid[:TILE_SIZE, :TILE_SIZE].astype(np.float32)  # each pixel's coordinates
QUANTILE_STRIDE = 2  # px; a subsample estimates a quantile well enough
CENTRAL_FRACTION, BORDER_FRACTION = 0.7, 0.15  # of the tile's side: the central square, and the band on each side of it


def threshold_to_ratio(field: Array, mask_ratio: float) -> Mask:
    """Return the pixels where `field` is highest, which cover approximately `mask_ratio` of it."""
    subsample = field[::QUANTILE_STRIDE, ::QUANTILE_STRIDE].ravel()
    rank = int((1 - mask_ratio) * (subsample.size - 1))
    return field > np.partition(subsample, rank)[rank]


def draw_until_ratio(mask_ratio: float, draw_mark: Callable[[Array], object]) -> Mask:
    """Call `draw_mark` on an empty canvas until its marks cover at least `mask_ratio` of it."""
    canvas = np.zeros((TILE_SIZE, TILE_SIZE), np.uint8)
    while cv2.countNonZero(canvas) < mask_ratio * canvas.size:
        draw_mark(canvas)
    return canvas > 0


def draw_stroke(canvas: Array, path: Array, half_width: Array | float) -> None:
    """Draw along the (x, y) points of `path`. `half_width` is in px, as one value or one per point."""
    cv2.fillPoly(canvas, to_fixed_point(compute_stroke_outline(path, half_width)), 1, shift=SUBPIXEL_BITS)


def draw_disc(canvas: Array, centre: Array, radius: float) -> None:
    """Draw a filled circle. `centre` (x, y) is truncated and `radius` is rounded to whole pixels."""
    cv2.circle(canvas, centre.astype(int).tolist(), round(radius), 1, cv2.FILLED)


def sample_position(rng: np.random.Generator) -> Array:
    """Return a uniformly random (x, y) in the tile, in px."""
    return rng.uniform(0, TILE_SIZE, 2)


def sample_central_position(rng: np.random.Generator) -> Array:
    """Return a uniformly random (x, y) in the tile's central square, in px."""
    return sample_position(rng) * CENTRAL_FRACTION + TILE_SIZE * BORDER_FRACTION


def project_grid(angle: float) -> Array:
    """Return each pixel's signed distance in px from the tile's centre, along the direction `angle` in radians."""
    centre = TILE_SIZE / 2
    return (X_GRID - centre) * np.float32(np.cos(angle)) + (Y_GRID - centre) * np.float32(np.sin(angle))
