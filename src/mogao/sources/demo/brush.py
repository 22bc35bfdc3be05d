"""Drawing flat colours inside ink outlines, and the motifs that synthetic murals and silks share.

Points are (x, y) in px, and angles are in radians, clockwise from the x axis.
"""

import cv2
import numpy as np

from mogao.arrays import Array, Pixels
from mogao.masks.shapes import SUBPIXEL_BITS, compute_stroke_outline, to_fixed_point, to_unit_vector

type Colour = tuple[int, int, int]  # RGB

ELLIPSE_ANGLES = np.linspace(0, 2 * np.pi, 64)
PETAL_POINT_COUNT = 16
STEM_POINT_COUNT = 40
LEAF_POINT_INDICES = range(4, 34, 5)  # the points of a stem that have a leaf
LEAF_ANGLE = 0.7  # radians from the stem; a leaf also curls by as much
ROSETTE_RING_SCALE = 0.7  # the radius of a ring of petals, relative to the ring outside it


class Brush:
    """Draws on `pixels`, an (H, W, 3) uint8 RGB array, in place. Outlines have the colour `ink`."""

    def __init__(self, pixels: Pixels, rng: np.random.Generator, palette: list[Colour], ink: Colour) -> None:
        self.pixels = pixels
        self.rng = rng
        self.palette = palette
        self.ink = ink

    def sample_colours(self, count: int) -> list[Colour]:
        """Return `count` random colours of the palette, of which no two consecutive ones are equal."""
        order = self.rng.permutation(len(self.palette))
        return [self.palette[order[index % len(order)]] for index in range(count)]

    def draw_line(self, points: Array, colour: Colour | None = None, width: int = 1, is_closed: bool = False) -> None:
        """Draw an antialiased polyline through (N, 2) points, by default in ink."""
        colour = colour or self.ink
        cv2.polylines(self.pixels, to_fixed_point(points), is_closed, colour, width, cv2.LINE_AA, SUBPIXEL_BITS)

    def draw_polygon(self, points: Array, colour: Colour) -> None:
        """Fill the polygon with (N, 2) vertices, and outline it."""
        cv2.fillPoly(self.pixels, to_fixed_point(points), colour, cv2.LINE_AA, SUBPIXEL_BITS)
        self.draw_line(points, is_closed=True)

    def draw_ellipse(self, centre: Array, radii: float | tuple[float, float], colour: Colour) -> None:
        """Draw an outlined circle, or an ellipse with (x, y) radii."""
        self.draw_polygon(centre + to_unit_vector(ELLIPSE_ANGLES) * radii, colour)

    def draw_petal(
        self, root: Array, angle: float, length: float, width_ratio: float, colour: Colour, curl: float = 0
    ) -> None:
        """Draw a petal or leaf. Its half-width is up to `width_ratio * length`, and its axis turns by `curl`."""
        fractions = np.linspace(0, 1, PETAL_POINT_COUNT)
        axis = root + np.cumsum(to_unit_vector(angle + curl * fractions), axis=0) * length / len(fractions)
        half_widths = width_ratio * length * np.sin(np.pi * fractions**1.3) ** 0.8  # widest beyond the middle
        self.draw_polygon(compute_stroke_outline(axis, half_widths), colour)

    def draw_rosette(self, centre: Array, radius: float) -> None:
        """Draw a flower with two or three rings of petals."""
        petal_count = int(self.rng.integers(5, 11))
        width_ratio = self.rng.uniform(0.18, 0.32)
        *ring_colours, centre_colour = self.sample_colours(int(self.rng.integers(3, 5)))
        for ring_index, colour in enumerate(ring_colours):
            angles = (np.arange(petal_count) + ring_index / 2) * 2 * np.pi / petal_count  # rings are staggered
            for angle in angles:
                self.draw_petal(centre, angle, radius * ROSETTE_RING_SCALE**ring_index, width_ratio, colour)
        self.draw_ellipse(centre, radius * 0.17, centre_colour)

    def draw_sprig(self, root: Array, angle: float, length: float) -> None:
        """Draw a curling stem with leaves on alternate sides and a flower at its tip."""
        fractions = np.linspace(0, 1, STEM_POINT_COUNT)
        curl = self.rng.choice([-1, 1]) * self.rng.uniform(1.5, 4)
        angles = angle + curl * fractions**2
        stem = root + np.cumsum(to_unit_vector(angles), axis=0) * length / len(fractions)
        stem_colour, *leaf_colours = self.sample_colours(3)
        self.draw_polygon(compute_stroke_outline(stem, 2.4 - 1.4 * fractions), stem_colour)
        for leaf_index, point_index in enumerate(LEAF_POINT_INDICES):
            turn = LEAF_ANGLE * (-1) ** leaf_index
            colour = leaf_colours[leaf_index % 2]
            self.draw_petal(stem[point_index], angles[point_index] + turn, length * 0.24, 0.2, colour, curl=turn)
        self.draw_rosette(stem[-1], length * 0.16)


def apply_ageing(pixels: Pixels, faded_colour: Colour, fading: Array, brightness: Array) -> Pixels:
    """Blend `pixels` towards `faded_colour` by `fading`, (H, W) in [0, 1], and multiply by `brightness`, (H, W)."""
    faded = pixels + np.clip(fading, 0, 1)[..., None] * (np.array(faded_colour, np.float32) - pixels)
    return np.clip(faded * brightness[..., None], 0, 255).astype(np.uint8)
