"""Inpainting from repeats. Each exemplar is weighted by its local agreement with the known pixels around the hole."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from mogao.arrays import Array, Mask, Pixels
from mogao.baselines.interpolation.anisotropic_diffusion import (
    AnisotropicDiffusion,
    compute_hole_depth,
    convert_to_grey,
)
from mogao.baselines.interpolation.spectral import compute_weave_correction
from mogao.baselines.patch_search.correlation import Pattern
from mogao.baselines.patch_search.exemplars import Exemplar, SourceImage, find_exemplars
from mogao.baselines.patch_search.neighbourhood import NeighbourhoodFilter

# An agreement is a similarity of at most 1. A weight falls by a factor of e when it falls by one temperature.
AGREEMENT_REGULARIZATION = 0.1  # of the local energy, added to an exemplar's, so that a few known pixels score low
DETAIL_TEMPERATURE = 0.3
WEIGHT_POLE = 1.02  # the agreement at which the weight would be infinite
ZERO_DETAIL_AGREEMENT = 0.45  # the blend includes a flat image with this agreement, which outweighs worse exemplars

GRAIN_TEMPERATURE = 0.03
MIN_GRAIN_LOG_WEIGHT = -25  # avoids subnormal floats, which are slow
MIN_SQUARED_GRAIN_WEIGHT = 1e-24
MIN_KNOWN_WEIGHT = 1e-12
MEDIAN_TO_DEVIATION = 1.5  # the standard deviation of Gaussian noise, in units of its median magnitude
MAX_GRAIN_DEVIATIONS = 1.5
GRAIN_STRENGTH = 0.25  # of the true amplitude: enough to resemble the surface, too little to add much error

CONFIDENCE_DECAY_LENGTH = 6  # px of hole depth, over which the confidence falls by a factor of e

type SourcePatch = tuple[Pixels, Mask]  # another region of the scan, with its own holes


class Repeats(NamedTuple):
    """The components of an inpainted image. All are float32, and all but the confidence are in grey levels."""

    smooth: Array  # (height, width, 3): the diffusion fill in the holes, and the image itself elsewhere
    detail: Array  # (height, width, 3): the exemplars minus their own diffusion fill, scaled by how well they fit
    weave: Array  # (height, width): the spectral correction to the sum of those two
    grain: Array  # (height, width): the best exemplar's finest texture, plausible in its statistics but not aligned
    match_confidence: Array  # (height, width), in [0, 1]: how well the exemplars predict the nearby known pixels

    def compose_image(self) -> Pixels:
        """Sum the components to uint8 RGB. Grain is added only as far as the match is uncertain."""
        grain = GRAIN_STRENGTH * np.sqrt(1 - self.match_confidence**2) * self.grain
        image = self.smooth + self.detail + (self.weave + grain)[..., None]
        return np.rint(image).clip(0, 255).astype(np.uint8)


def find_repeats(image: Pixels, mask: Mask, patches: Sequence[SourcePatch] = ()) -> Repeats:
    """Inpaint a uint8 RGB image from its own repeats and from `patches`. Values under the masks are ignored."""
    known = (~mask).astype(np.float32)
    diffusion = AnisotropicDiffusion(image.astype(np.float32), mask)
    smooth = diffusion.filled_image
    target = SourceImage.from_image(smooth, known)
    exemplars = find_exemplars(target, [SourceImage.from_patch(*patch) for patch in patches])

    neighbourhood = NeighbourhoodFilter(mask)
    target_energy = neighbourhood.sum_neighbourhoods(target.pattern.values**2)
    if exemplars:
        agreements = np.array(
            [_measure_agreement(target.pattern, exemplar, neighbourhood, target_energy) for exemplar in exemplars]
        )
    else:  # one row of zeros keeps the maximum over the exemplars defined
        agreements = np.zeros_like(target_energy)[None]

    blend = _blend_exemplars(exemplars, agreements, neighbourhood)
    correlation = _correlate_locally(Pattern.from_image(blend, known), target.pattern, neighbourhood, target_energy)
    detail_weight = neighbourhood.upsample_cells(correlation.clip(0, 1))
    detail = detail_weight[..., None] * (blend - diffusion.fill_holes(blend))
    # The exemplars were selected on the known pixels, so a blend of poor ones overfits them. The best single
    # agreement is therefore an upper bound.
    match_confidence = np.minimum(correlation, agreements.max(axis=0)).clip(0, 1)
    return Repeats(
        smooth=smooth,
        detail=detail,
        weave=compute_weave_correction(convert_to_grey(smooth + detail), mask),
        grain=_synthesize_grain(target, exemplars, agreements, neighbourhood),
        match_confidence=neighbourhood.upsample_cells(match_confidence).clip(0, 1),
    )


def compute_confidence(mask: Mask, match_confidence: Array | None = None) -> Array:
    """Return a confidence in [0, 1] per pixel: high near known pixels, and where `match_confidence` is high."""
    proximity = np.exp(-compute_hole_depth(mask) / CONFIDENCE_DECAY_LENGTH)
    if match_confidence is None:
        return proximity
    return 1 - (1 - proximity) * (1 - match_confidence**2)


def _measure_agreement(
    target: Pattern, exemplar: Exemplar, neighbourhood: NeighbourhoodFilter, target_energy: Array
) -> Array:
    """Return per cell about 1 where the exemplar equals the nearby known pixels, and 0 where it is unrelated."""
    source, source_box, target_box = exemplar
    target_values = target.values[target_box]
    source_values = source.pattern.values[source_box]
    products, squares = np.zeros((2, *target.known.shape), np.float32)
    cv2.accumulateProduct(target_values, source_values, products[target_box])
    cv2.accumulateSquare(target_values * source.pattern.known[source_box], squares[target_box])
    cv2.accumulateSquare(source_values * target.known[target_box], squares[target_box])
    energy = neighbourhood.sum_neighbourhoods(squares) + AGREEMENT_REGULARIZATION * target_energy
    return 2 * neighbourhood.sum_neighbourhoods(products) / (energy + neighbourhood.min_energy)


def _correlate_locally(
    prediction: Pattern, target: Pattern, neighbourhood: NeighbourhoodFilter, target_energy: Array
) -> Array:
    """Return the normalized cross-correlation per cell, in [-1, 1]."""
    covariance = neighbourhood.sum_neighbourhoods(prediction.values * target.values)
    prediction_energy = neighbourhood.sum_neighbourhoods(prediction.values**2)
    return covariance / np.sqrt(prediction_energy * target_energy + neighbourhood.min_energy**2)


def _compute_blend_weight(agreement: Array | float) -> Array:
    """Return a weight that grows with the agreement, steeply so for a nearly exact match."""
    return np.asarray(np.exp((agreement - 1) / DETAIL_TEMPERATURE) / (WEIGHT_POLE - agreement) ** 2)


def _blend_exemplars(exemplars: list[Exemplar], agreements: Array, neighbourhood: NeighbourhoodFilter) -> Array:
    """Return the weighted mean of the exemplars' colours, (height, width, 3), without shading."""
    colour_sums = np.zeros((3, *neighbourhood.image_shape), np.float32)
    weight_sum = np.full(neighbourhood.image_shape, _compute_blend_weight(ZERO_DETAIL_AGREEMENT), np.float32)
    weights = _compute_blend_weight(agreements)
    for (source, source_box, target_box), cell_weights in zip(exemplars, weights, strict=False):
        weight = neighbourhood.upsample_cells(cell_weights)[target_box]
        for plane, colour_sum in zip(source.colour_planes, colour_sums, strict=True):
            cv2.accumulateProduct(plane[source_box], weight, colour_sum[target_box])
        cv2.accumulateProduct(source.pattern.known[source_box], weight, weight_sum[target_box])
    return cv2.merge(list(colour_sums / weight_sum))


