"""The silk paper's 128×128 px square, at a random position."""

import numpy as np

from mogao.arrays import TILE_SIZE, Mask

BINS = (3,)

SQUARE_SIDE = 128  # px


def draw(rng: np.random.Generator, held_out: bool) -> Mask:
    """Draw the square with `top + left` odd for a test mask, and even for a training mask.

    There are so few positions that training would otherwise see the test masks by chance.
    """
    required_parity = 1 if held_out else 0
    while True:
        top, left = rng.integers(TILE_SIZE - SQUARE_SIDE + 1, size=2)
        if (top + left) % 2 == required_parity:
            break
    mask = np.zeros((TILE_SIZE, TILE_SIZE), bool)
    mask[top : top + SQUARE_SIDE, left : left + SQUARE_SIDE] = True
    return mask
