"""Losses, each against a library's implementation or its plain formula."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.ndimage import gaussian_filter
from skimage.exposure import match_histograms

from mogao.networks.losses import (
    compute_histogram_loss,
    compute_masked_perceptual_loss,
    compute_ms_ssim_loss,
    compute_r1_penalty,
    compute_style_loss,
)


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


def compute_local_mean(values, sigma):
    options = {"sigma": sigma, "mode": "constant", "radius": 16, "axes": (2, 3)}
    return gaussian_filter(values, **options) / gaussian_filter(np.ones_like(values), **options)


def test_ms_ssim_loss_matches_formula():
    prediction = torch.rand(1, 3, 40, 56)
    target = (prediction + 0.2 * torch.randn_like(prediction)).clamp(0, 1)
    x, y = prediction.double().numpy(), target.double().numpy()
    contrast_structure = 1
    for sigma in (0.5, 1, 2, 4, 8):
        mean_x, mean_y = compute_local_mean(x, sigma), compute_local_mean(y, sigma)
        variance_x = compute_local_mean(x * x, sigma) - mean_x**2
        variance_y = compute_local_mean(y * y, sigma) - mean_y**2
        covariance = compute_local_mean(x * y, sigma) - mean_x * mean_y
        contrast_structure *= (2 * covariance + 0.03**2) / (variance_x + variance_y + 0.03**2)
    luminance = (2 * mean_x * mean_y + 0.01**2) / (mean_x**2 + mean_y**2 + 0.01**2)
    expected = 1 - np.mean(contrast_structure * luminance)
    assert compute_ms_ssim_loss(prediction, target).item() == pytest.approx(expected, abs=1e-4)
    assert compute_ms_ssim_loss(target, target).item() == pytest.approx(0, abs=1e-4)


def test_histogram_loss_is_the_distance_to_scikit_image_histogram_matching():
    prediction, target = torch.rand(1, 3, 16, 16), torch.rand(1, 3, 16, 16) ** 2
    matched = match_histograms(prediction[0].numpy(), target[0].numpy(), channel_axis=0)
    expected = np.mean((255 * (prediction[0].numpy() - matched)) ** 2)
    assert compute_histogram_loss(prediction, target).item() == pytest.approx(expected, rel=1e-4)


def test_masked_perceptual_loss_ignores_errors_outside_the_hole():
    mask = torch.zeros(1, 1, 8, 8)
    mask[..., :3] = 1  # covers all of feature column 0, and half of column 1
    errors = torch.zeros(1, 2, 4, 4)
    errors[..., 1] = 4
    errors[..., 2:] = 100
    layers = ("first", "second")
    prediction, target = dict.fromkeys(layers, errors), dict.fromkeys(layers, torch.zeros_like(errors))
    assert compute_masked_perceptual_loss(prediction, target, mask, layers).item() == len(layers) * (4 * 0.5 / 4)


def test_style_loss_matches_formula():
    prediction, target = torch.randn(2, 2, 3, 4, 5)
    gram_matrices = [torch.einsum("nchw,ndhw->ncd", x, x) / (3 * 4 * 5) for x in (prediction, target)]
    actual = compute_style_loss({"layer": prediction}, {"layer": target}, ["layer"])
    torch.testing.assert_close(actual, F.l1_loss(*gram_matrices))


def test_r1_penalty_matches_formula():
    images = torch.randn(2, 3, 4, 5)
    actual = compute_r1_penalty(lambda x: x.square().sum((1, 2, 3)), images)
    torch.testing.assert_close(actual, (2 * images).square().sum() / len(images))
