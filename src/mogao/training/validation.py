"""A fixed set of validation samples, whose PSNR selects the weights that a run stores."""

from itertools import batched
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from mogao.arrays import Mask, Pixels
from mogao.dataset.shards.loader import Batch
from mogao.dataset.shards.tile_dataset import TileDataset
from mogao.evaluation.pixel_metrics import compute_psnr
from mogao.execution.seeds import create_rng, derive_seed
from mogao.lines.conditioning import ConditioningBuilder
from mogao.masks.sampling import MaskMixture
from mogao.networks.recipe import BaseGenerator
from mogao.runs.inference import run_generator

BATCH_SIZE = 8
GRID_SAMPLE_COUNT = 4


class ValidationResult(NamedTuple):
    """The result of one validation.

    Attributes:
        psnr: The mean over the samples, in dB.
        sample_grid: The first samples side by side, in three rows: intact, damaged and restored.
    """

    psnr: float
    sample_grid: Pixels


class ValidationSet:
    """Up to `sample_count` whole tiles. The selection and the masks depend on the tile ids, not on the run's seed."""

    def __init__(
        self,
        tiles: TileDataset,
        mask_mixture: MaskMixture,
        conditioning_builder: ConditioningBuilder,
        sample_count: int,
    ) -> None:
        tile_ids = [record["tile_id"] for record in tiles.records]
        shuffled_indices = sorted(range(len(tile_ids)), key=lambda index: derive_seed("validation", tile_ids[index]))
        self._batches = []
        for indices in batched(shuffled_indices[:sample_count], BATCH_SIZE, strict=False):
            images = np.stack([tiles.read_image(index) for index in indices])
            stored_lines = np.stack([tiles.read_lines(index) for index in indices])
            masks = np.stack([mask_mixture.sample_mask(create_rng("validation", tile_ids[index])) for index in indices])
            self._batches.append(Batch(images, masks, conditioning_builder(images, masks, stored_lines), targets={}))

    def evaluate_generator(self, generator: BaseGenerator[Any]) -> ValidationResult:
        """Inpaint every sample with `generator`, which must be in evaluation mode."""
        scores: list[float] = []
        grids = []
        for batch in self._batches:
            predictions = run_generator(generator, batch.images, batch.masks, batch.conditioning)
            restored = np.where(batch.masks[..., None], predictions, batch.images)
            scores += map(compute_psnr, restored, batch.images, strict=True)
            grids.append(_build_sample_grid(batch.images, batch.masks, restored))
        return ValidationResult(fmean(scores), grids[0])


def _build_sample_grid(images: Pixels, masks: Mask, restored: Pixels) -> Pixels:
    damaged = np.where(masks[..., None], np.uint8(255), images)
    return np.vstack([np.hstack(list(row[:GRID_SAMPLE_COUNT])) for row in (images, damaged, restored)])
