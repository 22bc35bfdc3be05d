"""Decoding, tiling and encoding compared with a Pillow loop on the same cores; and contact sheets of silk tiles."""

import multiprocessing
import random
import tempfile
from pathlib import Path

from common import create_parser, report_speedup, time_call, write_contact_sheet
from joblib.externals.loky import get_reusable_executor
from PIL import Image

from mogao.arrays import TILE_SIZE
from mogao.dataset.records import CatalogImage, Match, ScreeningRecord, Tile
from mogao.dataset.screening.catalog import build_catalog
from mogao.dataset.shards.line_drawings import LINES_SCHEMA
from mogao.dataset.shards.tiles import group_tiles_by_image, write_tile_list
from mogao.dataset.shards.writer import encode_tiles
from mogao.dataset.splitting.split import split_collections
from mogao.execution.workers import get_worker_count
from mogao.images.reader import ImageReader
from mogao.params.images import CatalogParams, TileParams
from mogao.params.sources import DirectorySource
from mogao.params.splits import SplitParams
from mogao.sources.crawl import crawl_collection
from mogao.sources.store import RawStore
from mogao.storage.records import read_records, write_records
from mogao.storage.tables import write_table

MAX_TILES_PER_IMAGE = 64
SHEET_TILE_COUNT = 200
SHEET_COLUMN_COUNT = 16
SHEET_CELL_SIZE = 96  # px


def crop_with_pillow(image_path, corners_by_path):
    image = Image.open(image_path).convert("RGB")
    for output_path, (x, y) in corners_by_path.items():
        image.crop((x, y, x + TILE_SIZE, y + TILE_SIZE)).save(output_path)


def run_pillow_pool(tasks):
    with multiprocessing.get_context("spawn").Pool(get_worker_count()) as pool:
        pool.starmap(crop_with_pillow, tasks, chunksize=2)


def time_with_cold_workers(function, *arguments):
    """Return the seconds including the start of the workers, as in a stage."""
    get_reusable_executor().shutdown()
    return time_call(function, *arguments)[0]


def import_corpus(corpus, data_directory):
    """Crawl the murals and the silks as one collection."""
    input_directory = data_directory / "input"
    input_directory.mkdir()
    for collection in ("murals", "silk"):
        (input_directory / collection).symlink_to(corpus.resolve() / collection)
    source = DirectorySource(kind="folder", path=input_directory)
    crawl_collection([source], RawStore(data_directory / "raw"), data_directory / "crawl")


def select_tiles(data_directory):
    """Split the catalog without duplicate detection, and return its tiles."""
    catalog_directory = data_directory / "catalog"
    matches_path = data_directory / "matches.jsonl"
    split_directory = data_directory / "split"
    tiles_path = data_directory / "tiles.jsonl"
    write_records(matches_path, Match, [])
    catalogs = {"all": catalog_directory}
    split_collections(catalogs, matches_path, data_directory, SplitParams(), MAX_TILES_PER_IMAGE, split_directory)
    write_tile_list(catalog_directory, split_directory / "all", tiles_path)
    return read_records(tiles_path, Tile)


def write_silk_sheets(data_directory, seed, output_directory):
    """Write random samples of the silk tiles that the screening kept and dropped."""
    images = read_records(data_directory / "catalog/pictures.jsonl", CatalogImage)
    screenings = read_records(data_directory / "catalog/screened.jsonl", ScreeningRecord)
    candidates = {"kept": [], "dropped": []}
    for image, screening in zip(images, screenings, strict=True):
        if "silk/" in image.origin:
            for candidate in screening.spots:
                candidates["dropped" if candidate.fault else "kept"].append((image, candidate))
    for label, population in candidates.items():
        tiles = []
        for image, candidate in random.Random(seed).sample(population, SHEET_TILE_COUNT):
            reader = ImageReader(data_directory / "crawl/pictures" / image.file)
            tiles.extend(reader.iter_tiles([(candidate.x, candidate.y)]))
        write_contact_sheet(tiles, SHEET_COLUMN_COUNT, SHEET_CELL_SIZE, output_directory / f"silk-{label}.png")


def main():
    options = create_parser(__doc__, "corpus", seed=0, out=Path(".mogao/benchmarks")).parse_args()
    with tempfile.TemporaryDirectory() as temporary_name:
        data_directory = Path(temporary_name)
        snapshot_directory = data_directory / "crawl"
        import_corpus(options.corpus, data_directory)
        catalog_seconds = time_with_cold_workers(
            build_catalog, snapshot_directory, CatalogParams(), TileParams(), data_directory / "catalog"
        )
        tiles = select_tiles(data_directory)
        rows = ({"tile_id": "", "png": png} for png in encode_tiles(snapshot_directory, tiles))
        tiling_seconds = time_with_cold_workers(write_table, data_directory / "tiles.parquet", LINES_SCHEMA, rows)

        pillow_tasks = []
        for image_tiles in group_tiles_by_image(tiles):
            corners_by_path = {data_directory / f"{tile.tile_id}.png": (tile.x, tile.y) for tile in image_tiles}
            pillow_tasks.append((snapshot_directory / "pictures" / image_tiles[0].file, corners_by_path))
        pillow_seconds, _ = time_call(run_pillow_pool, pillow_tasks)

        workload = f"Cropping {len(tiles):,} tiles from {len(pillow_tasks)} images"
        report_speedup(workload, tiling_seconds, "Pillow, as many processes", pillow_seconds)
        total_seconds = tiling_seconds + catalog_seconds
        report_speedup("The same, with validating and screening every file", total_seconds, "The same", pillow_seconds)
        write_silk_sheets(data_directory, options.seed, options.out)


if __name__ == "__main__":
    main()
