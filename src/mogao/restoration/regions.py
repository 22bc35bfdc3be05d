"""Splitting a scan's damage into regions, so that time scales with the damaged area and memory stays bounded."""

import math
from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple

import cv2
import numpy as np

from mogao.arrays import Array, Mask
from mogao.baselines.interpolation.anisotropic_diffusion import compute_hole_depth

type Box = tuple[slice, slice]  # rows and columns

CELL_SIZE = 8  # px; regions are planned on a grid of these cells
CLUSTER_DISTANCE = 8  # cells; holes that are closer than this are inpainted together
MAX_BLOCK_SIZE = 768  # px; the side of the area that one region writes, without its overlap
OVERLAP = 48  # px over which a region is blended with its neighbours above and to the left
MIN_CONTEXT, MAX_CONTEXT = 64, 448  # px that a region reads around the area that it writes
CONTEXT_PER_DEPTH = 3  # px of context for each px of hole depth
MAX_HOLE_DEPTH = 384  # px from a hole's boundary; deeper pixels are filled from the downsampled scan


def get_box_shape(box: Box) -> tuple[int, int]:
    """Return the height and the width of `box`."""
    rows, columns = box
    return rows.stop - rows.start, columns.stop - columns.start


class InpaintingRegion(NamedTuple):
    """One unit of inpainting work.

    Attributes:
        context_box: The pixels that are read, in the scan's coordinates.
        output_box: The pixels that may be written, in the scan's coordinates. It lies within `context_box`.
        hole_depth: The largest distance from one of its hole pixels to a known pixel, in px.
        cluster_cells: For each cell of `output_box`, whether it has holes of this region's cluster.
        overlaps_top: Whether the first `OVERLAP` rows are shared with the region above.
        overlaps_left: Whether the first `OVERLAP` columns are shared with the region to the left.
    """

    context_box: Box
    output_box: Box
    hole_depth: float
    cluster_cells: Mask
    overlaps_top: bool
    overlaps_left: bool

    @property
    def output_within_context(self) -> Box:
        """`output_box` in the coordinates of `context_box`."""
        rows, columns = self.output_box
        top, left = (span.start for span in self.context_box)
        return slice(rows.start - top, rows.stop - top), slice(columns.start - left, columns.stop - left)

    def select_holes(self, scan_mask: Mask) -> Mask:
        """Return the holes in `output_box` that belong to this region's cluster."""
        holes = scan_mask[self.output_box]
        height, width = holes.shape
        is_in_cluster = self.cluster_cells.repeat(CELL_SIZE, axis=0).repeat(CELL_SIZE, axis=1)
        return holes & is_in_cluster[:height, :width]

    def compute_opacity(self) -> Array:
        """Return the blending weight of each pixel of `output_box`: it rises from 0 to 1 across an overlap."""
        height, width = get_box_shape(self.output_box)
        return np.outer(_compute_ramp(height, self.overlaps_top), _compute_ramp(width, self.overlaps_left))


class RegionPlanner:
    """Clusters the holes of a scan's mask, and splits each cluster into regions."""

    def __init__(self, mask: Mask) -> None:
        self._scan_shape = mask.shape
        bands = [mask[top : top + CELL_SIZE] for top in range(0, len(mask), CELL_SIZE)]
        self._has_hole = np.stack([_reduce_cells(np.logical_or, band) for band in bands])
        is_all_hole = np.zeros_like(self._has_hole)
        for row in np.flatnonzero(self._has_hole.any(axis=1)):  # skips the intact bands of a large scan
            is_all_hole[row] = _reduce_cells(np.logical_and, bands[row])
        self._cell_depths = CELL_SIZE * (compute_hole_depth(is_all_hole) + 0.5)  # px

    def get_depths(self, box: Box) -> Array:
        """Return the approximate hole depth of each pixel of `box`, in px."""
        rows, columns = (np.arange(span.start, span.stop) // CELL_SIZE for span in box)
        return self._cell_depths[np.ix_(rows, columns)]

    def plan_regions(self, min_context: int = MIN_CONTEXT) -> Iterator[InpaintingRegion]:
        """Yield each cluster's regions in row-major order, so that each one overlaps only earlier ones."""
        kernel = np.ones((CLUSTER_DISTANCE + 1, CLUSTER_DISTANCE + 1), np.uint8)
        _, labels, stats, _ = cv2.connectedComponentsWithStats(cv2.dilate(self._has_hole.view(np.uint8), kernel))
        for label, (left, top, width, height) in enumerate(stats[1:, :4].tolist(), start=1):
            for rows, columns in product(_split_span(top, height), _split_span(left, width)):
                overlaps_top, overlaps_left = rows.start > top, columns.start > left
                cell_box = _add_overlap(rows, overlaps_top), _add_overlap(columns, overlaps_left)
                cluster_cells = self._has_hole[cell_box] & (labels[cell_box] == label)
                if not cluster_cells.any():
                    continue
                depth = float(self._cell_depths[cell_box][cluster_cells].max())
                context = round(min(max(CONTEXT_PER_DEPTH * depth, min_context), MAX_CONTEXT))
                context_box = self._convert_to_pixels(cell_box, margin=context)
                output_box = self._convert_to_pixels(cell_box, margin=0)
                yield InpaintingRegion(context_box, output_box, depth, cluster_cells, overlaps_top, overlaps_left)

    def _convert_to_pixels(self, cell_box: Box, margin: int) -> Box:
        """Return the pixels of `cell_box` with `margin` px around them, clipped to the scan."""
        rows, columns = (
            slice(max(0, CELL_SIZE * span.start - margin), min(CELL_SIZE * span.stop + margin, length))
            for span, length in zip(cell_box, self._scan_shape, strict=True)
        )
        return rows, columns


def _reduce_cells(operation: np.ufunc, band: Mask) -> Mask:
    """Reduce a band of at most `CELL_SIZE` rows to one value for each cell."""
    padding = -band.shape[1] % CELL_SIZE
    columns = np.pad(operation.reduce(band), (0, padding), "edge")
    return operation.reduce(columns.reshape(-1, CELL_SIZE), axis=1)


def _split_span(start: int, length: int) -> list[slice]:
    """Split `length` cells into nearly equal spans of at most `MAX_BLOCK_SIZE` px."""
    span_count = math.ceil(length * CELL_SIZE / MAX_BLOCK_SIZE)
    boundaries = [start + length * index // span_count for index in range(span_count + 1)]
    return [slice(first, last) for first, last in pairwise(boundaries)]


def _add_overlap(cells: slice, overlaps: bool) -> slice:
    return slice(cells.start - OVERLAP // CELL_SIZE, cells.stop) if overlaps else cells


def _compute_ramp(length: int, overlaps: bool) -> Array:
    if not overlaps:
        return np.ones(length, np.float32)
    return np.minimum((np.arange(length, dtype=np.float32) + 0.5) / OVERLAP, 1)
