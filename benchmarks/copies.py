"""Transforms that make the kinds of near-duplicates that a crawl finds.

Each takes a random generator and an (H, W, 3) uint8 BGR image, and returns a new image.
"""

import cv2
import numpy as np

WHITE = (255, 255, 255)
PAGE_HEIGHT, PAGE_WIDTH = 1100, 800  # px
PAGE_COLOUR = (232, 241, 246)
CAPTION_LINE_COUNT = 6
MAX_ROTATION_DEGREES = 20
MAX_CORNER_SHIFT = 0.15  # fraction of the image's side, in a perspective warp


def resize_image(pixels, scale):
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    return cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=interpolation)


def sample_crop(rng, pixels, min_fraction, max_fraction):
    """Return a crop whose sides are random fractions of the image's."""
    height, width = (int(side * rng.uniform(min_fraction, max_fraction)) for side in pixels.shape[:2])
    # Real crops show the subject rather than the background, so they are concentrated near the centre.
    top, left = (int(margin * rng.beta(3, 3)) for margin in np.subtract(pixels.shape[:2], (height, width)))
    return pixels[top : top + height, left : left + width]


def compress_as_jpeg(rng, pixels):
    _, content = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(20, 50))])
    return cv2.imdecode(content, cv2.IMREAD_COLOR)


def downsample_image(rng, pixels):
    return resize_image(pixels, rng.uniform(0.4, 0.75))


def add_colour_cast(rng, pixels):
    gamma = rng.uniform(0.75, 1.3)
    channel_gains = rng.uniform(0.8, 1.2, 3)
    return np.clip(255 * (pixels / 255) ** gamma * channel_gains, 0, 255).astype(np.uint8)


def convert_to_grey(rng, pixels):
    return cv2.cvtColor(cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)


def add_watermark(rng, pixels):
    height, width = pixels.shape[:2]
    position = (width // 10, int(height * rng.uniform(0.3, 0.9)))
    font_scale = width / 420
    thickness = width // 200 + 1
    marked = pixels.copy()
    cv2.putText(marked, "(c) PICTURE LIBRARY", position, cv2.FONT_HERSHEY_SIMPLEX, font_scale, WHITE, thickness)
    return cv2.addWeighted(marked, 0.7, pixels, 0.3, 0)


def mirror_image(rng, pixels):
    return cv2.flip(pixels, 1)


def rotate_image(rng, pixels):
    """Rotate by a multiple of 90 degrees, or by a small angle."""
    if rng.random() < 0.5:
        return np.ascontiguousarray(np.rot90(pixels, rng.integers(1, 4)))
    height, width = pixels.shape[:2]
    angle = rng.uniform(-MAX_ROTATION_DEGREES, MAX_ROTATION_DEGREES)
    rotation = cv2.getRotationMatrix2D((width / 2, height / 2), angle, 1)
    return cv2.warpAffine(pixels, rotation, (width, height), borderValue=WHITE)


def paste_on_page(rng, pixels):
    """Make a plate in a book. Every page has the same caption, which must not cause a match."""
    plate = resize_image(pixels, rng.uniform(520, 680) / max(pixels.shape))
    plate_height, plate_width = plate.shape[:2]
    top = int(rng.integers(50, 120))
    left = (PAGE_WIDTH - plate_width) // 2
    page = np.full((PAGE_HEIGHT, PAGE_WIDTH, 3), PAGE_COLOUR, np.uint8)
    page[top : top + plate_height, left : left + plate_width] = plate
    for line_index in range(CAPTION_LINE_COUNT):
        text = f"Plate {line_index}. Ink and colour, Tang dynasty, in the museum's collection."
        position = (70, 860 + 34 * line_index)
        cv2.putText(page, text, position, cv2.FONT_HERSHEY_SIMPLEX, 0.62, (40, 40, 40), 1, cv2.LINE_AA)
    return page


def crop_image(rng, pixels):
    return sample_crop(rng, pixels, 0.6, 0.85)


def upsample_detail(rng, pixels):
    return resize_image(sample_crop(rng, pixels, 0.35, 0.55), 2)


def warp_perspective(rng, pixels):
    """Simulate a photograph taken at an angle, with uneven lighting."""
    height, width = pixels.shape[:2]
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
    inward_directions = 1 - 2 * corners
    moved_corners = corners + inward_directions * rng.uniform(0, MAX_CORNER_SHIFT, (4, 2))
    size = (width, height)
    homography = cv2.getPerspectiveTransform(np.float32(corners * size), np.float32(moved_corners * size))
    warped = cv2.warpPerspective(pixels, homography, size, borderValue=(70, 80, 90))
    column_brightness = np.linspace(rng.uniform(0.65, 1), 1, width)
    return (warped * column_brightness[:, None]).astype(np.uint8)


KINDS = [
    compress_as_jpeg,
    downsample_image,
    add_colour_cast,
    convert_to_grey,
    add_watermark,
    mirror_image,
    rotate_image,
    paste_on_page,
    crop_image,
    upsample_detail,
    warp_perspective,
]


def combine_two_kinds(rng, pixels):
    for index in rng.choice(len(KINDS), 2, replace=False):
        pixels = KINDS[index](rng, pixels)
    return pixels
