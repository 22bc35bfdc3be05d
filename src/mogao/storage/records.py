"""Small tables as JSON Lines: a header with the format and its version, then one record a line."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar

from pydantic import BaseModel, ConfigDict, ValidationError

from mogao.errors import MogaoError
from mogao.storage.files import read_text, write_file


class Record(BaseModel):
    """One line of a JSON Lines file. Field names are stored, so they must not be renamed."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    FORMAT: ClassVar[str]
    VERSION: ClassVar[int] = 1


class Drop(Record):
    """A file, image or tile that was dropped, and the reason."""

    FORMAT = "dropped"
    origin: str
    reason: str
    detail: str = ""


class _Header(BaseModel):
    format: str
    version: int


def check_version(path: Path, version: int, max_version: int) -> None:
    """Raise `MogaoError` if the file at `path` has a newer format `version` than this mogao reads."""
    if version > max_version:
        raise MogaoError(
            f"{path} has format version {version}, but this mogao reads up to {max_version}. Upgrade mogao."
        )


def format_header(record_type: type[Record]) -> str:
    """Return the first line of a file of `record_type`, with its newline."""
    return json.dumps({"format": f"mogao-{record_type.FORMAT}", "version": record_type.VERSION}) + "\n"


def write_records[Row: Record](path: Path, record_type: type[Row], records: Iterable[Row]) -> None:
    """Write a header and `records` atomically."""
    lines = (record.model_dump_json() + "\n" for record in records)
    write_file(path, format_header(record_type) + "".join(lines))


def read_records[Row: Record](path: Path, record_type: type[Row]) -> list[Row]:
    """Read a file that `write_records` wrote. An invalid line raises `MogaoError` with its number."""
    return parse_records(read_text(path), path, record_type)


def parse_records[Row: Record](text: str, path: Path, record_type: type[Row]) -> list[Row]:
    """Parse the `text` of the file at `path`, as `read_records` does."""
    records = []
    header = None
    # `splitlines` would also split at U+2028, which a title may contain.
    for line_number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            if header:
                records.append(record_type.model_validate_json(line))
            else:
                header = _Header.model_validate_json(line)
                check_version(path, header.version, record_type.VERSION)
        except ValidationError as error:
            raise MogaoError(f"{path}, line {line_number}: {error.errors()[0]['msg']}") from None
    if not header or header.format != f"mogao-{record_type.FORMAT}":
        raise MogaoError(f"{path} is not a mogao-{record_type.FORMAT} file.")
    return records
