"""Reading a user's list of URLs: a text file with one per line, a CSV file, or the manifest of another crawl."""

import re
from pathlib import Path
from typing import NamedTuple

from mogao.errors import MogaoError
from mogao.params.sources import UrlListSource
from mogao.sources.csv_metadata import CsvRow, read_csv_metadata
from mogao.sources.manifest import Provenance, RawFile
from mogao.storage.files import read_text
from mogao.storage.records import read_records

URL_PATTERN = re.compile(r"https?://[^\s/\[\]]+(/.*)?", re.IGNORECASE)
# A URL may contain a comma, so a comma counts as a delimiter only before a space or after an image suffix.
DELIMITER_PATTERN = re.compile(r"[\t;]|,\s|\.(jpe?g|png|tiff?),")


class ListedImage(NamedTuple):
    """An entry of a URL list. `expected_sha256` is empty if the list gives none."""

    provenance: Provenance
    expected_sha256: str


def read_url_list(source: UrlListSource) -> list[ListedImage]:
    """Read the images that `source.path` lists. Raise `MogaoError`, with the line number, for an invalid entry."""
    if source.path.suffix == ".jsonl":
        return _read_manifest(source.path)
    rows = read_csv_metadata(source.path, key_field="url")
    if rows is None:
        rows = _read_text_rows(source.path)
    return [_parse_row(row, source) for row in rows]


def _read_manifest(path: Path) -> list[ListedImage]:
    return [
        ListedImage(Provenance(**raw_file.get_provenance()), raw_file.sha256)
        for raw_file in read_records(path, RawFile)
        if URL_PATTERN.fullmatch(raw_file.origin)  # files from directory sources cannot be downloaded
    ]


def _read_text_rows(path: Path) -> list[CsvRow]:
    rows = []
    for line_number, line in enumerate(read_text(path).splitlines(), 1):
        url = line.strip().strip('"')
        if not url or url.startswith("#"):
            continue
        if DELIMITER_PATTERN.search(url):
            raise MogaoError(
                f"{path}, line {line_number}: a list with several columns needs a header, as in url,title."
            )
        rows.append(CsvRow(line_number, {"url": url}))
    return rows


def _parse_row(row: CsvRow, source: UrlListSource) -> ListedImage:
    url = row.fields.get("url", "")
    if not URL_PATTERN.fullmatch(url):
        raise MogaoError(f"{source.path}, line {row.line_number}: {url!r} is not an http or https URL.")
    defaults = {"origin": url, "licence": source.licence, "credit": source.credit}
    provenance = Provenance.model_validate(defaults | row.provenance_fields)
    return ListedImage(provenance, row.fields.get("sha256", "").lower())
