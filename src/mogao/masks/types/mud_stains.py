"""Mud that has run down the wall: a sheet at the top, drips that end in drops, and splashes."""

import cv2
import numpy as np

from mogao.arrays import TILE_SIZE, Array, Mask
from mogao.masks.primitives import Y_GRID, draw_disc, draw_stroke, draw_until_ratio, threshold_to_ratio
from mogao.masks.shapes import generate_noise, sample_random_walk

BINS = (1, 2, 3, 4, 5)

CENTRE_X_RANGE = (40, TILE_SIZE - 40)  # px
SPREAD, SPREAD_GROWTH = 25, 160  # px, the horizontal standard deviation
START_Y = -8  # px, just above the tile
MIN_LENGTH, MAX_LENGTH, MAX_LENGTH_GROWTH = 40, 150, 220  # px
BEND, JITTER = 0.006, 0.08  # radians per step
MIN_HALF_WIDTH, MAX_HALF_WIDTH, MAX_HALF_WIDTH_GROWTH = 1.2, 3, 9  # px
DRIP_WIDTH_FACTOR, FLARE_WIDTH_FACTOR, DROP_WIDTH_FACTOR = 0.75, 2.4, 1.25  # the flare widens the top of a drip
FLARE_DECAY_LENGTH = 7  # steps
SPLASH_Y_MEAN, SPLASH_Y_DEVIATION = 150, 60  # px
SPLASH_RADIUS_RANGE = (1, 4)  # whole px
ROUNDING_SIGMA = 1.6  # px; surface tension rounds every corner
EDGE_NOISE_AMPLITUDE = 0.1  # relative to the wetness
EDGE_NOISE_SIZE = 7  # px
TIE_BREAK_SLOPE = 1e-5  # per px, in favour of the top


def draw(rng: np.random.Generator, share: float) -> Mask:
    """Add drips from the top edge until they cover the mask ratio `share`, then round their outlines."""
    centre_x = rng.uniform(*CENTRE_X_RANGE)
    spread = SPREAD + SPREAD_GROWTH * share

    def draw_drip(canvas: Array) -> None:
        start = np.array([rng.normal(centre_x, spread), START_Y])
        length = rng.uniform(MIN_LENGTH, MAX_LENGTH + MAX_LENGTH_GROWTH * share)
        path = sample_random_walk(rng, start, np.pi / 2, length, bend=BEND, jitter=JITTER)
        half_width = rng.uniform(MIN_HALF_WIDTH, MAX_HALF_WIDTH + MAX_HALF_WIDTH_GROWTH * share)
        flare = FLARE_WIDTH_FACTOR * np.exp(-np.arange(len(path)) / FLARE_DECAY_LENGTH)
        draw_stroke(canvas, path, half_width * (DRIP_WIDTH_FACTOR + flare))
        draw_disc(canvas, np.rint(path[-1]), half_width * DROP_WIDTH_FACTOR)
        splash_centre = rng.normal((centre_x, SPLASH_Y_MEAN), (spread, SPLASH_Y_DEVIATION))
        draw_disc(canvas, splash_centre, int(rng.integers(*SPLASH_RADIUS_RANGE)))

    drips = draw_until_ratio(share, draw_drip)
    wetness = cv2.GaussianBlur(drips.astype(np.float32), (0, 0), ROUNDING_SIGMA)
    edge_noise = EDGE_NOISE_AMPLITUDE * generate_noise(rng, EDGE_NOISE_SIZE)
    return threshold_to_ratio(wetness * (1 + edge_noise) - TIE_BREAK_SLOPE * Y_GRID, share)
