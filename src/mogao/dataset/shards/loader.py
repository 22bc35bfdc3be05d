"""Training batches. Each depends only on the seed and its step, so any worker can build any of them."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mogao.arrays import TILE_SIZE, Array, Mask, Pixels
from mogao.dataset.shards.tile_dataset import TileDataset
from mogao.execution.seeds import create_rng
from mogao.lines.conditioning import Conditioning, ConditioningBuilder
from mogao.masks.sampling import MaskMixture

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # otherwise the import checks online for a newer version
import albumentations

MIN_MASK_RATIO, MAX_MASK_RATIO = 0.01, 0.8  # of a crop
MASK_CROP_ATTEMPTS = 30
DECODER_THREAD_COUNT = 2  # PNG decoding releases the GIL

type Sample = dict[str, Array]  # albumentations' arguments: "image", and the stored lines as "mask"


class Batch(NamedTuple):
    """A training batch in host memory.

    Attributes:
        images: The intact (batch, crop_size, crop_size, 3) uint8 crops.
        masks: (batch, crop_size, crop_size), True in the hole.
        conditioning: The inputs that the run's model and track allow.
        targets: The model's extra (batch, height, width, channels) uint8 loss targets.
    """

    images: Pixels
    masks: Mask
    conditioning: Conditioning[Array]
    targets: dict[str, Array]


class TrainingBatches:
    """An endless sequence of batches, indexed by step.

    Args:
        tiles: Each epoch reads every tile once, in a new order.
        mask_mixture: The source of the masks.
        conditioning_builder: Builds each batch's conditioning.
        build_targets: Derives the model's extra loss targets from one crop.
        batch_size: The number of samples in a step, over all processes.
        crop_size: The side of the random crops, in px.
        seed: The run's seed.
        batch_indices: The positions within each batch that this process builds. All of them by default.
        sketch_probability: The probability that a sample of a blind run gets oracle lines.
    """

    def __init__(
        self,
        tiles: TileDataset,
        mask_mixture: MaskMixture,
        conditioning_builder: ConditioningBuilder,
        build_targets: Callable[[Pixels], dict[str, Array]] | None = None,
        *,
        batch_size: int,
        crop_size: int,
        seed: int,
        batch_indices: range | None = None,
        sketch_probability: float = 0,
    ) -> None:
        self.conditioning_builder = conditioning_builder
        self._tiles = tiles
        self._mask_mixture = mask_mixture
        self._build_targets = build_targets
        self._batch_size = batch_size
        self._crop_size = crop_size
        self._seed = seed
        self._batch_indices = batch_indices or range(batch_size)
        self._sketch_probability = sketch_probability
        self._augmentation = albumentations.Compose(
            [albumentations.RandomCrop(crop_size, crop_size), albumentations.HorizontalFlip()]
        )

    def __getitem__(self, step: int) -> Batch:
        sample_indices = [step * self._batch_size + index for index in self._batch_indices]
        # The pool decodes the tiles while this thread draws the masks.
        tiles = _get_decoder_pool(os.getpid()).map(self._read_tile, sample_indices)
        rngs = [create_rng("sample", self._seed, index) for index in sample_indices]
        masks = np.stack([self._crop_mask(self._mask_mixture.sample_mask(rng), rng) for rng in rngs])
        samples = [self._augment_tile(tile, rng) for tile, rng in zip(tiles, rngs, strict=True)]
        images = np.stack([sample["image"] for sample in samples])
        return Batch(images, masks, self._build_conditioning(images, masks, samples, rngs), self._stack_targets(images))

    def _read_tile(self, sample_index: int) -> Sample:
        epoch, position = divmod(sample_index, len(self._tiles))
        tile_index = int(_shuffle_indices(self._seed, epoch, len(self._tiles))[position])
        tile = {"image": self._tiles.read_image(tile_index)}
        if self.conditioning_builder.uses_stored_lines:
            tile["mask"] = self._tiles.read_lines(tile_index)  # as a "mask", the lines get the image's crop and flip
        return tile

    def _augment_tile(self, tile: Sample, rng: np.random.Generator) -> Sample:
        self._augmentation.set_random_seed(int(rng.integers(2**32)))
        return self._augmentation(**tile)

    def _crop_mask(self, mask: Mask, rng: np.random.Generator) -> Mask:
        """Return a random crop with both hole and context, if one is found. Resizing would change the holes' scale."""
        for top, left in rng.integers(TILE_SIZE - self._crop_size + 1, size=(MASK_CROP_ATTEMPTS, 2)):
            crop = mask[top : top + self._crop_size, left : left + self._crop_size]
            if MIN_MASK_RATIO < np.count_nonzero(crop) / crop.size < MAX_MASK_RATIO:
                break
        return crop

    def _build_conditioning(
        self, images: Pixels, masks: Mask, samples: list[Sample], rngs: list[np.random.Generator]
    ) -> Conditioning[Array]:
        builder = self.conditioning_builder
        stored_lines = np.stack([sample["mask"] for sample in samples]) if builder.uses_stored_lines else None
        conditioning = builder(images, masks, stored_lines)
        if builder.track == "blind":
            for index, rng in enumerate(rngs):
                if rng.random() < self._sketch_probability:
                    conditioning.lines[index] = builder.extract_oracle_lines(images[index, None])[0]
        return conditioning

    def _stack_targets(self, images: Pixels) -> dict[str, Array]:
        if self._build_targets is None:
            return {}
        sample_targets = [self._build_targets(image) for image in images]
        return {name: np.stack([targets[name] for targets in sample_targets]) for name in sample_targets[0]}


@lru_cache(maxsize=1)
def _get_decoder_pool(_process_id: int) -> ThreadPoolExecutor:
    """Return this process's pool. The id is the cache key, because threads do not survive a fork."""
    return ThreadPoolExecutor(DECODER_THREAD_COUNT)


@lru_cache(maxsize=2)  # a batch can span two epochs
def _shuffle_indices(seed: int, epoch: int, tile_count: int) -> Array:
    return create_rng("epoch", seed, epoch).permutation(tile_count)
