"""Conversions of tiles, masks and line drawings into the RGB images that grids show."""

import cv2
import numpy as np

from mogao.arrays import Array, Mask
from mogao.report.items import GridImage
from mogao.storage.tables import Row

GRID_COLUMN_COUNT = 6
WHITE = np.uint8(255)


def format_credit(row: Row) -> str:
    """Join the title and the credit of a tile's row, omitting whichever is empty."""
    return " · ".join(filter(None, (row["title"], row["credit"])))


def render_grey_image(values: Array, caption: str = "") -> GridImage:
    """Convert a uint8 array with the shape (height, width) to RGB."""
    return GridImage(cv2.cvtColor(values, cv2.COLOR_GRAY2RGB), caption)


def render_masked_image(image: GridImage, mask: Mask, caption: str = "") -> GridImage:
    """Return a copy of `image` that is white in the hole."""
    return GridImage(np.where(mask[..., None], WHITE, image.pixels), caption)
