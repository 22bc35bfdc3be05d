"""The shards and the dataset card, built from synthetic murals."""

import io
import shutil

import datasets
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from helpers import build_dataset, get_mural, read_files, save_image
from PIL import Image

from mogao.dataset.records import Tile
from mogao.dataset.shards import writer
from mogao.dataset.shards.card import render_dataset_card
from mogao.dataset.shards.line_drawings import LINES_SCHEMA
from mogao.dataset.splitting.summary import read_dataset_summary
from mogao.errors import MogaoError
from mogao.images.codec import decode_pixels, encode_png
from mogao.params.splits import ShardParams
from mogao.storage.records import Drop, read_records, write_records
from mogao.storage.tables import read_rows, write_table

COLUMNS = "tile_id picture_id group_id x y scale image lines origin title licence credit"


def rebuild_shards(dataset, tiles, lines_rows, directory, cache_directory=None):
    """Write these tiles of the `dataset` fixture to `directory`, and return the shards."""
    tiles_file, lines_file = directory / "tiles.jsonl", directory / "lines.parquet"
    write_records(tiles_file, Tile, tiles)
    write_table(lines_file, LINES_SCHEMA, lines_rows)
    snapshot_directory, output_directory = dataset / "crawl/murals", directory / "murals"
    writer.write_shards(
        tiles_file, snapshot_directory, lines_file, ShardParams(rows=9), output_directory, cache_directory
    )
    return sorted(output_directory.iterdir())


@pytest.fixture
def tiles(dataset):
    return read_records(dataset / "tiles/murals.jsonl", Tile)


@pytest.fixture
def lines_rows(dataset):
    return list(read_rows(dataset / "lines/murals.parquet"))


def test_image_id_selects_the_shard_of_a_large_split(dataset):
    test_file, *train_files, validation_file = sorted((dataset / "shards/murals").iterdir())
    assert (test_file.name, validation_file.name) == ("test-00000.parquet", "validation-00000.parquet")
    assert len(train_files) > 1
    for file in train_files:  # 10 tiles exceed shards.rows=9, so the first 4 bits of the id are the shard's index
        assert {f"train-{int(row['picture_id'][0], 16):05d}" for row in read_rows(file)} == {file.stem}


def test_shards_hold_the_documented_columns_and_the_original_pixels(dataset):
    files = sorted((dataset / "shards/murals").iterdir())
    assert pq.read_schema(files[0]).metadata[b"mogao.format_version"] == b"1"
    frame = pd.concat(map(pd.read_parquet, files))
    assert list(frame.columns) == COLUMNS.split()
    assert frame.tile_id.nunique() == len(frame) == 16
    for row in frame.itertuples():
        original = np.asarray(Image.open(dataset.parent / "murals" / row.origin))
        expected = original[row.y : row.y + 256, row.x : row.x + 256]
        assert np.array_equal(Image.open(io.BytesIO(row.image["bytes"])), expected)
        assert np.mean(Image.open(io.BytesIO(row.lines["bytes"]))) > 200  # dark on white


def test_hugging_face_loads_the_shards_with_their_card(dataset, tmp_path):
    directory = shutil.copytree(dataset / "shards/murals", tmp_path / "murals")
    summary = read_dataset_summary(dataset / "split/murals")
    (directory / "README.md").write_text(render_dataset_card("murals", summary, "strokes", None))
    loaded = datasets.load_dataset(str(directory), cache_dir=str(tmp_path / "cache"))
    assert loaded.num_rows == {"train": 10, "validation": 2, "test": 4}
    assert loaded["test"][0]["image"].mode == "RGB"
    assert loaded["test"][0]["lines"].size == (256, 256)


def test_card_reports_counts_and_escapes_markdown(dataset):
    summary = read_dataset_summary(dataset / "split/murals")
    summary = summary.model_copy(update={"credits": {"<b>A</b> | [x](y)\n# B": 8}})
    card = render_dataset_card("murals", summary, "strokes", "v1")
    assert r"| \<b\>A\</b\> \| \[x\](y) # B | 8 |" in card
    assert "8 of the 8 images have no stated rights" in card
    assert "| test | 2 | 2 | 4 |" in card


