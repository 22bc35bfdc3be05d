"""Insect holes: small round holes in clusters, and short winding tracks."""

import numpy as np

from mogao.arrays import Array, Mask
from mogao.masks.primitives import draw_disc, draw_until_ratio, sample_position
from mogao.masks.shapes import sample_random_walk

BINS = (1, 2)

CLUSTER_COUNT_RANGE = (2, 6)
CLUSTER_SPREAD, CLUSTER_SPREAD_GROWTH = 28, 120  # px, a standard deviation
MIN_RADIUS, MAX_RADIUS, MAX_RADIUS_GROWTH = 2, 5, 18  # px
RADIUS_NOISE_RANGE = (0.7, 1.1)  # a factor per disc
HOLE_LENGTH_RANGE = (0.5, 2)  # radii
TRACK_PROBABILITY = 0.2
MIN_TRACK_LENGTH, MAX_TRACK_LENGTH = 20, 60  # px
TRACK_RADIUS_FACTOR = 0.6
BEND = 0.5  # radians per step
STEP_LENGTH = 2.5  # px


def draw(rng: np.random.Generator, share: float) -> Mask:
    """Add holes around a few cluster centres until they cover the mask ratio `share`."""
    cluster_centres = [sample_position(rng) for _ in range(rng.integers(*CLUSTER_COUNT_RANGE))]

    def draw_hole(canvas: Array) -> None:
        cluster_centre = cluster_centres[rng.integers(len(cluster_centres))]
        start = rng.normal(cluster_centre, CLUSTER_SPREAD + CLUSTER_SPREAD_GROWTH * share)
        radius = rng.uniform(MIN_RADIUS, MAX_RADIUS + MAX_RADIUS_GROWTH * share)
        if rng.random() < TRACK_PROBABILITY:
            length = rng.uniform(MIN_TRACK_LENGTH, MAX_TRACK_LENGTH)
        else:
            length = radius * rng.uniform(*HOLE_LENGTH_RANGE)
        radius_factor = TRACK_RADIUS_FACTOR if length >= MIN_TRACK_LENGTH else 1
        for point in sample_random_walk(rng, start, rng.uniform(0, 2 * np.pi), length, bend=BEND, step=STEP_LENGTH):
            draw_disc(canvas, point, radius * rng.uniform(*RADIUS_NOISE_RANGE) * radius_factor)

    return draw_until_ratio(share, draw_hole)
