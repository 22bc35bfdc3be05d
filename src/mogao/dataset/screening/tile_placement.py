"""Placing tiles on the object. A fixed grid would lose most of a small garment to the background, so tiles slide."""

from itertools import product

import cv2
import numpy as np

from mogao.arrays import TILE_SIZE, Array, Mask
from mogao.dataset.records import Corner

type GridIndex = tuple[int, int]  # row, column

MAX_BACKGROUND_FRACTION = 0.002  # of a tile
MAX_OVERLAP_FRACTION = 0.6  # of a tile at the object's edge, that other tiles may cover
MAX_POSITIONS_PER_STRIDE = 32
MAX_POSITIONS_PER_SIDE = 200  # a large image gets fewer positions per stride, but at least one


def choose_tile_corners(background: Mask, width: int, height: int, stride: int) -> tuple[list[Corner], list[Corner]]:
    """Position as many tiles as fit on the object.

    Args:
        background: True outside the object, at any resolution.
        width: The image's width in px, at least one tile.
        height: The image's height in px, at least one tile.
        stride: The distance between neighbouring tiles, in px.

    Returns:
        The tiles that lie wholly on the object, and the tiles of the regular grid that are lost to the background.
        Both lists are sorted by y, then by x.
    """
    grid = _PositionGrid(width, height, stride)
    on_object = grid.compute_tile_fractions(background) <= MAX_BACKGROUND_FRACTION
    object_tiles = _select_spaced_tiles(grid, on_object)
    object_tiles += _select_edge_tiles(grid, on_object)
    background_tiles = _list_background_tiles(grid, on_object)
    return grid.get_corners(object_tiles), grid.get_corners(background_tiles)


class _PositionGrid:
    """The positions that a tile may take, and a low-resolution mask of the area that the placed tiles cover."""

    def __init__(self, width: int, height: int, stride: int) -> None:
        self.width, self.height, self.stride = width, height, stride
        affordable_positions = MAX_POSITIONS_PER_SIDE * stride // max(width, height)
        positions_per_stride = max(1, min(MAX_POSITIONS_PER_STRIDE, affordable_positions))
        self.lefts = _list_offsets(width, stride, positions_per_stride)
        self.tops = _list_offsets(height, stride, positions_per_stride)
        self._cell_side = stride / positions_per_stride  # px
        self.covered = np.zeros((round(height / self._cell_side), round(width / self._cell_side)), bool)

    def get_footprint(self, row: int, column: int) -> Mask:
        """Return the writable view of `covered` under the tile at this position."""
        top = round(self.tops[row] / self._cell_side)
        left = round(self.lefts[column] / self._cell_side)
        side = round(max(TILE_SIZE, self.stride) / self._cell_side)
        return self.covered[top : top + side, left : left + side]

    def get_corners(self, indices: list[GridIndex]) -> list[Corner]:
        """Return the (x, y) of these positions in px, sorted by y, then by x."""
        return [(int(self.lefts[column]), int(self.tops[row])) for row, column in sorted(indices)]

    def compute_tile_fractions(self, region: Mask) -> Array:
        """Return the fraction of the tile at each (row, column) that `region` covers. It may have any resolution."""
        integral = cv2.integral(region.view(np.uint8))
        tops, bottoms = _rescale_intervals(self.tops, self.height, region.shape[0])
        lefts, rights = _rescale_intervals(self.lefts, self.width, region.shape[1])
        row_sums = integral[bottoms] - integral[tops]
        return (row_sums[:, rights] - row_sums[:, lefts]) / np.outer(bottoms - tops, rights - lefts)


def _list_offsets(image_side: int, stride: int, positions_per_stride: int) -> Array:
    """Return the offsets of tiles along one axis in px, including the one that touches the far border."""
    last_offset = image_side - TILE_SIZE
    offsets = np.arange(0, last_offset * positions_per_stride, stride) // positions_per_stride
    return np.unique(np.append(offsets, last_offset))


def _rescale_intervals(offsets: Array, image_side: int, mask_side: int) -> tuple[Array, Array]:
    """Return where the tiles at `offsets` start and end in a mask's pixels, rounded outwards."""
    relative_starts = offsets / image_side
    relative_ends = relative_starts + TILE_SIZE / image_side
    starts = np.floor(relative_starts * mask_side)
    ends = np.minimum(np.ceil(relative_ends * mask_side), mask_side)
    return starts.astype(int), ends.astype(int)


def _select_spaced_tiles(grid: _PositionGrid, on_object: Mask) -> list[GridIndex]:
    """Place tiles greedily in row-major order, at least one stride apart, and mark them in `grid.covered`."""
    indices = []
    available = on_object.copy()
    for row in np.flatnonzero(on_object.any(axis=1)).tolist():
        while available[row].any():
            column = int(available[row].argmax())
            indices.append((row, column))
            grid.get_footprint(row, column)[:] = True
            next_free_row = np.searchsorted(grid.tops, grid.tops[row] + grid.stride)
            nearby_columns = abs(grid.lefts - grid.lefts[column]) < grid.stride
            available[row:next_free_row, nearby_columns] = False
    return indices


def _select_edge_tiles(grid: _PositionGrid, on_object: Mask) -> list[GridIndex]:
    """Place overlapping tiles on the rest of the object, the least covered first, and mark them in `grid.covered`."""
    indices = []
    overlap = grid.compute_tile_fractions(grid.covered)
    is_candidate = on_object & (overlap <= MAX_OVERLAP_FRACTION)
    order = np.argsort(overlap[is_candidate], kind="stable")
    for row, column in np.argwhere(is_candidate)[order].tolist():
        footprint = grid.get_footprint(row, column)
        if np.count_nonzero(footprint) <= MAX_OVERLAP_FRACTION * footprint.size:
            indices.append((row, column))
            footprint[:] = True
    return indices


def _list_background_tiles(grid: _PositionGrid, on_object: Mask) -> list[GridIndex]:
    """Return the tiles of the regular grid that touch the background and that no placed tiles replace."""
    rows = np.flatnonzero(grid.tops % grid.stride == 0).tolist()
    columns = np.flatnonzero(grid.lefts % grid.stride == 0).tolist()
    return [
        (row, column)
        for row, column in product(rows, columns)
        if not on_object[row, column] and grid.get_footprint(row, column).mean() <= MAX_OVERLAP_FRACTION
    ]
