"""Local features that are invariant to scale, rotation and mirroring.

Keypoints are extrema of the difference of Gaussians (DoG), as in SIFT. A descriptor holds the angular harmonics of
rings around its keypoint. A rotation then only shifts phases and mirroring only conjugates, so one short descriptor
serves every orientation. Positions are complex numbers, x + iy.
"""

from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from mogao.arrays import Array

# The scale space.
SCALES_PER_OCTAVE = 3
BASE_SIGMA = 1.3  # px, the blur of an octave's first level
INPUT_SIGMA = 0.5  # px, the blur that the image is assumed to have
KERNEL_RADIUS_SIGMAS = 2.5
MIN_OCTAVE_SIDE = 16  # px

# Keypoints.
PIXELS_PER_FEATURE = 230
OCTAVE_FRACTIONS = (0.62, 0.28, 0.1, 0.04, 0.02, 0.01)  # of the features, from the finest octave
MIN_RESPONSE = 0.15  # grey levels of the DoG
BORDER_WIDTH = 5  # px without keypoints
MIN_ROUNDNESS = 0.07  # the Hessian's determinant over its squared trace: 1/4 for a disc, 0 for an edge
CONTRAST_WINDOW = (31, 31)  # px
CONTRAST_OFFSET = 0.1  # grey levels
CONTRAST_EXPONENT = 0.7  # 0 ranks keypoints by their response, and 1 by their response over the local contrast

# Descriptors.
RING_RADII = np.array([1.3, 2.6, 3.9, 5.2, 6.5], np.float32)  # in multiples of the keypoint's scale
MAX_HARMONICS = (2, 3, 4, 4, 4)  # by ring; a wider ring resolves more
SAMPLES_PER_RING = 20
ORIENTATION_RING_COUNT = 4  # the inner rings, which decide a keypoint's orientation
HARMONIC_GAIN_EXPONENT = 0.75  # amplifies the high harmonics, which are weak in natural images
RADIAL_PROFILE_WEIGHT = 0.7
DESCRIPTOR_NORM = 127  # fills int8
EPSILON = 1e-6

_UNIT_CIRCLE = np.exp(2j * np.pi * np.arange(SAMPLES_PER_RING) / SAMPLES_PER_RING)
_RING_OFFSETS = (RING_RADII[:, None] * _UNIT_CIRCLE).ravel().astype(np.complex64)
_SAMPLE_HARMONIC_PRODUCTS = np.outer(np.arange(SAMPLES_PER_RING), np.arange(max(MAX_HARMONICS) + 1))
_FOURIER_BASIS = np.exp(-2j * np.pi * _SAMPLE_HARMONIC_PRODUCTS / SAMPLES_PER_RING).astype(np.complex64)
# The ring and the harmonic of each Fourier coefficient in a descriptor.
_RINGS = np.repeat(np.arange(len(RING_RADII)), MAX_HARMONICS)
_HARMONICS = np.concatenate([np.arange(1, max_harmonic + 1) for max_harmonic in MAX_HARMONICS])
# Real and imaginary parts, the radial profile, and a zero, because the search index needs an even size.
DESCRIPTOR_SIZE = 2 * len(_RINGS) + len(RING_RADII) + 1


class LocalFeatures(NamedTuple):
    """Keypoints and their descriptors, one row per feature."""

    points: Array  # complex64, px
    axes: Array  # complex64: the magnitude is the keypoint's scale in px, and the angle is its orientation
    is_mirrored: Array  # bool: the descriptor is that of the mirror image
    descriptors: Array  # (features, DESCRIPTOR_SIZE) int8, of norm DESCRIPTOR_NORM


class _Keypoints(NamedTuple):
    points: Array  # complex, px of the octave
    scales: Array  # px of the octave
    level_indices: Array


