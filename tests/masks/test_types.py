"""The built-in mask types, directories of masks, users' mask functions and `mogao masks`."""

import os
from collections import Counter

import numpy as np
import pytest
from helpers import read_files, run_mogao, save_image
from PIL import Image

from mogao.errors import MogaoError
from mogao.masks.bins import BINS, find_bin
from mogao.masks.sampling import MaskMixture, open_mask_type
from mogao.masks.writer import write_mask_table
from mogao.params.masks import MaskParams
from mogao.registry import MASK_TYPES
from mogao.storage.tables import read_rows

USER_SCRIPT = """
import numpy as np
def draw_stripe(rng):
    mask = np.zeros((256, 256), np.uint8)
    mask[: rng.integers(30, 70)] = 255
    return mask
def draw_wrong_size(rng): return np.ones((64, 64))
def draw_inverted(rng): return 255 - draw_stripe(rng)
def draw_with_size(rng, size): ...
"""


def list_test_masks(mask_type):
    counts = mask_type.count_test_masks(1000)
    return [mask_type.get_test_mask(bin_number, index) for bin_number in counts for index in range(counts[bin_number])]


def draw_band(row_count):
    """Return a 512 px mask whose top rows are the hole. Resized to a tile, each row adds 128 px of area."""
    return np.broadcast_to(np.arange(512)[:, None] < row_count, (512, 512))


def open_user_function(directory, function_name, extra_source="", **params):
    script = directory / "custom.py"
    script.write_text(USER_SCRIPT + extra_source)
    return open_mask_type("custom", MaskParams(function=f"{script}:{function_name}", **params))


@pytest.mark.parametrize("name", MASK_TYPES.list_names())
def test_mask_type_fills_its_declared_bins_reproducibly(name):
    mask_type = open_mask_type(name, MaskParams())
    for bin_number in MASK_TYPES.read_constant(name, "BINS"):
        masks = [mask_type.get_test_mask(bin_number, index) for index in range(8)]
        for mask in masks:
            assert (mask.shape, mask.dtype) == ((256, 256), bool)
            assert max(0.01, (bin_number - 1) / 10) < mask.mean() <= bin_number / 10
        assert len({mask.tobytes() for mask in masks}) == 8
        assert np.array_equal(masks[3], open_mask_type(name, MaskParams()).get_test_mask(bin_number, 3))
        assert not np.array_equal(masks[3], open_mask_type(name, MaskParams(seed=1)).get_test_mask(bin_number, 3))


def test_half_of_the_irregular_masks_have_a_clear_border(tmp_path):
    write_mask_table("irregular", MaskParams(per_bin=30), tmp_path / "masks.parquet")
    clear_counts = Counter(row["bin"] for row in read_rows(tmp_path / "masks.parquet") if row["clear_border"])
    for bin_number in BINS:
        assert 15 <= clear_counts[bin_number] <= 17  # a small hole may miss the border by chance


def test_square_is_128_px_with_disjoint_training_and_test_positions():
    square = open_mask_type("square", MaskParams())
    test_masks = list_test_masks(square)
    for mask in test_masks:
        assert (mask.sum(), mask.any(axis=0).sum(), mask.any(axis=1).sum()) == (128**2, 128, 128)
    rng = np.random.default_rng(0)
    training_positions = {square.sample_training_mask(rng).argmax() for _ in range(1000)}
    assert training_positions.isdisjoint(mask.argmax() for mask in test_masks)


def test_mixture_follows_its_weights():
    mixture = MaskMixture({"square": 3, "tears": 1, "mould": 0}, {})
    rng = np.random.default_rng(0)
    is_square = [mixture.sample_mask(rng).sum() == 128**2 for _ in range(300)]
    assert np.mean(is_square) == pytest.approx(0.75, abs=0.07)


