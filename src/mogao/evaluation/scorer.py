"""Computation of any selection of metrics. torch and the networks are loaded only if a metric needs them."""

import hashlib
from collections.abc import MutableMapping, Sequence
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, override

import diskcache
import numpy as np

from mogao.arrays import Array, Mask, Pixels
from mogao.evaluation.feature_distances import compute_frechet_distance, compute_kernel_distance
from mogao.evaluation.filters import Filters
from mogao.evaluation.metrics import METRICS, PIXEL_METRICS, MetricKind
from mogao.evaluation.pixel_metrics import compute_pixel_scores
from mogao.execution.devices import choose_device, is_gpu_possible
from mogao.params.results import ScoringParams
from mogao.storage.code_hashing import compute_code_version
from mogao.storage.hashing import hash_path
from mogao.storage.tables import Row

if TYPE_CHECKING:
    import torch

    from mogao.evaluation.perceptual import Inception, Lpips

KID_SCALE = 1000  # by which KID is reported

type Scores = dict[str, float | None]  # by metric name; None where a metric is undefined


class Scorer:
    """Scores batches of restored images, and aggregates the results.

    Args:
        metric_names: Keys of `METRICS`.
        params: The device and the weight files.
        cache_directory: Where the originals' Inception features are cached, or None to cache them in memory.
    """

    def __init__(self, metric_names: Sequence[str], params: ScoringParams, cache_directory: Path | None = None) -> None:
        self.metric_names = list(metric_names)
        self.params = params
        self.cache_directory = cache_directory
        self._uses_lpips = "lpips" in metric_names
        self._uses_inception = any(METRICS[name].kind is MetricKind.DISTRIBUTION for name in metric_names)
        self.uses_torch = self._uses_lpips or self._uses_inception or is_gpu_possible(params.device)

    @override
    def __reduce__(self) -> tuple[type, tuple[list[str], ScoringParams]]:
        """Omit the networks, which each worker loads, and the SQLite cache, which machines cannot share."""
        return Scorer, (self.metric_names, self.params)

    def __call__(self, restored: Pixels, originals: Pixels, masks: Mask) -> list[Row]:
        """Return a row per image: its scores by metric name and, for FID and KID, its "features".

        Args:
            restored: uint8 composites, (batch, height, width, 3), which equal the originals outside the masks.
            originals: uint8, of the same shape.
            masks: (batch, height, width).
        """
        pixel_metric_names = [name for name in self.metric_names if name in PIXEL_METRICS]
        rows: list[Row] = list(compute_pixel_scores(restored, originals, masks, pixel_metric_names, self._filters))
        for row, restored_image, original in zip(rows, restored, originals, strict=True):
            if self._uses_lpips:
                row["lpips"] = self._lpips(restored_image, original)
            if self._uses_inception:
                row["features"] = self._inception(restored_image), self._get_original_features(original)
        return rows

    def summarize_scores(self, rows: Sequence[Row]) -> Scores:
        """Return FID and KID of the rows as a set, and the mean of every other metric's defined values.

        For KID, each row needs a "tile_id" that is equal for rows with the same original.
        """
        return {name: _summarize_metric(name, rows) for name in self.metric_names}

    @property
    def network(self) -> str | None:
        """The name of the network behind FID and KID, or None if neither is selected."""
        return self._inception.name if self._uses_inception else None

    @cached_property
    def _device(self) -> torch.device:
        return choose_device(self.params.device, "evaluate.device (or --device)")

    @cached_property
    def _filters(self) -> Filters:
        if not is_gpu_possible(self.params.device) or self._device.type != "cuda":  # the first test needs no torch
            return Filters()
        from mogao.evaluation.gpu_filters import TorchFilters

        return TorchFilters(self._device)

    @cached_property
    def _lpips(self) -> Lpips:
        from mogao.evaluation.perceptual import Lpips

        return Lpips(self.params.vgg_weights, self._device)

    @cached_property
    def _inception(self) -> Inception:
        from mogao.evaluation.perceptual import Inception

        return Inception(self.params.inception_weights, self._device)

    @cached_property
    def _feature_cache(self) -> MutableMapping[str, Array]:
        return diskcache.Cache(self.cache_directory / "features") if self.cache_directory else {}

    @cached_property
    def _feature_version(self) -> str:
        weights_hash = hash_path(self.params.inception_weights, "evaluate.inception_weights", self.cache_directory)
        return f"{compute_code_version(__file__)} {weights_hash}"

    def _get_original_features(self, original: Pixels) -> Array:
        key = f"{self._feature_version} {original.shape} {hashlib.sha256(original.tobytes()).hexdigest()}"
        features = self._feature_cache.get(key)
        if features is None:
            features = self._inception(original)
            self._feature_cache[key] = features
        return features


def _summarize_metric(name: str, rows: Sequence[Row]) -> float | None:
    if METRICS[name].kind is not MetricKind.DISTRIBUTION:
        values = [row[name] for row in rows if row[name] is not None]
        return fmean(values) if values else None

    restored_features = np.stack([row["features"][0] for row in rows])
    original_features = np.stack([row["features"][1] for row in rows])
    if name == "fid":
        return compute_frechet_distance(restored_features, original_features)
    _, tile_indices = np.unique([row["tile_id"] for row in rows], return_inverse=True)
    distance = compute_kernel_distance(restored_features, original_features, tile_indices)
    return None if distance is None else KID_SCALE * distance
