"""The pixel metrics on both filter implementations, compared with independent implementations."""

import numpy as np
import pytest
import sewar.full_ref
import torch
from helpers import get_mural, get_silk
from numpy.lib.stride_tricks import sliding_window_view
from skimage.color import rgb2gray
from skimage.metrics import mean_squared_error, peak_signal_noise_ratio, structural_similarity

from mogao.baselines.telea import fill_holes
from mogao.evaluation.filters import Filters
from mogao.evaluation.gpu_filters import TorchFilters
from mogao.evaluation.metrics import PIXEL_METRICS
from mogao.evaluation.pixel_metrics import compute_pixel_scores

SHAPE = (96, 120)
HOLE = np.zeros(SHAPE, bool)
HOLE[20:70, 30:90] = True
FLAT = np.full((*SHAPE, 3), 201, np.uint8)
BLACK = np.zeros_like(FLAT)
MURAL = get_mural(0)[150:246, 200:320].copy()
SILK = get_silk(0)[150:246, 200:320].copy()
HALF_WHITE = np.where(np.arange(120)[:, None] < 60, np.uint8(255), MURAL)
IMAGE_PAIRS = {  # (restored, original)
    "mural": (fill_holes(MURAL, HOLE), MURAL),
    "silk": (fill_holes(SILK, HOLE), SILK),
    "half white": (fill_holes(HALF_WHITE, HOLE), HALF_WHITE),
    "noise in white": (np.where(HOLE[..., None], SILK, HALF_WHITE), HALF_WHITE),
    "black hole": (MURAL * ~HOLE[..., None], MURAL),
    "negative": (np.where(HOLE[..., None], ~MURAL, MURAL), MURAL),
}


@pytest.fixture(params=[Filters(), TorchFilters(torch.device("cpu"))], ids=["opencv", "torch"])
def filters(request):
    return request.param


def score_pair(filters, restored, original, mask=HOLE):
    (scores,) = compute_pixel_scores(restored[None], original[None], mask[None], PIXEL_METRICS, filters)
    return scores


def compute_reference_uqi(restored, original):
    """Evaluate the paper's formula directly on every 8×8 window, with 0/0 as 1."""
    x = sliding_window_view(restored.astype(float), (8, 8), (0, 1)).reshape(-1, 64)
    y = sliding_window_view(original.astype(float), (8, 8), (0, 1)).reshape(-1, 64)
    x_mean, y_mean = x.mean(axis=1), y.mean(axis=1)
    variance_sum = x.var(axis=1) + y.var(axis=1)
    squared_mean_sum = x_mean**2 + y_mean**2
    covariance = (x * y).mean(axis=1) - x_mean * y_mean
    with np.errstate(invalid="ignore", divide="ignore"):
        structure = np.where(variance_sum > 0, 2 * covariance / variance_sum, 1)
        luminance = np.where(squared_mean_sum > 0, 2 * x_mean * y_mean / squared_mean_sum, 1)
    return np.mean(structure * luminance)


@pytest.mark.parametrize("pair_name", IMAGE_PAIRS)
def test_metrics_equal_reference_implementations(filters, pair_name):
    restored, original = IMAGE_PAIRS[pair_name]
    errors = np.abs(restored.astype(float) - original)
    grey_pair = rgb2gray(original), rgb2gray(restored)
    ssim_options = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": 2}
    expected = {
        "l1": 100 * errors.mean() / 255,
        "mse": mean_squared_error(original / 255, restored / 255),
        "psnr": peak_signal_noise_ratio(original, restored),
        "ssim": structural_similarity(original, restored, **ssim_options),
        "uqi": compute_reference_uqi(restored, original),
        "vif": sewar.full_ref.vifp(original, restored),
        "hole_l1": 100 * errors[HOLE].mean() / 255,
        "hole_psnr": peak_signal_noise_ratio(original[HOLE], restored[HOLE]),
        "silk_paper_uqi": sewar.full_ref.uqi(*grey_pair),
        "silk_paper_vif": sewar.full_ref.vifp(*grey_pair),
    }
    assert score_pair(filters, restored, original) == pytest.approx(expected, rel=1e-9, abs=2e-4)


@pytest.mark.parametrize("image", [MURAL, HALF_WHITE, FLAT, BLACK], ids=["mural", "half white", "flat", "black"])
def test_identical_images_get_perfect_scores(filters, image):
    scores = score_pair(filters, image, image)
    assert [scores[name] for name in ("l1", "mse", "ssim", "uqi")] == [0, 0, 1, 1]
    assert scores["vif"] == (pytest.approx(1, abs=1e-6) if image.std() else None)
    assert scores["psnr"] == pytest.approx(10 * np.log10(255**2 * image.size))


def test_flat_pair_has_luminance_only_uqi_and_undefined_vif(filters):
    scores = score_pair(filters, FLAT // 3, FLAT, np.ones(SHAPE, bool))
    assert scores["uqi"] == pytest.approx(2 * 67 * 201 / (67**2 + 201**2))
    assert scores["vif"] is None


def test_flat_prediction_has_zero_uqi_and_vif(filters):
    scores = score_pair(filters, FLAT, MURAL)
    assert scores["uqi"] == pytest.approx(0, abs=1e-9)
    assert scores["vif"] < 1e-4


def test_metrics_are_undefined_for_small_images_and_empty_masks(filters):
    scores = score_pair(filters, SILK[:10, :40], MURAL[:10, :40], np.zeros((10, 40), bool))
    undefined_names = {name for name, score in scores.items() if score is None}
    assert undefined_names == {"ssim", "vif", "silk_paper_vif", "hole_l1", "hole_psnr"}
    assert score_pair(filters, SILK[:41, :41], MURAL[:41, :41], HOLE[:41, :41])["vif"] > 0
