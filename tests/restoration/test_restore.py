"""The files that `restore` reads and writes: formats, masks, sidecars, directories and errors."""

import json

import numpy as np
import pytest
import pyvips
from helpers import compute_mean_error, get_mural, read_files, run_mogao, save_image
from PIL import ExifTags, Image
from restoration.restoring import create_mask, restore_pixels

from mogao.errors import MogaoError
from mogao.images.reader import read_image
from mogao.restoration.scans import restore
from mogao.storage.hashing import hash_file

CONVERSIONS = {
    "wide16": lambda image: image.icc_transform("p3", depth=16),
    "cmyk": lambda image: image.icc_transform("cmyk"),
    "grey": lambda image: image.colourspace("b-w"),
    "grey16": lambda image: image.colourspace("grey16"),
    "lab": lambda image: image.colourspace("labs"),
    "alpha": lambda image: image.bandjoin(200),
}


def save_flat_scan(path, colour):
    """Save a 64 px image of one colour with black holes. A correct fill has that colour everywhere."""
    return save_image(path, np.full((64, 64, 3), colour, np.uint8) * ~create_mask(64, 64)[..., None])


@pytest.mark.parametrize("pixel_format", CONVERSIONS)
def test_bit_depth_profile_and_resolution_are_preserved(tmp_path, pixel_format):
    mask = create_mask(90, 120)
    intact = np.full((90, 120, 3), (170, 80, 60), np.uint8)
    for name, pixels in (("intact", intact), ("damaged", intact * ~mask[..., None])):
        image = CONVERSIONS[pixel_format](pyvips.Image.new_from_array(pixels, interpretation="srgb"))
        image.copy(xres=23.6, yres=23.6).tiffsave(tmp_path / f"{name}.tif")

    result = restore_pixels(tmp_path / "damaged.tif", save_image(tmp_path / "mask.png", mask), tmp_path / "result.tif")

    before, after = (pyvips.Image.new_from_file(tmp_path / name) for name in ("damaged.tif", "result.tif"))
    for field in {"format", "interpretation", "bands", "xres", "icc-profile-data"} & set(before.get_fields()):
        assert after.get(field) == before.get(field)
    assert np.array_equal(after.numpy()[~mask], before.numpy()[~mask])
    expected = intact if pixel_format == "alpha" else read_image(tmp_path / "intact.tif")  # a fill is opaque
    assert compute_mean_error(result[mask], expected[mask]) < 3


def test_exif_orientation_is_applied_and_empty_mask_changes_nothing(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # rotated by 90°
    photo_path = save_image(tmp_path / "photo.jpg", get_mural(0)[:100, :200], exif=exif)
    mask_path = save_image(tmp_path / "mask.png", np.zeros((200, 100), bool))
    (result_path,) = restore(photo_path, mask_path, tmp_path).written
    assert result_path.name == "photo.png"
    assert Image.open(result_path).size == (100, 200)
    assert np.array_equal(read_image(result_path), read_image(photo_path))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--mask small.png --out result.png", "--mask: small.png is 20×20 px"),
        ("--mask inverted.png --out result.png", "Set --holes to black"),
        ("--mask missing.png --out result.png", "no file missing.png"),
        ("--mask mask.png --out image.png", "would overwrite"),
        ("--mask mask.png --out .", "would overwrite"),
        ("--mask mask.png --out small.png", "not an unmodified result"),
        ("--out result.png", "no transparent part"),
        ("--mask mask.png --out result.png --grow 101", "--grow must be from 0 to 100 px, but is 101"),
        ("--mask mask.png --out result.jpg", "must end in .png"),
        ("--mask mask.png --out result.png --model stma", "must be trained first"),
        ("--mask mask.png --out result.png --model .", "not a run directory"),
        ("--mask mask.png --out result.png --lines mask.png", "takes no lines"),
    ],
)
def test_invalid_arguments_give_error_and_change_no_file(tmp_path, arguments, message):
    save_image(tmp_path / "image.png", get_mural(0)[:64, :64])
    save_image(tmp_path / "mask.png", create_mask(64, 64))
    save_image(tmp_path / "inverted.png", ~create_mask(64, 64))
    save_image(tmp_path / "small.png", create_mask(20, 20))
    files_before = read_files(tmp_path)
    assert message in run_mogao("restore", "image.png", *arguments.split(), cwd=tmp_path, fails=True)
    assert read_files(tmp_path) == files_before


