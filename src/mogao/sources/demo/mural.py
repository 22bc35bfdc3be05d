"""A synthetic mural: figures with haloes, ribbons and flowers, in mineral colours on worn plaster."""

import numpy as np

from mogao.arrays import Array, Pixels
from mogao.masks.shapes import (
    compute_stroke_outline,
    generate_fractal_noise,
    generate_noise,
    sample_random_walk,
    to_unit_vector,
)
from mogao.sources.demo.brush import Brush, Colour, apply_ageing

HEIGHT, WIDTH = 512, 768  # px
RIBBON_COUNT = 9
SPRIG_COUNT = 14
ROSETTE_COUNT = 16
FLAKING_THRESHOLD = 1.75  # standard deviations of noise, above which the paint has flaked off
LOTUS_PETAL_ANGLES = np.array([0.1, 3.04, 0.45, 2.69, 0.95, 2.19, 1.57])  # radians, from the outermost pair inwards

MALACHITE = (88, 150, 128)
AZURITE = (58, 92, 146)
CINNABAR = (172, 66, 46)
OCHRE = (206, 158, 84)
LEAD_WHITE = (232, 222, 200)
UMBER = (92, 58, 44)
PALE_GREEN = (158, 190, 164)
SKIN = (226, 190, 154)
INK = (48, 32, 28)
PLASTER = (208, 190, 162)
PIGMENTS = [MALACHITE, AZURITE, CINNABAR, OCHRE, LEAD_WHITE, UMBER, PALE_GREEN]
BACKGROUND_COLOURS = [(214, 194, 160), (146, 72, 52), (196, 168, 124), (226, 212, 184), (120, 84, 62)]
HAIR_COLOURS = [AZURITE, UMBER, INK]


def paint_mural(rng: np.random.Generator) -> Pixels:
    """Return a random mural as a (512, 768, 3) uint8 RGB array."""
    background_colour = BACKGROUND_COLOURS[rng.integers(len(BACKGROUND_COLOURS))]
    brush = Brush(np.full((HEIGHT, WIDTH, 3), background_colour, np.uint8), rng, PIGMENTS, INK)
    for _ in range(RIBBON_COUNT):
        _draw_ribbon(brush)
    for _ in range(SPRIG_COUNT):
        brush.draw_sprig(_sample_point(rng), angle=rng.uniform(0, 2 * np.pi), length=rng.uniform(70, 150))
    for _ in range(ROSETTE_COUNT):
        brush.draw_rosette(_sample_point(rng), radius=rng.uniform(12, 34))
    figure_count = int(rng.integers(2, 5))
    for x in (np.arange(figure_count) + 0.5) * WIDTH / figure_count:
        chest = np.array([x, 280]) + rng.uniform(-1, 1, 2) * (24, 70)
        _draw_seated_figure(brush, chest, size=rng.uniform(190, 270) / figure_count)
    _draw_valance(brush)
    return _apply_wear(rng, brush.pixels)


def _sample_point(rng: np.random.Generator) -> Array:
    return rng.uniform(0, (WIDTH, HEIGHT))


def _apply_wear(rng: np.random.Generator, pixels: Pixels) -> Pixels:
    shape = (HEIGHT, WIDTH)
    flaking = np.clip((generate_fractal_noise(rng, 48, 0.75, shape) - FLAKING_THRESHOLD) * 5, 0, 0.8)
    fading = 0.17 + 0.11 * generate_fractal_noise(rng, 160, 0.6, shape) + flaking
    grain = 0.022 * generate_noise(rng, 1.3, shape) + 0.035 * generate_fractal_noise(rng, 64, 0.8, shape)
    return apply_ageing(pixels, PLASTER, fading, brightness=1 + grain)


def _draw_ribbon(brush: Brush) -> None:
    rng = brush.rng
    start = _sample_point(rng)
    angle = rng.uniform(0, 2 * np.pi)
    length = rng.uniform(250, 520)
    path = sample_random_walk(rng, start, angle, length, bend=0.03)
    fractions = np.linspace(0, 1, len(path))
    wave = rng.uniform(12, 30) * np.sin(fractions * rng.uniform(8, 15))
    wavy_path = compute_stroke_outline(path, wave)[
        : len(path)
    ]  # one side of the outline is the path, displaced by the wave
    half_widths = rng.uniform(7, 13) * np.sin(np.pi * fractions) ** 0.5 * (0.7 + 0.3 * np.cos(fractions * 17))
    outer_colour, inner_colour = brush.sample_colours(2)
    brush.draw_polygon(compute_stroke_outline(wavy_path, half_widths), outer_colour)
    brush.draw_polygon(compute_stroke_outline(wavy_path, half_widths * 0.45), inner_colour)


