"""A collection's statistics, for its dataset card and the report. The field names are keys of `summary.json`."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel

from mogao.dataset.records import CatalogImage, SplitAssignment
from mogao.dataset.stage_files import SUMMARY_FILE
from mogao.params.splits import SPLITS, Split
from mogao.sources.manifest import INCOMPLETE_SOURCE_REASON
from mogao.storage.records import Drop


class SplitSize(BaseModel):
    """The number of groups, images and tiles in one split. Only images that have tiles count."""

    groups: int
    pictures: int
    tiles: int


class DatasetSummary(BaseModel):
    """What a collection contains, and what was dropped from it. Counts are sorted from the largest."""

    splits: dict[str, SplitSize]
    synthetic_pictures: int
    shortfalls: list[str]  # one message for each source whose crawl is incomplete
    dropped_pictures: dict[str, int]  # by reason
    dropped_tiles: dict[str, int]  # by reason, of the images that were kept
    licences: dict[str, int]  # images, by licence; "" where none is stated
    credits: dict[str, int]  # images, by credit

    @property
    def image_count(self) -> int:
        """The number of images that have tiles, in all splits."""
        return sum(size.pictures for size in self.splits.values())


def summarize_collection(
    images: list[CatalogImage], assignments: list[SplitAssignment], drops: list[Drop]
) -> DatasetSummary:
    """Count a collection's images, tiles and drops. `assignments` has one item per image, in the same order."""
    kept_images = [image for image, assignment in zip(images, assignments, strict=True) if assignment.corners]
    kept_assignments = [assignment for assignment in assignments if not assignment.dropped]
    tile_faults = [fault for assignment in kept_assignments for fault in assignment.tiles.values() if fault]
    return DatasetSummary(
        splits={split: _measure_split(assignments, split) for split in SPLITS},
        synthetic_pictures=sum(image.synthetic for image in kept_images),
        shortfalls=[f"{drop.origin}: {drop.detail}" for drop in drops if drop.reason == INCOMPLETE_SOURCE_REASON],
        dropped_pictures=_count_values(drop.reason for drop in drops if drop.reason != INCOMPLETE_SOURCE_REASON),
        dropped_tiles=_count_values(tile_faults),
        licences=_count_values(image.licence for image in kept_images),
        credits=_count_values(image.credit for image in kept_images),
    )


def _measure_split(assignments: list[SplitAssignment], split: Split) -> SplitSize:
    members = [assignment for assignment in assignments if assignment.corners and assignment.split == split]
    return SplitSize(
        groups=len({assignment.group_id for assignment in members}),
        pictures=len(members),
        tiles=sum(len(assignment.corners) for assignment in members),
    )


def _count_values(values: Iterable[str]) -> dict[str, int]:
    """Return each value's count, from the largest, with ties in alphabetical order."""
    return dict(Counter(sorted(values)).most_common())


def read_dataset_summary(split_directory: Path) -> DatasetSummary:
    """Read the summary from the split stage's output directory for one collection."""
    return DatasetSummary.model_validate_json((split_directory / SUMMARY_FILE).read_bytes())
