"""Screening an image: placing its tiles, and marking those that are background, blank or blurred."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from mogao.arrays import TILE_SIZE, Pixels
from mogao.dataset.downsampling import downsample_image
from mogao.dataset.records import Corner
from mogao.dataset.screening.background_segmentation import GRAIN_SIDE, segment_background
from mogao.dataset.screening.tile_placement import choose_tile_corners
from mogao.images.reader import MAX_IN_MEMORY_PIXELS, ImageReader, composite_on_white
from mogao.params.images import TileParams

# The faults of a tile, as they are stored.
BACKDROP = "backdrop"
BLANK = "blank"
BLURRED = "blurred"

FINE_WINDOW = (3, 3)  # px
COARSE_WINDOW = (15, 15)  # px
MIN_FINE_DETAIL = 0.45  # grey levels
MIN_COARSE_DETAIL = 3 * MIN_FINE_DETAIL  # grey levels; a tile with too little detail of both kinds is blank
MIN_SHARPNESS = 0.11  # fine detail over coarse detail; a tile with less is out of focus, or was enlarged
MAX_BLANK_RANGE = 2  # levels between the extremes of each channel, in an image of one tile
MIN_OPAQUE_ALPHA = 250  # of 255
GREY_CHECK_SIDE = 32  # px
MAX_GREY_CHANNEL_SPREAD = 4  # levels between a pixel's channels


class ImageScreening(NamedTuple):
    """An image's candidate tiles, and measures of its quality."""

    faults: dict[Corner, str]  # the reason to drop each tile, or "" to keep it; sorted by y, then by x
    sharpness: float  # fine detail over coarse detail, on the object
    is_grey: bool


class _Detail(NamedTuple):
    """Mean absolute differences in grey levels."""

    fine: float  # between a tile and its blur over FINE_WINDOW
    coarse: float  # between its blurs over FINE_WINDOW and COARSE_WINDOW


def compute_tile_scale(reader: ImageReader, params: TileParams) -> float:
    """Return `params.scale`, or the smallest larger scale at which the image holds one tile."""
    return max(params.scale, TILE_SIZE / min(reader.width, reader.height))


def screen_image(reader: ImageReader, params: TileParams) -> ImageScreening:
    """Place and check the tiles of an image whose sides are both at least one tile long."""
    scale = compute_tile_scale(reader, params)
    width, height = reader.get_scaled_size(scale)
    fits_in_memory = width * height <= MAX_IN_MEMORY_PIXELS
    overview_scale = scale if fits_in_memory else GRAIN_SIDE / max(reader.width, reader.height)
    overview = reader.read_with_alpha(overview_scale)
    pixels = composite_on_white(overview)
    if (reader.width, reader.height) == (TILE_SIZE, TILE_SIZE):
        return _screen_single_tile(pixels)

    background = segment_background(pixels)
    has_alpha = overview.shape[-1] == 4
    if has_alpha:
        background |= downsample_image(overview[..., 3], max(background.shape)) < MIN_OPAQUE_ALPHA
    object_corners, background_corners = choose_tile_corners(background, width, height, params.stride)

    tiles: Iterable[Pixels]
    if fits_in_memory:
        tiles = (pixels[y : y + TILE_SIZE, x : x + TILE_SIZE] for x, y in object_corners)
    else:
        tiles = reader.iter_tiles(object_corners, scale)
    details = [_measure_detail(tile) for tile in tiles]
    faults = {corner: _classify_fault(detail) for corner, detail in zip(object_corners, details, strict=True)}
    faults |= dict.fromkeys(background_corners, BACKDROP)
    sorted_faults = {corner: faults[corner] for corner in sorted(faults, key=lambda corner: corner[::-1])}
    return ImageScreening(sorted_faults, _compute_sharpness(details), _is_greyscale(pixels))


def _screen_single_tile(tile: Pixels) -> ImageScreening:
    """Keep an image of exactly one tile unless it is blank, since the user has already chosen the crop."""
    is_blank = np.ptp(tile, axis=(0, 1)).max() <= MAX_BLANK_RANGE
    faults = {(0, 0): BLANK if is_blank else ""}
    return ImageScreening(faults, _compute_sharpness([_measure_detail(tile)]), _is_greyscale(tile))


def _is_greyscale(pixels: Pixels) -> bool:
    channel_spread = np.ptp(downsample_image(pixels, GREY_CHECK_SIDE), axis=-1)
    return bool(channel_spread.max() <= MAX_GREY_CHANNEL_SPREAD)


def _measure_detail(tile: Pixels) -> _Detail:
    grey = cv2.cvtColor(tile, cv2.COLOR_RGB2GRAY).astype(np.float32)
    fine_blur = cv2.blur(grey, FINE_WINDOW)
    coarse_blur = cv2.blur(grey, COARSE_WINDOW)
    return _Detail(
        fine=cv2.norm(grey, fine_blur, cv2.NORM_L1) / grey.size,
        coarse=cv2.norm(fine_blur, coarse_blur, cv2.NORM_L1) / grey.size,
    )


def _compute_sharpness(details: list[_Detail]) -> float:
    fine_total = sum(detail.fine for detail in details)
    coarse_total = sum(detail.coarse for detail in details)
    return round(fine_total / (coarse_total + 1e-6), 3)


def _classify_fault(detail: _Detail) -> str:
    """Return the reason to drop a tile, or "". Faded paint and plain weave have low contrast but fine detail."""
    if detail.fine < MIN_FINE_DETAIL and detail.coarse < MIN_COARSE_DETAIL:
        return BLANK
    if detail.fine < max(MIN_FINE_DETAIL, MIN_SHARPNESS * detail.coarse):
        return BLURRED
    return ""
