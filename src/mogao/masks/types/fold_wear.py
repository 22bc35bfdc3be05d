"""Fold wear: threads lost along the straight creases of a folded cloth, especially where two creases cross."""

import numpy as np

from mogao.arrays import TILE_SIZE, Mask
from mogao.masks.primitives import project_grid, threshold_to_ratio
from mogao.masks.shapes import generate_noise

BINS = (1, 2, 3)

# For vertical and for horizontal creases: the angle of the normal, and the (height, width) in px of a broken thread.
CREASE_ORIENTATIONS = ((0, (2, 7)), (np.pi / 2, (7, 2)))
TILT_DEVIATION = 0.04  # radians
SPACING_RANGE = (90, 230)  # px between parallel creases
WAVINESS_AMPLITUDE, WAVINESS_SIZE = 1.5, 80  # px
DECAY_LENGTH, DECAY_LENGTH_GROWTH = 3, 30  # px from a crease, over which the wear falls by a factor of e
PATCH_NOISE_SIZE = 40  # px
PATCH_NOISE_AMPLITUDE, THREAD_NOISE_AMPLITUDE = 0.3, 0.22  # relative to the wear


def draw(rng: np.random.Generator, share: float) -> Mask:
    """Threshold the wear along a grid of creases to the mask ratio `share`."""
    wear = np.zeros((TILE_SIZE, TILE_SIZE), np.float32)
    tilt = rng.normal(0, TILT_DEVIATION)
    for angle, thread_size in CREASE_ORIENTATIONS:
        spacing = rng.uniform(*SPACING_RANGE)
        waviness = WAVINESS_AMPLITUDE * generate_noise(rng, WAVINESS_SIZE)
        position = project_grid(tilt + angle) + waviness + rng.uniform(0, spacing)
        crease_distance = abs(position % spacing - spacing / 2)
        proximity = np.exp(-crease_distance / (DECAY_LENGTH + DECAY_LENGTH_GROWTH * share))
        patch_noise = PATCH_NOISE_AMPLITUDE * generate_noise(rng, PATCH_NOISE_SIZE)
        thread_noise = THREAD_NOISE_AMPLITUDE * generate_noise(rng, thread_size)
        wear += proximity * (1 + patch_noise + thread_noise)
    return threshold_to_ratio(wear, share)
