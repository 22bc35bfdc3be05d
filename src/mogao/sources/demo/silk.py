"""A synthetic silk: a mirrored repeat pattern, woven in twill, and sometimes photographed on a studio background."""

import cv2
import numpy as np

from mogao.arrays import Array, Pixels
from mogao.masks.shapes import generate_fractal_noise, generate_noise, to_unit_vector
from mogao.sources.demo.brush import Brush, Colour, apply_ageing

HEIGHT, WIDTH = 512, 768  # px
THREAD_WIDTH = 2  # px
DISTORTION_AMPLITUDE = 2.2  # px
DISTORTION_GRAIN = 170  # px
BACKGROUND_MARGIN = 56  # px
BACKGROUND_PROBABILITY = 0.3
ROUNDEL_PROBABILITY = 0.55  # otherwise the pattern is a lattice

MADDER = (150, 48, 42)
INDIGO = (40, 62, 104)
GOLD = (204, 160, 72)
IVORY = (226, 208, 170)
CELADON = (104, 138, 112)
WALNUT = (104, 68, 42)
SAFFLOWER = (200, 112, 84)
FADED_SILK = (176, 146, 104)
DYES = [MADDER, INDIGO, GOLD, IVORY, CELADON, WALNUT, SAFFLOWER]


def paint_silk(rng: np.random.Generator) -> Pixels:
    """Return a random silk as a uint8 RGB array: (512, 768, 3), or (624, 880, 3) with a studio background."""
    ground_colour, *palette = (DYES[index] for index in rng.permutation(len(DYES))[:5])
    pattern_unit = _draw_pattern_unit(rng, ground_colour, palette)
    rows, columns = np.mgrid[:HEIGHT, :WIDTH].astype(np.float32)
    x = _distort_coordinates(rng, columns)
    y = _distort_coordinates(rng, rows)
    cloth = cv2.remap(
        pattern_unit, _quantize_to_threads(x), _quantize_to_threads(y), cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP
    )

    shape = (HEIGHT, WIDTH)
    diagonal = x + y * rng.choice([-1, 1])
    twill_period = rng.uniform(4, 6)  # px
    twill = 0.055 * np.sin(diagonal * 2 * np.pi / twill_period)
    threads = 0.03 * generate_noise(rng, (1.2, 40), shape) + 0.025 * generate_noise(rng, (40, 1.2), shape)
    sheen = 0.05 * generate_noise(rng, (260, 70), shape)
    fading = 0.18 + 0.12 * generate_fractal_noise(rng, 200, 0.55, shape)
    cloth = apply_ageing(cloth, FADED_SILK, fading, brightness=1 + twill + threads + sheen)
    return _add_background(rng, cloth) if rng.random() < BACKGROUND_PROBABILITY else cloth


def _distort_coordinates(rng: np.random.Generator, coordinates: Array) -> Array:
    """Add a random offset and a smooth displacement, since cloth is never exactly straight."""
    return (
        coordinates
        + rng.uniform(0, 200)
        + DISTORTION_AMPLITUDE * generate_noise(rng, DISTORTION_GRAIN, (HEIGHT, WIDTH))
    )


def _quantize_to_threads(coordinates: Array) -> Array:
    """Move coordinates to the centres of threads, which gives outlines the steps of a weave."""
    return coordinates // THREAD_WIDTH * THREAD_WIDTH + (THREAD_WIDTH - 1) / 2


def _draw_pattern_unit(rng: np.random.Generator, ground_colour: Colour, palette: list[Colour]) -> Pixels:
    """Return one square period of the pattern, mirrored about its vertical axis as on a drawloom."""
    side = int(rng.integers(48, 100)) * 2
    brush = Brush(np.full((side, side, 3), ground_colour, np.uint8), rng, palette, ink=palette[0])
    centre = np.full(2, side / 2)
    if rng.random() < ROUNDEL_PROBABILITY:
        _draw_pearl_roundel(brush, centre, side, ground_colour)
    else:
        _draw_lattice(brush, centre, side)
    brush.draw_rosette(centre, side * rng.uniform(0.1, 0.2))
    brush.pixels = np.roll(brush.pixels, (side // 2, side // 2), (0, 1))  # moves the four corners to the centre
    brush.draw_rosette(centre, side * rng.uniform(0.17, 0.24))
    left_half = brush.pixels[:, : side // 2]
    return np.concatenate([left_half, left_half[:, ::-1]], axis=1)


def _draw_pearl_roundel(brush: Brush, centre: Array, side: int, ground_colour: Colour) -> None:
    ring_colour, pearl_colour = brush.sample_colours(2)
    brush.draw_ellipse(centre, side * 0.46, ring_colour)
    brush.draw_ellipse(centre, side * 0.35, ground_colour)
    pearl_count = int(brush.rng.integers(8, 13)) * 2
    for direction in to_unit_vector(np.linspace(0, 2 * np.pi, pearl_count, endpoint=False) + np.pi / 2):
        brush.draw_ellipse(centre + direction * side * 0.405, side * 0.036, pearl_colour)
    brush.draw_sprig(centre + (-2, side * 0.3), angle=brush.rng.uniform(-2.2, -1.7), length=side * 0.5)


def _draw_lattice(brush: Brush, centre: Array, side: int) -> None:
    corners = centre + to_unit_vector(np.arange(4) * np.pi / 2) * side / 2
    outer_colour, inner_colour = brush.sample_colours(2)
    brush.draw_line(corners, outer_colour, width=9, is_closed=True)
    brush.draw_line(corners, inner_colour, width=3, is_closed=True)
    brush.draw_sprig(centre, angle=brush.rng.uniform(1.8, 4.4), length=side * 0.36)


def _add_background(rng: np.random.Generator, cloth: Pixels) -> Pixels:
    """Surround the cloth with a uniform light grey, along a ragged edge."""
    margins = (BACKGROUND_MARGIN, BACKGROUND_MARGIN)
    padded = np.pad(cloth, (margins, margins, (0, 0)), "reflect")
    shape = (padded.shape[0], padded.shape[1])
    row_distances, column_distances = (np.minimum(np.arange(side), np.arange(side)[::-1]) for side in shape)
    border_distances = np.minimum.outer(row_distances, column_distances)
    is_cloth = border_distances > BACKGROUND_MARGIN * 0.6 + 7 * generate_fractal_noise(rng, 64, 0.6, shape)
    background_level = np.uint8(rng.integers(232, 250))
    return np.where(is_cloth[..., None], padded, background_level)