def _synthesize_grain(
    target: SourceImage, exemplars: list[Exemplar], agreements: Array, neighbourhood: NeighbourhoodFilter
) -> Array:
    """Return the grain of the locally best exemplars, (height, width), which is zero outside the holes."""
    grain_sum = np.zeros(neighbourhood.image_shape, np.float32)
    squared_weight_sum = np.full(neighbourhood.image_shape, MIN_SQUARED_GRAIN_WEIGHT, np.float32)
    log_weights = (agreements - agreements.max(axis=0)) / GRAIN_TEMPERATURE
    weights = np.exp(log_weights.clip(min=MIN_GRAIN_LOG_WEIGHT))
    for (source, source_box, target_box), cell_weights in zip(exemplars, weights, strict=False):
        weight = neighbourhood.upsample_cells(cell_weights)[target_box] * source.pattern.known[source_box]
        cv2.accumulateProduct(source.grain[source_box], weight, grain_sum[target_box])
        cv2.accumulateSquare(weight, squared_weight_sum[target_box])
    grain = grain_sum / np.sqrt(squared_weight_sum)  # preserves the variance, which a mean would reduce
    max_amplitude = _estimate_max_grain_amplitude(target, neighbourhood)
    return np.clip(grain, -max_amplitude, max_amplitude) * (1 - target.pattern.known)


def _estimate_max_grain_amplitude(target: SourceImage, neighbourhood: NeighbourhoodFilter) -> Array:
    """Return a limit per pixel, in grey levels, that keeps fragments of lines out of the copied grain."""
    known = target.pattern.known
    global_deviation = 0.0
    if known.any():
        global_deviation = MEDIAN_TO_DEVIATION * float(np.median(np.abs(target.grain[known > 0])))
    known_weight = neighbourhood.sum_neighbourhoods(known) + MIN_KNOWN_WEIGHT
    local_deviation = np.sqrt(neighbourhood.sum_neighbourhoods(target.grain**2) / known_weight)
    return MAX_GRAIN_DEVIATIONS * neighbourhood.upsample_cells(local_deviation.clip(max=global_deviation))
