"""Canny edges as EdgeConnect, CTSDG and LISK define them: scikit-image's detector with its default thresholds."""

import numpy as np

from mogao.arrays import LUMINANCE_WEIGHTS, Array, Lines, Mask, Pixels


def detect_canny_edges(image: Pixels, sigma: float, mask: Mask | None = None) -> Lines:
    """Return a (height, width) array that is 1 on edges and 0 elsewhere. `sigma` is that of the blur, in px.

    The blur excludes the pixels under `mask`, so neither they nor the hole's boundary can cause an edge.
    """
    from skimage.feature import canny  # the import takes half a second, and few models need it

    grey = image @ np.array(LUMINANCE_WEIGHTS, np.float32) / 255
    is_known = None if mask is None else ~mask
    return canny(grey, sigma, mask=is_known).astype(np.float32)


def compute_edge_target(image: Pixels, sigma: float) -> Array:
    """Return an intact image's edges as a (height, width, 1) uint8 training target, in which an edge is 255."""
    return (255 * detect_canny_edges(image, sigma)).astype(np.uint8)[..., None]
