"""A drawing that needs no weights: the centreline of each brush stroke, and the edges between colours.

An edge detector would draw both sides of a stroke. So morphology removes the strokes first, and edges are detected only
in the background that remains.
"""

import cv2
import numpy as np

from mogao.arrays import Array, Lines, Pixels

STROKE_KERNEL = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))  # anything thinner is a stroke
SQUARE_KERNEL = np.ones((3, 3), np.uint8)

FILTER_DIAMETER = 5  # px, of the bilateral filter
FILTER_COLOUR_SIGMA = 25  # 8-bit levels
FILTER_SPATIAL_SIGMA = 2  # px
RIDGE_BLUR_SIZE, RIDGE_BLUR_SIGMA = (7, 7), 1.1  # px
EDGE_BLUR_SIZE, EDGE_BLUR_SIGMA = (5, 5), 1.0  # px
RIDGE_NORMALS = ((0, 1), (1, 0), (1, 1), (1, -1))  # (rows, columns)

LIGHT_STROKE_WEIGHT, EDGE_WEIGHT = 0.8, 1.5  # relative to a dark stroke
DARK_SUPPRESSION_RADIUS, LIGHT_SUPPRESSION_RADIUS = 3, 2  # px around a stroke, in which weaker lines are dropped
MIN_LIGHT_TO_DARK_RATIO = 2  # of contrasts, for a light stroke beside a dark one
MIN_EDGE_TO_STROKE_RATIO = 2.5  # of contrasts, for an edge beside a stroke

MIN_CONTRAST = 6.0  # grey levels; anything fainter is grain
CANNY_THRESHOLDS = (2 * MIN_CONTRAST, 3 * MIN_CONTRAST)
BOLD_FRACTION = 1 / 8  # of the drawn pixels; the lowest contrast among the strongest of them defines "bold"
MIN_RELATIVE_CONTRAST = 0.22  # of the bold contrast; anything fainter among bold lines is dirt
CANDIDATE_RATIO = 1.5  # pixels above the threshold, at most, for each pixel that can be drawn
TIE_MARGIN = 0.99  # lowers the threshold, so that pixels of equal contrast pass together

LINE_FRACTION = 0.1  # of the pixels, if the image has that many lines
LINE_WIDTH = 2  # px
MIN_LINE_LENGTH = 6  # px
FULL_SCORE_LENGTH = 20  # px; up to this length, a longer line scores higher


def extract(image: Pixels) -> Lines:
    """Return a (height, width) array that is 1 on lines, which are about 2 px wide, and 0 elsewhere."""
    smoothed = cv2.bilateralFilter(image, FILTER_DIAMETER, FILTER_COLOUR_SIGMA, FILTER_SPATIAL_SIGMA)
    without_dark_strokes = cv2.morphologyEx(smoothed, cv2.MORPH_CLOSE, STROKE_KERNEL)
    background = cv2.morphologyEx(without_dark_strokes, cv2.MORPH_OPEN, STROKE_KERNEL)

    dark_ridges = _detect_ridges(cv2.subtract(without_dark_strokes, smoothed))
    nearby_dark = cv2.dilate(dark_ridges, SQUARE_KERNEL, iterations=DARK_SUPPRESSION_RADIUS)

    light_ridges = _detect_ridges(cv2.subtract(without_dark_strokes, background)) * np.float32(LIGHT_STROKE_WEIGHT)
    light_ridges *= light_ridges > MIN_LIGHT_TO_DARK_RATIO * nearby_dark
    nearby_light = cv2.dilate(light_ridges, SQUARE_KERNEL, iterations=LIGHT_SUPPRESSION_RADIUS)

    edges = _detect_colour_edges(background) * np.float32(EDGE_WEIGHT)
    edges *= edges > MIN_EDGE_TO_STROKE_RATIO * np.maximum(nearby_dark, nearby_light)  # an outlined edge is one line

    contrast = np.maximum(np.maximum(dark_ridges, light_ridges), edges)
    return _thicken_centrelines(_select_centrelines(contrast))


