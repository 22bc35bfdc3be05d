"""The catalog: every readable image of a collection, with its size and its candidate tiles."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from mogao.arrays import TILE_SIZE
from mogao.dataset.records import CatalogImage, ScreeningRecord, TileCandidate
from mogao.dataset.screening.tile_screening import compute_tile_scale, screen_image
from mogao.dataset.stage_files import (
    CATALOG_IMAGES_FILE,
    DROPPED_FILE,
    MANIFEST_FILE,
    SCREENING_FILE,
    get_snapshot_image_path,
)
from mogao.execution.console import log_message
from mogao.execution.parallel import cached_map
from mogao.images.decoders import format_page_name, list_pages
from mogao.images.formats import UnreadableImageError
from mogao.images.reader import ImageReader
from mogao.params.images import CatalogParams, TileParams
from mogao.sources.manifest import RawFile
from mogao.storage.code_hashing import compute_code_version
from mogao.storage.files import write_directory_atomically
from mogao.storage.records import Drop, read_records, write_records

EXACT_COPY = "exact copy"  # a stored drop reason


@dataclass(frozen=True)
class _Page:
    """An image file or one page of an album, before it is decoded."""

    picture_id: str
    origin: str
    path: Path
    index: int
    file_bytes: int
    raw_file: RawFile
    other_object_numbers: list[str]


class _PageResult(NamedTuple):
    width: int
    height: int
    screening: ScreeningRecord


def build_catalog(
    snapshot_directory: Path,
    catalog_params: CatalogParams,
    tile_params: TileParams,
    output_directory: Path,
    cache_directory: Path | None = None,
) -> None:
    """Decode and screen the images of a crawl snapshot.

    This writes `pictures.jsonl`, `screened.jsonl` in the same order, and `dropped.jsonl`, which extends the crawl's.
    With `cache_directory`, an image is decoded again only if the params or the code have changed.
    """
    pages, dropped_files = _list_snapshot_pages(snapshot_directory)
    dropped = read_records(snapshot_directory / DROPPED_FILE, Drop) + dropped_files
    images, screenings = [], []
    results = _screen_pages(pages, catalog_params, tile_params, cache_directory)
    for page, result in zip(pages, results, strict=True):
        if isinstance(result, UnreadableImageError):
            dropped.append(Drop(origin=page.origin, reason=result.reason, detail=result.detail))
        else:
            images.append(_build_catalog_image(page, result))
            screenings.append(result.screening)

    with write_directory_atomically(output_directory) as directory:
        write_records(directory / CATALOG_IMAGES_FILE, CatalogImage, images)
        write_records(directory / SCREENING_FILE, ScreeningRecord, screenings)
        write_records(directory / DROPPED_FILE, Drop, dropped)
    log_message(
        f"{len(images)} images; {len(dropped)} files dropped, with their reasons in {output_directory / DROPPED_FILE}"
    )


def _list_snapshot_pages(snapshot_directory: Path) -> tuple[list[_Page], list[Drop]]:
    """Return the pages of each distinct file, and the files that are exact copies or cannot be opened."""
    records_by_file: dict[str, list[RawFile]] = defaultdict(list)
    for raw_file in read_records(snapshot_directory / MANIFEST_FILE, RawFile):
        records_by_file[raw_file.file].append(raw_file)

    pages: list[_Page] = []
    dropped = []
    for file_name, records in sorted(records_by_file.items()):
        raw_file, *copies = sorted(records, key=_rank_raw_file)
        dropped += [Drop(origin=copy.origin, reason=EXACT_COPY, detail=f"of {raw_file.origin}") for copy in copies]
        try:
            pages += _list_file_pages(get_snapshot_image_path(snapshot_directory, file_name), raw_file, copies)
        except UnreadableImageError as error:
            dropped.append(Drop(origin=raw_file.origin, reason=error.reason, detail=error.detail))
    return pages, dropped


def _rank_raw_file(raw_file: RawFile) -> tuple[int, int]:
    """Sort records of the same bytes: the most complete provenance first, then "wall" before "wall copy"."""
    filled_fields = [value for value in raw_file.get_provenance().values() if value]
    return -len(filled_fields), len(raw_file.origin)


def _list_file_pages(path: Path, raw_file: RawFile, copies: list[RawFile]) -> Iterator[_Page]:
    page_indices = list_pages(path)
    other_object_numbers = sorted({copy.object_number for copy in copies} - {raw_file.object_number, ""})
    for page_index in page_indices:
        picture_id = path.stem
        if len(page_indices) > 1:
            picture_id = hashlib.sha256(format_page_name(path.stem, page_index, page_indices).encode()).hexdigest()
        yield _Page(
            picture_id=picture_id,
            origin=format_page_name(raw_file.origin, page_index, page_indices),
            path=path,
            index=page_index,
            file_bytes=path.stat().st_size // len(page_indices),
            raw_file=raw_file,
            other_object_numbers=other_object_numbers,
        )


def _build_catalog_image(page: _Page, result: _PageResult) -> CatalogImage:
    return CatalogImage(
        **page.raw_file.model_dump(exclude={"origin"}),
        origin=page.origin,
        picture_id=page.picture_id,
        page=page.index,
        width=result.width,
        height=result.height,
        file_bytes=page.file_bytes,
        other_object_numbers=page.other_object_numbers,
    )


def _screen_pages(
    pages: list[_Page], catalog_params: CatalogParams, tile_params: TileParams, cache_directory: Path | None
) -> Iterator[_PageResult | UnreadableImageError]:
    key_prefix = f"catalog {compute_code_version(__file__)} {catalog_params} {tile_params.scale} {tile_params.stride}"
    keys = [f"{key_prefix} {page.picture_id}" for page in pages]
    screen_page = partial(_screen_page, catalog_params, tile_params)
    return cached_map(screen_page, pages, "Screening", keys=keys, cache=cache_directory, allow_remote=True)


def _screen_page(
    catalog_params: CatalogParams, tile_params: TileParams, page: _Page
) -> _PageResult | UnreadableImageError:
    try:
        reader = ImageReader(page.path, page.index, catalog_params.max_megapixels)
        return _PageResult(reader.width, reader.height, _build_screening_record(page.picture_id, reader, tile_params))
    except UnreadableImageError as error:
        return error


def _build_screening_record(picture_id: str, reader: ImageReader, params: TileParams) -> ScreeningRecord:
    if min(reader.width, reader.height) < TILE_SIZE:
        # It has no tiles, but stays in the catalog: as a copy, it may be the only link between two other images.
        reader.read_preview(TILE_SIZE)  # raises an error if the pixels cannot be decoded
        return ScreeningRecord(picture_id=picture_id, scale=1, sharpness=0, is_grey=False, spots=[])
    screening = screen_image(reader, params)
    return ScreeningRecord(
        picture_id=picture_id,
        scale=compute_tile_scale(reader, params),
        sharpness=screening.sharpness,
        is_grey=screening.is_grey,
        spots=[TileCandidate(x=x, y=y, fault=fault) for (x, y), fault in screening.faults.items()],
    )
