"""Mould: round colonies, solid at the centre and speckled towards the edge."""

import numpy as np

from mogao.arrays import TILE_SIZE, Array, Mask
from mogao.masks.primitives import sample_position, threshold_to_ratio
from mogao.masks.shapes import generate_noise

BINS = (1, 2, 3, 4)

CLUSTER_COUNT_RANGE = (1, 4)
CLUSTER_SPREAD, CLUSTER_SPREAD_GROWTH = 35, 70  # px, a standard deviation
COLONY_COUNT, COLONY_COUNT_GROWTH = 8, 70
MEDIAN_RADIUS, RADIUS_PER_ROOT_RATIO = 4, 16  # px; the latter is multiplied by the square root of the mask ratio
RADIUS_LOG_DEVIATION = 0.45
SPECK_AMPLITUDE = 0.16  # relative to a colony's centre
SPECK_SIZE = 2.2  # px

PIXEL_POSITIONS = np.arange(TILE_SIZE, dtype=np.float32)


def draw(rng: np.random.Generator, share: float) -> Mask:
    """Threshold clusters of Gaussian blobs, plus fine noise, to the mask ratio `share`."""
    density = np.zeros((TILE_SIZE, TILE_SIZE), np.float32)
    cluster_centres = [sample_position(rng) for _ in range(rng.integers(*CLUSTER_COUNT_RANGE))]
    for colony_index in range(int(COLONY_COUNT + COLONY_COUNT_GROWTH * share)):
        cluster_centre = cluster_centres[colony_index % len(cluster_centres)]
        x, y = rng.normal(cluster_centre, CLUSTER_SPREAD + CLUSTER_SPREAD_GROWTH * share)
        radius = (MEDIAN_RADIUS + RADIUS_PER_ROOT_RATIO * share**0.5) * rng.lognormal(0, RADIUS_LOG_DEVIATION)
        colony = np.outer(_compute_gaussian_profile(y, radius), _compute_gaussian_profile(x, radius))
        density = np.maximum(density, colony.astype(np.float32))
    specks = SPECK_AMPLITUDE * generate_noise(rng, SPECK_SIZE)
    return threshold_to_ratio(density**0.5 + specks, share)


def _compute_gaussian_profile(centre: float, sigma: float) -> Array:
    return np.exp(-(((PIXEL_POSITIONS - centre) / sigma) ** 2) / 2)
