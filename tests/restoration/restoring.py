"""Inputs and calls that the restoration tests share."""

import numpy as np

from mogao.images.reader import read_image
from mogao.restoration.scans import restore


def create_mask(height, width):
    """Return a mask with one large hole, and a small one in each of two corners."""
    mask = np.zeros((height, width), bool)
    mask[height // 4 : height * 3 // 4, width // 8 : width * 5 // 8] = True
    mask[:2, :9] = True
    mask[-3:, -5:] = True
    return mask


def restore_pixels(image_path, mask_path, output_path, **options):
    """Restore one file, and return the result's pixels."""
    (result_path,) = restore(image_path, mask_path, output_path, **options).written
    return read_image(result_path)
