"""One column of a score table: each method's estimate, and the test of whether the best one is significantly best."""

from dataclasses import replace
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np

from mogao.arrays import Array
from mogao.evaluation.metrics import METRICS, MetricKind
from mogao.evaluation.statistics import estimate_mean, is_significantly_higher
from mogao.report.items import Number
from mogao.report.results import Method


class SampleSubset(NamedTuple):
    """The test samples of one mask type, optionally restricted to one mask ratio bin or one border rule."""

    mask_type: str
    bin_index: int | None = None
    clear_border: bool | None = None

    def select_samples(self, method: Method) -> Array:
        """Return a boolean array with the shape (samples,) that is true for the method's samples in this subset."""
        bin_indices = method.get_sample_column(self.mask_type, "bin")
        is_selected = np.ones(len(bin_indices), bool)
        if self.bin_index is not None:
            is_selected &= bin_indices == self.bin_index
        if self.clear_border is not None:
            is_selected &= method.get_sample_column(self.mask_type, "clear_border") == self.clear_border
        return is_selected

    def count_samples(self, method: Method) -> int:
        """Return how many of the method's samples are in this subset."""
        return int(self.select_samples(method).sum())


def compare_methods(
    methods: list[Method], metric: str, subset: SampleSubset, *, highlight_best: bool = True
) -> list[Number]:
    """Return one estimate of `metric` on `subset` per method. Its value is None if the method has no such score.

    With `highlight_best`, the best estimate gets `is_best` if it is significantly better than each of the others.
    Set metrics (FID and KID) never do, because they have no per-sample scores to test.
    """
    numbers = [_estimate_score(method, metric, subset) for method in methods]
    if not highlight_best or METRICS[metric].kind is MetricKind.DISTRIBUTION:
        return numbers
    best_index = find_best_index(numbers, metric)
    if best_index is not None and _is_significantly_best(methods[best_index], methods, metric, subset):
        numbers[best_index] = replace(numbers[best_index], is_best=True)
    return numbers


def find_best_index(numbers: list[Number], metric: str) -> int | None:
    """Return the index of the best value, significant or not. Return None if fewer than two numbers have a value."""
    values = {index: number.value for index, number in enumerate(numbers) if number.value is not None}
    if len(values) < 2:
        return None
    select_best = max if METRICS[metric].higher_is_better else min
    return select_best(values, key=values.__getitem__)


def _is_significantly_best(candidate: Method, methods: list[Method], metric: str, subset: SampleSubset) -> bool:
    """Return whether `candidate` beats every other method that has scores, in a paired test on the same samples."""
    is_selected = subset.select_samples(candidate)
    group_ids = candidate.get_sample_column(subset.mask_type, "group_id")[is_selected]
    sign = 1 if METRICS[metric].higher_is_better else -1

    def get_signed_scores(method: Method) -> Array:
        return sign * method.get_scores(subset.mask_type, metric)[:, is_selected]

    candidate_scores = get_signed_scores(candidate)
    others = [method for method in methods if method is not candidate and method.has_scores(subset.mask_type)]
    return all(is_significantly_higher(candidate_scores, get_signed_scores(other), group_ids) for other in others)


def _estimate_score(method: Method, metric: str, subset: SampleSubset) -> Number:
    if not method.has_scores(subset.mask_type):
        return Number(None, METRICS[metric].digits)
    if METRICS[metric].kind is MetricKind.DISTRIBUTION:
        return _average_set_metric(method, metric, subset)
    return _average_sample_metric(method, metric, subset)


def _average_sample_metric(method: Method, metric: str, subset: SampleSubset) -> Number:
    """Average per-sample scores, with a confidence interval over the test groups and the seeds."""
    decimals = METRICS[metric].digits
    is_selected = subset.select_samples(method)
    scores = method.get_scores(subset.mask_type, metric)[:, is_selected]
    group_ids = method.get_sample_column(subset.mask_type, "group_id")[is_selected]
    estimate = estimate_mean(scores, group_ids)
    if estimate is None:
        return Number(None, decimals)
    return Number(estimate.mean, decimals, estimate.margin, estimate.seed_deviation)


def _average_set_metric(method: Method, metric: str, subset: SampleSubset) -> Number:
    """Average FID or KID over the seeds. Evaluation stores them for all samples and per bin, not per border rule."""
    values = []
    for run in method.list_scored_runs(subset.mask_type):
        summary = run.summaries[subset.mask_type]
        scores = summary.overall if subset.bin_index is None else summary.bins[subset.bin_index]
        value = scores[metric]
        if value is not None:
            values.append(value)
    mean = fmean(values) if values else None
    seed_deviation = stdev(values) if len(values) > 1 else None
    return Number(mean, METRICS[metric].digits, seed_deviation=seed_deviation)
