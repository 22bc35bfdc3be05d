"""Reading a scan's damage mask from an image, from polygon annotations, or from the scan's transparency."""

from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from mogao.arrays import Mask
from mogao.errors import MogaoError
from mogao.images.drawings import read_mask
from mogao.images.editable_image import EditableImage
from mogao.images.mask_polarity import MaskUsage, detect_inverted_masks
from mogao.masks.annotations import read_annotation_masks


def read_damage(mask_path: Path, image: EditableImage, holes: str | None, grow: int) -> Mask:
    """Return the (height, width) mask of `image`, which is True where the image is damaged.

    Args:
        mask_path: A mask image, an annotation file, or the image's own path to use its transparency.
        image: The scan. The mask must have its size.
        holes: "white" or "black" for the colour of the damage in a mask image, or None to detect it.
        grow: The radius by which the mask is dilated, in px.
    """
    if mask_path.samefile(image.path):
        mask = _read_transparency(image)
    elif is_annotation_file(mask_path):
        mask = _read_annotations(mask_path, image)
    else:
        mask = _read_mask_image(mask_path, image, holes)
    if grow:
        mask = _dilate_mask(mask, grow)
    if mask.all():
        raise MogaoError(f"--mask: {mask_path} covers the whole image, so there are no known pixels to restore from.")
    return mask


def is_annotation_file(path: Path) -> bool:
    """Return whether `path` names polygon annotations instead of a mask image."""
    return path.suffix.lower() == ".json"


def _read_transparency(image: EditableImage) -> Mask:
    mask = image.get_transparency_mask()
    if mask is None:
        raise MogaoError(f"{image.path} has no transparent part, so it cannot be its own mask. Pass --mask.")
    return mask


def _read_annotations(path: Path, image: EditableImage) -> Mask:
    masks = list(islice(read_annotation_masks(path), 2))
    if len(masks) != 1:
        raise MogaoError(f"--mask: {path} must annotate the damage of exactly one image.")
    _check_size(masks[0], path, image)
    return masks[0]


def _read_mask_image(path: Path, image: EditableImage, holes: str | None) -> Mask:
    mask_file = read_mask(path)
    _check_size(mask_file.white, path, image)
    (is_inverted,) = detect_inverted_masks(
        [mask_file.measure_coverage()], MaskUsage.RESTORATION, holes=holes, path=path, setting="--holes"
    )
    return ~mask_file.white if is_inverted else mask_file.white


def _check_size(mask: Mask, path: Path, image: EditableImage) -> None:
    height, width = mask.shape
    if (height, width) != (image.height, image.width):
        raise MogaoError(
            f"--mask: {path} is {width}×{height} px, but {image.path.name} is {image.width}×{image.height}. "
            "They must have the same size after the EXIF orientation is applied."
        )


def _dilate_mask(mask: Mask, radius: int) -> Mask:
    rows, columns = np.ogrid[-radius : radius + 1, -radius : radius + 1]
    disc = np.hypot(rows, columns) <= radius + 0.5
    return cv2.dilate(mask.view(np.uint8), disc.view(np.uint8)).view(bool)