def test_every_input_file_is_in_the_shards_or_has_a_drop_reason(tmp_path):
    directory = tmp_path / "input"
    later_pages = [Image.fromarray(get_mural(seed)[:256, :300]) for seed in (1, 2)]
    save_image(directory / "album.tif", get_mural(0)[:256, :300], save_all=True, append_images=later_pages)
    tile_file = save_image(directory / "tile.png", get_mural(3)[:256, :256])
    shutil.copy(tile_file, directory / "tile copy.png")
    save_image(directory / "small.png", get_mural(4)[:255])
    (directory / "truncated.png").write_bytes(tile_file.read_bytes()[:5000])

    data_directory = build_dataset(tmp_path, murals=directory)
    drops = read_records(data_directory / "split/murals/dropped.jsonl", Drop)
    assert {drop.origin: drop.reason for drop in drops} == {
        "tile copy.png": "exact copy",
        "truncated.png": "truncated or corrupt",
        "small.png": "too small",
    }
    rows = {row["origin"]: row for file in (data_directory / "shards/murals").iterdir() for row in read_rows(file)}
    assert sorted(rows) == ["album.tif#page=1", "album.tif#page=2", "album.tif#page=3", "tile.png"]
    assert np.array_equal(decode_pixels(rows["tile.png"]["image"]["bytes"]), get_mural(3)[:256, :256])
    assert np.array_equal(decode_pixels(rows["album.tif#page=3"]["image"]["bytes"]), get_mural(2)[:256, :256])


def test_incremental_build_encodes_only_new_tiles_and_equals_a_clean_build(tmp_path, monkeypatch):
    input_directory = tmp_path / "input"
    for seed in range(5):
        save_image(input_directory / f"{seed}.png", get_mural(seed)[:256, :512])
    build_dataset(tmp_path / "incremental", murals=input_directory)
    save_image(input_directory / "0.png", get_mural(5)[:256, :512])
    encoded_tiles = []

    def record_encoding(pixels):
        encoded_tiles.append(pixels)
        return encode_png(pixels)

    with monkeypatch.context() as patch:
        patch.setattr(writer, "encode_png", record_encoding)
        incremental = build_dataset(tmp_path / "incremental", murals=input_directory)
    assert np.array_equal(np.hstack(encoded_tiles), get_mural(5)[:256, :512])
    clean = build_dataset(tmp_path / "clean", murals=input_directory)
    assert read_files(incremental / "shards") == read_files(clean / "shards")


def test_rebuild_rewrites_only_shards_with_changed_metadata_or_lines(dataset, tiles, lines_rows, tmp_path):
    before = rebuild_shards(dataset, tiles, lines_rows, tmp_path / "before", tmp_path / "cache")
    tiles[0] = tiles[0].model_copy(update={"title": "corrected"})  # in the first training shard
    lines_rows[-1]["png"] = lines_rows[0]["png"]  # in the test shard
    after = rebuild_shards(dataset, tiles, lines_rows, tmp_path / "after", tmp_path / "cache")

    test_file, first_train_file, *unchanged_files = after
    assert len(unchanged_files) > 1
    assert [new for old, new in zip(before, after, strict=True) if not old.samefile(new)] == [
        test_file,
        first_train_file,
    ]
    clean = rebuild_shards(dataset, tiles, lines_rows, tmp_path / "clean")
    assert [file.read_bytes() for file in after] == [file.read_bytes() for file in clean]


def test_lines_in_another_order_raise_an_error(dataset, tiles, lines_rows, tmp_path):
    with pytest.raises(MogaoError, match="do not match the tile list"):
        rebuild_shards(dataset, tiles, lines_rows[::-1], tmp_path)
