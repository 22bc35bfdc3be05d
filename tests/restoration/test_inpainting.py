"""The pixels that `restore` writes, with baselines and with briefly trained models."""

import numpy as np
import pytest
from helpers import compute_mean_error, get_mural, read_files, save_image
from restoration.restoring import create_mask, restore_pixels
from training.jobs import train_small_run

from mogao.restoration.regions import RegionPlanner
from mogao.restoration.scans import restore


@pytest.fixture(scope="module")
def runs(dataset, tmp_path_factory):
    """stma is applied in sliding windows, and loom to each region as a whole."""
    directory = tmp_path_factory.mktemp("runs")
    return {
        model: train_small_run(dataset, directory / model, model=model, steps=3, validations=1)
        for model in ("stma", "loom")
    }


def create_gradient(size, pixels_per_level):
    rows, columns = np.mgrid[:size, :size]
    return np.dstack([rows / pixels_per_level, columns / pixels_per_level, np.full_like(rows, 99)]).astype(np.uint8)


@pytest.mark.parametrize("model", ["repeat", "smooth", "telea", "stma", "loom"])
@pytest.mark.parametrize(("height", "width"), [(31, 47), (500, 700)])
def test_only_hole_changes_and_its_input_pixels_have_no_effect(tmp_path, runs, model, height, width):
    image, mask = get_mural(0)[:height, :width], create_mask(height, width)
    mask_path = save_image(tmp_path / "mask.png", mask)

    def restore_with_hole_value(value):
        image_path = save_image(tmp_path / "image.png", np.where(mask[..., None], np.uint8(value), image))
        return restore_pixels(image_path, mask_path, tmp_path / "result.png", model=runs.get(model, model))

    result = restore_with_hole_value(0)
    assert np.array_equal(restore_with_hole_value(255), result)
    assert np.array_equal(result[~mask], image[~mask])
    assert 40 < result[mask].mean() < 215


def test_thread_count_does_not_change_result(tmp_path, runs, monkeypatch):
    mask = np.zeros((100, 1536), bool)
    mask[40:60, 10:-10] = True  # long enough for overlapping regions
    assert len(list(RegionPlanner(mask).plan_regions())) > 1
    image_path = save_image(tmp_path / "image.png", np.hstack([get_mural(0), get_mural(1)])[:100])
    mask_path = save_image(tmp_path / "mask.png", mask)
    for worker_count in ("1", "3"):
        monkeypatch.setenv("MOGAO_WORKERS", worker_count)
        restore(image_path, mask_path, tmp_path / worker_count, model=runs["loom"], overlay=True)
    expected = read_files(tmp_path / "1", "*.png")
    assert expected.keys() == {"image.png", "image.overlay.png"}
    assert read_files(tmp_path / "3", "*.png") == expected


def test_smooth_continues_gradient_in_nested_hole_clusters(tmp_path):
    gradient = create_gradient(1500, pixels_per_level=6)
    mask = np.zeros((1500, 1500), bool)
    mask[60:1400, 60:80] = mask[1380:1400, 60:1400] = True
    mask[300:360, 900:980] = True  # a second cluster, inside the first one's bounding box
    image_path = save_image(tmp_path / "image.png", gradient * ~mask[..., None])
    result = restore_pixels(image_path, save_image(tmp_path / "mask.png", mask), tmp_path / "out.tif", model="smooth")
    assert np.abs(result.astype(int) - gradient).max() <= 4


def test_hole_larger_than_region_has_no_seams(tmp_path):
    gradient = create_gradient(1150, pixels_per_level=5)
    mask = np.zeros((1150, 1150), bool)
    mask[130:1020, 130:1020] = True
    image_path = save_image(tmp_path / "image.tif", gradient * ~mask[..., None])
    result = restore_pixels(image_path, save_image(tmp_path / "mask.png", mask), tmp_path / "result.tif").astype(int)
    assert compute_mean_error(result, gradient) < 12
    for axis in (0, 1):
        assert np.abs(np.diff(result, axis=axis)).max() <= 3


@pytest.mark.parametrize("model", ["stma", "loom"])
def test_line_drawing_changes_trained_model_output(tmp_path, runs, model):
    image_path = save_image(tmp_path / "image.png", get_mural(0)[:99, :99])
    mask_path = save_image(tmp_path / "mask.png", create_mask(99, 99))
    lines_path = save_image(tmp_path / "lines.png", np.indices((99, 99))[0] % 9 > 1)
    without_lines = restore_pixels(image_path, mask_path, tmp_path / "result.png", model=runs[model])
    with_lines = restore_pixels(image_path, mask_path, tmp_path / "result.png", model=runs[model], lines=lines_path)
    assert not np.array_equal(with_lines, without_lines)
