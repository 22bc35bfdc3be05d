"""The tables that describe one collection's dataset."""

from mogao.dataset.splitting.summary import DatasetSummary
from mogao.report.items import Cell, Number, Table


def build_funnel_table(summary: DatasetSummary) -> Table:
    """Build the table of how many images and tiles were found, dropped for each reason, and kept."""
    tile_count = sum(size.tiles for size in summary.splits.values())
    rows = [
        *_build_funnel_rows("Images", summary.image_count, summary.dropped_pictures),
        *_build_funnel_rows("Tiles", tile_count, summary.dropped_tiles),
    ]
    return Table("funnel", "From files to tiles", "", ["", "Step", "Count"], rows, is_grouped=True)


def build_split_table(summary: DatasetSummary) -> Table:
    """Build the table of the number of groups, images and tiles in each split."""
    rows: list[list[Cell]] = [
        [split, Number(size.groups), Number(size.pictures), Number(size.tiles)]
        for split, size in summary.splits.items()
    ]
    return Table(
        "splits", "Splits", "No group is in more than one split.", ["Split", "Groups", "Images", "Tiles"], rows
    )


def _build_funnel_rows(heading: str, kept_count: int, drop_counts: dict[str, int]) -> list[list[Cell]]:
    total_count = kept_count + sum(drop_counts.values())
    rows: list[list[Cell]] = [[heading, "found", Number(total_count)]]
    for reason, drop_count in drop_counts.items():
        rows.append([heading, f"dropped: {reason}", Number(drop_count)])
    rows.append([heading, "kept", Number(kept_count)])
    return rows
