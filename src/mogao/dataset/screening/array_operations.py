"""Operations on masks and colour channels that the background detectors share."""

import cv2
import numpy as np

from mogao.arrays import Array, Mask

NEUTRAL_CHROMA = 128  # Cr and Cb of grey
KERNEL_2X2 = np.ones((2, 2), np.uint8)
KERNEL_3X3 = np.ones((3, 3), np.uint8)
FRAME_INSETS = (0, 5)  # px; the image's border, and just inside a thin frame
GRAIN_SAMPLING_STEP = 7  # px between the samples of a median


def compute_channel_max(pixels: Array) -> Array:
    """Return the (height, width) maximum of three channels. NumPy's `max` over the last axis is much slower."""
    first, second, third = cv2.split(pixels)
    return np.maximum(np.maximum(first, second), third)


def compute_median_grain(grain: Array, region: Mask) -> np.floating:
    """Return the median of `grain` over a subsample of `region`."""
    return np.median(grain[region][::GRAIN_SAMPLING_STEP])


def open_mask(mask: Mask) -> Mask:
    """Return the morphological opening of `mask`, which removes whatever is 1 px thin."""
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, KERNEL_2X2).view(bool)


def create_border_mask(shape: tuple[int, ...], inset: int) -> Mask:
    """Return the 1 px outline of the rectangle that lies `inset` px inside the border."""
    height, width = shape
    outline = np.zeros(shape, np.uint8)
    cv2.rectangle(outline, (inset, inset), (width - 1 - inset, height - 1 - inset), 1)
    return outline.view(bool)


def create_interior_mask(shape: tuple[int, ...], inset_fraction: float) -> Mask:
    """Return the filled rectangle that lies `inset_fraction` of the height and width inside the border."""
    height, width = shape
    top, left = round(height * inset_fraction), round(width * inset_fraction)
    interior = np.zeros(shape, bool)
    interior[top : height - top, left : width - left] = True
    return interior


def select_seeded_components(region: Mask, seeds: Mask) -> Mask:
    """Return the 4-connected components of `region` that contain a pixel of `seeds`."""
    seeds_in_region = region & seeds
    if not seeds_in_region.any():
        return np.zeros_like(region)
    label_count, labels = cv2.connectedComponents(region.view(np.uint8), connectivity=4)
    is_selected = np.zeros(label_count, bool)
    is_selected[labels[seeds_in_region]] = True
    return is_selected.take(labels)


def select_border_components(region: Mask, min_contact: float) -> Mask:
    """Return the components of the opened `region` that cover at least the fraction `min_contact` of the border."""
    label_count, labels = cv2.connectedComponents(open_mask(region).view(np.uint8), connectivity=4)
    is_selected = np.zeros(label_count, bool)
    for inset in FRAME_INSETS:
        border_labels = labels[create_border_mask(region.shape, inset)]
        contact = np.bincount(border_labels, minlength=label_count) / max(1, border_labels.size)
        is_selected |= contact >= min_contact
    is_selected[0] = False  # the label of all that lies outside `region`
    return is_selected.take(labels)
