"""The report's data model. The HTML page and the downloadable files are rendered from the same objects."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, override

from matplotlib.figure import Figure

from mogao.arrays import Pixels


@dataclass(frozen=True)
class Number:
    """A numeric table cell, with its uncertainty if it is an estimate."""

    value: float | None  # None if it is undefined or was not measured
    decimals: int = 0
    margin: float | None = None  # half the width of the 95 % confidence interval
    seed_deviation: float | None = None  # the standard deviation between seeds
    is_best: bool = False  # whether it is significantly better than every other value in its column

    def format_value(self, value: float | None) -> str:
        """Format this cell's value, margin or seed deviation with the cell's decimals. None becomes a dash."""
        return "–" if value is None else f"{value:,.{self.decimals}f}"


@dataclass(frozen=True)
class Label:
    """A name with the tags that qualify it, such as "reduced" or "synthetic"."""

    name: str
    tags: list[str] = field(default_factory=list)

    @override
    def __str__(self) -> str:
        return f"{self.name} ({', '.join(self.tags)})" if self.tags else self.name


type Cell = Number | Label | str


@dataclass
class ReportItem:
    """A table or figure."""

    name: str  # the stem of its files in its section's directory
    title: str
    note: str
    is_collapsed: bool = field(default=False, kw_only=True)  # whether the page hides it until its title is clicked


@dataclass
class Table(ReportItem):
    """A table with one cell per column in each row."""

    columns: list[str]
    rows: list[list[Cell]]
    is_grouped: bool = False  # whether consecutive rows with an equal first cell form a group

    def is_group_continuation(self, row_index: int) -> bool:
        """Return whether the row is in the same group as the previous row, so that its first cell is left blank."""
        return self.is_grouped and row_index > 0 and self.rows[row_index][0] == self.rows[row_index - 1][0]

    def is_numeric_column(self, column_index: int) -> bool:
        """Return whether the column holds numbers, judging by the first row."""
        return bool(self.rows) and isinstance(self.rows[0][column_index], Number)


@dataclass(frozen=True)
class GridImage:
    """One cell of a grid."""

    pixels: Pixels  # (height, width, 3), uint8
    caption: str = ""


class GridRow(NamedTuple):
    """One row of a grid. Its label may be empty."""

    label: Label
    images: list[GridImage]


@dataclass
class Grid(ReportItem):
    """A figure that consists of rows of images."""

    rows: list[GridRow]
    has_sliders: bool = False  # if true, row 0 must hold the originals and row 1 the damaged tiles

    @property
    def column_count(self) -> int:
        """The number of images in the longest row."""
        return max(len(row.images) for row in self.rows)


@dataclass
class Chart(ReportItem):
    """A matplotlib figure. It is drawn only when its files are rendered, which may be in another process."""

    size: tuple[float, float]  # (width, height) in inches
    draw: Callable[[Figure], None]


@dataclass
class Placeholder(ReportItem):
    """Replaces an item for which the workspace has no data. Its note says how to provide the data."""


@dataclass
class Section:
    """A heading on the page, with its items and subsections."""

    title: str
    directory: str  # of its files, relative to reports/; also its id on the page
    tags: list[str] = field(default_factory=list)  # written into each of its files, such as "synthetic"
    note: str = ""
    items: list[ReportItem] = field(default_factory=list)
    subsections: list[Section] = field(default_factory=list)

    def iter_items(self) -> Iterator[tuple[Section, ReportItem]]:
        """Yield this section's items and then its subsections' items, each with the section that holds it."""
        for item in self.items:
            yield self, item
        for subsection in self.subsections:
            yield from subsection.iter_items()

    def get_item_path(self, item: ReportItem) -> str:
        """Return the path of an item's files relative to reports/, without a suffix. It is also the item's HTML id."""
        return f"{self.directory}/{item.name}"
