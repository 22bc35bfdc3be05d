"""A downsampled copy of a scan, for searching the whole scan for repeats and for filling very large holes."""

import math
import threading
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from mogao.arrays import Array, Mask, Pixels
from mogao.baselines.interpolation.push_pull import interpolate_holes
from mogao.baselines.patch_search.correlation import Pattern, PatternSearch
from mogao.baselines.patch_search.exemplar_inpainting import SourcePatch, find_repeats
from mogao.images.editable_image import EditableImage
from mogao.restoration.regions import MAX_BLOCK_SIZE, MAX_CONTEXT, OVERLAP, Box, get_box_shape

MAX_PIXELS = 1_200_000  # of the downsampled copy
BAND_HEIGHT = 1024  # rows of the scan that are downsampled at a time, approximately
MIN_KNOWN_ALPHA = 128  # of 255; a cell with a smaller fraction of known pixels is a hole
MAX_PATCH_COUNT = 5  # for one region
MIN_SIMILARITY = 0.15  # of a patch; an exact copy approaches 1
MIN_TEMPLATE_SIZE = 48  # cells
MIN_PEAK_DISTANCE = 4  # cells between two matches
ALIGNMENT_MARGIN = 2  # cells; the tolerance of a match's position


class _Match(NamedTuple):
    """A box of the scan that resembles the query box. `top` and `left` are in px, and may lie outside the scan."""

    similarity: float
    top: int
    left: int
    flip_axis: int | None


