"""In-memory encoding and decoding of the PNG and JPEG files that mogao writes itself.

These functions ignore colour profiles and do not validate their input. Read a user's file with `ImageReader`.
"""

import cv2
import numpy as np

from mogao.arrays import Array, Lines, Mask, Pixels

GREY_TO_LINES = 1 - np.arange(256, dtype=np.float32) / 255  # lookup table: black is 1, white is 0


def encode_png(pixels: Pixels) -> bytes:
    """Encode a uint8 RGB or grey image losslessly."""
    return _encode_image(".png", pixels)


def encode_jpeg(pixels: Pixels, quality: int = 92) -> bytes:
    """Encode a uint8 RGB or grey image, with a `quality` from 0 to 100."""
    return _encode_image(".jpg", pixels, cv2.IMWRITE_JPEG_QUALITY, quality)


def encode_mask(mask: Mask) -> bytes:
    """Encode a mask as a grey PNG with white holes on black."""
    return _encode_image(".png", mask.astype(np.uint8) * 255)


def render_lines(lines: Lines) -> Array:
    """Convert lines in [0, 1] to a uint8 grey image, dark on white."""
    return np.rint(255 * (1 - lines)).astype(np.uint8)


def encode_lines(lines: Lines) -> bytes:
    """Encode lines in [0, 1] as a grey PNG, dark on white."""
    return _encode_image(".png", render_lines(lines))


def decode_pixels(content: bytes) -> Pixels:
    """Decode a file to uint8 RGB, (height, width, 3)."""
    return _decode_image(content, cv2.IMREAD_COLOR_RGB)


def decode_grey(content: bytes) -> Array:
    """Decode a file to uint8 grey levels, (height, width)."""
    return _decode_image(content, cv2.IMREAD_GRAYSCALE)


def decode_mask(content: bytes) -> Mask:
    """Decode the output of `encode_mask`: white becomes True."""
    return decode_grey(content) > 127


def decode_lines(content: bytes) -> Lines:
    """Decode the output of `encode_lines` to float32 in [0, 1], where 1 is a line."""
    return cv2.LUT(decode_grey(content), GREY_TO_LINES)


def _encode_image(suffix: str, pixels: Array, *options: int) -> bytes:
    if pixels.ndim == 3:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    _, buffer = cv2.imencode(suffix, pixels, options)
    return buffer.tobytes()


def _decode_image(content: bytes, flags: int) -> Array:
    return np.asarray(cv2.imdecode(np.frombuffer(content, np.uint8), flags))
