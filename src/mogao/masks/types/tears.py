"""Tears in silk: slits along the warp or the weft, which are widest in the middle and may turn a corner."""

import numpy as np

from mogao.arrays import Array, Mask
from mogao.masks.primitives import draw_stroke, draw_until_ratio, sample_central_position
from mogao.masks.shapes import sample_random_walk, to_unit_vector

BINS = (1, 2, 3)

ANGLE_DEVIATION = 0.08  # radians, from the nearest axis
LENGTH_RANGE, LENGTH_GROWTH = (70, 130), 420  # px
STEP_LENGTH = 2  # px
BEND, JITTER = 0.015, 0.12  # radians per step
CORNER_PROBABILITY = 0.4
FRACTION_BEFORE_CORNER, FRACTION_AFTER_CORNER = 0.6, 0.4  # of the length
HALF_WIDTH, HALF_WIDTH_GROWTH = 2, 52  # px
WIDTH_FACTOR_RANGE = (0.6, 1.1)  # one factor per tear
FRAYING_RANGE = (0.65, 1.1)  # one factor per point, for the loose ends of threads
TAPER_EXPONENT = 1.4  # of half a sine wave


def draw(rng: np.random.Generator, share: float) -> Mask:
    """Add tears until they cover the mask ratio `share`."""

    def draw_tear(canvas: Array) -> None:
        path = _sample_path(rng, share)
        half_width = (HALF_WIDTH + HALF_WIDTH_GROWTH * share) * rng.uniform(*WIDTH_FACTOR_RANGE)
        taper = np.sin(np.linspace(0, np.pi, len(path))) ** TAPER_EXPONENT
        draw_stroke(canvas, path, half_width * taper * rng.uniform(*FRAYING_RANGE, len(path)))

    return draw_until_ratio(share, draw_tear)


def _sample_path(rng: np.random.Generator, mask_ratio: float) -> Array:
    angle = rng.integers(4) * np.pi / 2 + rng.normal(0, ANGLE_DEVIATION)
    length = rng.uniform(*LENGTH_RANGE) + LENGTH_GROWTH * mask_ratio
    start = sample_central_position(rng) - to_unit_vector(angle) * length / 2
    path = sample_random_walk(rng, start, angle, length, bend=BEND, jitter=JITTER, step=STEP_LENGTH)
    if rng.random() >= CORNER_PROBABILITY:
        return path

    corner_index = int(len(path) * FRACTION_BEFORE_CORNER)
    second_angle = angle + rng.choice([-1, 1]) * np.pi / 2
    second_length = length * FRACTION_AFTER_CORNER
    second_leg = sample_random_walk(
        rng, path[corner_index], second_angle, second_length, jitter=JITTER, step=STEP_LENGTH
    )
    return np.concatenate([path[:corner_index], second_leg])
