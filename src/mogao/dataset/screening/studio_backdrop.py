"""Detecting a smooth studio backdrop of any colour.

Colour distances are in levels from 0 to 255, weighted as in `_compute_backdrop_distance`.
"""

import cv2
import numpy as np

from mogao.arrays import Array, Mask
from mogao.dataset.screening.array_operations import (
    compute_median_grain,
    create_border_mask,
    open_mask,
    select_border_components,
    select_seeded_components,
)

MIN_BORDER_CONTACT = 0.07  # fraction of the border that a component of the backdrop must cover
HOLE_TOLERANCE = 7.0  # colour distance between a hole and the backdrop
SHADED_SLIT_TOLERANCE = 3 * HOLE_TOLERANCE
MAX_SLIT_CONTRAST_RATIO = 0.3  # a slit's colour distance over the foreground's

# A clean backdrop surrounds the object, and has less grain than any cloth or wall.
MAX_CLEAN_GRAIN = 0.3  # grey levels
MAX_CLEAN_FOREGROUND_CONTACT = 0.05  # fraction of the border

# Contrast is the foreground's median colour distance from the backdrop.
MIN_FOREGROUND_FRACTION = 0.03  # of the image; a smaller foreground has no reliable contrast
CONTRAST_SAMPLING_STEP = 3  # px between the samples of the median
LOW_CONTRAST = 18
MEDIUM_CONTRAST = 30
HIGH_CONTRAST = 45
MAX_FOREGROUND_CONTACT = 0.2  # fraction of the border, for a foreground of less than medium contrast
MAX_SPECK_AREA = 12  # px
MAX_FRAGMENT_COUNT = 6  # components of a compact foreground, without specks
MIN_MAIN_COMPONENT_FRACTION = 0.9  # of the area of a foreground that has more fragments

FIT_SAMPLING_STEP = 6  # px between the samples of the fit
FIT_RIDGE_PENALTY = 1e-3  # per sample
LUMA_WEIGHT = np.float32(0.5)  # low, because shade changes the luma
CHROMA_WEIGHT = np.float32(1.5)


def detect_studio_backdrop(ycrcb: Array, grain: Array, smooth: Mask, paper: Mask) -> Mask:
    """Return the backdrop, with the slits and holes that show it.

    Args:
        ycrcb: The image, (height, width, 3) uint8.
        grain: The strength of the finest detail, (height, width), in grey levels.
        smooth: The pixels that have neither grain nor edges.
        paper: The pixels that are known to be page margins.
    """
    outer_backdrop = select_border_components(smooth, MIN_BORDER_CONTACT)
    if not outer_backdrop.any():
        return outer_backdrop

    distance = _compute_backdrop_distance(ycrcb, outer_backdrop)
    similar = distance < HOLE_TOLERANCE
    # What shows through a hole is as smooth as the backdrop, which paint of the same colour is not.
    seeds = outer_backdrop | open_mask(similar & smooth)
    backdrop = outer_backdrop | select_seeded_components(similar, seeds)

    foreground = ~(backdrop | paper)
    foreground_contact = foreground[create_border_mask(foreground.shape, 1)].mean()
    is_clean = (
        foreground_contact < MAX_CLEAN_FOREGROUND_CONTACT
        and compute_median_grain(grain, outer_backdrop) < MAX_CLEAN_GRAIN
    )
    if foreground.mean() < MIN_FOREGROUND_FRACTION:
        return backdrop if is_clean else np.zeros_like(backdrop)

    contrast = np.median(distance[foreground][::CONTRAST_SAMPLING_STEP])
    if not is_clean and not _is_distinct_object(foreground, float(contrast), foreground_contact):
        return np.zeros_like(backdrop)
    slit_tolerance = min(MAX_SLIT_CONTRAST_RATIO * contrast, SHADED_SLIT_TOLERANCE)
    return backdrop | select_seeded_components(distance < slit_tolerance, backdrop)


def _is_distinct_object(foreground: Mask, contrast: float, border_contact: float) -> bool:
    """Tell an object from the faint or scattered paint on faded plaster or plain cloth, which are smooth too."""
    if contrast > HIGH_CONTRAST:
        return True
    if border_contact >= MAX_FOREGROUND_CONTACT and contrast <= MEDIUM_CONTRAST:
        return False
    _, _, stats, _ = cv2.connectedComponentsWithStats(foreground.view(np.uint8))
    areas = stats[1:, cv2.CC_STAT_AREA]
    if np.count_nonzero(areas > MAX_SPECK_AREA) <= MAX_FRAGMENT_COUNT:
        return True
    return bool(contrast > LOW_CONTRAST and areas.max() > MIN_MAIN_COMPONENT_FRACTION * areas.sum())


def _compute_backdrop_distance(ycrcb: Array, backdrop: Mask) -> Array:
    """Return each pixel's colour distance from a quadratic fit to `backdrop`, which models the lighting's falloff."""
    sample_grid = np.s_[::FIT_SAMPLING_STEP, ::FIT_SAMPLING_STEP]
    is_backdrop_sample = backdrop[sample_grid]
    if not is_backdrop_sample.any():
        return np.full(backdrop.shape, np.inf)

    row_count, column_count = is_backdrop_sample.shape
    y, x = np.meshgrid(np.linspace(-1, 1, row_count), np.linspace(-1, 1, column_count), indexing="ij")
    monomials = np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=-1)
    design_matrix = monomials[is_backdrop_sample]
    observed_colours = ycrcb[sample_grid][is_backdrop_sample]
    # The penalty limits extrapolation from a backdrop that is visible on one side only.
    penalty = np.diag([0, 1, 1, 1, 1, 1]) * FIT_RIDGE_PENALTY * len(design_matrix)
    coefficients = np.linalg.solve(design_matrix.T @ design_matrix + penalty, design_matrix.T @ observed_colours)

    fitted_samples = np.clip(monomials @ coefficients, 0, 255).astype(np.uint8)
    fitted_colours = cv2.resize(fitted_samples, backdrop.shape[::-1])
    luma_error, red_error, blue_error = cv2.split(cv2.absdiff(ycrcb, fitted_colours))
    return np.maximum(luma_error * LUMA_WEIGHT, np.maximum(red_error, blue_error) * CHROMA_WEIGHT)
