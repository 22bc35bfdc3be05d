"""Canny edges through OpenCV, with the default thresholds of scikit-image.

`mogao.lines.edges` cannot replace this extractor: it is several times slower, and its output differs on about 1.5 % of
the pixels, which would change existing shards.
"""

import cv2
import numpy as np

from mogao.arrays import Lines, Pixels

BLUR_SIGMA = 2.0  # px
LOW_THRESHOLD, HIGH_THRESHOLD = 0.1, 0.2  # Sobel magnitude, for grey values in [0, 1]
FIXED_POINT_SCALE = 16  # OpenCV takes integer gradients; this keeps four fractional bits


def extract(image: Pixels) -> Lines:
    """Return a (height, width) array that is 1 on edges and 0 elsewhere."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32) * FIXED_POINT_SCALE
    blurred = cv2.GaussianBlur(grey, (0, 0), BLUR_SIGMA)
    gradient_x = np.rint(cv2.Sobel(blurred, -1, 1, 0)).astype(np.int16)
    gradient_y = np.rint(cv2.Sobel(blurred, -1, 0, 1)).astype(np.int16)
    low_threshold = LOW_THRESHOLD * 255 * FIXED_POINT_SCALE
    high_threshold = HIGH_THRESHOLD * 255 * FIXED_POINT_SCALE
    return cv2.Canny(gradient_x, gradient_y, low_threshold, high_threshold, L2gradient=True) / np.float32(255)
