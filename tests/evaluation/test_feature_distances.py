"""FID and KID on synthetic features, compared with their definitions and with torchmetrics."""

import numpy as np
import pytest
import scipy.linalg
import torch
from torchmetrics.image.kid import poly_mmd

from mogao.evaluation.feature_distances import compute_frechet_distance, compute_kernel_distance


def perturb_features(features):
    return 0.9 * features + 0.4


@pytest.mark.parametrize("image_count", [10, 200])
def test_fid_equals_its_definition(image_count):
    first, second = np.random.default_rng(0).normal(size=(2, image_count, 16))
    second = 2 * second + 0.5
    first_covariance, second_covariance = np.cov(first.T), np.cov(second.T)
    root_trace = np.sqrt(scipy.linalg.eigvals(first_covariance @ second_covariance)).real.sum()
    squared_mean_distance = np.sum((first.mean(axis=0) - second.mean(axis=0)) ** 2)
    expected = squared_mean_distance + np.trace(first_covariance + second_covariance) - 2 * root_trace
    assert compute_frechet_distance(first, second) == pytest.approx(expected, rel=1e-6)
    assert compute_frechet_distance(first, first) == pytest.approx(0, abs=1e-9)
    assert compute_frechet_distance(first[:1], second[:1]) is None


def test_paired_kid_has_the_expectation_of_independent_sets():
    rng = np.random.default_rng(0)
    paired, uncorrected, independent = [], [], []
    for _ in range(300):
        originals, other_originals = rng.normal(size=(2, 20, 8))
        restored = perturb_features(originals)
        paired.append(compute_kernel_distance(restored, originals, np.arange(20)))
        uncorrected.append(poly_mmd(torch.tensor(restored), torch.tensor(originals)).item())
        independent.append(poly_mmd(torch.tensor(restored), torch.tensor(other_originals)).item())
    assert np.mean(paired) == pytest.approx(np.mean(independent), rel=0.08)
    assert np.mean(uncorrected) < 0.5 * np.mean(paired)


def test_kid_excludes_pairs_of_the_same_tile():
    originals = np.random.default_rng(0).normal(size=(20, 8))
    arguments = perturb_features(originals), originals, np.arange(20)
    duplicated = [np.repeat(argument, 2, axis=0) for argument in arguments]
    assert compute_kernel_distance(*duplicated) == pytest.approx(compute_kernel_distance(*arguments))
    assert compute_kernel_distance(*(argument[:2] for argument in duplicated)) is None
