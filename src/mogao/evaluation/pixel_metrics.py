"""The metrics that compare pixels. Each formula serves both NumPy and torch, through `Filters`.

The formulas use the sum and the difference of the two images, or the original and the difference. That saves one
filter pass, and the difference is exactly zero wherever the images agree.
"""

import math
from collections.abc import Collection
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from mogao.arrays import LUMINANCE_WEIGHTS, Array, Mask, Pixels
from mogao.evaluation.filters import Filters, Formula, Planes

MAX_LEVEL = 255

SSIM_WINDOW_SIZE, SSIM_SIGMA = 11, 1.5  # px
SSIM_C1, SSIM_C2 = (0.01 * MAX_LEVEL) ** 2, (0.03 * MAX_LEVEL) ** 2

UQI_WINDOW_SIZE = 8  # px
UQI_EPSILON = 1e-30  # turns a factor of 0/0, as in a flat or black window, into 1

VIF_WINDOW_SIZES = (17, 9, 5, 3)  # px, by scale
VIF_SIGMAS_PER_WINDOW = 5
VIF_MIN_SIDE = 41  # px, so that the window fits at the coarsest scale
VIF_NOISE_VARIANCE = 2.0  # grey levels², of the visual system
VIF_MIN_VARIANCE = 1e-3  # grey levels²; float32 cannot distinguish less from zero


def compute_psnr(restored: Pixels, original: Pixels) -> float:
    """Return the PSNR of two uint8 arrays of the same shape, in dB."""
    return _convert_to_psnr(cv2.norm(restored, original, cv2.NORM_L2SQR), original.size)


def compute_ssim(filters: Filters, restored: Planes, original: Planes) -> Planes:
    """Return the mean structural similarity (Wang et al. 2004) of each plane."""
    blur = partial(filters.apply_gaussian, window_size=SSIM_WINDOW_SIZE, sigma=SSIM_SIGMA)
    centred_sum = restored + original - MAX_LEVEL  # centring preserves the precision of float32
    difference = restored - original
    mean_sum = blur(centred_sum)
    squared_mean_difference = blur(difference) ** 2
    similarity = _compute_similarity_map(
        squared_mean_sum=(mean_sum + MAX_LEVEL) ** 2 + 2 * SSIM_C1,
        squared_mean_difference=squared_mean_difference,
        sum_variance=blur(centred_sum * centred_sum) - mean_sum**2 + 2 * SSIM_C2,
        difference_variance=blur(difference * difference) - squared_mean_difference,
    )
    return _average_planes(filters.crop_to_valid(similarity, SSIM_WINDOW_SIZE))


def compute_uqi(filters: Filters, restored: Planes, original: Planes) -> Planes:
    """Return the mean universal quality index (Wang and Bovik 2002) of each plane."""
    return _average_planes(_compute_uqi_map(filters, restored, original, UQI_WINDOW_SIZE**2))


def compute_sewar_uqi(filters: Filters, restored: Planes, original: Planes) -> Planes:
    """Return the UQI as the sewar library computes it.

    sewar uses window means where the formula requires sums, so structure barely affects its result. It also omits the
    last row and column of windows.
    """
    return _average_planes(_compute_uqi_map(filters, restored, original, UQI_WINDOW_SIZE**4)[..., :-1, :-1])


def compute_vif(
    filters: Filters, restored: Planes, original: Planes, noise_variance: float = VIF_NOISE_VARIANCE
) -> Planes:
    """Return the pixel-domain visual information fidelity (Sheikh and Bovik 2006), or NaN for a flat original."""
    signal = original - _average_planes(original)[..., None, None]
    error = restored - original
    restored_information = original_information = 0
    for scale, window_size in enumerate(VIF_WINDOW_SIZES):
        blur = partial(filters.apply_gaussian, window_size=window_size, sigma=window_size / VIF_SIGMAS_PER_WINDOW)
        crop = partial(filters.crop_to_valid, window_size=window_size)
        if scale > 0:  # multiplying by 1 makes a contiguous copy, in NumPy and in torch alike
            signal = 1 * crop(blur(signal))[..., ::2, ::2]
            error = 1 * crop(blur(error))[..., ::2, ::2]

        # Each window is modelled as restored = gain × original + distortion.
        signal_mean, error_mean = blur(signal), blur(error)
        signal_variance = blur(signal * signal) - signal_mean**2
        is_flat = signal_variance <= VIF_MIN_VARIANCE
        signal_variance[is_flat] = VIF_MIN_VARIANCE  # only for the division
        covariance = blur(signal * error) - signal_mean * error_mean
        error_slope = covariance / signal_variance
        signal_variance[is_flat] = 0
        # Only rounding can make this variance negative.
        distortion_variance = abs(blur(error * error) - error_mean**2 - error_slope * covariance)
        gain = error_slope + 1
        doubled_positive_gain = gain + abs(gain)  # a negative gain transmits no information
        signal_to_noise = doubled_positive_gain**2 * signal_variance / (4 * (distortion_variance + noise_variance))

        restored_information += crop(filters.compute_log(1 + signal_to_noise)).sum(axis=(-2, -1))
        original_information += crop(filters.compute_log(1 + signal_variance / noise_variance)).sum(axis=(-2, -1))
    with np.errstate(invalid="ignore"):
        return restored_information / original_information


class WindowedMetric(NamedTuple):
    """A metric that is computed over sliding windows."""

    formula: Formula
    min_side: int  # px; the metric is undefined for a smaller image
    uses_luminance: bool = False  # instead of the mean over R, G and B


