"""Separating the object in a photograph from its background: backdrop, margins, mount, rulers and colour charts."""

import cv2
import numpy as np

from mogao.arrays import TILE_SIZE, Array, Mask, Pixels
from mogao.dataset.downsampling import downsample_image
from mogao.dataset.screening.array_operations import KERNEL_3X3, compute_channel_max, create_border_mask, open_mask
from mogao.dataset.screening.paper_margins import detect_paper
from mogao.dataset.screening.studio_backdrop import detect_studio_backdrop
from mogao.dataset.screening.textured_background import add_tissue, detect_border_strips, detect_mount

MASK_SIDE = 400  # px, the longer side of the background mask
GRAIN_SIDE = 1000  # px; at this size weave and plaster still show, and sensor noise no longer does
GRAIN_CLIP_LEVEL = 6  # grey levels; clipping keeps an edge from counting as grain
GRAIN_GAIN = 40  # scales the clipped grain to the range of uint8, so that averaging keeps its precision

MAX_SMOOTH_GRAIN = 1.1  # grey levels
MAX_SMOOTH_GRADIENT = 5.0  # levels across 3 px

MIN_CLIPPED_LUMA = 245  # of 255
MIN_BACKGROUND_FRACTION = 0.05  # of the image; with more background, a clipped white patch is a lamp or a wall
ENCLOSED_BORDER_FRACTION = 0.9  # with this much background on the border, there is no mount or strip to look for
MIN_SIDE_FOR_STRIPS = (
    1.4 * TILE_SIZE
)  # px; strips are weak evidence, enough to move a tile but not to lose the only one
SHADOW_WIDTH = 2  # px of the mask, by which it is dilated over shadows and fringes

MIN_ACCESSORY_AREA = 50  # px
MAX_ACCESSORY_AREA_RATIO = 0.5  # of the largest foreground component
MIN_ACCESSORY_RECTANGULARITY = 0.6  # its area over that of the smallest rotated rectangle around it
MIN_ACCESSORY_SMOOTH_FRACTION = 0.15


def segment_background(pixels: Pixels) -> Mask:
    """Return a mask that is True outside the object, with the image's aspect ratio and at most `MASK_SIDE` px."""
    has_room_for_strips = min(pixels.shape[:2]) > MIN_SIDE_FOR_STRIPS
    pixels = downsample_image(pixels, GRAIN_SIDE)
    grain = _compute_grain(pixels)
    pixels = downsample_image(pixels, MASK_SIDE)
    ycrcb = cv2.cvtColor(cv2.blur(pixels, (2, 2)), cv2.COLOR_RGB2YCrCb)
    gradient = compute_channel_max(cv2.morphologyEx(ycrcb, cv2.MORPH_GRADIENT, KERNEL_3X3))
    smooth = (grain < MAX_SMOOTH_GRAIN) & (gradient <= MAX_SMOOTH_GRADIENT)

    paper = detect_paper(pixels)
    background = paper | detect_studio_backdrop(ycrcb, grain, smooth, paper)
    if background.mean() > MIN_BACKGROUND_FRACTION:
        background |= open_mask(smooth & (ycrcb[..., 0] > MIN_CLIPPED_LUMA))
    if not _is_object_enclosed(background):
        background |= detect_mount(ycrcb, background)
        if has_room_for_strips:
            background |= detect_border_strips(ycrcb, grain)
    background = add_tissue(ycrcb, background)
    background |= _detect_accessories(~background, smooth)
    return cv2.dilate(background.view(np.uint8), KERNEL_3X3, iterations=SHADOW_WIDTH).view(bool)


def _compute_grain(pixels: Pixels) -> Array:
    """Return the local mean of the finest detail in grey levels, as float32 at the size of the mask."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    detail = cv2.absdiff(grey, cv2.blur(grey, (3, 3)))
    scaled_detail = np.minimum(detail, GRAIN_CLIP_LEVEL) * np.uint8(GRAIN_GAIN)
    return cv2.blur(downsample_image(scaled_detail, MASK_SIDE), (3, 3)) / np.float32(GRAIN_GAIN)


def _is_object_enclosed(background: Mask) -> bool:
    perimeter = 2 * sum(background.shape)
    border_background = background & create_border_mask(background.shape, 1)
    return bool(border_background.sum() >= ENCLOSED_BORDER_FRACTION * perimeter)


def _detect_accessories(foreground: Mask, smooth: Mask) -> Mask:
    """Return rulers, colour charts and labels: rectangular components with flat colours, beside a larger object."""
    label_count, labels, stats, _ = cv2.connectedComponentsWithStats(foreground.view(np.uint8), connectivity=8)
    areas = stats[:, cv2.CC_STAT_AREA]
    areas[0] = 0  # the label of the background
    has_accessory_area = (areas > MIN_ACCESSORY_AREA) & (areas < MAX_ACCESSORY_AREA_RATIO * areas.max())

    is_accessory = np.zeros(label_count, bool)
    for label in np.flatnonzero(has_accessory_area):
        component = labels == label
        _, (width, height), _ = cv2.minAreaRect(cv2.findNonZero(component.view(np.uint8)))
        is_rectangular = areas[label] > MIN_ACCESSORY_RECTANGULARITY * width * height
        is_accessory[label] = is_rectangular and smooth[component].mean() > MIN_ACCESSORY_SMOOTH_FRACTION
    if not is_accessory.any():
        return np.zeros_like(foreground)
    return is_accessory.take(labels)
