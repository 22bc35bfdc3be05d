"""Sampling of test masks for a given bin, and of training masks, from a mask function or from files."""

import inspect
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import Protocol, override

import numpy as np
from numpy.typing import ArrayLike

from mogao.arrays import TILE_SIZE, Mask
from mogao.errors import MogaoError
from mogao.execution.seeds import create_rng
from mogao.masks.bins import BINS, find_bin, format_bin, get_bin_edges
from mogao.masks.file_masks import MaskFiles
from mogao.params.masks import MaskParams
from mogao.registry import MASK_TYPES

BORDER_MARGIN = 25  # px that half of the masks leave clear, if the mask function takes `margin`
MASK_FUNCTION_ARGUMENTS = ("rng", "share", "margin", "held_out")
MAX_ATTEMPTS = 3000  # to draw one mask in the requested bin
PROBES_PER_BIN = 40  # masks drawn to detect the bins of a function that declares none
MIN_PROBE_HITS = 3  # for a bin to count as supported


class MaskType(Protocol):
    """A source of tile-sized masks, whose test masks are fixed and disjoint from its training masks."""

    def count_test_masks(self, max_per_bin: int) -> dict[int, int]:
        """Return how many test masks each supported bin has, up to `max_per_bin`."""

    def get_test_mask(self, bin_number: int, index: int) -> Mask:
        """Return the bin's test mask at `index`, which is the same on every call."""

    def sample_training_mask(self, rng: np.random.Generator) -> Mask:
        """Return a random training mask, with every supported bin equally likely."""


class MaskFunction(MaskType):
    """A mask type defined by a function, which receives those of `MASK_FUNCTION_ARGUMENTS` that it declares."""

    def __init__(self, name: str, params: MaskParams) -> None:
        self.name = name
        self.seed = params.seed
        bins = params.bins or MASK_TYPES.read_constant(name, "BINS") or self._detect_bins()
        if not isinstance(bins, list | tuple) or any(bin_number not in BINS for bin_number in bins):
            raise MogaoError(f"The mask function {name} has BINS = {bins!r}. List bins from 1 to 6, as in (1, 2).")
        self.bins = sorted(set(bins))

    @override
    def __getstate__(self) -> dict[str, object]:
        """Omit the function, which cannot be pickled if it comes from a script. Each worker loads it again."""
        return {"name": self.name, "seed": self.seed, "bins": self.bins}

    @override
    def count_test_masks(self, max_per_bin: int) -> dict[int, int]:
        return dict.fromkeys(self.bins, max_per_bin)

    @override
    def get_test_mask(self, bin_number: int, index: int) -> Mask:
        rng = create_rng("test mask", self.seed, bin_number, index)
        margin = BORDER_MARGIN if index % 2 == 0 else 0
        return self._sample_in_bin(bin_number, rng, margin, held_out=True)

    @override
    def sample_training_mask(self, rng: np.random.Generator) -> Mask:
        bin_number = self.bins[rng.integers(len(self.bins))]
        margin = BORDER_MARGIN if rng.integers(2) else 0
        return self._sample_in_bin(bin_number, rng, margin, held_out=False)

    @cached_property
    def _function(self) -> Callable[..., ArrayLike]:
        return MASK_TYPES.load(self.name)

    @cached_property
    def _argument_names(self) -> list[str]:
        parameters = inspect.signature(self._function).parameters
        for name, parameter in parameters.items():
            is_required = parameter.default is parameter.empty and name not in {"args", "kwargs"}
            if is_required and name not in MASK_FUNCTION_ARGUMENTS:
                raise MogaoError(
                    f"The mask function {self.name} requires the argument {name!r}. "
                    f"The available arguments are {', '.join(MASK_FUNCTION_ARGUMENTS)}."
                )
        return [name for name in MASK_FUNCTION_ARGUMENTS if name in parameters]

    def _call_function(self, bin_number: int, rng: np.random.Generator, margin: int, held_out: bool) -> Mask:
        """Request a mask ratio inside the bin. The function may miss it."""
        mask_ratio = rng.uniform(*get_bin_edges(bin_number))
        arguments = {"rng": rng, "share": mask_ratio, "margin": margin, "held_out": held_out}
        mask = np.asarray(self._function(**{name: arguments[name] for name in self._argument_names}))
        if mask.shape != (TILE_SIZE, TILE_SIZE):
            raise MogaoError(
                f"The mask function {self.name} must return a {TILE_SIZE}×{TILE_SIZE} array, not {mask.shape}."
            )
        return mask if mask.dtype == bool else mask > mask.max() / 2

    def _detect_bins(self) -> list[int]:
        rng = create_rng("probe")
        masks = (self._call_function(bin_number, rng, margin=0, held_out=True) for bin_number in BINS * PROBES_PER_BIN)
        hit_counts = Counter(map(find_bin, masks))
        bins = [bin_number for bin_number in BINS if hit_counts[bin_number] >= MIN_PROBE_HITS]
        if not bins:
            raise MogaoError(
                f"The mask function {self.name} returns no mask ratio from 1 to 60 %. True must be the hole."
            )
        return bins

    def _sample_in_bin(self, bin_number: int, rng: np.random.Generator, margin: int, held_out: bool) -> Mask:
        for _ in range(MAX_ATTEMPTS):
            mask = self._call_function(bin_number, rng, margin, held_out)
            if find_bin(mask) == bin_number:
                return mask
        raise MogaoError(
            f"The mask function {self.name} returned no mask in bin {bin_number}, {format_bin(bin_number)}, "
            f"in {MAX_ATTEMPTS} attempts. Change its `bins`."
        )


def open_mask_type(name: str, params: MaskParams) -> MaskType:
    """Create the mask type of the entry `masks.<name>`. Without files or a function, `name` is the function."""
    if params.files:
        return MaskFiles(name, params)
    return MaskFunction(params.function or name, params)


class MaskMixture:
    """A weighted mixture of mask types, for training.

    Args:
        weights: Relative probabilities by mask type.
        entries: The params section `masks`. A type that is found by its name needs no entry.
    """

    def __init__(self, weights: dict[str, float], entries: dict[str, MaskParams]) -> None:
        names = [name for name in sorted(weights) if weights[name]]
        self._mask_types = [open_mask_type(name, entries.get(name, MaskParams())) for name in names]
        self._probabilities = np.array([weights[name] for name in names]) / sum(weights.values())

    def sample_mask(self, rng: np.random.Generator) -> Mask:
        """Return a tile-sized training mask of a randomly chosen type."""
        index = rng.choice(len(self._mask_types), p=self._probabilities)
        return self._mask_types[index].sample_training_mask(rng)
