"""Cropping tiles from the user's line drawings."""

import numpy as np
import pytest
from helpers import save_image
from PIL import Image

from mogao.dataset.records import Tile
from mogao.dataset.shards.line_drawings import crop_drawings
from mogao.dataset.stage_files import read_catalog_images
from mogao.errors import MogaoError
from mogao.images.codec import decode_grey, decode_pixels
from mogao.storage.records import read_records, write_records
from mogao.storage.tables import read_rows


def convert_to_drawing(pixels):
    """Return a light grey image in which each tile differs from the others."""
    return pixels[..., 0] | 128


def crop_lines(dataset, drawings_directory, tiles_file=None):
    output_file = drawings_directory.with_name("lines.parquet")
    tiles_file = tiles_file or dataset / "tiles/murals.jsonl"
    crop_drawings(tiles_file, dataset / "catalog/murals", drawings_directory, output_file)
    return {row["tile_id"]: decode_grey(row["png"]) for row in read_rows(output_file)}


@pytest.fixture
def drawings_directory(dataset, tmp_path):
    directory = tmp_path / "drawings"
    for image in read_catalog_images(dataset / "catalog/murals").values():
        pixels = np.asarray(Image.open(dataset.parent / "murals" / image.origin))
        save_image((directory / image.origin).with_suffix(".TIF"), convert_to_drawing(pixels))
    return directory


def test_drawings_are_cropped_at_the_positions_of_the_tiles(dataset, drawings_directory):
    rows = [row for file in (dataset / "shards/murals").iterdir() for row in read_rows(file)]
    expected = {row["tile_id"]: convert_to_drawing(decode_pixels(row["image"]["bytes"])) for row in rows}
    np.testing.assert_equal(crop_lines(dataset, drawings_directory), expected)


def test_missing_drawing_raises_an_error_with_its_stem(dataset, drawings_directory):
    (drawings_directory / "壁画 3.TIF").unlink()
    with pytest.raises(MogaoError, match=r"(?s)lines\.drawings: .*壁画 3"):
        crop_lines(dataset, drawings_directory)


def test_two_drawings_for_one_image_raise_an_error(dataset, drawings_directory):
    (drawings_directory / "壁画 3.TIF").copy(drawings_directory / "壁画 3.tiff")
    with pytest.raises(MogaoError, match=r"(?s)lines\.drawings: .*壁画 3\.TIF, 壁画 3\.tiff"):
        crop_lines(dataset, drawings_directory)


@pytest.mark.parametrize("conflicting_origin", ["壁画 3.jpg", "other/壁画 3.png"])
def test_one_drawing_for_two_images_raises_an_error(dataset, drawings_directory, tmp_path, conflicting_origin):
    tiles = [
        tile.model_copy(update={"origin": conflicting_origin}) if tile.origin == "壁画 4.png" else tile
        for tile in read_records(dataset / "tiles/murals.jsonl", Tile)
    ]
    write_records(tmp_path / "tiles.jsonl", Tile, tiles)
    with pytest.raises(MogaoError, match=r"(?s)lines\.drawings: .*壁画 3"):
        crop_lines(dataset, drawings_directory, tmp_path / "tiles.jsonl")
