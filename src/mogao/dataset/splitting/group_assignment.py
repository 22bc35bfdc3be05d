"""Assigning whole groups to the splits, so that each collection's splits come near their target sizes."""

from collections import Counter
from collections.abc import Iterable

from mogao.errors import MogaoError
from mogao.execution.seeds import derive_seed
from mogao.params.splits import SPLITS, Split, SplitParams

type GroupSizes = dict[str, Counter[str]]  # tile counts by group id, then by collection

# Of a target that is given as a fraction. Meeting it exactly would move small groups whenever an image is added.
SUFFICIENT_TARGET_FRACTION = 0.93
# The largest group that each pass may add, as a fraction of the target. Small groups make a split more diverse.
MAX_GROUP_FRACTIONS = (0.5, 1)


def assign_groups(
    sizes: GroupSizes, fixed_splits: dict[str, Split], open_collections: list[str], params: SplitParams
) -> dict[str, Split]:
    """Return a split for every group.

    Every group has a seeded position in one queue. Test takes groups from its front and validation from its back, so
    a new image can move only the few groups near the two boundaries.

    Args:
        sizes: The tile counts of every group that has tiles.
        fixed_splits: The groups whose split is already decided.
        open_collections: The collections whose splits must reach the sizes in `params`.
        params: The sizes of test and validation, and the seed.

    Raises:
        MogaoError: An open collection is too small for three splits of these sizes.
    """
    tile_counts = {collection: _count_tiles(sizes.values(), collection) for collection in open_collections}
    for collection, tile_count in tile_counts.items():
        _check_collection_size(collection, tile_count, sizes, params)

    splits = dict(fixed_splits)
    queue = sorted(sizes.keys() - fixed_splits, key=lambda group_id: derive_seed("split", params.seed, group_id))
    requested_sizes: dict[Split, float] = {"test": params.test, "validation": params.validation}
    for split, requested_size in requested_sizes.items():
        builder = _SplitBuilder(split, requested_size, tile_counts, sizes, fixed_splits)
        selected_ids = builder.select_groups([group_id for group_id in queue if group_id not in splits])
        splits |= dict.fromkeys(selected_ids, split)
    splits |= {group_id: "train" for group_id in queue if group_id not in splits}

    for collection in open_collections:
        _check_no_empty_split(collection, sizes, splits)
    return splits


class _SplitBuilder:
    """Greedily fills one held-out split. Its counts are in tiles, by collection."""

    def __init__(
        self,
        split: Split,
        requested_size: float,
        tile_counts: dict[str, int],
        sizes: GroupSizes,
        fixed_splits: dict[str, Split],
    ) -> None:
        self._sizes = sizes
        self._is_test = split == "test"
        self._reserved_group_count = 2 if self._is_test else 1  # one for each split that is filled later
        self._targets = {name: _compute_target(requested_size, count) for name, count in tile_counts.items()}
        sufficient_fraction = SUFFICIENT_TARGET_FRACTION if requested_size < 1 else 1
        self._sufficient_counts = {name: target * sufficient_fraction for name, target in self._targets.items()}
        fixed_sizes = [sizes[group_id] for group_id in fixed_splits if fixed_splits[group_id] == split]
        self._counts = sum(fixed_sizes, Counter[str]())
        self._selected_ids: set[str] = set()

    def select_groups(self, queue: list[str]) -> set[str]:
        """Return the groups for this split, from the `queue` of unassigned groups."""
        free_group_counts = Counter(collection for group_id in queue for collection in self._sizes[group_id])
        for max_group_fraction in MAX_GROUP_FRACTIONS:
            for group_id in queue if self._is_test else reversed(queue):
                if group_id in self._selected_ids:
                    continue
                size = self._sizes[group_id]
                if self._needs_group(size, free_group_counts) and self._has_capacity(size, max_group_fraction):
                    self._add_group(group_id)
                    free_group_counts.subtract(size.keys())
        for collection in self._targets:
            self._add_oversized_group(collection, queue)
        return self._selected_ids

    def _needs_group(self, size: Counter[str], free_group_counts: Counter[str]) -> bool:
        return any(
            self._counts[collection] < self._sufficient_counts[collection]
            and free_group_counts[collection] > self._reserved_group_count
            for collection in size
        )

    def _has_capacity(self, size: Counter[str], max_group_fraction: float) -> bool:
        for collection, tile_count in size.items():
            target = self._targets[collection]
            if tile_count > max_group_fraction * target or self._counts[collection] + tile_count > target:
                return False
        return True

    def _add_oversized_group(self, collection: str, queue: list[str]) -> None:
        """Add the collection's smallest free group, if the split is empty or its size comes nearer to the target."""
        free_sizes = {
            group_id: self._sizes[group_id][collection]
            for group_id in queue
            if group_id not in self._selected_ids and self._sizes[group_id][collection]
        }
        if not free_sizes:
            return
        smallest_id = min(free_sizes, key=lambda group_id: free_sizes[group_id])
        deficit = self._sufficient_counts[collection] - self._counts[collection]
        reduces_error = free_sizes[smallest_id] < 2 * deficit
        has_spare_group = len(free_sizes) > self._reserved_group_count
        if self._counts[collection] == 0 or (reduces_error and has_spare_group):
            self._add_group(smallest_id)

    def _add_group(self, group_id: str) -> None:
        self._selected_ids.add(group_id)
        self._counts += self._sizes[group_id]


def _count_tiles(group_sizes: Iterable[Counter[str]], collection: str) -> int:
    return sum(size[collection] for size in group_sizes)


def _compute_target(requested_size: float, tile_count: int) -> int:
    """Return a split's size in tiles. A `requested_size` below 1 is a fraction of `tile_count`."""
    if requested_size < 1:
        return max(1, round(requested_size * tile_count))
    return int(requested_size)


def _check_collection_size(collection: str, tile_count: int, sizes: GroupSizes, params: SplitParams) -> None:
    group_count = len([size for size in sizes.values() if size[collection]])
    if group_count < len(SPLITS):
        raise MogaoError(
            f"Collection {collection} has {group_count} group(s) of images with usable tiles, but the splits need at "
            f"least {len(SPLITS)}. Add images; data/catalog/{collection}/dropped.jsonl lists the dropped files."
        )
    if _compute_target(params.test, tile_count) + _compute_target(params.validation, tile_count) >= tile_count:
        raise MogaoError(
            f"Collection {collection} has only {tile_count} tiles, which leaves none for training: "
            f"lower split.test={params.test} or split.validation={params.validation}."
        )


def _check_no_empty_split(collection: str, sizes: GroupSizes, splits: dict[str, Split]) -> None:
    filled_splits = {splits[group_id] for group_id, size in sizes.items() if size[collection]}
    for split in SPLITS:
        if split not in filled_splits:
            raise MogaoError(
                f"Collection {collection} has no group left for the {split} split. "
                "Add images, or lower split.test or split.validation."
            )
