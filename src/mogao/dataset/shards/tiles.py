"""A collection's tile list, and cropping tiles from their images. Only the shards store the pixels."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

from mogao.arrays import Pixels
from mogao.dataset.records import CatalogImage, SplitAssignment, Tile, format_tile_id
from mogao.dataset.stage_files import ASSIGNMENTS_FILE, get_snapshot_image_path, read_catalog_images
from mogao.images.reader import ImageReader
from mogao.params.splits import SPLITS
from mogao.sources.manifest import RawFile
from mogao.storage.records import read_records, write_records


def write_tile_list(catalog_directory: Path, split_directory: Path, output_file: Path) -> None:
    """Write a `Tile` for each selected tile, in the order of the shards: by split, then by image id."""
    images = read_catalog_images(catalog_directory)
    all_assignments = read_records(split_directory / ASSIGNMENTS_FILE, SplitAssignment)
    assignments = [assignment for assignment in all_assignments if assignment.corners]
    assignments.sort(key=lambda assignment: (SPLITS.index(assignment.split), assignment.picture_id))
    tiles = []
    for assignment in assignments:
        tiles += _build_tiles(images[assignment.picture_id], assignment)
    write_records(output_file, Tile, tiles)


def _build_tiles(image: CatalogImage, assignment: SplitAssignment) -> list[Tile]:
    shared_fields = image.model_dump(include={*RawFile.model_fields, "page"})
    shared_fields |= assignment.model_dump(include={"picture_id", "group_id", "split", "scale"})
    return [
        Tile(**shared_fields, tile_id=format_tile_id(image.picture_id, x, y, assignment.scale), x=x, y=y)
        for x, y in assignment.corners
    ]


def group_tiles_by_image(tiles: Iterable[Tile]) -> list[list[Tile]]:
    """Return the runs of consecutive tiles that have the same image."""
    return [list(image_tiles) for _, image_tiles in groupby(tiles, key=lambda tile: tile.picture_id)]


def crop_tiles(snapshot_directory: Path, tiles: Iterable[Tile]) -> Iterator[Pixels]:
    """Yield each tile's (256, 256, 3) pixels. An image is decoded once if `tiles` are in the tile list's order."""
    for image_tiles in group_tiles_by_image(tiles):
        first_tile = image_tiles[0]
        reader = ImageReader(get_snapshot_image_path(snapshot_directory, first_tile.file), first_tile.page)
        yield from reader.iter_tiles([(tile.x, tile.y) for tile in image_tiles], first_tile.scale)
