"""Distances between two distributions, each given by its features, (images, dimensions)."""

import numpy as np

from mogao.arrays import Array

KERNEL_BLOCK_ROWS = 512  # of a kernel matrix at a time, which bounds the memory
KERNEL_DEGREE = 3


def compute_frechet_distance(first: Array, second: Array) -> float | None:
    """Return the FID (Heusel et al. 2017), or None if either set has fewer than two images."""
    if min(len(first), len(second)) < 2:
        return None
    first_mean, first_factor = _fit_gaussian(first)
    second_mean, second_factor = _fit_gaussian(second)
    # This sum equals the trace of the square root of the covariances' product, and involves no complex numbers.
    root_trace = np.linalg.svd(first_factor @ second_factor.T, compute_uv=False).sum()
    squared_mean_distance = np.sum((first_mean - second_mean) ** 2)
    distance = squared_mean_distance + np.sum(first_factor**2) + np.sum(second_factor**2) - 2 * root_trace
    return max(0.0, float(distance))


def _fit_gaussian(features: Array) -> tuple[Array, Array]:
    """Return the mean, and a factor F of the sample covariance FᵀF with no more rows than columns."""
    mean = features.mean(axis=0, dtype=np.float64)
    image_count, dimension_count = features.shape
    factor = (features - mean) / np.sqrt(image_count - 1)
    if image_count > dimension_count:
        factor = np.linalg.qr(factor, mode="r")
    return mean, factor


def compute_kernel_distance(restored: Array, originals: Array, tile_indices: Array) -> float | None:
    """Return the KID (Bińkowski et al. 2018) of paired sets, or None if all rows show the same tile.

    Rows with the same value in `tile_indices` are not independent, so the estimate excludes their pairs.
    """
    restored, originals = restored.astype(np.float64), originals.astype(np.float64)
    terms = ((1, restored, restored), (1, originals, originals), (-2, restored, originals))
    total = 0.0
    pair_count = 0
    for start in range(0, len(restored), KERNEL_BLOCK_ROWS):
        rows = slice(start, start + KERNEL_BLOCK_ROWS)
        is_independent = tile_indices[rows, None] != tile_indices
        pair_count += int(is_independent.sum())
        for weight, left, right in terms:
            kernel = (left[rows] @ right.T / restored.shape[1] + 1) ** KERNEL_DEGREE
            total += weight * np.sum(kernel, where=is_independent)
    return float(total / pair_count) if pair_count else None
