"""Frayed edges: cloth lost from one or two sides, leaving a fringe of loose threads."""

import numpy as np

from mogao.arrays import TILE_SIZE, Mask
from mogao.masks.primitives import X_GRID, threshold_to_ratio
from mogao.masks.shapes import generate_fractal_noise, generate_noise

BINS = (1, 2, 3, 4, 5)

SIDE_COUNT_RANGE = (1, 3)
THREAD_SIZE = (1.6, 150)  # px, (height, width) at the left side
FRINGE_AMPLITUDE, FRINGE_AMPLITUDE_GROWTH = 5, 16  # px
OUTLINE_AMPLITUDE, OUTLINE_AMPLITUDE_GROWTH = 8, 40  # px
OUTLINE_SIZE = 110  # px
OUTLINE_PERSISTENCE = 0.45


def draw(rng: np.random.Generator, share: float) -> Mask:
    """Move ragged edges inwards until the loss has the mask ratio `share`."""
    depth = np.full((TILE_SIZE, TILE_SIZE), -np.inf, np.float32)  # px inside the loss
    for quarter_turns in rng.choice(4, rng.integers(*SIDE_COUNT_RANGE), replace=False):
        fringe = (FRINGE_AMPLITUDE + FRINGE_AMPLITUDE_GROWTH * share) * generate_noise(rng, THREAD_SIZE)
        outline_noise = generate_fractal_noise(rng, OUTLINE_SIZE, OUTLINE_PERSISTENCE)
        outline = (OUTLINE_AMPLITUDE + OUTLINE_AMPLITUDE_GROWTH * share) * outline_noise
        left_side_depth = outline + fringe - X_GRID
        depth = np.maximum(depth, np.rot90(left_side_depth, quarter_turns))
    return threshold_to_ratio(depth, share)
