"""Exporting the dataset as PNG directories and file lists, the layout that most other inpainting code reads."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from mogao.dataset.shards.listing import list_shard_files
from mogao.execution.console import show_progress
from mogao.params.splits import SPLITS
from mogao.storage.files import create_output_directory
from mogao.storage.tables import read_rows


class _ExportedFile(NamedTuple):
    subdirectory: str
    name: str
    content: bytes


def export_dataset(
    shards_directory: Path, card_file: Path, mask_tables: dict[str, Path], output_directory: Path
) -> int:
    """Write `SPLIT/images`, `SPLIT/lines` and `masks/TYPE`, a `.flist` of absolute paths for each, and `CARD.md`.

    Args:
        shards_directory: One collection's shards.
        card_file: Its dataset card.
        mask_tables: The table of test masks, by mask type.
        output_directory: A directory that is empty or does not exist.

    Returns:
        The number of tiles in all splits.
    """
    final_paths: dict[str, list[Path]] = defaultdict(list)  # by subdirectory
    with create_output_directory(output_directory) as directory:
        for subdirectory, name, content in chain(_iter_tile_files(shards_directory), _iter_mask_files(mask_tables)):
            (directory / subdirectory).mkdir(parents=True, exist_ok=True)
            (directory / subdirectory / name).write_bytes(content)
            final_paths[subdirectory].append(output_directory.absolute() / subdirectory / name)
        for subdirectory, paths in final_paths.items():
            list_file = directory / f"{subdirectory.replace('/', '_')}.flist"
            list_file.write_text("".join(f"{path}\n" for path in paths), "utf-8")
        (directory / "CARD.md").write_bytes(card_file.read_bytes())
    return sum(len(final_paths[f"{split}/images"]) for split in SPLITS)


def _iter_tile_files(shards_directory: Path) -> Iterator[_ExportedFile]:
    for split in SPLITS:
        for shard in show_progress(list_shard_files(shards_directory, split), f"Exporting {split}"):
            for row in read_rows(shard, ["image", "lines"]):
                yield _ExportedFile(f"{split}/images", row["image"]["path"], row["image"]["bytes"])
                yield _ExportedFile(f"{split}/lines", row["lines"]["path"], row["lines"]["bytes"])


def _iter_mask_files(mask_tables: dict[str, Path]) -> Iterator[_ExportedFile]:
    for mask_type, table in mask_tables.items():
        for row in read_rows(table):
            yield _ExportedFile(f"masks/{mask_type}", f"{row['mask_id']}.png", row["png"])
