"""Masks with the statistics of NVIDIA's irregular masks (Liu et al. 2018), which may not be redistributed.

Those are occlusion boundaries from videos: thin, broken, roughly parallel traces and specks, dilated with a square
kernel. These are generated in the same way, and `benchmarks/masks.py` compares the two sets.
"""

from collections.abc import Iterator

import cv2
import numpy as np

from mogao.arrays import TILE_SIZE, Array, Mask

BINS = (1, 2, 3, 4, 5, 6)

# Calibrated at these mask ratios, for masks with a border margin (True) and without one (False).
CALIBRATED_RATIOS = (0.05, 0.15, 0.25, 0.35, 0.45, 0.55)
MEDIAN_KERNEL_SIDES = {True: (7.7, 12.0, 12.7, 13.0, 11.0, 15.0), False: (8.0, 10.5, 10.4, 13.3, 11.8, 18.0)}  # px
SPECK_PROBABILITIES = {True: (0.42, 0.72, 0.65, 0.52, 0.45, 0.25), False: (0.52, 0.63, 0.61, 0.56, 0.52, 0.48)}

# NVIDIA's mask ratios are not uniform within a bin. These offsets are added to the ratio, one per 0.05 from 0.
RATIO_OFFSETS = (0, 0.007, 0, -0.01, 0, -0.009, 0, -0.013, 0, -0.013, 0, -0.006, 0)
RATIO_OFFSET_POSITIONS = np.arange(len(RATIO_OFFSETS)) * 0.05
RATIO_TOLERANCE = 0.002

KERNEL_LOG_DEVIATION = 0.3
KERNEL_STRETCH = 1.15  # video frames are wider than tall, so resizing them to a square makes the kernel taller
MIN_KERNEL_SIDE = 2  # px

TRACES_PER_BATCH = 24
MAX_POINTS_PER_TRACE = 22
TRACE_LENGTH_MEAN, TRACE_LENGTH_DEVIATION = 0.7, 0.25  # of MAX_POINTS_PER_TRACE
TRACE_SPACING = 26  # px, the standard deviation of the offset from one trace's start to the next
STEP_LENGTH = 6  # px between the points of a trace
# Standard deviations in radians: of a trace's initial direction, of its constant turn per step, of each step's lasting
# turn, and of each step's independent deflection.
DIRECTION_DEVIATION, CURVATURE_DEVIATION, BEND, JITTER = 0.28, 0.07, 0.08, 0.3
SPECK_THRESHOLD = 0.6  # a point becomes a speck if its standard normal jitter exceeds this, as 27 % of them do


def draw(rng: np.random.Generator, share: float, margin: int) -> Mask:
    """Add dilated traces until they cover the mask ratio `share`, leaving `margin` px clear along the border."""
    has_margin = margin > 0
    median_kernel_side = np.interp(share, CALIBRATED_RATIOS, MEDIAN_KERNEL_SIDES[has_margin])
    kernel_side = median_kernel_side * np.exp(KERNEL_LOG_DEVIATION * rng.standard_normal())
    kernel_height = max(MIN_KERNEL_SIDE, round(kernel_side * KERNEL_STRETCH))
    kernel_width = max(MIN_KERNEL_SIDE, round(kernel_side / KERNEL_STRETCH))
    kernel = np.ones((kernel_height, kernel_width), np.uint8)

    mask_ratio = share + np.interp(share, RATIO_OFFSET_POSITIONS, RATIO_OFFSETS)
    speck_probability = float(np.interp(mask_ratio, CALIBRATED_RATIOS, SPECK_PROBABILITIES[has_margin]))
    target_area = mask_ratio * TILE_SIZE**2

    canvas = np.zeros((TILE_SIZE, TILE_SIZE), np.uint8)
    interior = canvas[margin : TILE_SIZE - margin, margin : TILE_SIZE - margin]
    traces = np.zeros(interior.shape, np.uint8)  # one pixel wide
    missing_area = target_area
    for segments in _iter_segment_batches(rng, len(interior), speck_probability):
        while len(segments) and missing_area > RATIO_TOLERANCE * TILE_SIZE**2:
            segment_count = 1 + int(missing_area / (kernel_side * STEP_LENGTH))  # enough if none of them overlap
            cv2.polylines(traces, segments[:segment_count], False, 1)
            segments = segments[segment_count:]
            cv2.dilate(traces, kernel, dst=interior)
            missing_area = target_area - cv2.countNonZero(interior)
        if len(segments):  # the target was reached before the end of the batch
            break
    return canvas.view(bool)


def _iter_segment_batches(rng: np.random.Generator, side: int, speck_probability: float) -> Iterator[Array]:
    """Yield endless batches of line segments for a square of `side` px, as int32 (segments, 2 ends, 2 axes).

    Points are complex numbers x + iy until they are yielded.
    """
    main_direction = rng.uniform(0, np.pi)
    first_start = rng.uniform(0, side, 2)
    if side == TILE_SIZE:  # without a margin, the first trace starts on the border
        first_start[1] = 0
    next_start = rng.permutation(first_start).view(complex)
    is_axis_flipped = rng.integers(2, size=2).astype(bool)
    while True:
        offset_x, offset_y = rng.standard_normal((2, TRACES_PER_BATCH, 1))
        offsets = TRACE_SPACING * (offset_x + 1j * offset_y)
        starts = next_start + np.cumsum(offsets, axis=0) - offsets
        next_start = starts[-1] + offsets[-1]
        reflected_starts = side - abs(starts.view(float) % (2 * side) - side)  # each axis is reflected into the square
        segments = _sample_segments(rng, reflected_starts.view(complex), main_direction, speck_probability)
        yield np.where(is_axis_flipped, side - 1 - segments, segments).astype(np.int32)


def _sample_segments(rng: np.random.Generator, starts: Array, main_direction: float, speck_probability: float) -> Array:
    """Return the segments of one trace per complex start, in order. A speck is a segment of length zero."""
    direction_noise, curvature_noise, reversal_noise, length_noise = rng.standard_normal((4, TRACES_PER_BATCH, 1))
    bend_noise, jitter_noise = rng.standard_normal((2, TRACES_PER_BATCH, MAX_POINTS_PER_TRACE), np.float32)
    is_speckled = rng.random((TRACES_PER_BATCH, 1)) < speck_probability

    initial_angles = main_direction + DIRECTION_DEVIATION * direction_noise + np.where(reversal_noise > 0, np.pi, 0)
    turns = np.cumsum(CURVATURE_DEVIATION * curvature_noise + BEND * bend_noise, axis=1)
    steps = STEP_LENGTH * np.exp(1j * (initial_angles + turns + JITTER * jitter_noise))
    step_ends = starts + np.cumsum(steps, axis=1)
    segment_starts = step_ends - steps
    segment_ends = np.where(is_speckled, segment_starts, step_ends)

    point_counts = MAX_POINTS_PER_TRACE * (TRACE_LENGTH_MEAN + TRACE_LENGTH_DEVIATION * length_noise)
    is_within_trace = np.arange(MAX_POINTS_PER_TRACE) < point_counts
    is_drawn = is_within_trace & (~is_speckled | (jitter_noise > SPECK_THRESHOLD))
    segments = np.stack([segment_starts[is_drawn], segment_ends[is_drawn]], axis=1)
    return segments[..., None].view(float)  # a complex number becomes (x, y)
