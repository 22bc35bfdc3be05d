"""The image grids that show the methods' outputs."""

import cv2
import numpy as np

from mogao.arrays import TILE_SIZE
from mogao.evaluation.results import ExampleKind
from mogao.images.codec import decode_grey, decode_mask, decode_pixels
from mogao.masks.bins import format_bin
from mogao.report.grid_images import GRID_COLUMN_COUNT, format_credit, render_grey_image, render_masked_image
from mogao.report.items import Grid, GridImage, GridRow, Label
from mogao.report.results import Method
from mogao.storage.tables import Row

DETAIL_SIZE = 48  # px; the side of the region that an inset enlarges
INSET_SIZE = 144  # px
INSET_FRAME_WIDTH = 2  # px
FRAME_COLOUR = (214, 40, 24)  # RGB
DETAIL_BLUR_SIGMA = 1.5  # px; keeps noise from counting as detail
REAL_DAMAGE_COLUMN_COUNT = 4
REAL_DAMAGE_TITLE = "Images with real damage"


def build_example_grid(name: str, title: str, methods: list[Method], mask_type: str) -> Grid:
    """Build the grid of originals, damaged tiles and each method's outputs.

    On the oracle track, a last row shows the line drawings that the first method with lines received.
    """
    methods = [method for method in methods if method.has_scores(mask_type)]
    rows = _build_comparison_rows(methods, mask_type)
    for method in methods:
        examples = _read_grid_examples(method, mask_type)
        if examples[0]["lines"] and method.params.track == "oracle":
            drawings = [render_grey_image(decode_grey(example["lines"])) for example in examples]
            rows.append(GridRow(Label(f"lines given to {method.name}"), drawings))
            break
    return Grid(name, title, "The examples are sampled with a fixed seed, from each mask ratio bin in turn.", rows)


def build_detail_grid(name: str, title: str, methods: list[Method], mask_type: str) -> Grid:
    """Build the example grid with an enlarged inset in each image. All insets of a column show the same region."""
    corners = [_find_detail_corner(example) for example in _read_grid_examples(methods[0], mask_type)]
    rows = []
    for label, images in _build_comparison_rows(methods, mask_type):
        inset_images = [_add_inset(image, *corner) for image, corner in zip(images, corners, strict=True)]
        rows.append(GridRow(label, inset_images))
    return Grid(name, title, "Each inset enlarges the part of the hole where the original has the most detail.", rows)


def build_worst_case_grid(method: Method, mask_type: str) -> Grid:
    """Build the grid of the samples on which `method` scored worst."""
    examples = method.first_run.read_examples(mask_type, ExampleKind.WORST)
    rows = [*_build_input_rows(examples), _build_output_row(method, examples)]
    return Grid("worst-cases", f"Worst cases of {method.name}", "The tiles with the lowest PSNR in the hole.", rows)


def build_real_damage_grids(methods: list[Method]) -> list[Grid]:
    """Build the grids of the images in `evaluate.damaged` and their restorations. Only the first starts expanded."""
    results = [(method.label, method.first_run.read_real_damage()) for method in methods]
    results = [(label, records) for label, records in results if records]
    if not results:
        return []
    _, input_records = results[0]  # all methods have the same inputs

    grids = []
    for grid_index, start in enumerate(range(0, len(input_records), REAL_DAMAGE_COLUMN_COUNT)):
        columns = slice(start, start + REAL_DAMAGE_COLUMN_COUNT)
        rows = _build_real_damage_input_rows(input_records[columns])
        for label, records in results:
            rows.append(GridRow(label, [GridImage(decode_pixels(record["restored"])) for record in records[columns]]))
        note = "These images have no ground truth, and so no scores."
        name = f"damaged-pieces-{grid_index + 1}"
        grids.append(Grid(name, REAL_DAMAGE_TITLE, note, rows, is_collapsed=grid_index > 0))
    return grids


