"""Writing of one mask type's fixed test masks, as a Parquet table or as a directory of PNGs."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import batched, chain
from pathlib import Path

import pyarrow as pa

from mogao.errors import MogaoError
from mogao.execution.parallel import parallel_map
from mogao.images.codec import encode_mask
from mogao.masks.bins import compute_mask_ratio
from mogao.masks.sampling import BORDER_MARGIN, MaskType, open_mask_type
from mogao.params.masks import MaskParams
from mogao.storage.files import create_output_directory
from mogao.storage.tables import Row, write_table

MASKS_SCHEMA = pa.schema(
    {"mask_id": pa.string(), "bin": pa.int8(), "share": pa.float64(), "clear_border": pa.bool_(), "png": pa.binary()}
)
MASKS_PER_TASK = 25

type MaskKey = tuple[int, int]  # the bin number, and the index within the bin


def write_mask_table(name: str, params: MaskParams, output_file: Path) -> None:
    """Write up to `params.per_bin` test masks for each of the type's bins, with the columns of `MASKS_SCHEMA`."""
    mask_type = open_mask_type(name, params)
    counts = mask_type.count_test_masks(params.per_bin)
    keys = [(bin_number, index) for bin_number, count in counts.items() for index in range(count)]
    write_table(output_file, MASKS_SCHEMA, _iter_rows(mask_type, keys, is_in_memory=bool(params.files)))


def write_mask_directory(name: str, params: MaskParams, count: int, output_directory: Path) -> None:
    """Write `count` test masks as PNGs to a new or empty directory, spread as evenly as possible over the bins."""
    mask_type = open_mask_type(name, params)
    counts = mask_type.count_test_masks(count)
    keys = [(bin_number, index) for index in range(count) for bin_number in counts if index < counts[bin_number]]
    if len(keys) < count:
        raise MogaoError(f"--count is {count}, but {name} has only {len(keys)} masks.")
    with create_output_directory(output_directory) as directory:
        for row in _iter_rows(mask_type, keys[:count], is_in_memory=bool(params.files)):
            (directory / f"{row['mask_id']}.png").write_bytes(row["png"])


def _iter_rows(mask_type: MaskType, keys: list[MaskKey], *, is_in_memory: bool) -> Iterator[Row]:
    """Yield a row per key. Masks in memory stay in this process: sending them costs more than encoding them."""
    results = parallel_map(
        partial(_build_rows, mask_type),
        list(batched(keys, MASKS_PER_TASK, strict=False)),
        "Drawing masks",
        is_multithreaded=is_in_memory,
        allow_remote=not is_in_memory,
    )
    return chain.from_iterable(results)


def _build_rows(mask_type: MaskType, keys: Sequence[MaskKey]) -> list[Row]:
    rows = []
    for bin_number, index in keys:
        mask = mask_type.get_test_mask(bin_number, index)
        interior = mask[BORDER_MARGIN:-BORDER_MARGIN, BORDER_MARGIN:-BORDER_MARGIN]
        rows.append(
            {
                "mask_id": f"bin{bin_number}-{index:04d}",
                "bin": bin_number,
                "share": compute_mask_ratio(mask),
                "clear_border": bool(interior.sum() == mask.sum()),
                "png": encode_mask(mask),
            }
        )
    return rows
