"""Scratches: thin, nearly straight strokes, in roughly parallel bundles."""

import numpy as np

from mogao.arrays import Array, Mask
from mogao.masks.primitives import draw_stroke, draw_until_ratio, sample_position
from mogao.masks.shapes import sample_random_walk, to_unit_vector

BINS = (1, 2)

BUNDLE_LENGTH_RANGE = (50, 230)  # px
STROKE_COUNT_RANGE = (1, 6)  # per bundle
STROKE_LENGTH_RANGE = (0.6, 1.1)  # of the bundle's length
POSITION_DEVIATION = 9  # px
ANGLE_DEVIATION = 0.06  # radians
BEND = 0.012  # radians per step
MIN_HALF_WIDTH, MAX_HALF_WIDTH, MAX_HALF_WIDTH_GROWTH = 0.2, 1.1, 5  # px
TIP_PHASE = 0.1  # radians; the width follows half a sine wave, cut short by this at both ends


def draw(rng: np.random.Generator, share: float) -> Mask:
    """Add bundles of scratches until they cover the mask ratio `share`."""

    def draw_bundle(canvas: Array) -> None:
        centre = sample_position(rng)
        bundle_angle = rng.uniform(0, np.pi)
        bundle_length = rng.uniform(*BUNDLE_LENGTH_RANGE)
        for _ in range(rng.integers(*STROKE_COUNT_RANGE)):
            start = centre + rng.normal(0, POSITION_DEVIATION, 2) - to_unit_vector(bundle_angle) * bundle_length / 2
            angle = bundle_angle + rng.normal(0, ANGLE_DEVIATION)
            length = bundle_length * rng.uniform(*STROKE_LENGTH_RANGE)
            path = sample_random_walk(rng, start, angle, length, bend=BEND)
            taper = np.sin(np.linspace(TIP_PHASE, np.pi - TIP_PHASE, len(path)))
            half_width = rng.uniform(MIN_HALF_WIDTH, MAX_HALF_WIDTH + MAX_HALF_WIDTH_GROWTH * share)
            draw_stroke(canvas, path, half_width * taper)

    return draw_until_ratio(share, draw_bundle)
