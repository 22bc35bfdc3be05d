"""A drawing of the dark strokes only, at their painted width and contrast, from a difference of Gaussians."""

import cv2
import numpy as np

from mogao.arrays import Lines, Pixels

STROKE_SIGMA = 0.7  # px
BACKGROUND_SIGMA = 5.0  # px
MAX_LINE_FRACTION = 0.11  # of the pixels
MIN_CONTRAST = 4.0  # grey levels below the background
FULL_CONTRAST = 64.0  # grey levels below the background, at which a line reaches 1


def extract(image: Pixels) -> Lines:
    """Return (height, width) lines in [0, 1], proportional to each stroke's contrast."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    contrast = cv2.GaussianBlur(grey, (0, 0), BACKGROUND_SIGMA) - cv2.GaussianBlur(grey, (0, 0), STROKE_SIGMA)
    subsampled_contrast = contrast[::2, ::2]  # enough for a quantile
    threshold = max(MIN_CONTRAST, float(np.quantile(subsampled_contrast, 1 - MAX_LINE_FRACTION)))
    return np.where(contrast > threshold, np.minimum(contrast / FULL_CONTRAST, 1), np.float32(0))
