"""The metadata of raw files. The same fields are carried from the crawl to the shards."""

from dataclasses import dataclass
from typing import Any

from mogao.storage.records import Drop, Record

INCOMPLETE_SOURCE_REASON = "source cut short"  # the stored reason of a drop that stands for an unknown number of images


class Provenance(Record):
    """An image's origin, description and rights."""

    origin: str  # a URL, or a path relative to the source directory
    title: str = ""
    object_number: str = ""  # images with the same number are views of one object
    date: str = ""
    licence: str = ""
    credit: str = ""
    synthetic: bool = False

    def get_provenance(self) -> dict[str, Any]:
        """Return the fields of `Provenance`, without those that a subclass adds."""
        return self.model_dump(include=set(Provenance.model_fields))


class RawFile(Provenance):
    """A file in the raw store, as listed in a snapshot's manifest."""

    FORMAT = "manifest"
    file: str  # the name in the raw store: the SHA-256 of the content, and the format's suffix

    @property
    def sha256(self) -> str:
        """The hash of the file's content, in hexadecimal."""
        return self.file.partition(".")[0]


@dataclass
class SourceFiles:
    """The files that one source provided, and what was dropped from it."""

    files: list[RawFile]
    dropped: list[Drop]