def extract_local_features(grey: Array) -> LocalFeatures:
    """Return about one feature per `PIXELS_PER_FEATURE` px of a (height, width) uint8 image."""
    feature_budget = grey.size / PIXELS_PER_FEATURE
    base_level = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), np.sqrt(BASE_SIGMA**2 - INPUT_SIGMA**2))
    points, scales, ring_samples = [], [], []
    for octave, fraction in enumerate(OCTAVE_FRACTIONS):
        if octave > 0 and min(base_level.shape) < MIN_OCTAVE_SIDE:
            break
        levels = _build_octave(base_level)
        keypoints = _detect_keypoints(levels, max_count=int(feature_budget * fraction) + 1)
        points.append(keypoints.points * 2**octave)
        scales.append(keypoints.scales * 2**octave)
        ring_samples.append(_sample_rings(levels, keypoints))
        base_level = np.ascontiguousarray(levels[SCALES_PER_OCTAVE][::2, ::2])

    orientations, is_mirrored, descriptors = _compute_descriptors(np.concatenate(ring_samples))
    axes = np.concatenate(scales) * orientations
    return LocalFeatures(
        np.concatenate(points).astype(np.complex64), axes.astype(np.complex64), is_mirrored, descriptors
    )


def _build_octave(base_level: Array) -> list[Array]:
    """Return `base_level` and its successive blurs. Two extra levels give each searched DoG level its neighbours."""
    levels = [base_level]
    for index in range(SCALES_PER_OCTAVE + 2):
        current_sigma = BASE_SIGMA * 2 ** (index / SCALES_PER_OCTAVE)
        added_sigma = current_sigma * np.sqrt(2 ** (2 / SCALES_PER_OCTAVE) - 1)
        kernel_side = 2 * int(KERNEL_RADIUS_SIGMAS * added_sigma + 1) + 1
        levels.append(cv2.GaussianBlur(levels[-1], (kernel_side, kernel_side), added_sigma))
    return levels


def _detect_keypoints(levels: list[Array], max_count: int) -> _Keypoints:
    """Return the `max_count` best round peaks of one octave's DoG, with subpixel positions and scales."""
    height, width = levels[0].shape
    level_size = height * width
    # The DoG levels are stacked vertically and indexed flat, so that each step is one call for all levels.
    stacked_response = np.concatenate([cv2.absdiff(finer, coarser) for finer, coarser in pairwise(levels)])
    peaks = _find_peaks(stacked_response, height, width)
    response = stacked_response.ravel()

    x_curvature, x_offset = _fit_parabolas(response, peaks, stride=1)
    y_curvature, y_offset = _fit_parabolas(response, peaks, stride=width)
    _, level_offset = _fit_parabolas(response, peaks, stride=level_size)
    diagonal_curvature, _ = _fit_parabolas(response, peaks, stride=width + 1)
    antidiagonal_curvature, _ = _fit_parabolas(response, peaks, stride=width - 1)
    mixed_curvature = (diagonal_curvature - antidiagonal_curvature) / 4
    roundness = (x_curvature * y_curvature - mixed_curvature**2) / (x_curvature + y_curvature) ** 2

    # Scores are relative to the local contrast, so that faded areas get features too.
    contrast_map = cv2.blur(stacked_response[height : 2 * height], CONTRAST_WINDOW)
    local_contrast = contrast_map.ravel()[peaks % level_size]
    scores = response[peaks] / (local_contrast + CONTRAST_OFFSET) ** CONTRAST_EXPONENT
    round_peaks = np.flatnonzero(roundness > MIN_ROUNDNESS)
    selected = round_peaks[np.argsort(-scores[round_peaks], kind="stable")[:max_count]]

    level_indices, pixel_indices = np.divmod(peaks[selected], level_size)
    y, x = np.divmod(pixel_indices, width)
    points = x + x_offset[selected] + 1j * (y + y_offset[selected])
    scales = BASE_SIGMA * 2 ** ((level_indices + level_offset[selected]) / SCALES_PER_OCTAVE)
    return _Keypoints(points, scales, level_indices)


