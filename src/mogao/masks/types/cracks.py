"""Cracks in plaster: jagged lines that branch, and taper towards their ends."""

import numpy as np

from mogao.arrays import Array, Mask
from mogao.masks.primitives import draw_stroke, draw_until_ratio, sample_position
from mogao.masks.shapes import sample_random_walk, to_unit_vector

BINS = (1, 2)

LENGTH_RANGE = (200, 340)  # px
HALF_WIDTH_RANGE, HALF_WIDTH_GROWTH = (0.7, 1.6), 12  # px
BEND, JITTER = 0.07, 0.55  # radians per step
TIP_WIDTH_FACTOR = 0.25
WIDTH_NOISE_RANGE = (0.5, 1.3)  # a factor per point
MIN_BRANCHING_LENGTH = 40  # px
MEAN_BRANCH_SPACING = 90  # px
BRANCH_ANGLE_RANGE = (0.6, 1.4)  # radians
BRANCH_LENGTH_RANGE = (0.2, 0.45)  # of the parent's length
BRANCH_WIDTH_FACTOR = 0.7


def draw(rng: np.random.Generator, share: float) -> Mask:
    """Add cracks, each centred on a random point, until they cover the mask ratio `share`."""

    def draw_crack(canvas: Array) -> None:
        angle = rng.uniform(0, 2 * np.pi)
        length = rng.uniform(*LENGTH_RANGE)
        start = sample_position(rng) - to_unit_vector(angle) * length / 2
        half_width = rng.uniform(*HALF_WIDTH_RANGE) + HALF_WIDTH_GROWTH * share
        _draw_branch(canvas, rng, start, angle, length, half_width)

    return draw_until_ratio(share, draw_crack)


def _draw_branch(
    canvas: Array, rng: np.random.Generator, start: Array, angle: float, length: float, half_width: float
) -> None:
    path = sample_random_walk(rng, start, angle, length, bend=BEND, jitter=JITTER)
    taper = np.linspace(1, TIP_WIDTH_FACTOR, len(path))
    draw_stroke(canvas, path, half_width * taper * rng.uniform(*WIDTH_NOISE_RANGE, len(path)))

    branch_count = rng.poisson(length / MEAN_BRANCH_SPACING) if length > MIN_BRANCHING_LENGTH else 0
    for point_index in rng.integers(len(path), size=branch_count):
        branch_angle = angle + rng.choice([-1, 1]) * rng.uniform(*BRANCH_ANGLE_RANGE)
        branch_length = length * rng.uniform(*BRANCH_LENGTH_RANGE)
        branch_half_width = BRANCH_WIDTH_FACTOR * half_width * taper[point_index]
        _draw_branch(canvas, rng, path[point_index], branch_angle, branch_length, branch_half_width)