WINDOWED_METRICS = {
    "ssim": WindowedMetric(compute_ssim, SSIM_WINDOW_SIZE),
    "uqi": WindowedMetric(compute_uqi, UQI_WINDOW_SIZE),
    "vif": WindowedMetric(compute_vif, VIF_MIN_SIDE),
    "silk_paper_uqi": WindowedMetric(compute_sewar_uqi, UQI_WINDOW_SIZE + 1, uses_luminance=True),
    # The silk paper appears to pass images in [0, 1], which is equivalent to noise of 255 times the amplitude.
    "silk_paper_vif": WindowedMetric(
        partial(compute_vif, noise_variance=VIF_NOISE_VARIANCE * MAX_LEVEL**2), VIF_MIN_SIDE, uses_luminance=True
    ),
}


def compute_pixel_scores(
    restored: Pixels, originals: Pixels, masks: Mask, metric_names: Collection[str], filters: Filters
) -> list[dict[str, float | None]]:
    """Return each image's scores by metric name, with None where a metric is undefined.

    Args:
        restored: uint8 composites, (batch, height, width, 3), which equal the originals outside the masks.
        originals: uint8, of the same shape.
        masks: (batch, height, width).
        metric_names: Names from `PIXEL_METRICS`.
        filters: The implementation for the CPU or for a GPU.
    """
    rows = [_compute_error_scores(*sample) for sample in zip(restored, originals, masks, strict=True)]
    colour_planes = _split_channels(restored), _split_channels(originals)
    for name, metric in WINDOWED_METRICS.items():
        if name not in metric_names or min(masks.shape[1:]) < metric.min_side:
            continue
        planes = map(_convert_to_luminance, colour_planes) if metric.uses_luminance else colour_planes
        for row, channel_scores in zip(rows, filters.apply_formula(metric.formula, *planes), strict=True):
            defined_scores = channel_scores[~np.isnan(channel_scores)]
            if len(defined_scores):
                row[name] = float(defined_scores.mean(dtype=np.float64))
    return [{name: row.get(name) for name in metric_names} for row in rows]


def _compute_error_scores(restored: Pixels, original: Pixels, mask: Mask) -> dict[str, float]:
    """Return L1, MSE and PSNR. A composite has errors only inside the hole, so one sum serves both variants."""
    absolute_error = cv2.norm(restored, original, cv2.NORM_L1)
    squared_error = cv2.norm(restored, original, cv2.NORM_L2SQR)
    scores = {
        "l1": 100 * absolute_error / (MAX_LEVEL * original.size),
        "mse": squared_error / (MAX_LEVEL**2 * original.size),
        "psnr": _convert_to_psnr(squared_error, original.size),
    }
    if hole_value_count := 3 * int(mask.sum()):
        scores["hole_l1"] = 100 * absolute_error / (MAX_LEVEL * hole_value_count)
        scores["hole_psnr"] = _convert_to_psnr(squared_error, hole_value_count)
    return scores


def _convert_to_psnr(squared_error: float, value_count: int) -> float:
    """Return dB. A perfect match counts as an error of one grey level in one value, so that means stay finite."""
    return 10 * math.log10(MAX_LEVEL**2 * value_count / max(1.0, squared_error))


def _compute_uqi_map(filters: Filters, restored: Planes, original: Planes, window_area: int) -> Planes:
    squared_mean_sum, sum_variance = _compute_window_moments(filters, restored + original, window_area)
    squared_mean_difference, difference_variance = _compute_window_moments(filters, restored - original, window_area)
    squared_mean_sum += UQI_EPSILON
    sum_variance += UQI_EPSILON
    similarity = _compute_similarity_map(squared_mean_sum, squared_mean_difference, sum_variance, difference_variance)
    return filters.crop_to_valid(similarity, UQI_WINDOW_SIZE)


def _compute_window_moments(filters: Filters, planes: Planes, window_area: int) -> tuple[Planes, Planes]:
    """Return each UQI window's squared mean and variance, both times `window_area`², which keeps them integers."""
    squared_mean = filters.sum_windows(planes, UQI_WINDOW_SIZE)
    squared_mean *= squared_mean
    variance = filters.sum_windows(planes * planes, UQI_WINDOW_SIZE)
    variance *= window_area
    variance -= squared_mean
    return squared_mean, variance


def _compute_similarity_map(
    squared_mean_sum: Planes, squared_mean_difference: Planes, sum_variance: Planes, difference_variance: Planes
) -> Planes:
    """Return SSIM's luminance factor times its contrast-structure factor.

    The arguments are the local moments of the two images' sum and difference. They are overwritten, to save
    allocations.
    """
    numerator = (squared_mean_sum - squared_mean_difference) * (sum_variance - difference_variance)
    denominator = squared_mean_sum
    denominator += squared_mean_difference
    sum_variance += difference_variance
    denominator *= sum_variance
    numerator /= denominator
    return numerator


def _average_planes(planes: Planes) -> Planes:
    return planes.mean(axis=(-2, -1))


def _split_channels(images: Pixels) -> Array:
    """Return contiguous planes, (batch, 3, height, width)."""
    return np.array([cv2.split(image) for image in images])


def _convert_to_luminance(colour_planes: Array) -> Array:
    return np.einsum("nchw,c->nhw", colour_planes, np.array(LUMINANCE_WEIGHTS, np.float32))[:, None]
