"""Keeping a shard's bytes when only a library's encoding has changed, since new bytes would retrain every model."""

import filecmp
from pathlib import Path

import numpy as np
import pyarrow as pa

from mogao.images.codec import decode_pixels
from mogao.storage.files import link_or_copy
from mogao.storage.tables import open_table, read_rows

IMAGE_COLUMNS = ["image", "lines"]


def restore_equivalent_shard(shard: Path, previous_shard: Path) -> None:
    """Replace `shard` with `previous_shard` if their bytes differ but their metadata and pixels are equal."""
    if not previous_shard.exists():
        return
    if shard.samefile(previous_shard) or filecmp.cmp(shard, previous_shard, shallow=False):
        return
    try:
        is_equivalent = _has_equal_metadata(shard, previous_shard) and _has_equal_pixels(shard, previous_shard)
    except pa.ArrowException:  # the previous shard is corrupt
        return
    if is_equivalent:
        shard.unlink()
        link_or_copy(previous_shard, shard)


def _has_equal_metadata(first_shard: Path, second_shard: Path) -> bool:
    with open_table(first_shard) as first, open_table(second_shard) as second:
        if not first.schema_arrow.equals(second.schema_arrow, check_metadata=True):
            return False
        columns = [name for name in first.schema_arrow.names if name not in IMAGE_COLUMNS]
        return first.read(columns).equals(second.read(columns))


def _has_equal_pixels(first_shard: Path, second_shard: Path) -> bool:
    row_pairs = zip(read_rows(first_shard, IMAGE_COLUMNS), read_rows(second_shard, IMAGE_COLUMNS), strict=True)
    for first_row, second_row in row_pairs:
        for column in IMAGE_COLUMNS:
            first_png, second_png = first_row[column]["bytes"], second_row[column]["bytes"]
            if first_png != second_png and not np.array_equal(decode_pixels(first_png), decode_pixels(second_png)):
                return False
    return True
