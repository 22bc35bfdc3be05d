"""Verifying that two images show the same surface: one is warped onto the other, and they are compared cell by cell.

A watermark, ruler or silhouette agrees in a few cells only, however strongly. The same surface agrees nearly
everywhere that either image has detail.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from mogao.arrays import Array, Mask
from mogao.dataset.duplicates.alignment import compute_shared_outline, estimate_homographies, transform_points
from mogao.dataset.duplicates.cell_comparison import (
    CELL_SIDE,
    MIN_CELL_COUNT,
    CellComparison,
    average_cells,
    compare_cells,
)
from mogao.dataset.duplicates.features import ImageFeatures
from mogao.dataset.records import Outline
from mogao.dataset.screening.array_operations import NEUTRAL_CHROMA
from mogao.dataset.screening.background_segmentation import segment_background
from mogao.images.codec import decode_grey, decode_pixels

MAX_ZOOM = 16  # between two thumbnails
MIN_ANTIALIASED_ZOOM = 1.3  # above this, the finer thumbnail is blurred before it is warped
ANTIALIASING_SIGMA = 0.45  # px of the coarser thumbnail

# An agreement is the fraction of the detailed cells that correlate.
MIN_AGREEMENT = 0.62
MIN_OBJECT_AGREEMENT = 0.55  # among the cells on the object
CERTAIN_AGREEMENT = 0.93  # from here on, the background need not be segmented
INSET_AGREEMENT = 0.9  # reported for a crop on a page, whose margins would lower the measured value
MAX_CELL_BACKGROUND_FRACTION = 0.1  # for a cell to be on the object

# Fractions of each thumbnail that the shared area covers.
MAX_PARTIAL_FRACTION = 0.4
MIN_WHOLE_FRACTION = 0.9

# Two saturated colours whose hues are further apart than a colour cast explains are different dyes.
MIN_DYE_SATURATION = 14  # levels of chroma from neutral
MIN_DYE_DISTANCE = 40  # levels of chroma
MIN_DYE_HUE_ANGLE = 0.7  # radians


class Overlap(NamedTuple):
    """How two images overlap. The fields are those of `Match`."""

    agreement: float
    zoom: float
    outlines: tuple[Outline, Outline]


class _Thumbnail:
    """An image's thumbnail, decoded only as far as the comparison needs."""

    def __init__(self, features: ImageFeatures) -> None:
        self._features = features
        self.size = features.thumbnail_size
        self.reduction = features.image_size[0] / features.thumbnail_size[0]  # px of the image per px

    @cached_property
    def grey(self) -> Array:
        return decode_grey(self._features.thumbnail_jpeg)

    @cached_property
    def background(self) -> Array:
        """Float32 in [0, 1] at the thumbnail's size, where 1 is outside the object."""
        mask = segment_background(decode_pixels(self._features.thumbnail_jpeg))
        return cv2.resize(mask.astype(np.float32), self.size)

    def compute_median_chroma(self, points: Array) -> complex:
        """Return the median of Cr + i·Cb at (points, 2) positions. Grey is 0."""
        chroma = self._features.chroma
        relative_points = np.clip(points / self.size, 0, 0.999)  # 1 would index past the last pixel
        columns, rows = (relative_points * chroma.shape[1::-1]).astype(int).T
        red, blue = np.median(chroma[rows, columns], axis=0) - NEUTRAL_CHROMA
        return complex(red, blue)


@dataclass(frozen=True)
class _SharedArea:
    """The area of one thumbnail that the other one shows too."""

    thumbnail: _Thumbnail
    outline: Array  # (corners, 2), px

    @property
    def pixel_count(self) -> float:
        return cv2.contourArea(self.outline)

    @property
    def fraction(self) -> float:
        width, height = self.thumbnail.size
        return self.pixel_count / (width * height)

    @property
    def relative_outline(self) -> Outline:
        relative_corners = (self.outline + 0.5) / self.thumbnail.size
        return [(round(x, 3), round(y, 3)) for x, y in relative_corners.tolist()]


class _Evidence(NamedTuple):
    """A provisional match."""

    agreement: float
    cells: Mask  # those on which the remaining checks run
    is_partial: bool  # the images share only a small area


