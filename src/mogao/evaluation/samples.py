"""Pairing of test tiles with test masks. It depends only on their identities, so all runs get the same samples."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, override

import numpy as np

from mogao.arrays import Lines, Mask, Pixels
from mogao.dataset.shards.tile_dataset import TileDataset
from mogao.execution.seeds import derive_seed
from mogao.images.codec import decode_mask
from mogao.storage.tables import Row, TableReader, read_rows

MASK_HASH_LENGTH = 8  # hexadecimal digits in a sample's name


class Sample(NamedTuple):
    """A test tile with a test mask, as row indices into the shards and into the mask table."""

    bin_number: int
    tile_index: int
    mask_index: int


def pair_samples(tile_ids: list[str], mask_bins: list[int], max_per_bin: int) -> list[Sample]:
    """Return up to `max_per_bin` distinct samples per bin. Every tile gets one mask before any gets a second."""
    samples = []
    for bin_number in sorted(set(mask_bins)):
        mask_indices = [index for index, mask_bin in enumerate(mask_bins) if mask_bin == bin_number]
        tile_order = sorted(range(len(tile_ids)), key=lambda index: derive_seed("turn", bin_number, tile_ids[index]))
        for sample_index in range(min(max_per_bin, len(tile_order) * len(mask_indices))):
            round_index, position = divmod(sample_index, len(tile_order))
            tile_index = tile_order[position]
            mask_offset = derive_seed("mask", bin_number, tile_ids[tile_index])
            mask_index = mask_indices[(mask_offset + round_index) % len(mask_indices)]
            samples.append(Sample(bin_number, tile_index, mask_index))
    return samples


class SampleSet:
    """A collection's test tiles, paired with the masks of one type.

    Attributes:
        ordered_samples: Sorted by tile, so that consecutive samples can reuse a tile's cached data.
        metadata: By sample, the columns of its tile and its mask without their images, and its name under "sample".
    """

    def __init__(self, shards_directory: Path, mask_table: Path, max_per_bin: int) -> None:
        self._tiles = TileDataset(shards_directory, "test")
        self._masks = TableReader([mask_table], ["png"])
        tile_rows = self._tiles.records
        mask_rows = []
        mask_hashes = []
        for row in read_rows(mask_table):
            mask_hashes.append(hashlib.sha256(row.pop("png")).hexdigest()[:MASK_HASH_LENGTH])
            mask_rows.append(row)

        tile_ids = [row["tile_id"] for row in tile_rows]
        self._samples = pair_samples(tile_ids, [row["bin"] for row in mask_rows], max_per_bin)
        self.ordered_samples = sorted(self._samples, key=lambda sample: sample.tile_index)
        self.metadata: dict[Sample, Row] = {}
        for sample in self._samples:
            # The name includes the mask's hash, so that an external prediction is never scored with another mask.
            name = f"{tile_ids[sample.tile_index]}_{mask_hashes[sample.mask_index]}"
            self.metadata[sample] = tile_rows[sample.tile_index] | mask_rows[sample.mask_index] | {"sample": name}

    @override
    def __getstate__(self) -> dict[str, object]:
        """Send workers only what `load_batch` needs."""
        return {"_tiles": self._tiles, "_masks": self._masks}

    def get_name(self, sample: Sample) -> str:
        """Return the sample's name, which is also the stem of its exported files."""
        return self.metadata[sample]["sample"]

    def load_batch(self, samples: Sequence[Sample]) -> tuple[Pixels, Mask, Lines]:
        """Return the originals, the masks and the stored lines, each stacked along a new first axis."""
        originals, lines = zip(*(self._tiles[sample.tile_index] for sample in samples), strict=True)
        masks = [decode_mask(self._masks[sample.mask_index]["png"]) for sample in samples]
        return np.stack(originals), np.stack(masks), np.stack(lines)

    def select_examples(self, count: int) -> list[Sample]:
        """Return up to `count` samples, cycling through the bins and preferring unused tiles, regardless of scores."""
        candidates_by_bin: dict[int, list[Sample]] = defaultdict(list)
        for sample in self._samples:
            candidates_by_bin[sample.bin_number].append(sample)

        examples: list[Sample] = []
        use_counts: Counter[int] = Counter()
        while len(examples) < min(count, len(self._samples)):
            for candidates in candidates_by_bin.values():
                if not candidates:
                    continue
                example = min(candidates, key=lambda candidate: use_counts[candidate.tile_index])
                candidates.remove(example)
                examples.append(example)
                use_counts[example.tile_index] += 1
        return examples[:count]
