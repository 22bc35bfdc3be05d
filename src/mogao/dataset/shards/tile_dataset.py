"""Random access to the tiles of one split of a collection's shards."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import override

import numpy as np

from mogao.arrays import TILE_SIZE, Array, Lines, Pixels
from mogao.dataset.shards.listing import list_shard_files
from mogao.images.codec import decode_lines, decode_pixels
from mogao.params.splits import Split
from mogao.storage.files import write_file
from mogao.storage.tables import Row, TableReader, read_rows

MAX_CACHED_TILES = 10_000  # 2 GB of images and 2.6 GB of lines
RECORD_COLUMNS = ["tile_id", "picture_id", "group_id", "origin", "title", "licence", "credit"]


class TileDataset:
    """A sequence of (image, lines) pairs.

    With `cache_directory`, which must hold no other dataset's files, each tile is decoded only once.
    """

    def __init__(self, shards_directory: Path, split: Split, cache_directory: Path | None = None) -> None:
        self._cache_directory = cache_directory
        shard_paths = list_shard_files(shards_directory, split)
        self._readers = {column: TableReader(shard_paths, [f"{column}.bytes"]) for column in ("image", "lines")}

    def __len__(self) -> int:
        return len(self._readers["image"])

    def __getitem__(self, index: int) -> tuple[Pixels, Lines]:
        return self.read_image(index), self.read_lines(index)

    def read_image(self, index: int) -> Pixels:
        """Return a tile's (256, 256, 3) uint8 RGB pixels."""
        return self._read_column(index, "image", decode_pixels, np.uint8).reshape(TILE_SIZE, TILE_SIZE, 3)

    def read_lines(self, index: int) -> Lines:
        """Return a tile's (256, 256) float32 lines in [0, 1]."""
        return self._read_column(index, "lines", decode_lines, np.float32).reshape(TILE_SIZE, TILE_SIZE)

    def _read_column(self, index: int, column: str, decode: Callable[[bytes], Array], dtype: type) -> Array:
        cache_path = None
        if self._cache_directory and index < MAX_CACHED_TILES:
            cache_path = self._cache_directory / f"{column}-{index}"
        if cache_path and cache_path.exists():
            return np.fromfile(cache_path, dtype)
        values = decode(self._readers[column][index][column]["bytes"])
        if cache_path:
            write_file(cache_path, values.tobytes())
        return values

    @cached_property
    def records(self) -> list[Row]:
        """The `RECORD_COLUMNS` of every tile, in the order of the dataset."""
        return [row for path in self._readers["image"].paths for row in read_rows(path, RECORD_COLUMNS)]

    @override
    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "records"}  # large, and unused by workers
