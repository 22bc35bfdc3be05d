"""Aligning two images: homographies between their thumbnails, and the area that both show."""

from collections.abc import Iterator

import cv2
import numpy as np

from mogao.arrays import Array
from mogao.dataset.duplicates.features import MAX_HASH_DISTANCE, ImageFeatures
from mogao.dataset.duplicates.local_features import DESCRIPTOR_NORM, LocalFeatures

# The initial affine estimate, from the feature pairs of the candidate search.
MIN_INITIAL_PAIRS = 3
INITIAL_TOLERANCE = 5  # px of the second thumbnail
INITIAL_RANSAC_ITERATIONS = 200
INITIAL_REFINE_ITERATIONS = 3

# Its refinement by guided matching.
MIN_DESCRIPTOR_PRODUCT = 0.8 * DESCRIPTOR_NORM**2  # a cosine similarity of 0.8
REFINED_TOLERANCE = 1.5  # px of the coarser thumbnail
SEARCH_RADII = (8, 3)  # by round, in multiples of the tolerance
MIN_AFFINE_PAIRS = 5
MIN_PERSPECTIVE_PAIRS = 16  # fewer pairs cannot tell perspective from noise
AFFINE_RANSAC_ITERATIONS = 100
PERSPECTIVE_RANSAC_ITERATIONS = 60

# Limits on a plausible homography.
MAX_ANISOTROPY = 2.5  # its larger singular value over its smaller one
MIN_DETERMINANT = 1e-6
MIN_SHARED_AREA = 100  # px²


def estimate_homographies(first: ImageFeatures, second: ImageFeatures, feature_pairs: Array) -> Iterator[Array]:
    """Yield 3×3 hypotheses that map the first thumbnail to the second, the most likely first.

    `feature_pairs` is (pairs, 2): the indices of corresponding features in `first` and in `second`.
    """
    affine = _estimate_initial_affine(first.local_features, second.local_features, feature_pairs)
    if affine is not None:
        yield from _refine_homography(first.local_features, second.local_features, affine)
    hash_distance = np.bitwise_count(first.perceptual_hash ^ second.perceptual_hash).sum()
    if hash_distance <= MAX_HASH_DISTANCE:
        yield _build_resize_homography(first.thumbnail_size, second.thumbnail_size)


def _estimate_initial_affine(first: LocalFeatures, second: LocalFeatures, feature_pairs: Array) -> Array | None:
    if len(feature_pairs) < MIN_INITIAL_PAIRS:
        return None
    affine, inliers = cv2.estimateAffine2D(
        _convert_to_xy(first.points[feature_pairs[:, 0]]),
        _convert_to_xy(second.points[feature_pairs[:, 1]]),
        ransacReprojThreshold=INITIAL_TOLERANCE,
        maxIters=INITIAL_RANSAC_ITERATIONS,
        refineIters=INITIAL_REFINE_ITERATIONS,
    )
    if affine is None or inliers.sum() < MIN_INITIAL_PAIRS:
        return None
    return _convert_to_homography(affine)


def _refine_homography(first: LocalFeatures, second: LocalFeatures, homography: Array) -> Iterator[Array]:
    """Match the features again near their predicted positions, and yield each round's estimate."""
    products = first.descriptors.astype(np.float32) @ second.descriptors.T.astype(np.float32)
    first_indices, second_indices = np.divmod(np.flatnonzero(products > MIN_DESCRIPTOR_PRODUCT), products.shape[1])
    if len(first_indices) < MIN_AFFINE_PAIRS:
        return
    source = _convert_to_xy(first.points[first_indices])
    target = _convert_to_xy(second.points[second_indices])
    zoom = np.sqrt(abs(np.linalg.det(homography[:2, :2])))
    tolerance = REFINED_TOLERANCE * max(1, zoom)  # px of the second thumbnail

    for search_radius in SEARCH_RADII:
        errors = np.linalg.norm(transform_points(source, homography) - target, axis=1)
        is_near = errors < search_radius * tolerance
        refined_homography = _fit_homography(source[is_near], target[is_near], tolerance)
        if refined_homography is None:
            return
        homography = refined_homography
        yield homography


def _fit_homography(source: Array, target: Array, tolerance: float) -> Array | None:
    """Return a RANSAC fit to (points, 2) correspondences, which is affine if they are few."""
    if len(source) < MIN_AFFINE_PAIRS:
        return None
    if len(source) >= MIN_PERSPECTIVE_PAIRS:
        homography, _ = cv2.findHomography(
            source, target, cv2.RANSAC, tolerance, maxIters=PERSPECTIVE_RANSAC_ITERATIONS
        )
        return homography
    affine, _ = cv2.estimateAffine2D(source, target, ransacReprojThreshold=tolerance, maxIters=AFFINE_RANSAC_ITERATIONS)
    return None if affine is None else _convert_to_homography(affine)


def _build_resize_homography(source_size: tuple[int, int], target_size: tuple[int, int]) -> Array:
    """Return the map of one whole image onto another. Pixel centres have integer coordinates."""
    x_scale, y_scale = np.divide(target_size, source_size)
    return np.array([(x_scale, 0, (x_scale - 1) / 2), (0, y_scale, (y_scale - 1) / 2), (0, 0, 1)])


def _convert_to_homography(affine: Array) -> Array:
    return np.vstack([affine, (0, 0, 1)])


def _convert_to_xy(points: Array) -> Array:
    """Return complex64 points as (points, 2) float32."""
    return np.ascontiguousarray(points)[:, None].view(np.float32)


def transform_points(points: Array, homography: Array) -> Array:
    """Apply a 3×3 `homography` to a non-empty (points, 2) array of x and y."""
    return cv2.perspectiveTransform(points[None], homography)[0]


def compute_shared_outline(
    homography: Array, first_size: tuple[int, int], second_size: tuple[int, int]
) -> Array | None:
    """Return the (corners, 2) outline of the area that both thumbnails show, in px of the first.

    Sizes are (width, height). The result is None if `homography` is implausible for a photograph, or the area is tiny.
    """
    max_scale, min_scale = np.linalg.svd(homography[:2, :2], compute_uv=False)
    if max_scale >= MAX_ANISOTROPY * min_scale or abs(np.linalg.det(homography)) < MIN_DETERMINANT:
        return None

    # Project the smaller frame onto the larger one, since a homography may fold over far from its keypoints.
    inverse = np.linalg.inv(homography)
    is_first_smaller = max_scale * max(first_size) <= max(second_size)
    if not is_first_smaller:
        return _intersect_frames(second_size, inverse, first_size)
    second_outline = _intersect_frames(first_size, homography, second_size)
    return None if second_outline is None else transform_points(second_outline, inverse)


def _intersect_frames(source_size: tuple[int, int], homography: Array, target_size: tuple[int, int]) -> Array | None:
    """Return the intersection of the projected source frame with the target frame, in px of the target."""
    projected_frame = transform_points(_compute_frame_corners(source_size), homography)
    if not cv2.isContourConvex(projected_frame):
        return None
    area, outline = cv2.intersectConvexConvex(projected_frame, _compute_frame_corners(target_size))
    return None if area < MIN_SHARED_AREA else outline.reshape(-1, 2)


def _compute_frame_corners(size: tuple[int, int]) -> Array:
    width, height = size
    return np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32) - 0.5
