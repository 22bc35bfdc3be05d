"""Push-pull interpolation: average the known pixels down a pyramid, then fill each level from the coarser one."""

import cv2
import numpy as np

from mogao.arrays import Array, Mask, Pixels

COVERAGE_GAIN = 24.0  # a cell ignores the coarser level once 1 / COVERAGE_GAIN of it is known
MIN_COVERAGE = 1e-6  # avoids a division by zero
COARSEST_SIDE = 2  # px
FALLBACK_GREY_LEVEL = np.float32(127)  # for an image without any known pixel


def inpaint_push_pull(pixels: Pixels, mask: Mask) -> Pixels:
    """Fill the holes of a uint8 RGB image smoothly. Values under `mask` are ignored."""
    return cv2.convertScaleAbs(interpolate_holes(pixels.astype(np.float32), mask))


def interpolate_holes(values: Array, mask: Mask) -> Array:
    """Fill the holes of a float32 image, (height, width, 3), smoothly. Values under `mask` are ignored."""
    is_known = (~mask).view(np.uint8)
    with_coverage = cv2.merge([*cv2.split(values), np.ones(mask.shape, np.float32)])
    premultiplied = cv2.copyTo(with_coverage, is_known)  # zero in the holes
    filled = cv2.cvtColor(_fill_level(premultiplied, is_finest=True), cv2.COLOR_RGBA2RGB)
    return cv2.copyTo(values, is_known, filled)


def _fill_level(premultiplied: Array, *, is_finest: bool = False) -> Array:
    """Fill one level of the pyramid, recursively.

    The last channel of `premultiplied` is each cell's coverage, the fraction of it that is known. The first three are
    RGB times the coverage. The result has four channels too, and its RGB is not premultiplied.
    """
    coverage = cv2.extractChannel(premultiplied, 3)
    height, width = coverage.shape
    if max(height, width) <= COARSEST_SIDE:
        sums = premultiplied.sum(axis=(0, 1))
        mean = sums / sums[3] if sums[3] else FALLBACK_GREY_LEVEL
        return np.broadcast_to(mean, premultiplied.shape).copy()

    coarse = cv2.pyrUp(_fill_level(cv2.pyrDown(premultiplied)), dstsize=(width, height))
    if is_finest:  # the coverage is 0 or 1, so the division can be skipped
        fine = premultiplied
    else:
        fine = cv2.divide(premultiplied, cv2.merge([np.maximum(coverage, MIN_COVERAGE)] * 4))
    fine_weight = np.minimum(coverage * COVERAGE_GAIN, 1)
    return cv2.blendLinear(fine, coarse, fine_weight, 1 - fine_weight)