def _find_peaks(stacked_response: Array, height: int, width: int) -> Array:
    """Return the flat indices of the maxima in position and scale, without the first and last level and the border."""
    level_size = height * width
    response = stacked_response.ravel()
    local_max = cv2.dilate(stacked_response, None).ravel()  # over 3×3 px
    inner_levels = np.s_[level_size:-level_size]
    is_spatial_peak = response[inner_levels] >= np.maximum(local_max[inner_levels], MIN_RESPONSE)
    peaks = np.flatnonzero(is_spatial_peak) + level_size

    exceeds_finer_level = response[peaks] > local_max[peaks - level_size]
    exceeds_coarser_level = response[peaks] > local_max[peaks + level_size]
    peaks = peaks[exceeds_finer_level & exceeds_coarser_level]

    y, x = np.divmod(peaks % level_size, width)
    border_distance = np.minimum(np.minimum(x, width - 1 - x), np.minimum(y, height - 1 - y))
    return peaks[border_distance >= BORDER_WIDTH]


def _fit_parabolas(response: Array, peaks: Array, stride: int) -> tuple[Array, Array]:
    """Return the negated second derivative at each peak along the axis with this `stride`, and the vertex's offset."""
    before, after = response[peaks - stride], response[peaks + stride]
    curvature = 2 * response[peaks] - before - after + EPSILON
    return curvature, (after - before) / (2 * curvature)


def _sample_rings(levels: list[Array], keypoints: _Keypoints) -> Array:
    """Return the grey values around the keypoints, as (keypoints, rings, SAMPLES_PER_RING) float32."""
    positions = (keypoints.points[:, None] + keypoints.scales[:, None] * _RING_OFFSETS).astype(np.complex64)
    samples = np.empty(positions.shape, np.float32)
    for level_index in np.unique(keypoints.level_indices):
        is_on_level = keypoints.level_indices == level_index
        coordinates = positions[is_on_level][..., None].view(np.float32)
        samples[is_on_level] = cv2.remap(
            levels[level_index - 1], coordinates, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT
        )
    return samples.reshape(len(positions), len(RING_RADII), SAMPLES_PER_RING)


def _compute_descriptors(ring_samples: Array) -> tuple[Array, Array, Array]:
    """Return each keypoint's orientation as a unit complex number, whether it was mirrored, and its descriptor."""
    spectrum = ring_samples @ _FOURIER_BASIS  # (keypoints, rings, harmonics)

    # The first harmonic points to the brighter side. Rotating that to angle 0 gives rotation invariance.
    first_harmonic = spectrum[:, :ORIENTATION_RING_COUNT, 1].sum(axis=1)
    orientations = np.exp(-1j * np.angle(first_harmonic))
    coefficients = spectrum[:, _RINGS, _HARMONICS] * orientations[:, None] ** _HARMONICS

    # Mirroring negates the imaginary parts. Making the second harmonic's positive gives mirror invariance.
    is_mirrored = coefficients[:, _HARMONICS == 2].imag.sum(axis=1) < 0
    coefficients = np.where(is_mirrored[:, None], coefficients.conj(), coefficients)
    coefficients = coefficients * _HARMONICS**HARMONIC_GAIN_EXPONENT

    ring_brightness = spectrum[:, :, 0].real
    radial_profile = RADIAL_PROFILE_WEIGHT * (ring_brightness - ring_brightness.mean(axis=1, keepdims=True))
    vectors = np.concatenate([coefficients.real, coefficients.imag, radial_profile], axis=1)
    unit_vectors = np.zeros((len(vectors), DESCRIPTOR_SIZE), np.float32)
    unit_vectors[:, : vectors.shape[1]] = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + EPSILON)
    return orientations, is_mirrored, np.rint(unit_vectors * DESCRIPTOR_NORM).astype(np.int8)
