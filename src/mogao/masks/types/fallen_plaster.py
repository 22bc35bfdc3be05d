"""Fallen plaster: one or two large losses with broken, angular edges, and chips beside them."""

import numpy as np

from mogao.arrays import TILE_SIZE, Array, Mask
from mogao.masks.primitives import X_GRID, Y_GRID, sample_central_position, threshold_to_ratio
from mogao.masks.shapes import generate_fractal_noise, to_unit_vector

BINS = (1, 2, 3, 4, 5, 6)

SLAB_COUNT_RANGE = (2, 5)
SLAB_SPREAD, SLAB_SPREAD_GROWTH = 22, 70  # px, the standard deviation of the slabs' centres
EXTRA_RADIUS_RANGE = (0, 25)  # px
EDGE_COUNT_RANGE = (4, 7)
EDGE_ANGLE_NOISE_RANGE = (0, 0.7)  # of the angle between the edges of a regular polygon
EDGE_SLOPE_RANGE = (0.7, 1.5)  # an edge with a higher slope lies nearer to the centre
ROUGHNESS_AMPLITUDE, ROUGHNESS_SIZE = 3.5, 24  # px
ROUGHNESS_PERSISTENCE = 0.6


def draw(rng: np.random.Generator, share: float) -> Mask:
    """Grow overlapping convex slabs with rough edges to the mask ratio `share`."""
    depth = np.full((TILE_SIZE, TILE_SIZE), -np.inf, np.float32)  # px inside the nearest slab
    loss_centre = sample_central_position(rng)
    for _ in range(rng.integers(*SLAB_COUNT_RANGE)):
        slab_centre = loss_centre + rng.normal(0, SLAB_SPREAD + SLAB_SPREAD_GROWTH * share, 2)
        distance = _sample_polygon_distance(rng, slab_centre)
        depth = np.maximum(depth, rng.uniform(*EXTRA_RADIUS_RANGE) - distance)
    roughness = ROUGHNESS_AMPLITUDE * generate_fractal_noise(rng, ROUGHNESS_SIZE, ROUGHNESS_PERSISTENCE)
    return threshold_to_ratio(depth + roughness, share)


def _sample_polygon_distance(rng: np.random.Generator, centre: Array) -> Array:
    """Return a distance from `centre` per pixel, whose contours are a random convex polygon."""
    edge_count = rng.integers(*EDGE_COUNT_RANGE)
    angles = (np.arange(edge_count) + rng.uniform(*EDGE_ANGLE_NOISE_RANGE, edge_count)) * 2 * np.pi / edge_count
    normals = to_unit_vector(angles) * rng.uniform(*EDGE_SLOPE_RANGE, (edge_count, 1))
    x, y = centre.astype(np.float32)
    return np.max([(X_GRID - x) * dx + (Y_GRID - y) * dy for dx, dy in normals.astype(np.float32)], axis=0)
