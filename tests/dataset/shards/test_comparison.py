"""A rebuilt shard keeps its previous bytes if only the PNG encoding differs."""

import io

import numpy as np
import pytest
from PIL import Image

from mogao.dataset.shards.writer import SHARD_SCHEMA, write_shards
from mogao.params.splits import ShardParams
from mogao.storage.tables import read_rows, write_table

SHARD_NAME = "test-00000.parquet"


def decode_png(png):
    return np.array(Image.open(io.BytesIO(png)))


def encode_uncompressed_png(pixels):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=0)
    return buffer.getvalue()


def rebuild_shard(dataset, previous_shard):
    """Rebuild the `dataset` fixture's shards, and return the bytes of the one that replaces `previous_shard`."""
    output_directory = previous_shard.parent.with_name("rebuilt")
    inputs = dataset / "tiles/murals.jsonl", dataset / "crawl/murals", dataset / "lines/murals.parquet"
    write_shards(*inputs, ShardParams(rows=9), output_directory, previous_shards=previous_shard.parent)
    return (output_directory / previous_shard.name).read_bytes()


@pytest.fixture
def current_shard(dataset):
    return dataset / "shards/murals" / SHARD_NAME


@pytest.fixture
def previous_shard(tmp_path):
    return tmp_path / "previous" / SHARD_NAME


@pytest.fixture
def reencoded_rows(current_shard):
    """The current shard's rows, as another PNG encoder writes them."""
    rows = list(read_rows(current_shard))
    for row in rows:
        for column in ("image", "lines"):
            row[column]["bytes"] = encode_uncompressed_png(decode_png(row[column]["bytes"]))
    return rows


def test_reencoded_shard_keeps_the_previous_bytes(dataset, current_shard, previous_shard, reencoded_rows):
    write_table(previous_shard, SHARD_SCHEMA, reencoded_rows)
    expected = previous_shard.read_bytes()
    assert expected != current_shard.read_bytes()
    assert rebuild_shard(dataset, previous_shard) == expected


@pytest.mark.parametrize("column", ["image", "lines"])
def test_one_changed_pixel_gives_new_bytes(dataset, current_shard, previous_shard, reencoded_rows, column):
    pixels = decode_png(reencoded_rows[-1][column]["bytes"])
    pixels[-1, -1] ^= 1
    reencoded_rows[-1][column]["bytes"] = encode_uncompressed_png(pixels)
    write_table(previous_shard, SHARD_SCHEMA, reencoded_rows)
    assert rebuild_shard(dataset, previous_shard) == current_shard.read_bytes()


def test_changed_title_gives_new_bytes(dataset, current_shard, previous_shard, reencoded_rows):
    reencoded_rows[-1]["title"] = "previous title"
    write_table(previous_shard, SHARD_SCHEMA, reencoded_rows)
    assert rebuild_shard(dataset, previous_shard) == current_shard.read_bytes()


def test_added_tile_gives_new_bytes(dataset, current_shard, previous_shard, reencoded_rows):
    write_table(previous_shard, SHARD_SCHEMA, reencoded_rows[:-1])
    assert rebuild_shard(dataset, previous_shard) == current_shard.read_bytes()


def test_truncated_previous_shard_is_ignored(dataset, current_shard, previous_shard, reencoded_rows):
    write_table(previous_shard, SHARD_SCHEMA, reencoded_rows)
    previous_shard.write_bytes(previous_shard.read_bytes()[:5000])
    assert rebuild_shard(dataset, previous_shard) == current_shard.read_bytes()
