"""Faded patches that need repainting: broad, cloud-shaped areas with smooth outlines."""

import numpy as np

from mogao.arrays import Mask
from mogao.masks.primitives import threshold_to_ratio
from mogao.masks.shapes import generate_fractal_noise

BINS = (1, 2, 3, 4, 5, 6)

FEATURE_SIZE_RANGE = (70, 130)  # px
PERSISTENCE = 0.4


def draw(rng: np.random.Generator, share: float) -> Mask:
    """Threshold fractal noise to the mask ratio `share`."""
    fading = generate_fractal_noise(rng, rng.uniform(*FEATURE_SIZE_RANGE), PERSISTENCE)
    return threshold_to_ratio(fading, share)
