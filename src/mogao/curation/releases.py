"""Release files: curation/releases/NAME.jsonl, and curation/release.txt, which names the active release."""

import re
from pathlib import Path

from mogao.errors import MogaoError
from mogao.params.splits import Split
from mogao.sources.manifest import RawFile
from mogao.storage.files import read_text, write_file
from mogao.storage.records import read_records, write_records

RELEASE_NAME_PATTERN = re.compile(r"\w[\w.-]{0,59}")
ACTIVE_RELEASE_FILE_NAME = "release.txt"


class ReleaseEntry(RawFile):
    """An image's group, split and tiles in a release."""

    FORMAT = "release"
    collection: str
    picture_id: str
    group_id: str
    split: Split
    page: int
    scale: float
    # Top left corners (x, y) in px. Empty for a duplicate, and for an image removed since an earlier release.
    tiles: list[tuple[int, int]]

    @property
    def has_held_out_tiles(self) -> bool:
        """Whether the image contributes validation or test tiles."""
        return self.split != "train" and bool(self.tiles)


def get_release_path(curation_directory: Path, name: str) -> Path:
    """Return the path of a release's file, which may not exist. Raise `MogaoError` if `name` is invalid."""
    if not RELEASE_NAME_PATTERN.fullmatch(name):
        raise MogaoError(f"Invalid release name {name!r}. Use up to 60 letters, digits, dots and hyphens, as in v1.0.")
    return curation_directory / "releases" / f"{name}.jsonl"


def get_active_release(curation_directory: Path) -> str | None:
    """Return the name of the release that constrains the splits, or None if there is none."""
    path = curation_directory / ACTIVE_RELEASE_FILE_NAME
    if not path.exists():
        return None
    return read_text(path).strip() or None


def read_release(curation_directory: Path, name: str | None = None) -> list[ReleaseEntry]:
    """Read the release `name`, by default the active one. Return an empty list if no release is active."""
    name = name or get_active_release(curation_directory)
    if name is None:
        return []
    path = get_release_path(curation_directory, name)
    if not path.exists():
        existing_names = ", ".join(sorted(file.stem for file in path.parent.glob("*.jsonl"))) or "none"
        raise MogaoError(f"There is no release {name!r} in {path.parent}. Releases: {existing_names}.")
    return read_records(path, ReleaseEntry)


def write_release(curation_directory: Path, name: str, entries: list[ReleaseEntry]) -> None:
    """Write a release's file and make it the active release."""
    write_records(get_release_path(curation_directory, name), ReleaseEntry, entries)
    write_file(curation_directory / ACTIVE_RELEASE_FILE_NAME, f"{name}\n")


def list_held_out_files(curation_directory: Path, collection: str) -> list[RawFile]:
    """List the raw files of `collection` that contain the active release's validation or test tiles."""
    raw_files = []
    for entry in read_release(curation_directory):
        if entry.collection == collection and entry.has_held_out_tiles:
            origin = entry.origin.partition("#page=")[0]  # the raw file of a PDF page is the whole PDF
            raw_files.append(RawFile.model_validate(entry.get_provenance() | {"file": entry.file, "origin": origin}))
    return raw_files