def test_directory_is_binned_and_split_into_training_and_test_masks(tmp_path):
    for row_count in range(0, 340, 4):
        save_image(tmp_path / f"{row_count}.png", draw_band(row_count))
    mask_type = open_mask_type("bands", MaskParams(folder=tmp_path, train_share=0.5))
    rng = np.random.default_rng(0)

    test_row_counts = {int(mask.sum()) // 128 for mask in list_test_masks(mask_type)}
    training_row_counts = {int(mask_type.sample_training_mask(rng).sum()) // 128 for _ in range(2000)}

    assert test_row_counts.isdisjoint(training_row_counts)
    assert test_row_counts | training_row_counts == set(range(8, 308, 4))
    assert all(find_bin(mask_type.get_test_mask(bin_number, 0)) == bin_number for bin_number in BINS)


def test_inverted_directory_requires_an_explicit_polarity(tmp_path):
    for row_count in (60, 120, 280):
        save_image(tmp_path / f"{row_count}.png", ~draw_band(row_count))
    with pytest.raises(MogaoError, match=r"looks reversed.*masks\.bands\.holes"):
        open_mask_type("bands", MaskParams(folder=tmp_path))
    assert open_mask_type("bands", MaskParams(folder=tmp_path, holes="black")).count_test_masks(9) == {2: 1, 3: 1, 6: 1}
    assert open_mask_type("bands", MaskParams(folder=tmp_path, holes="white")).count_test_masks(9) == {5: 1}


@pytest.mark.parametrize("is_hole_transparent", [True, False])
def test_directory_of_stencils_has_one_polarity(tmp_path, is_hole_transparent):
    for row_count in (60, 120, 280):
        hole = draw_band(row_count)
        alpha = ~hole if is_hole_transparent else hole
        save_image(tmp_path / f"{row_count}.png", np.dstack([np.zeros_like(hole), alpha]) * np.uint8(255))
    assert open_mask_type("bands", MaskParams(folder=tmp_path)).count_test_masks(9) == {2: 1, 3: 1, 6: 1}


def test_bins_of_a_user_function_are_detected(tmp_path):
    assert open_user_function(tmp_path, "draw_stripe").count_test_masks(5) == {2: 5, 3: 5}


@pytest.mark.parametrize(
    ("function_name", "message"),
    [
        ("draw_wrong_size", "256×256"),
        ("draw_inverted", "True must be the hole"),
        ("draw_with_size", "requires the argument 'size'"),
        ("missing", "no function"),
    ],
)
def test_invalid_user_function_is_rejected(tmp_path, function_name, message):
    with pytest.raises(MogaoError, match=message):
        open_user_function(tmp_path, function_name)


def test_unreachable_bin_is_reported(tmp_path):
    mask_type = open_user_function(tmp_path, "draw_stripe", bins=[6])
    with pytest.raises(MogaoError, match="no mask in bin 6"):
        mask_type.get_test_mask(6, 0)


@pytest.mark.parametrize(
    ("source", "message"), [("BINS = (0, 1)", "from 1 to 6"), ("BINS = range(3)", "BINS must be"), ("def (", "line 10")]
)
def test_invalid_user_script_is_rejected(tmp_path, source, message):
    with pytest.raises(MogaoError, match=message):
        open_user_function(tmp_path, "draw_stripe", source)


def test_mask_type_is_loaded_from_an_entry_point(tmp_path):
    (tmp_path / "lab.py").write_text(USER_SCRIPT)
    (tmp_path / "lab-1.dist-info").mkdir()
    (tmp_path / "lab-1.dist-info/METADATA").write_text("Name: lab\nVersion: 1\n")
    (tmp_path / "lab-1.dist-info/entry_points.txt").write_text("[mogao.masks]\nstripe = lab:draw_stripe\n")
    search_path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    run_mogao("masks", "stripe", "--count", 4, "--out", tmp_path / "out", env=os.environ | {"PYTHONPATH": search_path})
    assert sorted(read_files(tmp_path / "out")) == ["bin2-0000.png", "bin2-0001.png", "bin3-0000.png", "bin3-0001.png"]


def test_masks_command_spreads_masks_over_the_bins_and_reads_them_back(tmp_path):
    run_mogao("masks", "irregular", "--count", 14, "--out", "drawn", "--seed", 3, cwd=tmp_path)
    bin_counts = Counter(find_bin(np.asarray(Image.open(path)) == 255) for path in (tmp_path / "drawn").iterdir())
    assert bin_counts == {1: 3, 2: 3, 3: 2, 4: 2, 5: 2, 6: 2}
    run_mogao("masks", "drawn", "--count", 14, "--out", "copied", cwd=tmp_path)
    assert set(read_files(tmp_path / "drawn").values()) == set(read_files(tmp_path / "copied").values())


def test_masks_command_rejects_a_non_empty_directory(tmp_path):
    (tmp_path / "notes.txt").write_text("keep")
    assert "not an empty" in run_mogao("masks", "square", "--count", 1, "--out", tmp_path, fails=True)
    assert read_files(tmp_path) == {"notes.txt": b"keep"}


def test_masks_command_lists_the_types_for_an_unknown_name(tmp_path):
    assert "cracks" in run_mogao("masks", "crack", "--count", 1, "--out", "out", cwd=tmp_path, fails=True)
