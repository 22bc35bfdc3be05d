"""Comparing two versions of the splits."""

from dataclasses import dataclass
from enum import StrEnum

from mogao.curation.releases import ReleaseEntry, read_release
from mogao.workspace.paths import WorkspacePaths
from mogao.workspace.releases import CURRENT_VERSION, read_current_splits


class ChangeKind(StrEnum):
    """How an image differs between two versions. The values are those of `mogao diff --json`."""

    ADDED = "came"
    REMOVED = "went"
    MOVED = "moved"
    RETILED = "retiled"


@dataclass(frozen=True)
class Change:
    """One changed image. The field names are the keys of `mogao diff --json`."""

    collection: str
    origin: str
    picture_id: str
    kind: ChangeKind
    before: str | None  # the split
    after: str | None
    tiles_before: int
    tiles_after: int


def diff_releases(paths: WorkspacePaths, old_name: str, new_name: str) -> list[Change]:
    """Return the changes to the images that have tiles. Either name may be "workspace", the splits as last built."""
    old_entries = _read_tiled_entries(paths, old_name)
    new_entries = _read_tiled_entries(paths, new_name)
    changes = []
    for key, entry in (old_entries | new_entries).items():
        old, new = old_entries.get(key), new_entries.get(key)
        if kind := _classify_change(old, new):
            change = Change(
                entry.collection,
                entry.origin,
                entry.picture_id,
                kind,
                before=old.split if old else None,
                after=new.split if new else None,
                tiles_before=len(old.tiles) if old else 0,
                tiles_after=len(new.tiles) if new else 0,
            )
            changes.append(change)
    return sorted(changes, key=lambda change: (change.collection, change.kind, change.origin))


def _read_tiled_entries(paths: WorkspacePaths, name: str) -> dict[tuple[str, str], ReleaseEntry]:
    entries = read_current_splits(paths) if name == CURRENT_VERSION else read_release(paths.curation, name)
    return {(entry.collection, entry.picture_id): entry for entry in entries if entry.tiles}


def _classify_change(old: ReleaseEntry | None, new: ReleaseEntry | None) -> ChangeKind | None:
    if old is None:
        return ChangeKind.ADDED
    if new is None:
        return ChangeKind.REMOVED
    if old.split != new.split:
        return ChangeKind.MOVED
    if (old.scale, old.tiles) != (new.scale, new.tiles):
        return ChangeKind.RETILED
    return None