class _AlignedPair:
    """Two thumbnails under one homography, compared at the resolution of the coarser one."""

    def __init__(self, coarse: _SharedArea, fine: _SharedArea, coarse_to_fine: Array, zoom: float) -> None:
        self._coarse, self._fine = coarse, fine
        self._coarse_to_fine = coarse_to_fine
        self._zoom = zoom  # at least 1
        left, top, width, height = cv2.boundingRect(np.maximum(coarse.outline, 0))
        self._window = np.s_[top : top + height, left : left + width]
        self._window_origin = left, top

    def measure_agreement(self, min_correlation: float) -> float | None:
        """Return the agreement in (0, 1], or None if the thumbnails do not show the same surface."""
        coarse_grey = self._coarse.thumbnail.grey[self._window]
        if min(coarse_grey.shape) < CELL_SIDE:
            return None
        window_outline = np.rint(self._coarse.outline - self._window_origin).astype(np.int32)
        shared_area = cv2.fillConvexPoly(np.zeros_like(coarse_grey), window_outline, 1)
        comparison = compare_cells(coarse_grey, self._warp_fine_grey(coarse_grey.shape), shared_area, min_correlation)

        evidence = self._find_evidence(comparison)
        if evidence is None or not evidence.cells.any():
            return None
        # No second photograph is mirrored, so a true mirror image is nearly exact. A left and a right sleeve are not.
        is_mirrored = np.linalg.det(self._coarse_to_fine[:2, :2]) < 0
        if is_mirrored and not comparison.is_nearly_exact(evidence.cells):
            return None
        if self._has_different_dyes(evidence.cells):
            return None
        is_certain = evidence.agreement >= CERTAIN_AGREEMENT and not evidence.is_partial
        if not is_certain and not self._has_agreeing_object(comparison, evidence):
            return None
        return evidence.agreement

    def _warp_fine_grey(self, window_shape: tuple[int, ...]) -> Array:
        grey = self._fine.thumbnail.grey
        if self._zoom > MIN_ANTIALIASED_ZOOM:
            grey = cv2.GaussianBlur(grey, (0, 0), ANTIALIASING_SIGMA * np.sqrt(self._zoom**2 - 1))
        left, top = self._window_origin
        window_to_fine = self._coarse_to_fine @ np.array([(1, 0, left), (0, 1, top), (0, 0, 1)])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpPerspective(
            grey, window_to_fine, window_shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE
        )

    def _find_evidence(self, comparison: CellComparison) -> _Evidence | None:
        """Test for correlated detail, then for a plain copy of the whole image, then for a crop on a page."""
        fractions = self._coarse.fraction, self._fine.fraction
        is_partial = max(fractions) < MAX_PARTIAL_FRACTION
        if comparison.agreement >= MIN_AGREEMENT and not comparison.has_disagreeing_blocks():
            return _Evidence(comparison.agreement, comparison.detailed, is_partial)
        if min(fractions) > MIN_WHOLE_FRACTION and comparison.is_nearly_identical():
            return _Evidence(1.0, comparison.shared, is_partial=False)
        if comparison.is_inset_on_page():
            return _Evidence(INSET_AGREEMENT, comparison.agreeing, is_partial=True)
        return None

    def _has_different_dyes(self, cells: Mask) -> bool:
        coarse_centres = (np.argwhere(cells)[:, ::-1] + 0.5) * CELL_SIDE + self._window_origin
        fine_centres = transform_points(coarse_centres, self._coarse_to_fine)
        coarse_chroma = self._coarse.thumbnail.compute_median_chroma(coarse_centres)
        fine_chroma = self._fine.thumbnail.compute_median_chroma(fine_centres)
        if min(abs(coarse_chroma), abs(fine_chroma)) <= MIN_DYE_SATURATION:
            return False
        hue_angle = abs(np.angle(coarse_chroma / fine_chroma))
        return bool(abs(coarse_chroma - fine_chroma) > MIN_DYE_DISTANCE and hue_angle > MIN_DYE_HUE_ANGLE)

    def _has_agreeing_object(self, comparison: CellComparison, evidence: _Evidence) -> bool:
        """Return whether the object agrees. An outline, ruler and colour chart can have more cells than it has."""
        background_fractions = average_cells(self._coarse.thumbnail.background[self._window])
        object_cells = evidence.cells & (background_fractions < MAX_CELL_BACKGROUND_FRACTION)
        agreeing_count = (comparison.agreeing & object_cells).sum()
        if evidence.is_partial and agreeing_count < MIN_CELL_COUNT:
            return False
        return bool(agreeing_count >= MIN_OBJECT_AGREEMENT * object_cells.sum())


def find_overlap(
    first: ImageFeatures, second: ImageFeatures, feature_pairs: Array, min_correlation: float
) -> Overlap | None:
    """Return the overlap under the first homography that passes verification, or None.

    Args:
        first: The features of one image.
        second: The features of the other.
        feature_pairs: The (pairs, 2) indices of corresponding features in `first` and in `second`.
        min_correlation: The correlation in (0, 1) above which a cell agrees.
    """
    first_thumbnail, second_thumbnail = _Thumbnail(first), _Thumbnail(second)
    for homography in estimate_homographies(first, second, feature_pairs):
        overlap = _verify_homography(first_thumbnail, second_thumbnail, homography, min_correlation)
        if overlap is not None:
            return overlap
    return None


def _verify_homography(
    first: _Thumbnail, second: _Thumbnail, homography: Array, min_correlation: float
) -> Overlap | None:
    outline = compute_shared_outline(homography, first.size, second.size)
    if outline is None:
        return None
    first_area = _SharedArea(first, outline)
    second_area = _SharedArea(second, transform_points(outline, homography))
    zoom = np.sqrt(second_area.pixel_count / (first_area.pixel_count + 1e-9))
    if not 1 / MAX_ZOOM < zoom < MAX_ZOOM:
        return None

    if zoom >= 1:
        pair = _AlignedPair(first_area, second_area, homography, zoom)
    else:
        pair = _AlignedPair(second_area, first_area, np.linalg.inv(homography), 1 / zoom)
    agreement = pair.measure_agreement(min_correlation)
    if agreement is None:
        return None
    image_zoom = float(zoom * second.reduction / first.reduction)
    outlines = first_area.relative_outline, second_area.relative_outline
    return Overlap(round(agreement, 3), round(image_zoom, 4), outlines)
