"""The dataset card: Markdown, with the front matter that Hugging Face reads."""

import re
from collections.abc import Iterable, Sequence

from mogao.dataset.splitting.summary import DatasetSummary
from mogao.params.splits import SPLITS

MARKDOWN_SPECIAL_CHARACTERS = re.compile(r"[\\`*_\[\]<>|&~$!]")


def render_dataset_card(collection: str, summary: DatasetSummary, lines_origin: str, release: str | None) -> str:
    """Return a collection's card. `lines_origin` names the line extractor, and `release` the active release."""
    blocks = [
        _render_front_matter(),
        f"# {_escape_markdown(collection)}",
        _render_description(lines_origin, release),
        *_render_warnings(summary),
        *_render_tables(summary),
    ]
    return "\n\n".join(blocks) + "\n"


def _render_front_matter() -> str:
    lines = ["---", "task_categories: [image-to-image]", "configs:", "- config_name: default", "  data_files:"]
    for split in SPLITS:
        lines += [f"  - split: {split}", f"    path: {split}-*.parquet"]
    return "\n".join([*lines, "---"])


def _render_description(lines_origin: str, release: str | None) -> str:
    release_note = "The splits are not frozen."
    if release:
        release_note = f"The held-out tiles are those of release {_escape_markdown(release)}."
    return (
        f"256×256 tiles for inpainting, built by mogao. Line drawings: {_escape_markdown(lines_origin)}. Images that "
        f"show the same surface or belong to one object form a group, and no group lies in two splits. {release_note}"
    )


def _render_warnings(summary: DatasetSummary) -> list[str]:
    warnings = []
    if summary.synthetic_pictures:
        warnings.append(f"**{summary.synthetic_pictures} of the {summary.image_count} images are synthetic.**")
    if unlicensed_count := summary.licences.get(""):
        warnings.append(
            f"**{unlicensed_count} of the {summary.image_count} images have no stated rights.** "
            "Ask before you share them."
        )
    for shortfall in summary.shortfalls:
        warnings.append(f"**A source was cut short.** {_escape_markdown(shortfall)}")
    return warnings


def _render_tables(summary: DatasetSummary) -> list[str]:
    split_rows = [(split, size.groups, size.pictures, size.tiles) for split, size in summary.splits.items()]
    image_rows = [
        ("arrived", summary.image_count + sum(summary.dropped_pictures.values())),
        *((f"dropped: {reason}", count) for reason, count in summary.dropped_pictures.items()),
        ("kept", summary.image_count),
    ]
    return [
        _render_table("Splits", ("Split", "Groups", "Images", "Tiles"), split_rows),
        _render_table("Files and images", ("Step", "Count"), image_rows),
        _render_table("Tiles dropped from kept images", ("Reason", "Tiles"), summary.dropped_tiles.items()),
        _render_table("Licences", ("Licence", "Images"), summary.licences.items()),
        _render_table("Credits", ("Credit", "Images"), summary.credits.items()),
    ]


def _render_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a section with one table, whose columns after the first are aligned right."""
    escaped_rows = [[_escape_markdown(cell) for cell in row] for row in rows]
    if not escaped_rows:
        return f"## {title}\n\nNone."
    alignments = ["---"] + ["---:"] * (len(headings) - 1)
    lines = [f"| {' | '.join(cells)} |" for cells in (headings, alignments, *escaped_rows)]
    return f"## {title}\n\n" + "\n".join(lines)


def _escape_markdown(value: object) -> str:
    """Return Markdown that shows `value` literally on one line, or "not stated" if it is empty."""
    single_line = " ".join(str(value).split())
    return MARKDOWN_SPECIAL_CHARACTERS.sub(r"\\\g<0>", single_line) or "not stated"
