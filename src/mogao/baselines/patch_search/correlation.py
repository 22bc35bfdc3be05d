"""Template matching over known pixels only: a masked, normalized cross-correlation at every shift, by FFT."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import cv2
import numpy as np
from scipy import fft

from mogao.arrays import Array
from mogao.baselines.interpolation.anisotropic_diffusion import convert_to_grey

HIGH_PASS_SIGMA = 4.0  # px; coarser variation is shading, in which a repeat may differ
OVERLAP_REGULARIZATION = 0.3  # of the template's energy, added to the overlap's, so that a small overlap scores low
MIN_ENERGY = 1e-3  # grey levels², avoids a division by zero
MIN_PEAK_SIMILARITY = 0.01


class Spectra(NamedTuple):
    """The real FFTs of a `Pattern`."""

    values: Array
    energy: Array  # of the squared values
    known: Array


class Pattern(NamedTuple):
    """A high-pass filtered grey image with holes. Both arrays are float32, (height, width)."""

    values: Array  # in grey levels; 0 in the holes
    known: Array  # 1 for a known pixel, 0 in the holes

    @classmethod
    def from_image(cls, filled: Array, known: Array, sigma: float = HIGH_PASS_SIGMA) -> Self:
        """Filter a float32 RGB image, keeping the detail that is finer than `sigma` px.

        The holes of `filled` must hold a smooth fill, or their boundaries would dominate the pattern.
        """
        grey = convert_to_grey(filled)
        return cls((grey - cv2.GaussianBlur(grey, (0, 0), sigma)) * known, known)

    def flip_along(self, axis: int | None) -> Pattern:
        """Reverse the rows (`axis` 0), the columns (1) or nothing (None)."""
        if axis is None:
            return self
        return Pattern(cv2.flip(self.values, axis), cv2.flip(self.known, axis))

    def compute_spectra(self, fft_shape: tuple[int, int]) -> Spectra:
        """Transform the pattern, padded with zeros to `fft_shape`."""
        return Spectra(
            values=fft.rfft2(self.values, fft_shape),
            energy=fft.rfft2(self.values**2, fft_shape),
            known=fft.rfft2(self.known, fft_shape),
        )


class Shift(NamedTuple):
    """A match, with the position of the template's top-left corner in the source, in px."""

    similarity: float  # at most 1
    row_offset: int
    column_offset: int


class PatternSearch:
    """A source pattern, transformed once for templates of up to `max_template_shape` px.

    A template may extend beyond the source's border by half its size.
    """

    def __init__(self, source: Pattern, max_template_shape: Sequence[int]) -> None:
        self._source_shape = source.known.shape
        fft_height, fft_width = (
            fft.next_fast_len(max(source_side, template_side) + template_side // 2, real=True)
            for source_side, template_side in zip(self._source_shape, max_template_shape, strict=True)
        )
        self.fft_shape = fft_height, fft_width
        self.source_spectra = source.compute_spectra(self.fft_shape)

    def find_best_shifts(
        self, template: Pattern, count: int, template_spectra: Spectra | None = None, min_distance: int = 1
    ) -> list[Shift]:
        """Return up to `count` local maxima of the similarity, the best first.

        Args:
            template: The pattern to find.
            count: The maximum number of shifts.
            template_spectra: `template.compute_spectra(self.fft_shape)`, if the caller has it already.
            min_distance: The radius in px within which a shift must be the maximum.
        """
        similarity = self._compute_similarity(template, template_spectra or template.compute_spectra(self.fft_shape))
        # Negative shifts have wrapped around to the end of each axis.
        row_margin, column_margin = (side // 2 for side in template.known.shape)
        source_height, source_width = self._source_shape
        similarity = np.roll(similarity, (row_margin, column_margin), (0, 1))[:source_height, :source_width]

        window_size = 2 * min_distance + 1
        local_maximum = cv2.dilate(similarity, np.ones((window_size, window_size), np.uint8))
        rows, columns = np.nonzero((similarity >= local_maximum) & (similarity > MIN_PEAK_SIMILARITY))
        peaks = similarity[rows, columns]
        return [
            Shift(float(peaks[index]), int(rows[index]) - row_margin, int(columns[index]) - column_margin)
            for index in np.argsort(-peaks, kind="stable")[:count]
        ]

    def _compute_similarity(self, template: Pattern, template_spectra: Spectra) -> Array:
        """Return 2 Σ ab / Σ (a² + b²) at every shift, summed over the pixels that are known in both patterns."""
        conjugate = Spectra(*map(np.conj, template_spectra))
        source = self.source_spectra
        correlation = fft.irfft2(conjugate.values * source.values, self.fft_shape)
        overlap_energy = fft.irfft2(conjugate.energy * source.known + conjugate.known * source.energy, self.fft_shape)
        regularization = OVERLAP_REGULARIZATION * float(np.square(template.values).sum())
        return 2 * correlation / (np.abs(overlap_energy) + regularization + MIN_ENERGY)
