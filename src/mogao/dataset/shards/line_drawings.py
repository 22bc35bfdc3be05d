"""A line drawing for every tile, from a line extractor or cropped from the user's drawings."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import batched, chain
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mogao.dataset.records import CatalogImage, Tile
from mogao.dataset.shards.tiles import crop_tiles, group_tiles_by_image
from mogao.dataset.stage_files import read_catalog_images
from mogao.errors import MogaoError
from mogao.execution.parallel import compute_with_cache, parallel_map
from mogao.images.codec import encode_lines
from mogao.images.drawings import convert_to_lines, open_drawing
from mogao.images.listing import list_images
from mogao.lines.extraction import LineExtractor
from mogao.params.lines import LineParams
from mogao.registry import EXTRACTORS
from mogao.storage.code_hashing import compute_code_version
from mogao.storage.hashing import hash_file
from mogao.storage.name_matching import match_by_stem
from mogao.storage.records import read_records
from mogao.storage.tables import write_table

LINES_SCHEMA = pa.schema({"tile_id": pa.string(), "png": pa.binary()})
BATCH_SIZE = 16  # tiles
ROW_GROUP_SIZE = 256  # rows; large, because the table is only read in order


class _DrawingJob(NamedTuple):
    drawing_file: Path
    image: CatalogImage
    tiles: list[Tile]


def extract_lines(
    tiles_file: Path,
    snapshot_directory: Path,
    params: LineParams,
    output_file: Path,
    cache_directory: Path | None = None,
) -> None:
    """Write each tile's extracted lines as a PNG, one row per tile. Only uncached tiles go through the extractor."""
    extractor = LineExtractor(params)
    tiles = read_records(tiles_file, Tile)
    code_version = compute_code_version(__file__, EXTRACTORS.get_file(params.extractor))
    weights_hash = hash_file(params.weights) if params.weights else ""
    keys = [f"lines {params.extractor} {code_version} {weights_hash} {tile.tile_id} {tile.scale}" for tile in tiles]
    pngs = compute_with_cache(
        partial(_extract_in_parallel, extractor, snapshot_directory), tiles, keys, cache_directory
    )
    _write_lines(output_file, tiles, pngs)


def _extract_in_parallel(extractor: LineExtractor, snapshot_directory: Path, tiles: Sequence[Tile]) -> Iterator[bytes]:
    extract_job = partial(_extract_pngs, extractor, snapshot_directory)
    results = parallel_map(
        extract_job, _pack_jobs(tiles), "Extracting lines", is_multithreaded=extractor.is_network, allow_remote=True
    )
    return chain.from_iterable(results)


def _pack_jobs(tiles: Sequence[Tile]) -> list[list[Tile]]:
    """Keep each image in one job, so that it is decoded once, and merge small images into fuller batches."""
    jobs: list[list[Tile]] = []
    for image_tiles in group_tiles_by_image(tiles):
        if jobs and len(jobs[-1]) + len(image_tiles) <= BATCH_SIZE:
            jobs[-1] += image_tiles
        else:
            jobs.append(image_tiles)
    return jobs


def _extract_pngs(extractor: LineExtractor, snapshot_directory: Path, tiles: list[Tile]) -> list[bytes]:
    pngs = []
    for batch in batched(crop_tiles(snapshot_directory, tiles), BATCH_SIZE, strict=False):
        pngs += [encode_lines(lines) for lines in extractor(np.stack(batch))]
    return pngs


def crop_drawings(tiles_file: Path, catalog_directory: Path, drawings_directory: Path, output_file: Path) -> None:
    """Write each tile's lines as a PNG, cropped from the drawing that has its image's stem.

    The drawing of an album's page is named STEM-page-N.

    Raises:
        MogaoError: An image has no drawing or several, or two images have the same drawing.
    """
    tiles = read_records(tiles_file, Tile)
    images = read_catalog_images(catalog_directory)
    tiles_by_image = group_tiles_by_image(tiles)
    drawing_files = _match_drawings([image_tiles[0].origin for image_tiles in tiles_by_image], drawings_directory)
    jobs = [
        _DrawingJob(drawing_files[image_tiles[0].origin], images[image_tiles[0].picture_id], image_tiles)
        for image_tiles in tiles_by_image
    ]
    pngs = chain.from_iterable(parallel_map(_crop_drawing, jobs, "Cropping drawings"))
    _write_lines(output_file, tiles, pngs)


def _match_drawings(origins: list[str], drawings_directory: Path) -> dict[str, Path]:
    """Return the drawing's file by the origin of its image."""
    origins_by_stem: dict[str, str] = {}
    for origin in origins:
        stem = _get_drawing_stem(origin)
        other_origin = origins_by_stem.setdefault(stem, origin)
        if other_origin != origin:
            raise MogaoError(
                f"lines.drawings: {other_origin} and {origin} both need a drawing named {stem}. Rename one."
            )
    try:
        files_by_stem = match_by_stem(list(origins_by_stem), list_images(drawings_directory), drawings_directory)
    except MogaoError as error:
        raise MogaoError(f"lines.drawings: {error}") from None
    return {origin: files_by_stem[stem] for stem, origin in origins_by_stem.items()}


def _get_drawing_stem(origin: str) -> str:
    path, _, page_number = origin.partition("#page=")
    stem = PurePosixPath(path).with_suffix("").as_posix()
    return f"{stem}-page-{page_number}" if page_number else stem


def _crop_drawing(job: _DrawingJob) -> list[bytes]:
    reader = open_drawing(job.drawing_file, job.image.width, job.image.height)
    crops = reader.iter_tiles([(tile.x, tile.y) for tile in job.tiles], job.tiles[0].scale)
    return [encode_lines(convert_to_lines(crop)) for crop in crops]


def _write_lines(output_file: Path, tiles: list[Tile], pngs: Iterator[bytes]) -> None:
    rows = ({"tile_id": tile.tile_id, "png": png} for tile, png in zip(tiles, pngs, strict=True))
    write_table(output_file, LINES_SCHEMA, rows, ROW_GROUP_SIZE)
