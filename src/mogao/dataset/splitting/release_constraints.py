"""Enforcing the active release: released images keep their splits, and held-out tiles neither change nor leak."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from mogao.curation.decisions import Decisions, shorten_image_id
from mogao.curation.releases import ReleaseEntry
from mogao.dataset.splitting.groups import Link, find_connected_components
from mogao.dataset.splitting.tile_selection import CollectionSelections, TileSelection
from mogao.errors import MogaoError
from mogao.params.splits import Split

# Drop reasons, as they are stored.
BRIDGES_SPLITS = "bridges two released splits"
LINKED_AFTER_RELEASE = "was linked to a held-out picture after the release"
HELD_OUT_GROUP = "its group's held-out tiles are frozen"


@dataclass(frozen=True)
class ReleaseConstraints:
    """What a release requires of the current images."""

    splits: dict[str, Split]  # by id, of released images and of new images that are linked to them
    exclusions: dict[str, str]  # by id, the drop reason of each image that would leak held-out tiles
    held_out_entries: dict[str, list[ReleaseEntry]]  # has a key for each collection in the release


def derive_release_constraints(
    picture_ids: Iterable[str], links: list[Link], release: list[ReleaseEntry]
) -> ReleaseConstraints:
    """Return the constraints on the images of all collections. An empty `release` gives none."""
    current_ids = set(picture_ids)
    released_splits = {entry.picture_id: entry.split for entry in release if entry.picture_id in current_ids}
    leaking_ids = _find_leaking_training_images(released_splits, links)
    linked_splits = _find_linked_splits(released_splits, leaking_ids, links)

    splits = dict(released_splits)
    exclusions = dict.fromkeys(leaking_ids, LINKED_AFTER_RELEASE)
    for new_ids in find_connected_components(current_ids - released_splits.keys(), links):
        component_splits = {split for picture_id in new_ids for split in linked_splits.get(picture_id, ())}
        if len(component_splits) > 1:
            exclusions |= dict.fromkeys(new_ids, BRIDGES_SPLITS)
        elif component_splits:
            splits |= dict.fromkeys(new_ids, component_splits.pop())
    return ReleaseConstraints(splits, exclusions, _group_held_out_entries(release))


def _find_leaking_training_images(released_splits: dict[str, Split], links: list[Link]) -> set[str]:
    """Return the released training images that a later decision or match has connected to a held-out image."""
    leaking_ids = set()
    for component in find_connected_components(released_splits, links):
        training_ids = {picture_id for picture_id in component if released_splits[picture_id] == "train"}
        if len(training_ids) < len(component):
            leaking_ids |= training_ids
    return leaking_ids


def _find_linked_splits(
    released_splits: dict[str, Split], leaking_ids: set[str], links: list[Link]
) -> dict[str, set[Split]]:
    """Return, by image id, the splits of the released images to which it is linked directly."""
    linked_splits: dict[str, set[Split]] = defaultdict(set)
    for first_id, second_id in links:
        for picture_id, neighbour_id in ((first_id, second_id), (second_id, first_id)):
            if neighbour_id in released_splits:
                linked_splits[picture_id].add(released_splits[neighbour_id])
            if neighbour_id in leaking_ids:  # a training image that leads to a held-out one counts as both
                linked_splits[picture_id].add("test")
    return linked_splits


def _group_held_out_entries(release: list[ReleaseEntry]) -> dict[str, list[ReleaseEntry]]:
    entries_by_collection: dict[str, list[ReleaseEntry]] = {entry.collection: [] for entry in release}
    for entry in release:
        if entry.has_held_out_tiles:
            entries_by_collection[entry.collection].append(entry)
    return entries_by_collection


def apply_release_constraints(
    collection: str, selections: CollectionSelections, constraints: ReleaseConstraints, decisions: Decisions
) -> CollectionSelections:
    """Return `selections` without the excluded images, and with exactly the held-out tiles of the release.

    A collection that is newer than the release has no fixed tiles, so only the exclusions apply to it.

    Raises:
        MogaoError: A held-out image is missing from the catalog, or a decision rejects it or one of its tiles.
    """
    is_released = collection in constraints.held_out_entries
    result = dict(selections)
    for picture_id, selection in selections.items():
        is_held_out = constraints.splits.get(picture_id, "train") != "train"
        if picture_id in constraints.exclusions:
            result[picture_id] = selection.mark_dropped(constraints.exclusions[picture_id])
        elif is_released and is_held_out and not selection.dropped:
            result[picture_id] = selection.mark_dropped(HELD_OUT_GROUP)

    for entry in constraints.held_out_entries.get(collection, []):
        if entry.picture_id not in selections:
            raise MogaoError(
                f"The active release holds out {entry.origin}, but the catalog of {collection} has dropped it. "
                "Revert the change that dropped it."
            )
        faults = dict.fromkeys(entry.tiles, "")
        selection = replace(selections[entry.picture_id], scale=entry.scale, faults=faults, dropped="", drop_detail="")
        _check_not_rejected(selection, entry.origin, decisions)
        result[entry.picture_id] = selection
    return result


def _check_not_rejected(selection: TileSelection, origin: str, decisions: Decisions) -> None:
    short_id = shorten_image_id(selection.image.picture_id)
    ids = [short_id, *map(selection.get_tile_id, selection.corners)]
    if "reject" in map(decisions.verdicts.get, ids):
        raise MogaoError(
            f"curation/decisions.txt rejects {origin} ({short_id}) or one of its tiles, but the active release holds "
            "it out. Remove that line, or deactivate the release by deleting curation/release.txt."
        )