class DownsampledImage:
    """A copy of a scan in which each pixel, called a cell, is the mean of `factor`×`factor` pixels.

    It is computed on first use, and from known pixels only, so inpainting the scan in the meantime does not affect it.
    """

    def __init__(self, image: EditableImage, mask: Mask) -> None:
        self._image = image
        self._mask = mask
        self._lock = threading.Lock()  # so that only one thread computes each cached property
        self.factor = min(math.ceil(math.sqrt(mask.size / MAX_PIXELS)), *mask.shape)

    def find_similar_patches(self, box: Box) -> list[SourcePatch]:
        """Return other parts of the scan that resemble `box`, flipped if necessary, with a margin for alignment."""
        if get_box_shape(box) == self._mask.shape:
            return []
        matches = sorted(self._find_matches(box), key=lambda match: -match.similarity)
        patches = (self._read_patch(match, get_box_shape(box)) for match in matches[:MAX_PATCH_COUNT])
        return [patch for patch in patches if patch is not None]

    def upsample_fill(self, box: Box) -> Pixels:
        """Return `box` of the inpainted downsampled copy, at the scan's resolution."""
        with self._lock:
            inpainted = self._inpainted
        top, left = ((span.start + 0.5) / self.factor - 0.5 for span in box)
        box_to_cells = np.array([[1 / self.factor, 0, left], [0, 1 / self.factor, top]])
        height, width = get_box_shape(box)
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(inpainted, box_to_cells, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE)

    @cached_property
    def _cells(self) -> tuple[Array, Mask]:
        """The float32 mean of each cell's known pixels, and the mask of the hole cells, which are interpolated."""
        height, width = (length // self.factor * self.factor for length in self._mask.shape)
        band_height = self.factor * max(1, BAND_HEIGHT // self.factor)
        boxes = [np.s_[top : min(top + band_height, height), 0:width] for top in range(0, height, band_height)]
        premultiplied = np.vstack([self._downsample_band(box) for box in boxes]).astype(np.float32)
        colours, alpha = premultiplied[..., :3], premultiplied[..., 3]
        is_hole = alpha < min(MIN_KNOWN_ALPHA, float(alpha.max()))  # at least one cell is known
        means = 255 * colours / np.maximum(alpha[..., None], 1)
        return interpolate_holes(means, is_hole), is_hole

    def _downsample_band(self, box: Box) -> Pixels:
        """Return premultiplied RGBA cells, whose alpha is the fraction of known pixels."""
        opaque = cv2.cvtColor(self._image.read_srgb(box), cv2.COLOR_RGB2RGBA)
        known_pixels = cv2.copyTo(opaque, (~self._mask[box]).view(np.uint8))
        height, width = get_box_shape(box)
        return cv2.resize(known_pixels, (width // self.factor, height // self.factor), interpolation=cv2.INTER_AREA)

    @cached_property
    def _inpainted(self) -> Pixels:
        means, is_hole = self._cells
        return find_repeats(cv2.convertScaleAbs(means), is_hole).compose_image()

    @cached_property
    def _pattern(self) -> Pattern:
        means, is_hole = self._cells
        return Pattern.from_image(means, (~is_hole).astype(np.float32))

    @cached_property
    def _search(self) -> PatternSearch:
        max_region_size = MAX_BLOCK_SIZE + OVERLAP + 2 * MAX_CONTEXT
        max_template_size = max(MIN_TEMPLATE_SIZE, max_region_size // self.factor) + 2  # a partial cell at each end
        return PatternSearch(self._pattern, [min(max_template_size, length) for length in self._pattern.known.shape])

    def _find_matches(self, box: Box) -> Iterator[_Match]:
        with self._lock:
            search = self._search
        rows, columns = box
        row_count, column_count = self._pattern.known.shape
        cell_rows = self._select_template_cells(rows, row_count)
        cell_columns = self._select_template_cells(columns, column_count)
        template = Pattern(*(plane[cell_rows, cell_columns] for plane in self._pattern))

        for flip_axis in (None, 0, 1):
            row_inset = self._compute_inset(rows, cell_rows, is_flipped=flip_axis == 0)
            column_inset = self._compute_inset(columns, cell_columns, is_flipped=flip_axis == 1)
            shift_count = MAX_PATCH_COUNT + 1  # the box matches itself too
            shifts = search.find_best_shifts(
                template.flip_along(flip_axis), shift_count, min_distance=MIN_PEAK_DISTANCE
            )
            for shift in shifts:
                top = self.factor * shift.row_offset + row_inset
                left = self.factor * shift.column_offset + column_inset
                distance = max(abs(top - rows.start), abs(left - columns.start))
                is_self_match = flip_axis is None and distance <= ALIGNMENT_MARGIN * self.factor
                if shift.similarity > MIN_SIMILARITY and not is_self_match:
                    yield _Match(shift.similarity, top, left, flip_axis)

    def _select_template_cells(self, pixels: slice, cell_count: int) -> slice:
        """Return the cells that cover `pixels` along one axis, widened to `MIN_TEMPLATE_SIZE`."""
        padding = max(0, MIN_TEMPLATE_SIZE - (pixels.stop - pixels.start) // self.factor) // 2
        first_cell = min(pixels.start // self.factor, cell_count - 1)
        last_cell = pixels.stop // self.factor
        return slice(max(0, first_cell - padding), min(cell_count, last_cell + padding + 1))

    def _compute_inset(self, pixels: slice, cells: slice, *, is_flipped: bool) -> int:
        """Return the distance from the template's start to the box's start along one axis, in px."""
        if is_flipped:
            return self.factor * cells.stop - pixels.stop
        return pixels.start - self.factor * cells.start

    def _read_patch(self, match: _Match, shape: tuple[int, int]) -> SourcePatch | None:
        """Return the match's pixels and mask, or None if it has no known pixel."""
        margin = ALIGNMENT_MARGIN * self.factor
        rows, columns = (
            slice(max(0, start - margin), max(0, start + length + margin))
            for start, length in zip((match.top, match.left), shape, strict=True)
        )
        mask = self._mask[rows, columns]
        if mask.all():  # also true of an empty slice
            return None
        pixels = self._image.read_srgb((rows, columns))
        if match.flip_axis is not None:
            pixels, mask = np.flip(pixels, match.flip_axis), np.flip(mask, match.flip_axis)
        return np.ascontiguousarray(pixels), np.ascontiguousarray(mask)
