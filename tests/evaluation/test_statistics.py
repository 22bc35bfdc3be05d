"""Confidence intervals and significance, on simulated scores."""

import numpy as np
import pytest
from scipy import stats

from mogao.evaluation.statistics import estimate_mean, is_significantly_higher

GROUP_SIZES = [1, 2, 3, 4, 5, 6, 8, 10, 12, 14, 16, 20]
GROUPS = np.repeat(np.arange(len(GROUP_SIZES)), GROUP_SIZES)
GROUP_DIFFICULTY = 5 * np.random.default_rng(0).normal(size=len(GROUP_SIZES))[GROUPS]


def simulate_scores(rng, seed_count=1, seed_deviation=0):
    """Return (seeds, samples) scores of one method. All methods share the same difficulty per group."""
    seed_effects = seed_deviation * rng.normal(size=(seed_count, 1))
    return GROUP_DIFFICULTY + seed_effects + 0.05 * rng.normal(size=(seed_count, len(GROUPS)))


def test_singleton_groups_give_the_student_interval():
    values = np.random.default_rng(0).normal(size=15)
    estimate = estimate_mean(values[None], np.arange(15))
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert (estimate.mean - estimate.margin, estimate.mean + estimate.margin) == pytest.approx(expected)


def test_interval_has_nominal_coverage_with_correlated_groups():
    rng = np.random.default_rng(0)
    datasets = [rng.normal(size=len(GROUP_SIZES))[GROUPS] + 0.3 * rng.normal(size=len(GROUPS)) for _ in range(600)]

    def measure_coverage(groups):
        estimates = [estimate_mean(scores[None], groups) for scores in datasets]
        return np.mean([abs(estimate.mean) < estimate.margin for estimate in estimates])

    assert 0.92 < measure_coverage(GROUPS) < 0.98
    assert measure_coverage(np.arange(len(GROUPS))) < 0.6  # when the correlation is ignored


def test_paired_comparison_detects_a_small_constant_difference():
    rng = np.random.default_rng(0)
    better, worse = simulate_scores(rng) + 0.1, simulate_scores(rng)
    assert is_significantly_higher(better, worse, GROUPS)
    assert not is_significantly_higher(worse, better, GROUPS)


def test_several_seeds_control_the_false_positive_rate():
    rng = np.random.default_rng(0)

    def measure_false_positive_rate(seed_count):
        pairs = [(simulate_scores(rng, seed_count, 0.5), simulate_scores(rng, seed_count, 0.5)) for _ in range(300)]
        return np.mean([is_significantly_higher(first, second, GROUPS) for first, second in pairs])

    assert measure_false_positive_rate(seed_count=3) < 0.05
    assert measure_false_positive_rate(seed_count=1) > 0.3


def test_seed_deviation_is_the_standard_deviation_of_seed_means():
    assert estimate_mean(GROUP_DIFFICULTY + np.array([[0], [1], [2]]), GROUPS).seed_deviation == pytest.approx(1)


def test_single_group_gives_no_interval():
    scores = np.array([[1.0, np.nan, 3.0]])
    estimate = estimate_mean(scores, np.zeros(3))
    assert (estimate.mean, estimate.margin) == (2, None)
    assert not is_significantly_higher(scores, np.zeros_like(scores), np.zeros(3))


def test_undefined_scores_give_no_estimate():
    assert estimate_mean(np.full((1, 3), np.nan), np.arange(3)) is None


def test_equal_scores_are_not_significantly_different():
    scores = np.array([[1.0, np.nan, 3.0]])
    assert not is_significantly_higher(scores, scores, np.arange(3))
