"""A collection's previous shards, so that a rebuild encodes only new tiles and writes only the files that change."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from mogao.dataset.records import Tile
from mogao.storage.files import write_directory_atomically
from mogao.storage.tables import TableReader, open_table


class ShardCache:
    """Hard links to the shards of the last build. DVC deletes a stage's outputs before it reruns the stage.

    Args:
        directory: Where one collection's links are kept. With None, the cache is always empty.
        code_version: A hash of the code that crops and encodes tiles. Shards of another version are ignored.
    """

    def __init__(self, directory: Path | None, code_version: str) -> None:
        self._directory = directory
        self._code_version = code_version
        self._row_indices: dict[tuple[str, float], int] = {}  # by tile id and scale
        self._files_by_hash: dict[str, Path] = {}
        files = sorted((directory / code_version).glob("*.parquet")) if directory else []
        with suppress(pa.ArrowException):  # a corrupt cache counts as empty
            self._images = TableReader(files, ["image.bytes"])
            self._row_indices = _index_rows(files)
            self._files_by_hash = {file.stem: file for file in files}

    def __contains__(self, tile: Tile) -> bool:
        return (tile.tile_id, tile.scale) in self._row_indices

    def read_png(self, tile: Tile) -> bytes:
        """Return the encoded image of a `tile` that is in the cache."""
        row_index = self._row_indices[tile.tile_id, tile.scale]
        return self._images[row_index]["image"]["bytes"]

    def get_shard(self, content_hash: str) -> Path | None:
        """Return the cached shard that was stored under `content_hash`, if there is one."""
        return self._files_by_hash.get(content_hash)

    def replace_shards(self, shards_by_hash: dict[str, Path]) -> None:
        """Replace the cached files with links to these shards, keyed by a hash of what decides their bytes."""
        if self._directory is None:
            return
        shutil.rmtree(self._directory, ignore_errors=True)
        # On a file system without hard links the cache stays empty, since copies would double the dataset's size.
        with suppress(OSError), write_directory_atomically(self._directory / self._code_version) as link_directory:
            for content_hash, shard in shards_by_hash.items():
                os.link(shard, link_directory / f"{content_hash}.parquet")


def _index_rows(files: list[Path]) -> dict[tuple[str, float], int]:
    rows = []
    for file in files:
        with open_table(file) as table:
            rows += table.read(["tile_id", "scale"]).to_pylist()
    return {(row["tile_id"], row["scale"]): row_index for row_index, row in enumerate(rows)}
