"""Reading of masks and line drawings in the forms in which image editors and annotation tools save them."""

from functools import reduce
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from mogao.arrays import Array, Lines, Mask, Pixels
from mogao.errors import MogaoError
from mogao.images.decoders import LAB_INTERPRETATIONS, MAX_EDITABLE_MEGAPIXELS, open_page
from mogao.images.formats import translate_decoder_errors
from mogao.images.mask_polarity import MaskCoverage
from mogao.images.reader import ImageReader, apply_exif_orientation

MAX_CLASS_LABEL = 16  # an integer image with no higher value holds class labels, such as 0 and 1

# For the opaque pixels of a mask with transparency, with brightness in [0, 1].
MAX_UNIFORM_DEVIATION = 0.02
MAX_BLACK_BRIGHTNESS = 0.1
MIN_WHITE_BRIGHTNESS = 0.9
MIN_TWO_TONE_FRACTION = 0.95  # of pixels that are black or white

DRAWING_PREVIEW_SIDE = 256  # px, at which a drawing's polarity is checked
MAX_MEAN_LINE_VALUE = 0.5


class MaskFile(NamedTuple):
    """A binarized mask file, whose polarity `detect_inverted_masks` has yet to decide."""

    white: Mask  # white or coloured on black, a nonzero label, painted on a transparent layer, or erased from an image
    is_stencil: bool  # only black and transparent, so either may be the hole; `white` is then the transparent part

    def measure_coverage(self) -> MaskCoverage:
        """Return this file's input to `detect_inverted_masks`."""
        return MaskCoverage(np.count_nonzero(self.white) / self.white.size, self.is_stencil)


def read_mask(path: Path) -> MaskFile:
    """Read and binarize a mask image of any bit depth, with or without an alpha channel."""
    values = _read_stored_values(path)
    band_count = values.shape[-1]
    has_alpha = band_count in {2, 4}
    colour_band_count = band_count - 1 if has_alpha else band_count
    # Several times as fast as values.max(axis=-1).
    brightness = reduce(np.maximum, (values[..., band] for band in range(colour_band_count)))
    if has_alpha:
        alpha = values[..., -1]
        is_opaque = alpha > alpha.max() / 2
        if not is_opaque.all():
            return _binarize_transparent_mask(brightness, is_opaque)
    return MaskFile(_binarize_brightness(brightness), is_stencil=False)


def _read_stored_values(path: Path) -> Array:
    """Return (height, width, bands), without applying a colour profile, which would alter class labels."""
    with translate_decoder_errors(path):
        image = apply_exif_orientation(open_page(path, max_megapixels=MAX_EDITABLE_MEGAPIXELS))
        if image.interpretation in {"cmyk", *LAB_INTERPRETATIONS}:
            image = image.colourspace("srgb")
        return image.numpy().reshape(image.height, image.width, image.bands)


def _binarize_transparent_mask(brightness: Array, is_opaque: Mask) -> MaskFile:
    max_value = 65535 if brightness.dtype == np.uint16 else 255
    opaque_brightness = brightness[is_opaque] / np.float32(max_value)
    if not opaque_brightness.size:  # an empty layer
        return MaskFile(is_opaque, is_stencil=False)

    if opaque_brightness.std() < MAX_UNIFORM_DEVIATION:  # a layer in one colour
        if opaque_brightness.mean() < MAX_BLACK_BRIGHTNESS:
            return MaskFile(~is_opaque, is_stencil=True)
        return MaskFile(is_opaque, is_stencil=False)

    is_black_or_white = (opaque_brightness < MAX_BLACK_BRIGHTNESS) | (opaque_brightness > MIN_WHITE_BRIGHTNESS)
    if is_black_or_white.mean() > MIN_TWO_TONE_FRACTION:  # an ordinary mask with a transparent margin
        return MaskFile(is_opaque & _binarize_brightness(brightness), is_stencil=False)
    return MaskFile(~is_opaque, is_stencil=False)  # a photograph from which the damage was erased


def _binarize_brightness(brightness: Array) -> Mask:
    peak = brightness.max()
    has_class_labels = brightness.dtype.kind != "f" and 1 <= peak <= MAX_CLASS_LABEL
    threshold = 0 if has_class_labels else peak / 2
    return np.asarray(brightness > threshold)


def convert_to_lines(drawing: Pixels) -> Lines:
    """Convert a uint8 RGB drawing, dark on white, to float32 in [0, 1], where 1 is a line."""
    return 1 - cv2.cvtColor(drawing, cv2.COLOR_RGB2GRAY) / np.float32(255)


def open_drawing(path: Path, width: int, height: int) -> ImageReader:
    """Open a line drawing. Raise `MogaoError` unless it is `width` × `height` px and dark on white."""
    drawing = ImageReader(path)
    if (drawing.width, drawing.height) != (width, height):
        raise MogaoError(f"{path} is {drawing.width}×{drawing.height} px, but its image is {width}×{height}.")
    if convert_to_lines(drawing.read_preview(DRAWING_PREVIEW_SIDE)).mean() > MAX_MEAN_LINE_VALUE:
        raise MogaoError(f"{path} is mostly dark. A line drawing must be dark on white: invert it.")
    return drawing
