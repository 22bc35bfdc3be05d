"""Flaking paint: small angular flakes, which come off in clusters and merge."""

import cv2
import numpy as np

from mogao.arrays import TILE_SIZE, Mask
from mogao.masks.primitives import threshold_to_ratio
from mogao.masks.shapes import generate_fractal_noise, generate_noise

BINS = (1, 2, 3, 4, 5)

FLAKE_AREA_RANGE = (16, 50)  # px², the mean within one mask
CLUSTER_SIZE = 90  # px
CLUSTER_PERSISTENCE = 0.6
FLAKE_NOISE_AMPLITUDE = 0.8  # relative to the clusters, as is the next
EDGE_NOISE_AMPLITUDE = 0.03
EDGE_NOISE_SIZE = 8  # px


def draw(rng: np.random.Generator, share: float) -> Mask:
    """Divide the tile into Voronoi cells, and remove the loosest ones up to the mask ratio `share`."""
    is_seed = rng.random((TILE_SIZE, TILE_SIZE), np.float32) <= 1 / rng.uniform(*FLAKE_AREA_RANGE)
    # Each pixel is labelled with its nearest seed, numbered from 1 in row-major order.
    _, cell_labels = cv2.distanceTransformWithLabels(
        (~is_seed).view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    cell_looseness = generate_fractal_noise(rng, CLUSTER_SIZE, CLUSTER_PERSISTENCE)[is_seed]
    cell_looseness += FLAKE_NOISE_AMPLITUDE * rng.standard_normal(len(cell_looseness), np.float32)
    edge_noise = EDGE_NOISE_AMPLITUDE * generate_noise(rng, EDGE_NOISE_SIZE)
    return threshold_to_ratio(cell_looseness[cell_labels - 1] + edge_noise, share)
