"""Parquet files that hold images, written and read a few rows at a time."""

import os
import threading
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import batched
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from mogao.storage.files import write_atomically
from mogao.storage.records import check_version

Row = dict[str, Any]

FORMAT_VERSION = 1
VERSION_KEY = b"mogao.format_version"
ROW_GROUP_SIZE = 8  # rows; the loader reads a whole group to get one tile
CACHED_ROW_GROUPS = 4  # for readers that go through the rows in order
MAX_OPEN_FILES = 128  # well under the usual limit of a process

_read_lock = threading.Lock()  # an open Parquet file serves one thread at a time


def write_table(path: Path, schema: pa.Schema, rows: Iterable[Row], row_group_size: int = ROW_GROUP_SIZE) -> None:
    """Write `rows` atomically, holding only one row group in memory."""
    schema = schema.with_metadata({**(schema.metadata or {}), VERSION_KEY: str(FORMAT_VERSION)})
    # PNG is already compressed, and statistics would copy whole images into the footer.
    options = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    with write_atomically(path) as temporary_path, pq.ParquetWriter(temporary_path, schema, **options) as writer:
        for row_group in batched(rows, row_group_size, strict=False):
            writer.write_table(pa.Table.from_pylist(list(row_group), schema))


def open_table(path: Path) -> pq.ParquetFile:
    """Open a file that `write_table` wrote, and check its format version."""
    table = pq.ParquetFile(path)
    check_version(path, int(table.metadata.metadata[VERSION_KEY]), FORMAT_VERSION)
    return table


def read_rows(path: Path, columns: list[str] | None = None) -> Iterator[Row]:
    """Yield the rows in order, holding only one row group in memory."""
    with open_table(path) as table:
        for group_index in range(table.num_row_groups):
            yield from table.read_row_group(group_index, columns, use_threads=False).to_pylist()


class TableReader:
    """Random access to the rows of several files, without loading them. It is safe to fork and to pickle."""

    def __init__(self, paths: list[Path], columns: list[str] | None = None) -> None:
        self.paths = paths
        self.columns = tuple(columns) if columns else None
        self._row_offsets = [0]  # of each file's first row, then the total
        for path in paths:
            with open_table(path) as table:
                self._row_offsets.append(self._row_offsets[-1] + table.metadata.num_rows)

    def __len__(self) -> int:
        return self._row_offsets[-1]

    def __getitem__(self, row_index: int) -> Row:
        if not 0 <= row_index < len(self):
            raise IndexError(row_index)
        file_index = bisect_right(self._row_offsets, row_index) - 1
        group_index, index_in_group = divmod(row_index - self._row_offsets[file_index], ROW_GROUP_SIZE)
        path = self.paths[file_index]
        status = path.stat()
        table = _open_cached_file(path.absolute(), status.st_ino, status.st_mtime_ns, os.getpid())
        with _read_lock:
            return _read_row_group(table, group_index, self.columns).slice(index_in_group, 1).to_pylist()[0]


@lru_cache(maxsize=CACHED_ROW_GROUPS)
def _read_row_group(table: pq.ParquetFile, group_index: int, columns: tuple[str, ...] | None) -> pa.Table:
    return table.read_row_group(group_index, columns, use_threads=False)


@lru_cache(maxsize=MAX_OPEN_FILES)
def _open_cached_file(path: Path, *_cache_key: int) -> pq.ParquetFile:
    """Open `path` once for each version of the file and each process, which `_cache_key` identifies."""
    return pq.ParquetFile(path, pre_buffer=False)
