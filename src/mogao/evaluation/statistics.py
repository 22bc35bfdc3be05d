"""Confidence intervals of mean scores. Tiles of one group are correlated, so the jackknife leaves out whole groups."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from mogao.arrays import Array

CONFIDENCE_LEVEL = 0.95


@dataclass(frozen=True)
class Estimate:
    """A mean with its uncertainty, in the unit of the scores."""

    mean: float
    margin: float | None  # the half-width of the confidence interval; None if there is only one group
    seed_deviation: float | None = None  # the standard deviation between the seeds' means; None for a single seed


def estimate_mean(scores: Array, groups: Array) -> Estimate | None:
    """Estimate the mean score, or return None if no score is defined.

    Args:
        scores: (seeds, samples), with NaN where a score is undefined.
        groups: (samples,), the group label of each sample.
    """
    return _estimate_sum([scores], groups)


def is_significantly_higher(first: Array, second: Array, groups: Array) -> bool:
    """Return whether the confidence interval of the paired difference `first - second` lies above zero.

    Both arrays are (seeds, samples), for the same samples. Their numbers of seeds may differ.
    """
    difference = _estimate_sum([first, -second], groups)
    if difference is None or difference.margin is None:
        return False
    return difference.mean > difference.margin


def _estimate_sum(terms: list[Array], groups: Array) -> Estimate | None:
    """Estimate the mean of a sum of (seeds, samples) arrays.

    Its variance is the variance from the sampling of groups, plus the variance from each term's seeds.
    """
    values = np.sum([term.mean(axis=0) for term in terms], axis=0)
    is_defined = ~np.isnan(values)
    if not is_defined.any():
        return None
    values = values[is_defined]
    mean = float(values.mean())
    seed_means = [term[:, is_defined].mean(axis=1) for term in terms if len(term) > 1]
    seed_deviation = float(seed_means[0].std(ddof=1)) if seed_means else None

    group_labels, group_indices = np.unique(groups[is_defined], return_inverse=True)
    if len(group_labels) < 2:
        return Estimate(mean, None, seed_deviation)
    variances = [_compute_jackknife_variance(values, group_indices)]
    degrees_of_freedom = [len(group_labels) - 1]
    for means in seed_means:
        variances.append(means.var(ddof=1) / len(means))
        degrees_of_freedom.append(len(means) - 1)
    return Estimate(mean, _compute_margin(np.array(variances), np.array(degrees_of_freedom)), seed_deviation)


def _compute_jackknife_variance(values: Array, group_indices: Array) -> float:
    """Return the variance of the mean of `values`, from the means that each leave out one group."""
    group_sums = np.bincount(group_indices, values)
    group_sizes = np.bincount(group_indices)
    leave_one_out_means = (values.sum() - group_sums) / (len(values) - group_sizes)
    return (len(group_sizes) - 1) * leave_one_out_means.var()


def _compute_margin(variances: Array, degrees_of_freedom: Array) -> float:
    """Return the half-width of Student's interval for a sum of independent variances (Welch–Satterthwaite)."""
    total_variance = variances.sum()
    if total_variance == 0:
        return 0.0
    effective_degrees_of_freedom = 1 / np.sum((variances / total_variance) ** 2 / degrees_of_freedom)
    t_quantile = stdtrit(effective_degrees_of_freedom, (1 + CONFIDENCE_LEVEL) / 2)
    return float(t_quantile * np.sqrt(total_variance))