def test_annotations_grown_mask_and_transparency_equal_mask_image(tmp_path):
    image, mask = get_mural(0)[:90, :120], np.zeros((90, 120), bool)
    mask[20:41, 30:71] = True
    eroded_mask = np.zeros_like(mask)
    eroded_mask[21:40, 31:70] = True
    shapes = [{"label": "loss", "shape_type": "rectangle", "points": [[30, 20], [70, 40]]}]
    (tmp_path / "mask.json").write_text(json.dumps({"imageWidth": 120, "imageHeight": 90, "shapes": shapes}))
    image_path, result_path = save_image(tmp_path / "image.png", image), tmp_path / "result.png"
    eroded_path = save_image(tmp_path / "eroded.png", eroded_mask)
    transparent_path = save_image(tmp_path / "transparent.png", np.dstack([image, 255 * (~mask).view(np.uint8)]))

    expected = restore_pixels(image_path, save_image(tmp_path / "mask.png", mask), result_path)
    assert np.array_equal(restore_pixels(image_path, tmp_path / "mask.json", result_path), expected)
    assert np.array_equal(restore_pixels(image_path, eroded_path, result_path, grow=1), expected)
    assert np.array_equal(restore_pixels(transparent_path, None, result_path), expected)


@pytest.mark.parametrize("is_first_pixel_damaged", [False, True])
def test_sidecar_and_overlay_record_filled_pixels(tmp_path, is_first_pixel_damaged):
    mask = create_mask(90, 120)
    mask[0, 0] = is_first_pixel_damaged
    image_path, result_path = save_image(tmp_path / "image.png", get_mural(0)[:90, :120]), tmp_path / "result.png"
    result = restore_pixels(image_path, save_image(tmp_path / "mask.png", mask), result_path, overlay=True)

    sidecar = json.loads((tmp_path / "result.png.json").read_text())
    run_lengths = [int(length) for length in sidecar["mask"]["used"]["runs"].split()]
    assert np.array_equal(np.repeat(np.arange(len(run_lengths)) % 2, run_lengths), mask.ravel())
    assert sidecar["original"]["sha256"] == hash_file(image_path)
    assert sidecar["result"]["sha256"] == hash_file(result_path)
    assert sidecar["model"]["model"] == "repeat"
    is_tinted = (read_image(tmp_path / "result.overlay.png") != result).any(axis=2)
    assert np.array_equal(is_tinted, mask)


def test_directory_restores_matched_scans_and_reports_other_files(tmp_path):
    colours = {"a.png": (170, 80, 60), "洞窟/a.tif": (40, 120, 200)}
    for name, colour in (colours | {"unmatched.png": 99, "wrong-size.png": 99}).items():
        save_flat_scan(tmp_path / "scans" / name, colour)
    for name, size in {"A.PNG": 64, "洞窟/a.png": 64, "unused.png": 64, "wrong-size.png": 20}.items():
        save_image(tmp_path / "scans/masks" / name, create_mask(size, size))
    output_directory = tmp_path / "scans/out"

    for _ in range(2):  # the second call must not treat the first one's results as scans
        output = run_mogao("restore", "scans", "--mask", "scans/masks", "--out", "scans/out", cwd=tmp_path, fails=True)
        assert read_files(output_directory).keys() == {"a.png", "a.png.json", "洞窟/a.tif", "洞窟/a.tif.json"}
        for name, colour in colours.items():
            assert np.abs(read_image(output_directory / name).astype(int) - colour).max() <= 1
    assert "unmatched.png has no mask" in output
    assert "unused.png is the mask of no image" in output
    assert "wrong-size.png is 20×20" in output


def test_one_mask_file_applies_to_whole_directory(tmp_path):
    colours = {"a.png": (170, 80, 60), "cave/b.tif": (40, 120, 200)}
    for name, colour in colours.items():
        save_flat_scan(tmp_path / "scans" / name, colour)
    result = restore(tmp_path / "scans", save_image(tmp_path / "mask.png", create_mask(64, 64)), tmp_path / "out")
    assert result.written == [tmp_path / "out" / name for name in colours]
    assert result.problems == []
    for path, colour in zip(result.written, colours.values(), strict=True):
        assert np.abs(read_image(path).astype(int) - colour).max() <= 1


def test_two_scans_with_same_result_path_are_rejected(tmp_path):
    for name in ("a.JPG", "a.png"):
        save_flat_scan(tmp_path / "scans" / name, 99)
    with pytest.raises(MogaoError, match="would both become"):
        restore(tmp_path / "scans", save_image(tmp_path / "mask.png", create_mask(64, 64)), tmp_path / "out")


def test_scan_without_mask_does_not_take_mask_of_namesake(tmp_path):
    for name in ("a.png", "cave/a.png"):
        save_flat_scan(tmp_path / "scans" / name, 99)
    save_image(tmp_path / "masks/a.png", create_mask(64, 64))
    result = restore(tmp_path / "scans", tmp_path / "masks", tmp_path / "out")
    assert result.written == [tmp_path / "out/a.png"]
    assert result.problems == [f"{tmp_path / 'scans/cave/a.png'} has no mask in {tmp_path / 'masks'}"]
