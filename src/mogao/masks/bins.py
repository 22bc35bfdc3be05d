"""The six bins of mask ratio, numbered from 1: (0.01, 0.1], (0.1, 0.2] and so on up to (0.5, 0.6]."""

import numpy as np

from mogao.arrays import Mask

BIN_EDGES = (0.01, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6)
BINS = (1, 2, 3, 4, 5, 6)


def compute_mask_ratio(mask: Mask) -> float:
    """Return the fraction of pixels that are holes, in [0, 1]."""
    return np.count_nonzero(mask) / mask.size


def get_bin_edges(bin_number: int) -> tuple[float, float]:
    """Return the bin's exclusive lower and inclusive upper mask ratio."""
    return BIN_EDGES[bin_number - 1], BIN_EDGES[bin_number]


def find_bin(mask: Mask) -> int | None:
    """Return the number of the mask's bin, or None if its mask ratio is outside all bins."""
    mask_ratio = compute_mask_ratio(mask)
    for bin_number in BINS:
        lower_edge, upper_edge = get_bin_edges(bin_number)
        if lower_edge < mask_ratio <= upper_edge:
            return bin_number
    return None


def format_bin(bin_number: int) -> str:
    """Return the bin as an interval, such as "(0.1, 0.2]"."""
    lower_edge, upper_edge = get_bin_edges(bin_number)
    return f"({lower_edge}, {upper_edge}]"
