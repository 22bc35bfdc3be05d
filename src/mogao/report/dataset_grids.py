"""The image grids that show training tiles, their line drawings, and test masks."""

from collections import Counter
from itertools import batched
from pathlib import Path

import numpy as np

from mogao.dataset.shards.tile_dataset import TileDataset
from mogao.execution.seeds import derive_seed
from mogao.images.codec import decode_grey, decode_mask, render_lines
from mogao.masks.bins import format_bin
from mogao.report.grid_images import GRID_COLUMN_COUNT, WHITE, format_credit, render_grey_image, render_masked_image
from mogao.report.items import Grid, GridImage, GridRow, Label
from mogao.storage.tables import Row, TableReader, read_rows

SAMPLE_ROW_COUNT = 3
MIN_ALTERNATION_STRIDE = 4  # table rows per sampled mask, from which on the sample alternates between border rules


def build_dataset_grids(shards_directory: Path, mask_table: Path) -> list[Grid]:
    """Build a grid of sampled training tiles, and one that shows its first row with lines and masks."""
    dataset = TileDataset(shards_directory, "train")
    indices = _sample_tile_indices(dataset, SAMPLE_ROW_COUNT * GRID_COLUMN_COUNT)
    tiles = [GridImage(dataset.read_image(index), format_credit(dataset.records[index])) for index in indices]
    sample_rows = [GridRow(Label(""), list(row)) for row in batched(tiles, GRID_COLUMN_COUNT, strict=False)]

    masks = [decode_mask(row["png"]) for row in _sample_mask_rows(mask_table, len(sample_rows[0].images))]
    input_tiles = tiles[: len(masks)]
    drawings = [render_grey_image(render_lines(dataset.read_lines(index))) for index in indices[: len(masks)]]
    mask_images = [render_grey_image(WHITE * mask.view(np.uint8)) for mask in masks]
    damaged_tiles = [render_masked_image(tile, mask) for tile, mask in zip(input_tiles, masks, strict=True)]
    input_rows = [
        GridRow(Label("tile"), input_tiles),
        GridRow(Label("lines"), drawings),
        GridRow(Label("mask"), mask_images),
        GridRow(Label("damaged"), damaged_tiles),
    ]
    return [
        Grid("samples", "Training tiles", "", sample_rows),
        Grid("inputs", "Tiles with their lines and masks", "", input_rows),
    ]


def build_mask_bin_grid(mask_type: str, mask_table: Path) -> Grid:
    """Build the grid of the first test mask of each bin, with one row per border rule that has masks."""
    table = TableReader([mask_table])
    metadata = list(read_rows(mask_table, ["bin", "clear_border"]))
    rows = []
    for heading, clear_border in (("clear of the border", True), ("near the border", False)):
        first_index_by_bin: dict[int, int] = {}
        for row_index, record in enumerate(metadata):
            if record["clear_border"] == clear_border:
                first_index_by_bin.setdefault(record["bin"], row_index)
        images = [
            render_grey_image(decode_grey(table[row_index]["png"]), format_bin(bin_index))
            for bin_index, row_index in sorted(first_index_by_bin.items())
        ]
        if images:
            rows.append(GridRow(Label(heading), images))
    return Grid("by-bin", f"{mask_type} masks by mask ratio", "White is the hole.", rows)


def build_mask_type_grid(mask_tables: dict[str, Path]) -> Grid:
    """Build a grid with one row of test masks per mask type. `mask_tables` holds each type's Parquet file."""
    rows = []
    for mask_type, mask_table in mask_tables.items():
        records = _sample_mask_rows(mask_table, GRID_COLUMN_COUNT)
        images = [render_grey_image(decode_grey(record["png"]), f"{record['share']:.0%}") for record in records]
        rows.append(GridRow(Label(mask_type), images))
    return Grid("types", "Damage types", "Some test masks of each type, by increasing mask ratio.", rows)


def _sample_tile_indices(dataset: TileDataset, count: int) -> list[int]:
    """Sample up to `count` tiles with a fixed seed, in rounds that each take at most one tile per group."""
    shuffled = sorted(range(len(dataset)), key=lambda index: derive_seed("shown", dataset.records[index]["tile_id"]))
    tile_counts = Counter[str]()  # by group id
    round_by_index = {}
    for index in shuffled:
        group_id = dataset.records[index]["group_id"]
        round_by_index[index] = tile_counts[group_id]
        tile_counts[group_id] += 1
    return sorted(shuffled, key=round_by_index.__getitem__)[:count]


def _sample_mask_rows(mask_table: Path, count: int) -> list[Row]:
    """Read up to `count` evenly spaced rows. The table is sorted by bin, so they cover its bins."""
    table = TableReader([mask_table])
    can_alternate = len(table) >= MIN_ALTERNATION_STRIDE * count
    row_indices = set()
    for sample_index in range(count):
        row_index = (2 * sample_index + 1) * len(table) // (2 * count)  # the centre of one of `count` equal ranges
        if can_alternate and sample_index % 2 == 1:
            row_index += 1  # masks alternate between the two border rules
        row_indices.add(row_index)
    return [table[row_index] for row_index in sorted(row_indices)]
