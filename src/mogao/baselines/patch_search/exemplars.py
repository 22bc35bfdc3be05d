"""The search for exemplars: shifted copies of an image, of its mirror images and of other patches, that resemble it."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, Self

import cv2
import numpy as np

from mogao.arrays import Array, Mask, Pixels
from mogao.baselines.interpolation.anisotropic_diffusion import approximate_gaussian_blur
from mogao.baselines.interpolation.push_pull import interpolate_holes
from mogao.baselines.patch_search.correlation import Pattern, PatternSearch, Shift

SELF_EXEMPLAR_COUNT = 36  # from the image itself
MIRROR_EXEMPLAR_COUNT = 4  # from each of its two mirror images
PATCH_EXEMPLAR_COUNT = 2  # from each source patch
MAX_TRIVIAL_SHIFT = 2  # px; such a shift only matches the image with itself
SHADING_SIGMA = 40.0  # px; coarser variation is not copied
GRAIN_SIGMA = 1.5  # px; finer variation is grain


class SourceImage(NamedTuple):
    """An image to copy from. Each array is float32 in grey levels, (height, width), and 0 in the holes."""

    pattern: Pattern
    colour_planes: list[Array]  # R, G and B, minus their shading
    grain: Array

    @classmethod
    def from_image(cls, filled: Array, known: Array) -> Self:
        """Decompose a float32 RGB image with smoothly filled holes. `known` is 0 in the holes and 1 elsewhere."""
        without_shading = filled - approximate_gaussian_blur(filled, SHADING_SIGMA)
        return cls(
            pattern=Pattern.from_image(filled, known),
            colour_planes=[plane * known for plane in cv2.split(without_shading)],
            grain=Pattern.from_image(filled, known, GRAIN_SIGMA).values,
        )

    @classmethod
    def from_patch(cls, pixels: Pixels, mask: Mask) -> Self:
        """Decompose a uint8 RGB image whose holes are not filled yet."""
        return cls.from_image(interpolate_holes(pixels.astype(np.float32), mask), (~mask).astype(np.float32))

    def flip_along(self, axis: int) -> SourceImage:
        """Reverse the rows (`axis` 0) or the columns (1)."""
        colour_planes = [cv2.flip(plane, axis) for plane in self.colour_planes]
        return SourceImage(self.pattern.flip_along(axis), colour_planes, cv2.flip(self.grain, axis))


class Exemplar(NamedTuple):
    """A region of a source, and the region of the target image that it is aligned with, as (rows, columns)."""

    source: SourceImage
    source_box: tuple[slice, slice]
    target_box: tuple[slice, slice]


def find_exemplars(target: SourceImage, patches: Sequence[SourceImage]) -> list[Exemplar]:
    """Return the best alignments of `target` with itself, with its mirror images and with each of `patches`."""
    template = target.pattern
    target_shape = template.known.shape

    self_search = PatternSearch(template, target_shape)
    template_spectra = self_search.source_spectra
    matches = [
        (target, shift)
        for shift in self_search.find_best_shifts(template, SELF_EXEMPLAR_COUNT + 1, template_spectra)
        if max(abs(shift.row_offset), abs(shift.column_offset)) > MAX_TRIVIAL_SHIFT
    ]

    for axis in (0, 1):
        source = target.flip_along(axis)
        search = PatternSearch(source.pattern, target_shape)
        shifts = search.find_best_shifts(template, MIRROR_EXEMPLAR_COUNT, template_spectra)
        matches += [(source, shift) for shift in shifts]

    compute_template_spectra = cache(template.compute_spectra)  # most patches have the same size
    for source in patches:
        search = PatternSearch(source.pattern, target_shape)
        shifts = search.find_best_shifts(template, PATCH_EXEMPLAR_COUNT, compute_template_spectra(search.fft_shape))
        matches += [(source, shift) for shift in shifts]

    return [_align_source(source, shift, target_shape) for source, shift in matches]


def _align_source(source: SourceImage, shift: Shift, target_shape: Sequence[int]) -> Exemplar:
    source_height, source_width = source.grain.shape
    target_height, target_width = target_shape
    source_rows, target_rows = _find_overlap(shift.row_offset, source_height, target_height)
    source_columns, target_columns = _find_overlap(shift.column_offset, source_width, target_width)
    return Exemplar(source, (source_rows, source_columns), (target_rows, target_columns))


def _find_overlap(offset: int, source_length: int, target_length: int) -> tuple[slice, slice]:
    """Return the overlap on one axis, in source and in target coordinates, if the target starts at `offset`."""
    start = max(0, -offset)
    stop = min(target_length, source_length - offset)
    return slice(start + offset, stop + offset), slice(start, stop)
