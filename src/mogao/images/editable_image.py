"""An image that is edited in its stored colour space and bit depth, so that unedited pixels keep their values."""

import os
import tempfile
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
import pyvips

from mogao.arrays import Array, Mask, Pixels
from mogao.errors import MogaoError
from mogao.images.decoders import ICC_PROFILE_FIELD, MAX_EDITABLE_MEGAPIXELS, list_pages, open_page
from mogao.images.formats import detect_format, translate_decoder_errors
from mogao.images.reader import DEFAULT_ORIENTATION, apply_exif_orientation, has_profile
from mogao.storage.files import write_atomically

TIFF_SUFFIXES = (".tif", ".tiff")
LOSSLESS_SUFFIXES = (".png", *TIFF_SUFFIXES)
TIFF_ONLY_INTERPRETATIONS = {"cmyk", "labs"}
COLOUR_BAND_COUNTS = {"b-w": 1, "grey16": 1, "srgb": 3, "rgb": 3, "rgb16": 3, "cmyk": 4, "labs": 3}  # by interpretation
SUPPORTED_BAND_FORMATS = {"uchar", "ushort", "short"}
PRESERVED_FIELD_PREFIXES = ("icc-", "exif-", "xmp-", "iptc-", "resolution-")
MAX_CLASSIC_TIFF_BYTES = 2**31  # of uncompressed pixels; a larger image is written as BigTIFF
PNG_COMPRESSION_LEVEL = 2  # low levels, because compression dominates the time to save a large scan
TIFF_COMPRESSION_LEVEL = 1


def choose_lossless_suffix(path: Path) -> str:
    """Return the suffix for an edited copy: ".tif" for a TIFF or a colour space that PNG lacks, else ".png"."""
    with suppress(MogaoError), translate_decoder_errors(path):  # `EditableImage` reports an unreadable file later
        image_format = detect_format(path)
        if image_format == ".tif":
            return ".tif"
        if image_format == ".jpg" and open_page(path).interpretation in TIFF_ONLY_INTERPRETATIONS:
            return ".tif"
    return ".png"


