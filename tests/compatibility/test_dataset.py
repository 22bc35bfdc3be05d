"""A seeded workspace must give the groups, splits, tiles, masks and test samples that it gave under 0.2.0."""

import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from compatibility import adapter
from compatibility.images import write_bmp
from compatibility.snapshots import (
    assert_nearly_equal,
    decode_image,
    get_sample,
    hash_pixels,
    load_arrays,
    load_json,
    read_jsonl,
    select_keys,
)
from compatibility.workspaces import run_stage, set_params

MASK_TYPES = (
    *("cracks", "faded-patches", "fallen-plaster", "flaking", "fold-wear", "frayed-edges", "insect-holes"),
    *("irregular", "mould", "mud-stains", "scratches", "square", "tears"),
)


def read_rows(path):
    return pq.read_table(path).to_pylist()


def read_shards(workspace):
    return {path.name: read_rows(path) for path in sorted(workspace.glob("data/shards/murals/*.parquet"))}


def test_groups_and_splits_are_unchanged(seeded_workspace):
    actual = {row["picture_id"]: row for row in read_jsonl(seeded_workspace / "data/split/murals/placements.jsonl")}
    expected = load_json("dataset/placements.json", lambda: actual)
    assert len({row["group_id"] for row in expected.values()}) == len(expected) - 2  # the copy, and the second view
    assert actual.keys() == expected.keys()
    assert select_keys(actual, expected) == expected


def test_shards_hold_the_same_tiles_in_the_same_order(seeded_workspace):
    columns = ("tile_id", "picture_id", "group_id", "x", "y", "scale", "origin", "title")
    actual = {
        name: [
            {column: row[column] for column in columns} | {"pixels": hash_pixels(decode_image(row["image"]["bytes"]))}
            for row in rows
        ]
        for name, rows in read_shards(seeded_workspace).items()
    }
    assert actual == load_json("dataset/tiles.json", lambda: actual)


def test_shards_hold_the_same_lines(seeded_workspace):
    rows = [row for rows in read_shards(seeded_workspace).values() for row in rows]
    actual = {row["tile_id"]: decode_image(row["lines"]["bytes"])[:128] for row in rows}
    for tile_id, expected in load_arrays("dataset/lines.npz", lambda: actual).items():
        assert_nearly_equal(actual[tile_id], expected, tile_id)


def assert_same_masks(workspace, name, entry):
    set_params(workspace, masks={name: entry})
    run_stage(workspace, "masks", name)
    rows = read_rows(workspace / f"data/masks/{name}.parquet")
    actual = {row["mask_id"]: decode_image(row["png"]) > 127 for row in rows}
    expected = load_arrays(f"masks/{name}.npz", lambda: {key: np.packbits(mask) for key, mask in actual.items()})
    assert list(actual) == list(expected)
    for mask_id, bits in expected.items():
        assert_nearly_equal(255 * actual[mask_id].ravel(), 255 * np.unpackbits(bits), mask_id)


@pytest.mark.parametrize("mask_type", MASK_TYPES)
def test_mask_type_draws_the_same_test_masks(empty_workspace, tmp_path, mask_type):
    assert_same_masks(shutil.copytree(empty_workspace, tmp_path / "workspace"), mask_type, {"per_bin": 2, "seed": 5})


def test_mask_directory_holds_out_the_same_masks(workspace):
    for side in range(40, 160, 10):
        write_bmp(workspace / "squares" / f"{side}.bmp", np.pad(np.ones((side, side), bool), (8, 248 - side)))
    assert_same_masks(workspace, "files", {"folder": "squares", "train_share": 0.5, "seed": 5})


def evaluate_baseline(workspace, mask_entry, samples_per_bin):
    """Score `smooth` with irregular masks, and return the directory of the results."""
    set_params(
        workspace,
        masks={"irregular": mask_entry},
        runs={"smooth": {"model": "smooth"}},
        evaluate={"samples_per_bin": samples_per_bin, "examples": 4, "device": "cpu"},
    )
    run_stage(workspace, "masks", "irregular")
    run_stage(workspace, "train", "murals", "smooth")
    run_stage(workspace, "evaluate", "murals", "smooth")
    return workspace / "data/evaluate/murals/smooth/irregular"


def test_evaluation_pairs_the_same_tiles_and_masks(workspace):
    directory = evaluate_baseline(workspace, {"per_bin": 5, "bins": [1, 3]}, samples_per_bin=8)
    scores, examples = read_rows(directory / "scores.parquet"), read_rows(directory / "examples.parquet")
    actual = {
        "samples": [f"{row['tile_id']} {row['mask_id']}" for row in scores],
        "examples": [f"{row['kind']}: {row['tile_id']} {row['mask_id']}" for row in examples],
        "psnr": [row["psnr"] for row in scores],
    }
    expected = load_json("evaluation/samples.json", lambda: actual)
    assert actual == expected | {"psnr": pytest.approx(expected["psnr"], abs=0.05)}


def test_stored_mask_table_gives_the_same_sample_names(workspace):
    """Votes and the files of outside models refer to samples by these names."""

    def record_sample(path):
        set_params(workspace, masks={"irregular": {"per_bin": 3, "bins": [1, 3]}})
        run_stage(workspace, "masks", "irregular")
        shutil.copyfile(workspace / "data/masks/irregular.parquet", path)

    mask_table = get_sample("evaluation/masks.parquet", record_sample)
    actual = adapter.list_test_sample_names(workspace / "data/shards/murals", mask_table, samples_per_bin=8)
    assert actual == load_json("evaluation/sample-names.json", lambda: actual)


def test_stored_examples_reach_the_report_and_the_studies(workspace):
    def record_sample(path):
        directory = evaluate_baseline(workspace, {"per_bin": 1, "bins": [1]}, samples_per_bin=1)
        shutil.copyfile(directory / "examples.parquet", path)

    path = get_sample("evaluation/irregular/examples.parquet", record_sample)
    expected = [row["sample"] for row in read_rows(path) if row["kind"] == "by lot"]
    assert len(expected) == 1
    assert adapter.list_report_examples(path.parents[1], "irregular") == expected
    assert adapter.list_study_examples(path.parents[1], "irregular") == expected
