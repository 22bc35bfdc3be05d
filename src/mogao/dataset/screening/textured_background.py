"""Detecting backgrounds that have grain: mounts, tissue paper, and strips of wall or table.

Each detector takes `ycrcb`, the (height, width, 3) uint8 image. Levels run from 0 to 255.
"""

import cv2
import numpy as np

from mogao.arrays import Array, Mask
from mogao.dataset.screening.array_operations import (
    NEUTRAL_CHROMA,
    compute_median_grain,
    create_border_mask,
    create_interior_mask,
    open_mask,
    select_border_components,
    select_seeded_components,
)

MOUNT_BORDER_INSET = 4  # px; the mount's colour is sampled there
MOUNT_TOLERANCE = np.array([34, 6, 6])  # levels of Y, Cr and Cb; creases and shade change only the luma
MIN_MOUNT_CONTACT = 0.55  # fraction of the border that is not background yet
MIN_MOUNT_LUMA = 90  # a darker ground is part of the cloth
MIN_MOUNT_CONTRAST = 1.2  # between the mount and the object, in multiples of MOUNT_TOLERANCE
MIN_MOUNT_FRACTION = 0.05  # of the image
MIN_OBJECT_FRACTION = 0.15  # of the image
MIN_MAIN_COMPONENT_FRACTION = 0.85  # of the foreground
MAX_PERIMETER_RATIO = 1.9  # the object's perimeter over that of its convex hull

MIN_TISSUE_COLOUR = (125, 121, 121)  # Y, Cr, Cb
MAX_TISSUE_COLOUR = (255, 134, 137)
MIN_TISSUE_CONTACT = 0.8  # fraction of the border that is tissue or other background
CENTRE_INSET = 0.38  # fraction of the height and width
MAX_CENTRE_TISSUE_FRACTION = 0.3  # with more, the object itself has the tissue's colour

MAX_STRIP_WIDTH = 0.14  # fraction of the height and width
MIN_STRIP_CONTACT = 0.035  # fraction of the border
MAX_GREY_CHROMA = 9  # levels from neutral
MIN_PALE_LUMA = 190
LOW_GRAIN_RATIO = 0.75  # of the interior's median grain
VERY_LOW_GRAIN_RATIO = 0.4
MIN_FREQUENCY_RATIO = 6  # how much more frequent a strip's colour is near the border than in the interior
LUMA_BIN_WIDTH = 24  # levels
CHROMA_BIN_WIDTH = 8
CHROMA_BIN_COUNT = 256 // CHROMA_BIN_WIDTH
COLOUR_BIN_COUNT = (255 // LUMA_BIN_WIDTH + 1) * CHROMA_BIN_COUNT**2


def detect_mount(ycrcb: Array, background: Mask) -> Mask:
    """Return a backing of cloth or paper: one colour, outside the known `background`, around a different object."""
    no_mount = np.zeros_like(background)
    border = create_border_mask(background.shape, MOUNT_BORDER_INSET) & ~background
    if not border.any():
        return no_mount

    mount_colour = np.median(ycrcb[border], axis=0)
    blurred = cv2.blur(ycrcb, (3, 3))
    similar = cv2.inRange(blurred, mount_colour - MOUNT_TOLERANCE, mount_colour + MOUNT_TOLERANCE) > 0
    if similar[border].mean() < MIN_MOUNT_CONTACT or mount_colour[0] < MIN_MOUNT_LUMA:
        return no_mount

    mount = select_seeded_components(similar, border)
    foreground = ~(mount | background)
    if not _is_single_object(foreground):
        return no_mount
    object_colour = np.array(cv2.mean(ycrcb, foreground.view(np.uint8))[:3])
    contrast = np.abs((object_colour - mount_colour) / MOUNT_TOLERANCE).max()
    return mount if contrast > MIN_MOUNT_CONTRAST else no_mount


def _is_single_object(foreground: Mask) -> bool:
    """Return whether `foreground` is one compact component. Motifs or figures on a plain ground are ragged."""
    contours, _ = cv2.findContours(foreground.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not contours or (~foreground).mean() <= MIN_MOUNT_FRACTION:
        return False
    largest_contour = max(contours, key=cv2.contourArea)
    area = cv2.contourArea(largest_contour)
    if area <= MIN_OBJECT_FRACTION * foreground.size or area <= MIN_MAIN_COMPONENT_FRACTION * foreground.sum():
        return False
    perimeter = cv2.arcLength(largest_contour, closed=True)
    hull_perimeter = cv2.arcLength(cv2.convexHull(largest_contour), closed=True)
    return perimeter < MAX_PERIMETER_RATIO * hull_perimeter


def add_tissue(ycrcb: Array, background: Mask) -> Mask:
    """Return `background` with the light, colourless sheets that adjoin it or the border around a coloured object."""
    tissue = cv2.inRange(ycrcb, MIN_TISSUE_COLOUR, MAX_TISSUE_COLOUR) > 0
    border = create_border_mask(background.shape, 1)
    if (tissue | background)[border].mean() < MIN_TISSUE_CONTACT:
        return background
    centre = create_interior_mask(background.shape, CENTRE_INSET) & ~background
    if (tissue & centre).sum() >= MAX_CENTRE_TISSUE_FRACTION * centre.sum():
        return background
    return select_seeded_components(open_mask(tissue) | background, background | border)


def detect_border_strips(ycrcb: Array, grain: Array) -> Mask:
    """Return wall or table around an object that nearly fills the image, and has more colour or `grain` than they."""
    interior = create_interior_mask(grain.shape, MAX_STRIP_WIDTH)
    luma, red_chroma, blue_chroma = cv2.split(ycrcb)
    colour_bins = (luma // LUMA_BIN_WIDTH).astype(np.uint16)
    colour_bins = colour_bins * CHROMA_BIN_COUNT + red_chroma // CHROMA_BIN_WIDTH
    colour_bins = colour_bins * CHROMA_BIN_COUNT + blue_chroma // CHROMA_BIN_WIDTH
    interior_frequencies = _compute_bin_frequencies(colour_bins[interior])
    border_frequencies = _compute_bin_frequencies(colour_bins[~interior])
    has_border_colour = (border_frequencies > MIN_FREQUENCY_RATIO * interior_frequencies).take(colour_bins)

    chroma = np.maximum(cv2.absdiff(red_chroma, NEUTRAL_CHROMA), cv2.absdiff(blue_chroma, NEUTRAL_CHROMA))
    is_grey = chroma < MAX_GREY_CHROMA
    is_pale = luma > MIN_PALE_LUMA
    interior_grain = compute_median_grain(grain, interior)
    has_low_grain = grain < LOW_GRAIN_RATIO * interior_grain
    has_very_low_grain = grain < VERY_LOW_GRAIN_RATIO * interior_grain

    strips = has_border_colour & (is_grey | is_pale | has_low_grain)
    strips |= is_grey & has_very_low_grain
    return select_border_components(strips & ~interior, MIN_STRIP_CONTACT)


def _compute_bin_frequencies(colour_bins: Array) -> Array:
    return np.bincount(colour_bins, minlength=COLOUR_BIN_COUNT) / max(1, colour_bins.size)
