"""OpenCV's fast marching inpainting (Telea 2004)."""

import cv2
import numpy as np

from mogao.arrays import Mask, Pixels

NEIGHBOURHOOD_RADIUS = 3  # px


def fill_holes(damaged: Pixels, mask: Mask) -> Pixels:
    """Inpaint one uint8 RGB image of any size."""
    return cv2.inpaint(damaged, mask.astype(np.uint8), NEIGHBOURHOOD_RADIUS, cv2.INPAINT_TELEA)