class EditableImage:
    """A single-page image held in memory, whose regions are read and written as 8-bit sRGB.

    A `box` is a pair of slices (rows, columns), in px after the EXIF orientation is applied.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        if len(list_pages(path)) > 1:
            raise MogaoError(f"{path} has several pages. Save the damaged page as a separate file.")
        with translate_decoder_errors(path):
            image = apply_exif_orientation(open_page(path, max_megapixels=MAX_EDITABLE_MEGAPIXELS))
            if image.interpretation not in COLOUR_BAND_COUNTS or image.format not in SUPPORTED_BAND_FORMATS:
                raise MogaoError(f"{path} must be grey, RGB, CMYK or Lab, with 8 or 16 bits per channel.")
            self._values = image.numpy().reshape(image.height, image.width, image.bands)
        self._source = image  # only its metadata is used from here on
        self.height, self.width = image.height, image.width
        self._colour_band_count = COLOUR_BAND_COUNTS[image.interpretation]
        self._alpha_band = slice(self._colour_band_count, self._colour_band_count + 1)  # empty without alpha

    def read_srgb(self, box: tuple[slice, slice]) -> Pixels:
        """Return a copy of the region as uint8 sRGB, (height, width, 3), ignoring any alpha channel."""
        values = self._values[box][..., : self._colour_band_count]
        if self._is_plain_srgb:
            return values.copy()
        image = self._attach_metadata(values)
        if self._has_profile:
            image = image.icc_transform("srgb", embedded=True, depth=8)
        return image.colourspace("srgb").numpy()

    def write_srgb(self, box: tuple[slice, slice], mask: Mask, pixels: Pixels) -> None:
        """Set the region's pixels under `mask` from uint8 sRGB `pixels`, and make them opaque.

        `mask` and `pixels` have the height and width of `box`.
        """
        colours = self._convert_from_srgb(pixels).reshape(*mask.shape, -1)
        region = self._values[box]
        region[mask, : self._colour_band_count] = colours[mask, : self._colour_band_count]
        region[mask, self._alpha_band] = np.iinfo(region.dtype).max

    def get_transparency_mask(self) -> Mask | None:
        """Return the pixels that are less than half opaque, or None if there are none."""
        is_transparent = self._values[..., self._alpha_band] <= np.iinfo(self._values.dtype).max // 2
        if not is_transparent.any():
            return None
        return np.ascontiguousarray(is_transparent[..., 0])

    def check_output_path(self, path: Path) -> None:
        """Raise `MogaoError` unless the suffix of `path` names a format that stores this image losslessly."""
        needs_tiff = self._source.interpretation in TIFF_ONLY_INTERPRETATIONS
        suffixes = TIFF_SUFFIXES if needs_tiff else LOSSLESS_SUFFIXES
        if path.suffix.lower() not in suffixes:
            raise MogaoError(
                f"--out: {path} must end in {' or '.join(suffixes)}, so that no pixel outside the mask changes."
            )

    def save_as(self, path: Path) -> None:
        """Write the image atomically as PNG or TIFF, with the source's bit depth, profile and metadata."""
        suffix = path.suffix.lower()
        options: dict[str, object]
        if suffix == ".png":
            options = {"compression": PNG_COMPRESSION_LEVEL}
        else:
            needs_bigtiff = self._values.nbytes > MAX_CLASSIC_TIFF_BYTES
            options = {"compression": "deflate", "level": TIFF_COMPRESSION_LEVEL, "bigtiff": needs_bigtiff}
        with write_atomically(path) as temporary_path:
            try:
                # The target stays unnamed, so that its file is closed before the rename.
                self._attach_metadata(self._values).write_to_target(
                    pyvips.Target.new_to_file(os.fsencode(temporary_path)), suffix, **options
                )
            except pyvips.Error as error:
                raise MogaoError(f"Could not write {path}: {' '.join(error.detail.split())}") from None

    @cached_property
    def _is_plain_srgb(self) -> bool:
        return self._source.interpretation == "srgb" and self._source.format == "uchar" and not self._has_profile

    @property
    def _has_profile(self) -> bool:
        return has_profile(self._source) and self._source.interpretation != "labs"

    def _attach_metadata(self, values: Array) -> pyvips.Image:
        source = self._source
        image = pyvips.Image.new_from_array(np.ascontiguousarray(values))
        image = image.copy(interpretation=source.interpretation, xres=source.xres, yres=source.yres)
        for field in source.get_fields():
            if field.startswith(PRESERVED_FIELD_PREFIXES):
                image.set_type(source.get_typeof(field), field, source.get(field))
        # The pixels are rotated already, so the orientation in the copied EXIF data must not apply again.
        image.set_type(pyvips.GValue.gint_type, "orientation", DEFAULT_ORIENTATION)
        return image

    def _convert_from_srgb(self, pixels: Pixels) -> Array:
        """Convert uint8 sRGB to the source's colour space and bit depth."""
        image = pyvips.Image.new_from_array(np.ascontiguousarray(pixels), interpretation="srgb")
        if not self._has_profile:
            interpretation = self._source.interpretation
            return image.colourspace("srgb" if interpretation == "rgb" else interpretation).numpy()
        with tempfile.TemporaryDirectory() as temporary_directory:
            profile = "cmyk"  # the default profile of libvips
            if self._source.get_typeof(ICC_PROFILE_FIELD):
                profile = f"{temporary_directory}/embedded.icc"  # libvips reads an output profile only from a file
                Path(profile).write_bytes(self._source.get(ICC_PROFILE_FIELD))
            return image.icc_transform(profile, input_profile="srgb", depth=8 * self._values.itemsize).numpy()
