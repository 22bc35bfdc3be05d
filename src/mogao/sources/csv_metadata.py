"""Reading image metadata from a CSV file, in any of the dialects that spreadsheet programs export."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mogao.errors import MogaoError
from mogao.sources.manifest import Provenance
from mogao.storage.files import read_text

DELIMITERS = ",;\t"
# Headings are compared in lower case, without spaces or punctuation.
HEADINGS_BY_FIELD = {
    "file": ("file", "filename", "path", "image", "picture", "文件", "文件名"),
    "url": ("url", "address", "imageurl", "link", "网址"),
    "sha256": ("sha256",),
    "title": ("title", "标题", "名称"),
    "credit": ("credit", "creditline", "attribution", "来源"),
    "licence": ("licence", "license", "rights", "许可"),
    "object_number": ("objectnumber", "objectno", "objectid", "object", "accessionnumber", "编号", "藏品编号"),
    "date": ("date", "年代"),
}
FIELDS_BY_HEADING = {heading: field for field, headings in HEADINGS_BY_FIELD.items() for heading in headings}
SENTINEL = "\uffff"  # appended as a last row; it ends up inside a cell only if a quote is not closed


class CsvRow(NamedTuple):
    """A row's first line number, from 1, and its non-empty cells by field name (see `HEADINGS_BY_FIELD`)."""

    line_number: int
    fields: dict[str, str]

    @property
    def provenance_fields(self) -> dict[str, str]:
        """The fields that `Provenance` has."""
        return {field: value for field, value in self.fields.items() if field in Provenance.model_fields}


def read_csv_metadata(path: Path, key_field: str = "file") -> list[CsvRow] | None:
    """Return the non-empty rows below the header, or None if no header has a column for `key_field`.

    The delimiter is detected, and rows above the header and columns with unknown headings are ignored.
    """
    text = read_text(path)
    for delimiter in DELIMITERS:
        rows = _iter_rows(path, text, delimiter)
        columns = _find_header(path, rows, key_field)
        if columns is not None:
            return [_parse_row(path, line_number, cells, columns) for line_number, cells in rows if any(cells)]
    return None


def _iter_rows(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's first line number and its cells, with whitespace and Unicode normalized."""
    stream = io.StringIO(f"{text}\n{SENTINEL}", newline="")
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True)
    line_number = 1
    try:
        for cells in reader:
            if cells == [SENTINEL]:
                return
            if cells and cells[-1].endswith(SENTINEL):
                raise csv.Error("a quote is not closed")
            yield line_number, [unicodedata.normalize("NFC", " ".join(cell.split())) for cell in cells]
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise MogaoError(f"{path}, line {line_number}: {error}.") from None


def _find_header(path: Path, rows: Iterator[tuple[int, list[str]]], key_field: str) -> list[str | None] | None:
    """Consume `rows` through the header, and return each column's field name, or None where it is unknown."""
    for line_number, cells in rows:
        columns = [FIELDS_BY_HEADING.get(re.sub(r"[\W_]", "", cell.lower())) for cell in cells]
        fields = [field for field in columns if field]
        if key_field not in fields:
            continue
        if len(fields) == 1:
            # Only a URL is useful without metadata. A delimiter inside a cell means that the wrong one was tried.
            has_delimiter = any(delimiter in cell for delimiter in DELIMITERS for cell in cells)
            if key_field != "url" or has_delimiter:
                continue
        if len(set(fields)) < len(fields):
            repeated_field = max(fields, key=fields.count)
            raise MogaoError(f"{path}, line {line_number}: more than one column has the field {repeated_field!r}.")
        return columns
    return None


def _parse_row(path: Path, line_number: int, cells: list[str], columns: list[str | None]) -> CsvRow:
    if any(cells[len(columns) :]):
        raise MogaoError(
            f"{path}, line {line_number}: the row has {len(cells)} cells, but the header has {len(columns)}. "
            "Quote any cell that contains the delimiter."
        )
    return CsvRow(line_number, {field: cell for field, cell in zip(columns, cells, strict=False) if field and cell})
