"""Deciding every image's group, split and tiles. Each step returns a new value and leaves its arguments unchanged."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from mogao.curation.decisions import Decisions, shorten_image_id
from mogao.curation.releases import ReleaseEntry
from mogao.dataset.records import CatalogImage, Match
from mogao.dataset.splitting.copy_removal import drop_copies
from mogao.dataset.splitting.group_assignment import GroupSizes, assign_groups
from mogao.dataset.splitting.groups import Link, find_connected_components, list_image_links
from mogao.dataset.splitting.release_constraints import (
    ReleaseConstraints,
    apply_release_constraints,
    derive_release_constraints,
)
from mogao.dataset.splitting.tile_selection import CollectionSelections
from mogao.params.splits import Split, SplitParams


@dataclass(frozen=True)
class SplitPlan:
    """The result of the split stage, before it is written."""

    selections: dict[str, CollectionSelections]  # by collection
    group_ids: dict[str, str]  # by image id
    splits: dict[str, Split]  # by image id; a new image is missing if it is excluded or its group has no tiles


def plan_splits(
    selections: dict[str, CollectionSelections],
    matches: list[Match],
    decisions: Decisions,
    release: list[ReleaseEntry],
    params: SplitParams,
) -> SplitPlan:
    """Group the images of all collections, drop copies and leaks from `selections`, and assign the groups."""
    images = [selection.image for collection in selections.values() for selection in collection.values()]
    links = list_image_links(images, matches, decisions)
    constraints = derive_release_constraints([image.picture_id for image in images], links, release)
    group_ids = _compute_group_ids(images, links, constraints)
    final_selections = {
        collection: _filter_selections(collection, collection_selections, matches, decisions, constraints)
        for collection, collection_selections in selections.items()
    }
    splits = _assign_image_splits(final_selections, group_ids, constraints, params)
    released_group_ids = {entry.picture_id: entry.group_id for entry in release if entry.has_held_out_tiles}
    return SplitPlan(final_selections, group_ids | released_group_ids, splits)


def _compute_group_ids(
    images: list[CatalogImage], links: list[Link], constraints: ReleaseConstraints
) -> dict[str, str]:
    """Return the group id by image id. An excluded image is a group by itself, and links no others."""
    areas = {image.picture_id: image.width * image.height for image in images}
    group_ids = {picture_id: shorten_image_id(picture_id) for picture_id in constraints.exclusions}
    for member_ids in find_connected_components(areas.keys() - constraints.exclusions, links):
        # A group is named after its largest image, so that a smaller copy or crop does not rename it.
        largest_id = max(member_ids, key=lambda picture_id: areas[picture_id])
        group_ids |= dict.fromkeys(member_ids, shorten_image_id(largest_id))
    return group_ids


def _filter_selections(
    collection: str,
    selections: CollectionSelections,
    matches: list[Match],
    decisions: Decisions,
    constraints: ReleaseConstraints,
) -> CollectionSelections:
    constrained_selections = apply_release_constraints(collection, selections, constraints, decisions)
    held_out_ids = {entry.picture_id for entry in constraints.held_out_entries.get(collection, [])}
    return drop_copies(constrained_selections, matches, decisions, protected_ids=held_out_ids)


def _assign_image_splits(
    selections: dict[str, CollectionSelections],
    group_ids: dict[str, str],
    constraints: ReleaseConstraints,
    params: SplitParams,
) -> dict[str, Split]:
    sizes = _count_group_tiles(selections, group_ids)
    fixed_splits = _find_fixed_splits(sizes, group_ids, constraints)
    open_collections = [collection for collection in selections if collection not in constraints.held_out_entries]
    group_splits = assign_groups(sizes, fixed_splits, open_collections, params)
    splits = {picture_id: group_splits[group_id] for picture_id, group_id in group_ids.items() if group_id in sizes}
    return splits | constraints.splits


def _count_group_tiles(selections: dict[str, CollectionSelections], group_ids: dict[str, str]) -> GroupSizes:
    sizes: GroupSizes = defaultdict(Counter)
    for collection, collection_selections in selections.items():
        for picture_id, selection in collection_selections.items():
            if tile_count := len(selection.corners):
                sizes[group_ids[picture_id]][collection] += tile_count
    return dict(sizes)


def _find_fixed_splits(
    sizes: GroupSizes, group_ids: dict[str, str], constraints: ReleaseConstraints
) -> dict[str, Split]:
    """Return the splits that the release decides, by group id. A new group in a released collection is for training."""
    fixed_splits: dict[str, Split] = {}
    for group_id, size in sizes.items():
        if any(collection in constraints.held_out_entries for collection in size):
            fixed_splits[group_id] = "train"
    for picture_id, split in constraints.splits.items():
        if group_ids[picture_id] in sizes:
            fixed_splits[group_ids[picture_id]] = split
    return fixed_splits
