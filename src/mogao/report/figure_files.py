"""Rendering of charts and grids as image files."""

import io
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from matplotlib import font_manager, rc_context
from matplotlib.figure import Figure

from mogao.arrays import TILE_SIZE, Pixels
from mogao.images.codec import decode_pixels, encode_png
from mogao.report.items import Chart, Grid, Label

FONT_FAMILIES = ("DejaVu Sans", "Noto Sans CJK SC", "Noto Sans CJK JP", "Microsoft YaHei", "PingFang SC")
SERIES_COLOURS = ["a8402a", "35608f", "3f8a70", "c8922c", "6b4c7a", "6f6a60"]
MATPLOTLIB_STYLE = {
    "axes.prop_cycle": f"cycler(color={SERIES_COLOURS})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8a8275",
    "font.size": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # TrueType, which publishers require
    "pdf.compression": 1,
    "svg.fonttype": "none",  # the browser renders the text, so that every script is supported
    "svg.hashsalt": "mogao",  # otherwise element ids are random
}
REPRODUCIBLE_METADATA = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}  # by file format
DPI = 200
CHART_TITLE_HEIGHT = 0.25  # inches

GRID_GAP = 6  # px between images
GRID_LABEL_WIDTH = 200  # px
GRID_TITLE_HEIGHT = 44  # px
MIN_GRID_WIDTH = 5 * TILE_SIZE  # px; leaves space for the title
GRID_LABEL_LINE_LENGTH = 16  # characters
GRID_FONT_SIZE = 7  # pt


def render_chart(chart: Chart, tags: list[str]) -> dict[str, bytes]:
    """Return the chart's files by suffix: "png" and "pdf" with its title and `tags`, and "svg" without them."""
    width, height = chart.size
    with _use_report_style():
        figure = Figure(figsize=(width, height + CHART_TITLE_HEIGHT), layout="constrained")
        chart.draw(figure)
        title = figure.supxlabel(str(Label(chart.title, tags)), fontsize=9)
        png = _encode_figure(figure, "png")
        figure.set_layout_engine("none")  # reuse the layout that the PNG computed
        pdf = _encode_figure(figure, "pdf")
        title.set_visible(False)  # the page shows the title as text
        return {"png": png, "pdf": pdf, "svg": _encode_figure(figure, "svg")}


def render_grid(grid: Grid, tags: list[str]) -> dict[str, bytes]:
    """Return the grid's lossless "png" and "pdf" files by suffix, with its title, `tags` and row labels."""
    montage = _compose_montage(grid)
    montage_height, montage_width = montage.shape[:2]
    row_height = montage_height // len(grid.rows)
    label_width = GRID_LABEL_WIDTH if any(str(row.label) for row in grid.rows) else 0
    width = max(label_width + montage_width, MIN_GRID_WIDTH)
    height = GRID_TITLE_HEIGHT + montage_height

    with _use_report_style():
        figure = Figure(figsize=(width / DPI, height / DPI), dpi=DPI)

        def draw_text(text: str, x: float, y: float, alignment: str) -> None:
            """Draw text that is vertically centred on (x, y), in px from the top left corner."""
            figure.text(x / width, 1 - y / height, text, fontsize=GRID_FONT_SIZE, ha=alignment, va="center")

        draw_text(str(Label(grid.title, tags)), label_width, GRID_TITLE_HEIGHT / 2, "left")
        for row_index, row in enumerate(grid.rows):
            label = textwrap.fill(str(row.label), GRID_LABEL_LINE_LENGTH)
            row_centre = GRID_TITLE_HEIGHT + (row_index + 0.5) * row_height
            draw_text(label, label_width - 2 * GRID_GAP, row_centre, "right")

        # Pasting the montage into the PNG keeps its pixels exact, and is several times faster than imshow.
        png_pixels = decode_pixels(_encode_figure(figure, "png"))
        png_pixels[-montage_height:, label_width : label_width + montage_width] = montage

        panel = figure.add_axes((label_width / width, 0, montage_width / width, montage_height / height))
        panel.imshow(montage, interpolation="none")
        panel.set_axis_off()
        return {"png": encode_png(png_pixels), "pdf": _encode_figure(figure, "pdf")}


def _compose_montage(grid: Grid) -> Pixels:
    """Paste each image into the top left corner of a white square cell. All cells fit the largest image."""
    max_image_size = max(max(image.pixels.shape[:2]) for row in grid.rows for image in row.images)
    cell_size = max_image_size + GRID_GAP
    montage = np.full((cell_size * len(grid.rows), cell_size * grid.column_count, 3), 255, np.uint8)
    for row_index, row in enumerate(grid.rows):
        for column_index, image in enumerate(row.images):
            top = row_index * cell_size
            left = column_index * cell_size
            height, width = image.pixels.shape[:2]
            montage[top : top + height, left : left + width] = image.pixels
    return montage


@contextmanager
def _use_report_style() -> Iterator[None]:
    installed_fonts = [name for name in FONT_FAMILIES if name in font_manager.get_font_names()]
    style = MATPLOTLIB_STYLE | {"font.family": installed_fonts}
    with rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # a run's name may use characters that no installed font has
        yield


def _encode_figure(figure: Figure, file_format: str) -> bytes:
    buffer = io.BytesIO()
    metadata = REPRODUCIBLE_METADATA.get(file_format)
    figure.savefig(buffer, format=file_format, dpi=DPI, metadata=metadata, transparent=file_format == "svg")
    return buffer.getvalue()
