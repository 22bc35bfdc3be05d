"""Random fields and curves, from which the masks and the demo's synthetic images are drawn."""

import cv2
import numpy as np

from mogao.arrays import TILE_SIZE, Array

SUBPIXEL_BITS = 4
INTERPOLATION_PADDING = 3  # extra samples per axis, for the cubic kernel
EPSILON = 1e-9


def generate_noise(
    rng: np.random.Generator, feature_size: float | tuple[float, float], shape: tuple[int, int] = (TILE_SIZE, TILE_SIZE)
) -> Array:
    """Return smooth float32 noise with a standard deviation near 1.

    Args:
        rng: The source of randomness.
        feature_size: The correlation length in px, as one number or as (vertical, horizontal).
        shape: (height, width) in px.
    """
    height, width = shape
    feature_height, feature_width = np.broadcast_to(feature_size, 2)
    row_count = int(height / feature_height) + INTERPOLATION_PADDING
    column_count = int(width / feature_width) + INTERPOLATION_PADDING
    samples = rng.standard_normal((row_count, column_count), np.float32)
    return cv2.resize(samples, (width, height), interpolation=cv2.INTER_CUBIC)


def generate_fractal_noise(
    rng: np.random.Generator,
    feature_size: float,
    persistence: float = 0.5,
    shape: tuple[int, int] = (TILE_SIZE, TILE_SIZE),
) -> Array:
    """Return float32 noise with a standard deviation near 1, whose contours resemble the outline of a stain.

    Args:
        rng: The source of randomness.
        feature_size: The correlation length of the coarsest octave, in px. The finest has about 2 px.
        persistence: The amplitude of each octave, relative to the next coarser one.
        shape: (height, width) in px.
    """
    octave_count = int(np.log2(feature_size))
    amplitudes = persistence ** np.arange(octave_count, dtype=np.float32)
    amplitudes /= np.linalg.norm(amplitudes)
    octaves = [
        amplitude * generate_noise(rng, feature_size / 2**octave, shape) for octave, amplitude in enumerate(amplitudes)
    ]
    return np.sum(octaves, axis=0)


def to_unit_vector(angle: Array | float) -> Array:
    """Convert angles in radians to (x, y) vectors along a new last axis."""
    return np.stack([np.cos(angle), np.sin(angle)], axis=-1)


def sample_random_walk(
    rng: np.random.Generator,
    start: Array,
    angle: float,
    length: float,
    *,
    bend: float = 0.0,
    jitter: float = 0.0,
    step: float = 4.0,
) -> Array:
    """Return the (x, y) points of a random path, (points, 2), in px.

    Args:
        rng: The source of randomness.
        start: (x, y) in px. The first point lies one step from it.
        angle: The initial direction, in radians.
        length: In px.
        bend: The standard deviation of the lasting change of direction per step, in radians.
        jitter: The standard deviation of each step's independent deflection, in radians.
        step: The distance between points, in px.
    """
    point_count = max(2, int(length / step))
    bend_noise, jitter_noise = rng.standard_normal((2, point_count))
    angles = angle + bend * np.cumsum(bend_noise) + jitter * jitter_noise
    return start + np.cumsum(step * to_unit_vector(angles), axis=0)


def compute_stroke_outline(path: Array, half_width: Array | float) -> Array:
    """Return the polygon around `path`, (2 × points, 2). `half_width` is in px, as one value or one per point."""
    tangents = np.gradient(path, axis=0)
    normals = tangents[:, ::-1] * (1, -1) / (np.linalg.norm(tangents, axis=1, keepdims=True) + EPSILON)
    offsets = normals * np.reshape(half_width, (-1, 1))
    return np.concatenate([path + offsets, (path - offsets)[::-1]])


def to_fixed_point(points: Array) -> list[Array]:
    """Convert one polygon to the argument of OpenCV's drawing functions with `shift=SUBPIXEL_BITS`."""
    return [np.rint(points * 2**SUBPIXEL_BITS).astype(np.int32)]
