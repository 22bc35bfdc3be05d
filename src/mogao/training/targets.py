"""A model's extra loss targets, such as edges, as a callable that can be sent to the data loader's workers."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Any, override

import diskcache

from mogao.arrays import TILE_SIZE, Array, Pixels
from mogao.registry import MODELS
from mogao.storage.code_hashing import compute_code_version


class TargetBuilder:
    """Calls the `targets` hook of a model's recipe, and caches costly results in `cache_directory`."""

    def __init__(self, model: str, cache_directory: Path | None) -> None:
        self._model = model
        self._cache_directory = cache_directory

    @override
    def __reduce__(self) -> tuple[type, tuple[str, Path | None]]:
        return TargetBuilder, (self._model, self._cache_directory)  # each worker loads the recipe again

    @cached_property
    def _recipe_class(self) -> Any:
        return MODELS.load(self._model)

    @cached_property
    def _cache(self) -> diskcache.Cache:
        assert self._cache_directory
        return diskcache.Cache(self._cache_directory / "targets")

    @cached_property
    def _code_version(self) -> str:
        return compute_code_version(MODELS.get_file(self._model))

    def __call__(self, image: Pixels) -> dict[str, Array]:
        """Return the (height, width, channels) uint8 targets of one intact crop, by name."""
        is_whole_tile = len(image) == TILE_SIZE  # a smaller random crop is rarely drawn twice
        if not (self._cache_directory and self._recipe_class.HAS_COSTLY_TARGETS and is_whole_tile):
            return self._recipe_class.targets(image)
        key = f"{self._code_version} {hashlib.sha256(image.tobytes()).hexdigest()}"
        targets = self._cache.get(key)
        if targets is None:
            targets = self._recipe_class.targets(image)
            self._cache[key] = targets
        return targets
