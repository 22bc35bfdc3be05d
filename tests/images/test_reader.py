"""Decoding of image files, compared with the pixels that were encoded and with Pillow."""

import io
import os

import numpy as np
import pillow_heif
import pytest
import pyvips
import tifffile
from helpers import compute_mean_error, get_mural, save_image
from PIL import ExifTags, Image, ImageCms, ImageOps

from mogao.images import reader
from mogao.images.decoders import list_pages
from mogao.images.formats import UnreadableImageError, UnreadableReason
from mogao.images.reader import ImageReader, read_image

pillow_heif.register_heif_opener()
PIXELS = np.ascontiguousarray(get_mural(0)[150:310, 100:340])
HEIGHT, WIDTH = PIXELS.shape[:2]


def build_exif(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


def convert_to_profile(profile, depth=8):
    return pyvips.Image.new_from_array(PIXELS, interpretation="srgb").icc_transform(profile, depth=depth)


@pytest.mark.parametrize("suffix", [".png", ".TIF", ".bmp", ".jp2"])
def test_lossless_formats_round_trip(tmp_path, suffix):
    assert np.array_equal(read_image(save_image(tmp_path / f"飞天 [1]{suffix}", PIXELS)), PIXELS)


@pytest.mark.parametrize("suffix", [".jpg", ".webp", ".avif", ".heic"])
def test_lossy_formats_are_detected_by_content(tmp_path, suffix):
    path = save_image(tmp_path / f"image{suffix}", PIXELS, quality=98).rename(tmp_path / "image.png")
    assert compute_mean_error(read_image(path), PIXELS) < 5


@pytest.mark.parametrize("suffix", [".jpg", ".tif", ".webp", ".png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(tmp_path, suffix, orientation):
    tagged = Image.fromarray(PIXELS)
    tagged.getexif()[ExifTags.Base.Orientation] = orientation
    expected = ImageOps.exif_transpose(tagged)
    options = {} if suffix == ".tif" else {"quality": 100}

    image = ImageReader(save_image(tmp_path / f"image{suffix}", PIXELS, exif=build_exif(orientation), **options))

    assert (image.width, image.height) == expected.size
    assert compute_mean_error(image.read_pixels(), np.asarray(expected)) < 5
    assert compute_mean_error(image.read_preview(WIDTH // 4), np.asarray(expected.reduce(4))) < 8


@pytest.mark.parametrize(("profile", "depth", "tolerance"), [("p3", 8, 1), ("p3", 16, 1), ("cmyk", 8, 6)])
def test_icc_profile_is_applied(tmp_path, profile, depth, tolerance):
    converted = convert_to_profile(profile, depth)
    converted.tiffsave(tmp_path / "image.tif")
    stored_values = converted.numpy()[..., :3] >> (depth - 8)
    assert compute_mean_error(stored_values, PIXELS) > 2  # so ignoring the profile fails the test
    assert compute_mean_error(read_image(tmp_path / "image.tif"), PIXELS) < tolerance


def test_icc_profile_is_applied_after_decoding_with_pillow(tmp_path):
    converted = convert_to_profile("p3")
    profile = converted.get("icc-profile-data")
    path = save_image(tmp_path / "image.heic", converted.numpy(), quality=-1, chroma=444, icc_profile=profile)
    expected = ImageCms.profileToProfile(Image.open(path), io.BytesIO(profile), ImageCms.createProfile("sRGB"))
    assert compute_mean_error(read_image(path), np.asarray(expected)) < 1


@pytest.mark.parametrize("suffix", [".png", ".tif", ".jp2"])
def test_16_bit_grey_is_scaled_to_8_bits(tmp_path, suffix):
    path = save_image(tmp_path / f"image{suffix}", PIXELS[..., 1].astype(np.uint16) * 257)
    assert np.array_equal(read_image(path), PIXELS[..., [1, 1, 1]])


def test_palette_is_expanded(tmp_path):
    quantized = Image.fromarray(PIXELS).quantize(64)
    quantized.save(tmp_path / "image.png")
    assert np.array_equal(read_image(tmp_path / "image.png"), quantized.convert("RGB"))


def test_8_bit_lab_is_converted(tmp_path):
    Image.fromarray(PIXELS).convert("LAB").save(tmp_path / "image.tif")
    assert compute_mean_error(read_image(tmp_path / "image.tif"), PIXELS) < 2  # 8-bit Lab is coarsely quantized


def test_tiled_planar_tiff_round_trips(tmp_path):
    planes = PIXELS.transpose(2, 0, 1)
    tifffile.imwrite(tmp_path / "image.tif", planes, photometric="rgb", planarconfig="separate", tile=(64, 64))
    assert np.array_equal(read_image(tmp_path / "image.tif"), PIXELS)


def test_alpha_is_composited_on_white(tmp_path):
    alpha = np.tile(np.linspace(0, 255, WIDTH).astype(np.uint8), (HEIGHT, 1))
    rgba = np.dstack([PIXELS, alpha])
    expected = Image.alpha_composite(Image.new("RGBA", (WIDTH, HEIGHT), "white"), Image.fromarray(rgba)).convert("RGB")
    assert compute_mean_error(read_image(save_image(tmp_path / "image.png", rgba)), np.asarray(expected)) < 0.1


@pytest.mark.parametrize(("suffix", "options"), [(".tif", {}), (".pdf", {"resolution": 217, "quality": 98})])
def test_pages_are_read_at_their_native_resolution(tmp_path, suffix, options):
    pages = [get_mural(0)[:301, :403], get_mural(1)[:400, :277]]
    path = tmp_path / f"album{suffix}"
    save_image(path, pages[0], save_all=True, append_images=[Image.fromarray(pages[1])], **options)
    assert list_pages(path) == [0, 1]
    for page_index, expected in enumerate(pages):
        assert compute_mean_error(ImageReader(path, page_index).read_pixels(), expected) < 3


def test_tiff_truncated_between_pages_is_rejected(tmp_path):
    path = save_image(tmp_path / "album.tif", PIXELS, save_all=True, append_images=[Image.fromarray(PIXELS)])
    with tifffile.TiffFile(path) as tiff:
        second_page_offset = tiff.pages[1].offset
    os.truncate(path, second_page_offset)
    with pytest.raises(UnreadableImageError, match="truncated"):
        list_pages(path)


def test_pyramidal_tiff_is_one_page(tmp_path):
    path = tmp_path / "pyramid.tif"
    image = pyvips.Image.new_from_array(get_mural(0), interpretation="srgb")
    image.tiffsave(path, tile=True, pyramid=True, bigtiff=True)
    assert list_pages(path) == [0]
    assert np.array_equal(read_image(path), get_mural(0))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".jp2", ".heic", ".avif", ".pdf", ".bmp"])
def test_truncated_file_is_rejected(tmp_path, suffix):
    path = save_image(tmp_path / f"image{suffix}", get_mural(0))
    os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(UnreadableImageError, match="truncated or corrupt"):
        ImageReader(path).read_pixels()
    with pytest.raises(UnreadableImageError, match="truncated or corrupt"):
        ImageReader(path).read_preview(100)


@pytest.mark.parametrize(
    ("content", "expected_reason"),
    [(b"", UnreadableReason.EMPTY), (b"<html>404</html>", UnreadableReason.NOT_AN_IMAGE)],
)
def test_non_image_is_rejected_with_its_reason(tmp_path, content, expected_reason):
    (tmp_path / "image.jpg").write_bytes(content)
    with pytest.raises(UnreadableImageError) as error:
        ImageReader(tmp_path / "image.jpg")
    assert error.value.reason is expected_reason


def test_reasons_keep_their_stored_values():
    assert set(UnreadableReason) == {"empty file", "not a picture", "too large", "truncated or corrupt"}


@pytest.mark.parametrize("suffix", [".png", ".bmp", ".pdf"])
def test_image_above_max_megapixels_is_rejected(tmp_path, suffix):
    path = save_image(tmp_path / f"image{suffix}", np.zeros((1000, 1100, 3), np.uint8))
    with pytest.raises(UnreadableImageError, match=r"too large \(1100×1000 px; the limit is 1 MP") as error:
        ImageReader(path, max_megapixels=1)
    assert error.value.reason is UnreadableReason.TOO_LARGE


@pytest.mark.parametrize("orientation", [1, 6])
@pytest.mark.parametrize("scale", [1, 0.7])
def test_streamed_tiles_equal_crops_of_the_full_image(tmp_path, monkeypatch, orientation, scale):
    monkeypatch.setattr(reader, "MAX_IN_MEMORY_PIXELS", 0)  # rotates through a temporary file
    path = save_image(tmp_path / "image.jpg", np.tile(get_mural(0), (3, 2, 1)), exif=build_exif(orientation))
    full_image = ImageReader(path).read_pixels(scale)
    corners = [(0, 0), (300, 0), (5, 40), (700, 41), (10, 800)]
    for (x, y), tile in zip(corners, ImageReader(path).iter_tiles(corners, scale), strict=True):
        assert np.array_equal(tile, full_image[y : y + 256, x : x + 256])


def test_file_name_need_not_be_utf8(tmp_path):
    path = save_image(tmp_path / "image.png", PIXELS).rename(tmp_path / os.fsdecode("敦煌.png".encode("gbk")))
    assert np.array_equal(read_image(path), PIXELS)