def _read_grid_examples(method: Method, mask_type: str) -> list[Row]:
    run = method.list_scored_runs(mask_type)[0]
    return run.read_examples(mask_type)[:GRID_COLUMN_COUNT]


def _build_comparison_rows(methods: list[Method], mask_type: str) -> list[GridRow]:
    """Return the input rows, which all methods share, and one output row per method."""
    examples_by_method = [_read_grid_examples(method, mask_type) for method in methods]
    rows = _build_input_rows(examples_by_method[0])
    for method, examples in zip(methods, examples_by_method, strict=True):
        rows.append(_build_output_row(method, examples))
    return rows


def _build_input_rows(examples: list[Row]) -> list[GridRow]:
    originals = []
    damaged_images = []
    for example in examples:
        original = GridImage(decode_pixels(example["original"]), format_credit(example))
        caption = f"mask ratio {format_bin(example['bin'])}"
        originals.append(original)
        damaged_images.append(render_masked_image(original, decode_mask(example["mask"]), caption))
    return [GridRow(Label("original"), originals), GridRow(Label("damaged"), damaged_images)]


def _build_output_row(method: Method, examples: list[Row]) -> GridRow:
    images = [GridImage(decode_pixels(example["restored"]), f"{example['psnr']:.1f} dB") for example in examples]
    return GridRow(method.label, images)


def _build_real_damage_input_rows(records: list[Row]) -> list[GridRow]:
    inputs = []
    masked_inputs = []
    for record in records:
        image = GridImage(decode_pixels(record["damaged"]), record["name"])
        inputs.append(image)
        masked_inputs.append(render_masked_image(image, decode_mask(record["mask"])))
    return [GridRow(Label("input"), inputs), GridRow(Label("masked"), masked_inputs)]


def _find_detail_corner(example: Row) -> tuple[int, int]:
    """Return (left, top) of the DETAIL_SIZE window in which the original has the most edge strength under the mask."""
    blurred = cv2.GaussianBlur(decode_grey(example["original"]), (0, 0), DETAIL_BLUR_SIGMA)
    edge_strength = np.abs(cv2.Laplacian(blurred, cv2.CV_32F))
    masked_strength = edge_strength * decode_mask(example["mask"])
    window_means = cv2.boxFilter(masked_strength, -1, (DETAIL_SIZE, DETAIL_SIZE), anchor=(0, 0))
    corner_limit = TILE_SIZE - DETAIL_SIZE
    *_, max_location = cv2.minMaxLoc(window_means[:corner_limit, :corner_limit])
    return max_location


def _add_inset(image: GridImage, left: int, top: int) -> GridImage:
    """Frame the detail whose corner is (left, top), and draw its enlargement in the opposite corner of the tile."""
    detail = image.pixels[top : top + DETAIL_SIZE, left : left + DETAIL_SIZE]
    inset = cv2.resize(detail, (INSET_SIZE, INSET_SIZE), interpolation=cv2.INTER_CUBIC)
    inset_left = _choose_inset_offset(left)
    inset_top = _choose_inset_offset(top)
    inset_right = inset_left + INSET_SIZE
    inset_bottom = inset_top + INSET_SIZE

    pixels = image.pixels.copy()
    cv2.rectangle(pixels, (left, top), (left + DETAIL_SIZE, top + DETAIL_SIZE), FRAME_COLOUR)
    pixels[inset_top:inset_bottom, inset_left:inset_right] = inset
    cv2.rectangle(pixels, (inset_left, inset_top), (inset_right - 1, inset_bottom - 1), FRAME_COLOUR, INSET_FRAME_WIDTH)
    return GridImage(pixels, image.caption)


def _choose_inset_offset(detail_offset: int) -> int:
    """Return the inset's offset along one axis, at the end of the tile that is farther from the detail."""
    detail_centre = detail_offset + DETAIL_SIZE / 2
    return 0 if detail_centre > TILE_SIZE / 2 else TILE_SIZE - INSET_SIZE
