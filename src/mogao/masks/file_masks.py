"""A mask type that is read from a directory of mask images, or from annotations."""

import hashlib
from pathlib import Path

import cv2
import numpy as np

from mogao.arrays import TILE_SIZE, Mask
from mogao.errors import MogaoError
from mogao.execution.console import log_message
from mogao.execution.parallel import parallel_map
from mogao.execution.seeds import derive_seed
from mogao.images.drawings import MaskFile, read_mask
from mogao.images.listing import list_images
from mogao.images.mask_polarity import MaskCoverage, MaskUsage, detect_inverted_masks
from mogao.masks.annotations import read_annotation_masks
from mogao.masks.bins import BINS, find_bin
from mogao.params.masks import MaskParams

SPLIT_BUCKET_COUNT = 1000  # the resolution of `train_share`

type PackedMask = bytes  # a tile at one bit per pixel, which is small and hashable


class MaskFiles:
    """A `MaskType` held in memory.

    The hash of a mask's content assigns it to training or testing, so adding files never reassigns an existing mask.
    """

    def __init__(self, name: str, params: MaskParams) -> None:
        self.name = name
        masks = _read_masks(name, params)
        sort_keys = {mask: derive_seed(params.seed, hashlib.sha256(mask).hexdigest()) for mask in masks}

        self._test_masks: dict[int, list[PackedMask]] = {}  # by bin number
        self._training_masks: dict[int, list[PackedMask]] = {}
        unbinned_count = 0
        for mask in sorted(sort_keys, key=sort_keys.__getitem__):
            bin_number = find_bin(_unpack_mask(mask))
            if bin_number is None or bin_number not in (params.bins or BINS):
                unbinned_count += 1
            elif sort_keys[mask] % SPLIT_BUCKET_COUNT < params.train_share * SPLIT_BUCKET_COUNT:
                self._training_masks.setdefault(bin_number, []).append(mask)
            else:
                self._test_masks.setdefault(bin_number, []).append(mask)

        if not self._test_masks:
            raise MogaoError(
                f"masks.{name}: of {len(masks)} masks in {params.files}, no test mask has a mask ratio from 1 to 60 %."
            )
        skipped_counts = {"duplicates": len(masks) - len(sort_keys), "outside the bins": unbinned_count}
        for reason, count in skipped_counts.items():
            if count:
                log_message(f"{name}: skipped {count} of {len(masks)} masks ({reason})")

    def count_test_masks(self, max_per_bin: int) -> dict[int, int]:
        """Return how many test masks each non-empty bin has, up to `max_per_bin`."""
        return {bin_number: min(max_per_bin, len(masks)) for bin_number, masks in sorted(self._test_masks.items())}

    def get_test_mask(self, bin_number: int, index: int) -> Mask:
        """Return the bin's test mask at `index`, in an order that depends on the seed."""
        return _unpack_mask(self._test_masks[bin_number][index])

    def sample_training_mask(self, rng: np.random.Generator) -> Mask:
        """Return a random training mask, with every non-empty bin equally likely."""
        if not self._training_masks:
            raise MogaoError(f"The mask type {self.name} has no training masks. Raise masks.{self.name}.train_share.")
        bins = sorted(self._training_masks)
        masks = self._training_masks[bins[rng.integers(len(bins))]]
        return _unpack_mask(masks[rng.integers(len(masks))])


def _read_masks(name: str, params: MaskParams) -> list[PackedMask]:
    if params.annotations:
        return [_pack_mask(_resize_to_tile(mask)) for mask in read_annotation_masks(params.annotations, params.labels)]

    assert params.folder
    results = list(parallel_map(_read_mask_file, list_images(params.folder), "Reading masks"))
    inverted_flags = detect_inverted_masks(
        [coverage for _, coverage in results],
        MaskUsage.MASK_TYPE,
        holes=params.holes,
        path=params.folder,
        setting=f"masks.{name}.holes (or --holes)",
    )
    return [
        _pack_mask(~_unpack_mask(white)) if is_inverted else white
        for (white, _), is_inverted in zip(results, inverted_flags, strict=True)
    ]


def _read_mask_file(path: Path) -> tuple[PackedMask, MaskCoverage]:
    white, is_stencil = read_mask(path)
    resized = MaskFile(_resize_to_tile(white), is_stencil)
    return _pack_mask(resized.white), resized.measure_coverage()


def _resize_to_tile(mask: Mask) -> Mask:
    """Resize by nearest neighbour, which preserves the mask ratio. Smoother interpolation would widen thin holes."""
    return cv2.resize(mask.view(np.uint8), (TILE_SIZE, TILE_SIZE), interpolation=cv2.INTER_NEAREST_EXACT).view(bool)


def _pack_mask(mask: Mask) -> PackedMask:
    return np.packbits(mask).tobytes()


def _unpack_mask(packed: PackedMask) -> Mask:
    return np.unpackbits(np.frombuffer(packed, np.uint8)).reshape(TILE_SIZE, TILE_SIZE).view(bool)
