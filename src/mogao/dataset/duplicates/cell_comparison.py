"""Comparing two aligned grey images on a grid of square cells."""

from dataclasses import dataclass

import cv2
import numpy as np

from mogao.arrays import Array, Mask

CELL_SIDE = 12  # px
MIN_CELL_COUNT = 12  # fewer agreeing cells are weak evidence
MIN_DETAIL = 0.5  # grey levels (RMS); a cell with less has nothing to compare
MIN_POWER_PRODUCT = 1e-6  # keeps the correlation of flat cells finite

# The band-pass filter keeps detail of 3 to 9 px: finer detail is lost to resampling, and coarser detail is lighting.
FINE_KERNEL_SIZE = (5, 5)
FINE_SIGMA = 0.9  # px
COARSE_KERNEL_SIZE = (7, 7)
COARSE_SIGMA = 9  # px
EROSION_KERNEL = np.ones((5, 5), np.uint8)  # removes the pixels whose filters reach outside the shared area
MIN_SHARED_FRACTION = 0.95  # of a cell

BLOCK_KERNEL = np.ones((4, 4), np.uint8)  # cells; a line of text or an outline is thinner
MAX_DISAGREEING_BLOCK_FRACTION = 0.2  # of the detailed cells

MAX_IDENTICAL_MEAN_DIFFERENCE = 1.8  # grey levels, over the image
MAX_IDENTICAL_CELL_DIFFERENCE = 6  # grey levels, over any cell

MIN_PAPER_LEVEL = 200  # grey level; a lighter cell may be paper, or print on paper
MIN_HIDDEN_DETAIL = 2 * MIN_DETAIL  # grey levels (RMS) in the other image, where the page is blank
MIN_PLATE_CELL_COUNT = 2 * MIN_CELL_COUNT
MARGIN_INNER_KERNEL = np.ones((3, 3), np.uint8)  # cells; the margin is sampled from 2 to 3 cells around the plate
MARGIN_OUTER_KERNEL = np.ones((7, 7), np.uint8)
MIN_BLANK_MARGIN_FRACTION = 0.4

MIN_MIRROR_CORRELATION = 0.95  # the median over the more detailed half of the cells


@dataclass(frozen=True)
class CellComparison:
    """Two aligned (height, width) uint8 images, and statistics with one value per cell."""

    first_grey: Array
    second_grey: Array
    first_power: Array  # the mean square of the band-passed image
    second_power: Array
    correlation: Array  # of the band-passed images, in [-1, 1]
    shared: Mask  # both images show the cell
    detailed: Mask  # shared, and either image has detail there
    agreeing: Mask  # detailed, and correlated

    @property
    def agreement(self) -> float:
        """The fraction of the detailed cells that agree, which is lower if there are very few."""
        return int(self.agreeing.sum()) / max(MIN_CELL_COUNT, int(self.detailed.sum()))

    def has_disagreeing_blocks(self) -> bool:
        """Return whether large solid areas disagree, as do different plates on pages with the same layout."""
        disagreeing_blocks = _select_blocks(self.detailed & ~self.agreeing)
        return bool(disagreeing_blocks.sum() > MAX_DISAGREEING_BLOCK_FRACTION * self.detailed.sum())

    def is_nearly_identical(self) -> bool:
        """Return whether the pixels are nearly equal, which finds copies that are too plain to correlate."""
        difference = cv2.absdiff(self.first_grey, self.second_grey)
        if difference.mean() >= MAX_IDENTICAL_MEAN_DIFFERENCE:
            return False
        return bool(average_cells(difference).max() < MAX_IDENTICAL_CELL_DIFFERENCE)

    def is_inset_on_page(self) -> bool:
        """Return whether one image is a page that prints a crop of the other.

        A solid block then agrees, and around it the page is blank where the other image has detail. Around a shared
        colour chart or watermark, the two images are similar.
        """
        plate = _select_blocks(self.agreeing)
        near_plate = cv2.dilate(plate.view(np.uint8), MARGIN_INNER_KERNEL) > 0
        around_plate = cv2.dilate(plate.view(np.uint8), MARGIN_OUTER_KERNEL) > 0
        margin = around_plate & ~near_plate & self.shared
        for page_grey, page_power, other_power in (
            (self.first_grey, self.first_power, self.second_power),
            (self.second_grey, self.second_power, self.first_power),
        ):
            light = average_cells(page_grey) > MIN_PAPER_LEVEL
            blank = light & (page_power < MIN_DETAIL**2)
            blank_margin = margin & blank & (other_power > MIN_HIDDEN_DETAIL**2)
            has_plate = (plate & ~light).sum() >= MIN_PLATE_CELL_COUNT
            if has_plate and blank_margin.sum() > MIN_BLANK_MARGIN_FRACTION * margin.sum():
                return True
        return False

    def is_nearly_exact(self, cells: Mask) -> bool:
        """Return whether `cells` correlate as strongly as a mirrored file does with its original."""
        power = np.minimum(self.first_power, self.second_power)[cells]
        detailed_correlations = self.correlation[cells][power >= np.median(power)]
        return bool(np.median(detailed_correlations) >= MIN_MIRROR_CORRELATION)


def compare_cells(first_grey: Array, second_grey: Array, shared_area: Array, min_correlation: float) -> CellComparison:
    """Compare two aligned uint8 images where `shared_area`, a uint8 array of the same shape, is 1."""
    first_detail, second_detail = _filter_band_pass(first_grey), _filter_band_pass(second_grey)
    first_power = average_cells(first_detail * first_detail)
    second_power = average_cells(second_detail * second_detail)
    covariance = average_cells(first_detail * second_detail)
    correlation = covariance / np.sqrt(np.maximum(first_power * second_power, MIN_POWER_PRODUCT))

    shared = average_cells(cv2.erode(shared_area, EROSION_KERNEL)) > MIN_SHARED_FRACTION
    detailed = shared & (np.maximum(first_power, second_power) > MIN_DETAIL**2)
    agreeing = detailed & (correlation > min_correlation)
    return CellComparison(first_grey, second_grey, first_power, second_power, correlation, shared, detailed, agreeing)


def average_cells(values: Array) -> Array:
    """Return the float32 mean of each whole cell of a (height, width) array."""
    row_count, column_count = values.shape[0] // CELL_SIDE, values.shape[1] // CELL_SIDE
    cropped = values[: row_count * CELL_SIDE, : column_count * CELL_SIDE]
    # A sum over rows and a matrix product are much faster than a mean over two axes.
    column_sums = cropped.reshape(row_count, CELL_SIDE, -1).sum(axis=1, dtype=np.float32)
    return column_sums.reshape(row_count, column_count, CELL_SIDE) @ np.full(CELL_SIDE, CELL_SIDE**-2, np.float32)


def _filter_band_pass(grey: Array) -> Array:
    grey = grey.astype(np.float32)
    return cv2.GaussianBlur(grey, FINE_KERNEL_SIZE, FINE_SIGMA) - cv2.GaussianBlur(
        grey, COARSE_KERNEL_SIZE, COARSE_SIGMA
    )


def _select_blocks(cells: Mask) -> Mask:
    """Return the solid areas of `cells`."""
    return cv2.morphologyEx(cells.view(np.uint8), cv2.MORPH_OPEN, BLOCK_KERNEL, borderValue=0).view(bool)