def _detect_ridges(strokes: Pixels) -> Array:
    """Return the strokes' contrast along their centrelines, and 0 elsewhere.

    A ridge pixel is a local maximum along the direction of the highest curvature.
    """
    grey = cv2.cvtColor(strokes, cv2.COLOR_RGB2GRAY).astype(np.float32)
    contrast = cv2.GaussianBlur(grey, RIDGE_BLUR_SIZE, RIDGE_BLUR_SIGMA)
    padded = cv2.copyMakeBorder(contrast, 1, 1, 1, 1, cv2.BORDER_REFLECT_101)
    height, width = contrast.shape
    max_curvature = np.zeros_like(contrast)
    is_ridge = np.zeros(contrast.shape, bool)
    for dy, dx in RIDGE_NORMALS:
        before = padded[1 - dy : 1 - dy + height, 1 - dx : 1 - dx + width]
        after = padded[1 + dy : 1 + dy + height, 1 + dx : 1 + dx + width]
        curvature = (2 * contrast - before - after) / np.float32(dx * dx + dy * dy)
        is_sharper = curvature > max_curvature
        is_local_maximum = (contrast > before) & (contrast >= after)
        is_ridge = (is_ridge & ~is_sharper) | (is_local_maximum & is_sharper)  # faster than np.where
        np.maximum(max_curvature, curvature, out=max_curvature)
    return contrast * is_ridge


def _detect_colour_edges(background: Pixels) -> Array:
    """Return the contrast across each edge, in the channel where it is highest, and 0 elsewhere."""
    blurred = cv2.GaussianBlur(background, EDGE_BLUR_SIZE, EDGE_BLUR_SIGMA)
    red, green, blue = cv2.split(cv2.morphologyEx(blurred, cv2.MORPH_GRADIENT, SQUARE_KERNEL))
    is_edge = cv2.Canny(blurred, *CANNY_THRESHOLDS, L2gradient=True) > 0
    return (np.maximum(np.maximum(red, green), blue) * is_edge).astype(np.float32)


def _compute_threshold(contrast: Array, pixel_budget: int) -> float:
    """Return the contrast that a candidate pixel must exceed, in grey levels."""
    descending = np.sort(contrast[contrast > MIN_CONTRAST])[::-1]
    if not descending.size:
        return MIN_CONTRAST
    bold_contrast = descending[int(BOLD_FRACTION * min(len(descending), pixel_budget))]
    last_candidate_contrast = descending[: int(CANDIDATE_RATIO * pixel_budget)][-1]
    return max(MIN_CONTRAST, MIN_RELATIVE_CONTRAST * bold_contrast, last_candidate_contrast * TIE_MARGIN)


def _select_centrelines(contrast: Array) -> Array:
    """Return a uint8 mask of whole lines, chosen by contrast and length until `LINE_FRACTION` is reached."""
    pixel_budget = int(LINE_FRACTION * contrast.size / LINE_WIDTH)
    is_candidate = contrast > _compute_threshold(contrast, pixel_budget)
    label_count, labels = cv2.connectedComponents(is_candidate.view(np.uint8))
    candidate_labels = labels[is_candidate]
    lengths = np.bincount(candidate_labels, minlength=label_count)
    contrast_sums = np.bincount(candidate_labels, contrast[is_candidate], label_count)
    scores = contrast_sums / np.maximum(lengths, 1) * np.minimum(lengths, FULL_SCORE_LENGTH) ** 0.5

    ranking = np.argsort(-scores, kind="stable")
    fits_budget = np.cumsum(lengths[ranking]) - lengths[ranking] / 2 < pixel_budget  # with at least half its length
    is_selected = np.zeros(label_count, bool)
    is_selected[ranking[fits_budget]] = True
    is_selected &= lengths >= MIN_LINE_LENGTH
    return is_selected.take(labels).view(np.uint8)


def _thicken_centrelines(centrelines: Array) -> Lines:
    """Dilate every line horizontally, and its horizontal sections vertically too."""
    horizontal_sections = cv2.morphologyEx(centrelines, cv2.MORPH_OPEN, SQUARE_KERNEL[:1])
    widened = cv2.dilate(centrelines, SQUARE_KERNEL[:1, :LINE_WIDTH])
    heightened = cv2.dilate(horizontal_sections, SQUARE_KERNEL[:LINE_WIDTH, :1])
    return (widened | heightened).astype(np.float32)