def _draw_valance(brush: Brush) -> None:
    """Draw the strip along the top of a wall, with a row of triangles hanging from it."""
    height = brush.rng.uniform(22, 40)
    spacing = brush.rng.uniform(30, 56)
    strip_colour, pearl_colour, *triangle_colours = brush.sample_colours(5)
    for index, x in enumerate(np.arange(-brush.rng.uniform(0, spacing), WIDTH, spacing)):
        tip_x, tip_y = x + spacing / 2, height + spacing
        brush.draw_polygon(np.array([(x, height), (x + spacing, height), (tip_x, tip_y)]), triangle_colours[index % 3])
        brush.draw_ellipse(np.array([tip_x, tip_y + 3]), 4, pearl_colour)
    brush.draw_polygon(np.array([(-2, -2), (WIDTH + 2, -2), (WIDTH + 2, height), (-2, height)]), strip_colour)
    for x in np.arange(0, WIDTH, height * 0.7):
        brush.draw_ellipse(np.array([x, height / 2]), height * 0.22, pearl_colour)


def _draw_seated_figure(brush: Brush, chest: Array, size: float) -> None:
    """Draw a figure on a lotus. `size` is the radius of the body's halo in px, and the unit of all proportions."""
    head = chest + (0, -0.72 * size)
    _draw_halo(brush, chest + (0, 0.1 * size), size)
    _draw_halo(brush, head, 0.5 * size)
    robe_colour, sash_colour, *petal_colours = brush.sample_colours(4)
    for index, angle in enumerate(LOTUS_PETAL_ANGLES):
        length = size * (0.5 + 0.55 * abs(np.cos(angle)))
        brush.draw_petal(chest + (0, 0.85 * size), angle, length, 0.2, petal_colours[index // 2 % 2])
    _draw_body(brush, chest, size, robe_colour, sash_colour)
    _draw_head(brush, head, 0.24 * size, hair_colour=HAIR_COLOURS[brush.rng.integers(len(HAIR_COLOURS))])


def _draw_halo(brush: Brush, centre: Array, radius: float) -> None:
    for ring_index, colour in enumerate(brush.sample_colours(4)):
        brush.draw_ellipse(centre, radius * (1 - ring_index * brush.rng.uniform(0.1, 0.13)), colour)


def _draw_body(brush: Brush, chest: Array, size: float, robe_colour: Colour, sash_colour: Colour) -> None:
    brush.draw_ellipse(chest + (0, 0.72 * size), (0.8 * size, 0.24 * size), robe_colour)  # legs
    fractions = np.linspace(0, 1, 24)  # from the neck down
    spine = chest + np.outer(fractions * 1.16 - 0.46, (0, size))
    half_widths = size * (0.1 + 0.32 * np.tanh(fractions * 8) + 0.12 * fractions**2)
    brush.draw_polygon(compute_stroke_outline(spine, half_widths), robe_colour)  # torso
    arc = to_unit_vector(np.linspace(0.1, np.pi - 0.1, 24)) * size
    for depth in np.linspace(0.5, 1.15, 6):
        brush.draw_line(chest + (0, -0.34 * size) + arc * (0.26 + 0.14 * depth, depth))  # a fold of the robe
    brush.draw_polygon(chest + (0, -0.46 * size) + arc * (0.26, 0.46), sash_colour)
    brush.draw_polygon(chest + (0, -0.48 * size) + arc * (0.17, 0.32), SKIN)  # neckline
    brush.draw_ellipse(chest + (0, 0.56 * size), (0.19 * size, 0.075 * size), SKIN)  # hands


def _draw_head(brush: Brush, centre: Array, radius: float, hair_colour: Colour) -> None:
    brush.draw_ellipse(centre + (0, -1.2 * radius), 0.4 * radius, hair_colour)  # topknot
    brush.draw_ellipse(centre + (0, -0.25 * radius), (radius, 0.9 * radius), hair_colour)
    for side in (-1, 1):
        brush.draw_ellipse(centre + (0.92 * side * radius, 0.3 * radius), (0.14 * radius, 0.5 * radius), SKIN)  # ear
    brush.draw_ellipse(centre + (0, 0.18 * radius), (0.86 * radius, 0.92 * radius), SKIN)  # face
    arc = to_unit_vector(np.linspace(0.5, np.pi - 0.5, 10)) * radius
    for side in (-1, 1):
        brush.draw_line(centre + (0.38 * side * radius, 0.02 * radius) + arc * (0.32, -0.22))  # brow
        brush.draw_line(centre + (0.38 * side * radius, 0.06 * radius) + arc * (0.24, 0.12))  # closed eye
    brush.draw_line(centre + (0, 0.34 * radius) + arc * (0.15, 0.14))  # nose
    brush.draw_line(centre + (0, 0.6 * radius) + arc * (0.2, 0.12), CINNABAR, width=2)  # mouth
