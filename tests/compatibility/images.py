"""Synthetic inputs. Integer arithmetic, NumPy's frozen `RandomState` and BMP give the same bytes everywhere."""

import struct

import numpy as np


def draw_image(seed, height=256, width=256):
    """Return outlined discs on colored cells, with a periodic pattern for the repeat search to find."""
    rng = np.random.RandomState(seed)
    rows, columns = np.mgrid[:height, :width]
    cell_colors = rng.randint(70, 210, (height // 48 + 2, width // 48 + 2, 3))
    image = cell_colors[(rows + rng.randint(48)) // 48, (columns + rng.randint(48)) // 48]
    for _ in range(height * width // 3000):
        row, column, radius = rng.randint(height), rng.randint(width), rng.randint(8, 30)
        squared_distance = (rows - row) ** 2 + (columns - column) ** 2
        image[squared_distance < (radius + 2) ** 2] = rng.randint(10, 50)
        image[squared_distance < radius**2] = rng.randint(60, 220, 3)
    pattern = rng.randint(-9, 10, (16 + seed % 5, 16 + seed % 7, 1))
    return (image + pattern[rows % pattern.shape[0], columns % pattern.shape[1]]).astype(np.uint8)


def draw_mask():
    """Return a disc, a diagonal band and a rectangle at the border. True is the hole."""
    rows, columns = np.mgrid[:256, :256]
    disc = (rows - 100) ** 2 + (columns - 120) ** 2 < 26**2
    band = (abs(rows - columns - 60) < 4) & (columns > 40) & (columns < 170)
    return disc | band | ((rows < 24) & (columns > 220))


def draw_lines():
    """Return a grid that crosses the holes of `draw_mask`. True is a line."""
    rows, columns = np.mgrid[:256, :256]
    return (rows % 14 < 2) | ((rows + 2 * columns) % 40 < 3)


def encode_bmp(pixels):
    """Encode RGB pixels, or a boolean array as white on black. The width must be a multiple of 4."""
    if pixels.dtype == bool:
        pixels = np.dstack([pixels * np.uint8(255)] * 3)
    height, width = pixels.shape[:2]
    header = struct.pack("<2sI4xIIiiHH24x", b"BM", 54 + pixels.size, 54, 40, width, height, 1, 24)
    return header + pixels[::-1, :, ::-1].tobytes()


def write_bmp(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode_bmp(pixels))
    return path
