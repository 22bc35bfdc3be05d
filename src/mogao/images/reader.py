"""Reading of any image file as 8-bit sRGB, with its EXIF orientation applied."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np
import pyvips

from mogao.arrays import TILE_SIZE, Array, Pixels
from mogao.images.decoders import ICC_PROFILE_FIELD, LAB_INTERPRETATIONS, MAX_MEGAPIXELS, open_page
from mogao.images.formats import detect_format, translate_decoder_errors

MAX_IN_MEMORY_PIXELS = 50_000_000
MAX_OPENCV_RESIZE_PIXELS = MAX_IN_MEMORY_PIXELS / 4  # a larger image is downsampled by libvips while it streams
JPEG_SHRINK_FACTORS = (1, 2, 4, 8)  # by which libjpeg can downsample while it decodes
DEFAULT_ORIENTATION = 1  # the EXIF value for rows from top to bottom and columns from left to right
FIRST_TRANSPOSED_ORIENTATION = 5  # EXIF values from this one up swap width and height


class ImageReader:
    """One page of an image file. Each read decodes the file again; no pixels are cached.

    The constructor and every read raise `UnreadableImageError` for a file that is corrupt or too large.

    Attributes:
        width: In px, after the EXIF orientation is applied.
        height: Likewise.
    """

    def __init__(self, path: Path, page: int = 0, max_megapixels: int = MAX_MEGAPIXELS) -> None:
        self.path = path
        self.page = page
        self.max_megapixels = max_megapixels
        with translate_decoder_errors(path):
            image = open_page(path, page, max_megapixels)
        self._unread_image = image  # saves the first read from opening the file again
        self.width, self.height = image.width, image.height
        if _get_orientation(image) >= FIRST_TRANSPOSED_ORIENTATION:
            self.width, self.height = image.height, image.width

    def get_scaled_size(self, scale: float) -> tuple[int, int]:
        """Return (width, height) in px at `scale`, each at least 1."""
        return _scale_size(self.width, self.height, scale)

    def read_pixels(self, scale: float = 1.0) -> Pixels:
        """Return uint8 RGB, (height, width, 3), at a `scale` of at most 1. Transparent parts become white."""
        return composite_on_white(self.read_with_alpha(scale))

    def read_with_alpha(self, scale: float = 1.0) -> Array:
        """Return uint8 RGBA if the file has an alpha channel, else RGB, at a `scale` of at most 1."""
        with translate_decoder_errors(self.path):
            return _convert_to_array(self._open_srgb(scale))

    def read_preview(self, max_side: float) -> Pixels:
        """Return uint8 RGB whose longer side is at most `max_side` px.

        This is faster than `read_pixels`, but resamples less accurately.
        """
        scale = min(1, max_side / max(self.width, self.height))
        with translate_decoder_errors(self.path):
            shrink = self._choose_shrink_factor(scale)
            decoded_pixel_count = self.width * self.height / shrink**2
            vips_scale = 1 if decoded_pixel_count <= MAX_OPENCV_RESIZE_PIXELS else scale * shrink
            pixels = composite_on_white(_convert_to_array(self._open_srgb(vips_scale, shrink)))
        return cv2.resize(pixels, self.get_scaled_size(scale), interpolation=cv2.INTER_AREA)

    def iter_tiles(self, corners: Iterable[tuple[int, int]], scale: float = 1.0) -> Iterator[Pixels]:
        """Yield a uint8 RGB tile for each top-left corner, holding only one strip of rows in memory.

        Args:
            corners: (x, y) in px of the scaled image, sorted by y.
            scale: At most 1.
        """
        with translate_decoder_errors(self.path):
            image = self._open_srgb(scale)
            region = pyvips.Region.new(image)
            strip = np.empty((0, image.width, image.bands), np.uint8)
            strip_top = 0
            for x, y in corners:
                strip = strip[y - strip_top :]
                strip_top = y
                if missing_row_count := TILE_SIZE - len(strip):
                    buffer = region.fetch(0, y + len(strip), image.width, missing_row_count)
                    rows = np.frombuffer(buffer, np.uint8).reshape(missing_row_count, image.width, image.bands)
                    strip = np.concatenate([strip, rows])
                yield composite_on_white(strip[:, x : x + TILE_SIZE].copy())  # a view would keep the strip alive

    def _choose_shrink_factor(self, scale: float) -> int:
        """Return the largest factor by which the decoder can downsample without going below `scale`."""
        if detect_format(self.path) != ".jpg" or min(self.width, self.height) < max(JPEG_SHRINK_FACTORS):
            return 1
        return max(factor for factor in JPEG_SHRINK_FACTORS if factor * scale <= 1)

    def _open_srgb(self, scale: float, shrink: int = 1) -> pyvips.Image:
        """Return lazy RGB or RGBA, to be read from top to bottom. `scale` applies after the decoder's `shrink`."""
        image, self._unread_image = self._unread_image, None
        if image is None or shrink != 1:
            image = open_page(self.path, self.page, self.max_megapixels, shrink)

        profile_options = {}  # an image without a profile is sRGB already; a conversion would round its values
        if image.interpretation in LAB_INTERPRETATIONS:
            image = image.colourspace("srgb")
        elif has_profile(image):
            profile_options["output_profile"] = "srgb"
        if scale < 1 or profile_options or image.format != "uchar":
            width, height = _scale_size(image.width, image.height, scale)
            image = image.thumbnail_image(width, height=height, size="force", no_rotate=True, **profile_options)

        image = apply_exif_orientation(image)
        if (image.interpretation, image.format) != ("srgb", "uchar"):
            image = image.colourspace("srgb").cast("uchar")
        return image[:4] if image.bands > 4 else image


def read_image(path: Path) -> Pixels:
    """Return the file's first page as uint8 sRGB, (height, width, 3)."""
    return ImageReader(path).read_pixels()


def apply_exif_orientation(image: pyvips.Image) -> pyvips.Image:
    """Rotate and flip the image as its orientation tag prescribes.

    This needs random access, so the image is first copied to memory or, if it is large, to a temporary file.
    """
    if _get_orientation(image) == DEFAULT_ORIENTATION:
        return image
    if image.width * image.height <= MAX_IN_MEMORY_PIXELS:
        return image.copy_memory().autorot()
    image_on_disk = pyvips.Image.new_temp_file("%s.v")
    image.write(image_on_disk)
    return image_on_disk.autorot()


def has_profile(image: pyvips.Image) -> bool:
    """Return whether an ICC profile applies. CMYK without an embedded profile uses the default one of libvips."""
    return bool(image.get_typeof(ICC_PROFILE_FIELD)) or image.interpretation == "cmyk"


def composite_on_white(pixels: Array) -> Pixels:
    """Flatten uint8 RGBA onto a white background. RGB is returned unchanged."""
    if pixels.shape[-1] == 3:
        return pixels
    premultiplied_inverse = (255 - pixels[..., :3]).astype(np.uint16) * pixels[..., 3:]
    return (255 - (premultiplied_inverse + 127) // 255).astype(np.uint8)  # + 127 rounds to the nearest level


def _get_orientation(image: pyvips.Image) -> int:
    return int(image.get("orientation")) if image.get_typeof("orientation") else DEFAULT_ORIENTATION


def _scale_size(width: int, height: int, scale: float) -> tuple[int, int]:
    return max(1, round(width * scale)), max(1, round(height * scale))


def _convert_to_array(image: pyvips.Image) -> Array:
    return np.frombuffer(image.write_to_memory(), np.uint8).reshape(image.height, image.width, image.bands)
