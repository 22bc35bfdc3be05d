"""Writing the dataset as Parquet shards, which pyarrow, pandas and Hugging Face `datasets` read directly."""

import hashlib
import json
import math
from collections.abc import Iterator
from functools import partial
from itertools import chain, groupby, islice
from pathlib import Path

import pyarrow as pa

from mogao.dataset.records import Tile
from mogao.dataset.shards.cache import ShardCache
from mogao.dataset.shards.comparison import IMAGE_COLUMNS, restore_equivalent_shard
from mogao.dataset.shards.tiles import crop_tiles, group_tiles_by_image
from mogao.errors import MogaoError
from mogao.execution.parallel import parallel_map
from mogao.images.codec import encode_png
from mogao.params.splits import ShardParams
from mogao.storage.code_hashing import compute_code_version
from mogao.storage.files import link_or_copy, write_directory_atomically
from mogao.storage.hashing import hash_value
from mogao.storage.records import read_records
from mogao.storage.tables import Row, read_rows, write_table

IMAGE_TYPE = pa.struct({"bytes": pa.binary(), "path": pa.string()})
COLUMN_TYPES = {
    "tile_id": pa.string(),
    "picture_id": pa.string(),
    "group_id": pa.string(),
    "x": pa.int32(),
    "y": pa.int32(),
    "scale": pa.float64(),
    "image": IMAGE_TYPE,
    "lines": IMAGE_TYPE,
    "origin": pa.string(),
    "title": pa.string(),
    "licence": pa.string(),
    "credit": pa.string(),
}
# This tells `datasets` to decode the image columns. It infers the types of the others.
HUGGING_FACE_METADATA = {"info": {"features": {column: {"_type": "Image"} for column in IMAGE_COLUMNS}}}
SHARD_SCHEMA = pa.schema(COLUMN_TYPES, metadata={"huggingface": json.dumps(HUGGING_FACE_METADATA)})

# A split that exceeds `shards.rows` gets shards that are this many times smaller, so that a rebuild rewrites few rows.
SHARD_SUBDIVISION = 8
ID_PREFIX_BITS = 32  # the leading bits of an image's id, which select its shard


def write_shards(
    tiles_file: Path,
    snapshot_directory: Path,
    lines_file: Path,
    params: ShardParams,
    output_directory: Path,
    cache_directory: Path | None = None,
    previous_shards: Path | None = None,
) -> None:
    """Write a collection's shards as `SPLIT-NNNNN.parquet`.

    Args:
        tiles_file: The tile list.
        snapshot_directory: The crawl snapshot that holds the tiles' images.
        lines_file: The table of line drawings, in the order of the tile list.
        params: The number of rows above which a split gets several shards.
        output_directory: The directory to create or replace. Its name identifies the collection in the cache.
        cache_directory: Where the shards are linked, so that the next call reuses their tiles and files.
        previous_shards: A directory of older shards. Each keeps its bytes if its pixels and metadata are unchanged.
    """
    tiles = read_records(tiles_file, Tile)
    collection_cache_directory = cache_directory / "shards" / output_directory.name if cache_directory else None
    cache = ShardCache(collection_cache_directory, compute_code_version(__file__))
    new_pngs = encode_tiles(snapshot_directory, [tile for tile in tiles if tile not in cache])
    lines_rows = read_rows(lines_file)

    shards_by_hash = {}
    with write_directory_atomically(output_directory) as directory:
        for file_name, shard_tiles in _partition_tiles(tiles, params.rows):
            lines_pngs = _read_lines_pngs(lines_rows, shard_tiles)
            content_hash = hash_value([shard_tiles, [hashlib.sha256(png).digest() for png in lines_pngs]])
            if cached_shard := cache.get_shard(content_hash):
                link_or_copy(cached_shard, directory / file_name)
            else:
                image_pngs = (cache.read_png(tile) if tile in cache else next(new_pngs) for tile in shard_tiles)
                rows = map(_build_row, shard_tiles, image_pngs, lines_pngs, strict=True)
                write_table(directory / file_name, SHARD_SCHEMA, rows)
            if previous_shards:
                restore_equivalent_shard(directory / file_name, previous_shards / file_name)
            shards_by_hash[content_hash] = output_directory / file_name
        next(new_pngs, None)  # closes the progress bar and the worker pool
    cache.replace_shards(shards_by_hash)


def _partition_tiles(tiles: list[Tile], max_rows: int) -> Iterator[tuple[str, list[Tile]]]:
    """Yield each shard's file name and tiles. An image's id selects its shard, so a new image changes only that one."""
    for split, tile_iterator in groupby(tiles, key=lambda tile: tile.split):
        split_tiles = list(tile_iterator)
        index_bits = 0
        if len(split_tiles) > max_rows:
            index_bits = math.ceil(math.log2(SHARD_SUBDIVISION * len(split_tiles) / max_rows))
        for shard_index, shard_tiles in groupby(split_tiles, key=partial(_get_shard_index, index_bits)):
            yield f"{split}-{shard_index:05d}.parquet", list(shard_tiles)


def _get_shard_index(index_bits: int, tile: Tile) -> int:
    id_prefix = int(tile.picture_id[: ID_PREFIX_BITS // 4], 16)
    return id_prefix >> (ID_PREFIX_BITS - index_bits)


def _read_lines_pngs(lines_rows: Iterator[Row], tiles: list[Tile]) -> list[bytes]:
    """Consume the next rows of the lines table, which must be those of `tiles`."""
    rows = list(islice(lines_rows, len(tiles)))
    if [row["tile_id"] for row in rows] != [tile.tile_id for tile in tiles]:
        raise MogaoError("The line drawings do not match the tile list. Rebuild both with `mogao run dataset`.")
    return [row["png"] for row in rows]


def _build_row(tile: Tile, image_png: bytes, lines_png: bytes) -> Row:
    file_name = f"{tile.tile_id}.png"
    images = {"image": {"bytes": image_png, "path": file_name}, "lines": {"bytes": lines_png, "path": file_name}}
    return tile.model_dump(include=set(COLUMN_TYPES)) | images


def encode_tiles(snapshot_directory: Path, tiles: list[Tile]) -> Iterator[bytes]:
    """Yield each tile as a PNG, in order. Images are processed in parallel."""
    encode_job = partial(_encode_image_tiles, snapshot_directory)
    return chain.from_iterable(
        parallel_map(encode_job, group_tiles_by_image(tiles), "Encoding tiles", allow_remote=True)
    )


def _encode_image_tiles(snapshot_directory: Path, tiles: list[Tile]) -> list[bytes]:
    return [encode_png(pixels) for pixels in crop_tiles(snapshot_directory, tiles)]
