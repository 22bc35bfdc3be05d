"""The array types that the package passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

TILE_SIZE = 256  # px, the side of a tile
LUMINANCE_WEIGHTS = (0.2125, 0.7154, 0.0721)  # of R, G and B in grey

Pixels = NDArray[Any]  # uint8 RGB, (..., height, width, 3)
Mask = NDArray[np.bool_]  # (..., height, width), True is the hole
Lines = NDArray[Any]  # float32 in [0, 1], (..., height, width), 1 is a line
Array = NDArray[Any]
