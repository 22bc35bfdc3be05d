"""Fast downsampling, for images that are analysed and not stored."""

import cv2

from mogao.arrays import Array


def downsample_image(pixels: Array, max_side: int) -> Array:
    """Return (height, width[, channels]) `pixels` with a longer side of at most `max_side` px."""
    height, width = pixels.shape[:2]
    scale = min(1, max_side / max(height, width))
    target_width = max(1, round(width * scale))
    target_height = max(1, round(height * scale))
    # OpenCV halves an image many times faster than it resizes by another factor.
    while width >= 2 * target_width and height >= 2 * target_height:
        height, width = height // 2, width // 2
        pixels = cv2.resize(pixels[: 2 * height, : 2 * width], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.resize(pixels, (target_width, target_height), interpolation=cv2.INTER_LINEAR)
