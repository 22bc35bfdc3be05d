"""The duplicate search, on synthetic murals and silk."""

import json
import runpy
import subprocess

import cv2
import numpy as np
import pytest
from helpers import CHECKOUT, MOGAO_EXECUTABLE, get_mural, get_silk, save_image
from PIL import Image

from mogao.dataset.duplicates import search
from mogao.dataset.duplicates.directory_search import dedupe_directory
from mogao.dataset.duplicates.features import extract_features
from mogao.dataset.duplicates.search import ImagePage, find_matches
from mogao.masks.shapes import generate_noise
from mogao.params.splits import DedupeParams

COPY_TRANSFORMS = runpy.run_path(str(CHECKOUT / "benchmarks" / "copies.py"))["KINDS"]
RED, GREEN, BLUE = (150, 60, 50), (60, 130, 60), (40, 60, 130)
GARMENT_OUTLINE = [(170, 160), (630, 160), (630, 250), (520, 260), (560, 440), (240, 440), (280, 260), (170, 250)]


def create_studio_photo(cloth, chart_corner):
    """Return a garment of `cloth`, with the same outline, colour chart, ruler and watermark for every cloth."""
    photo = np.full((600, 800, 3), 235, np.uint8)
    garment = cv2.fillPoly(np.zeros((600, 800), np.uint8), [np.array(GARMENT_OUTLINE)], 1) > 0
    photo[garment] = cv2.resize(cloth, (800, 600))[garment]
    left, top = chart_corner
    chart_colours = np.random.default_rng(0).integers(0, 255, (6, 7, 3))
    photo[top : top + 120, left : left + 140] = chart_colours.repeat(20, 0).repeat(20, 1)
    for tick_left in range(200, 600, 20):
        photo[560:580, tick_left : tick_left + 10] = 0
    return cv2.putText(photo, "SILK MUSEUM", (300, 320), cv2.FONT_HERSHEY_SIMPLEX, 0.9, (255, 255, 255), 2)


def create_dyed_cloth(colour, seed):
    grain = cv2.GaussianBlur(np.random.default_rng(seed).normal(0, 14, (600, 800)), (0, 0), 1.5)
    return np.clip(np.array(colour) + grain[..., None], 0, 255).astype(np.uint8)


@pytest.mark.parametrize("transform", COPY_TRANSFORMS, ids=lambda transform: transform.__name__)
def test_copy_is_grouped_with_its_original_only(tmp_path, transform):
    for index, pixels in enumerate([get_mural(0), get_mural(1), get_mural(2), get_silk(0), get_silk(1)]):
        save_image(tmp_path / f"{index}.jpg", pixels, quality=90)
        save_image(tmp_path / f"{index}-copy.jpg", transform(np.random.default_rng(index), pixels), quality=90)
    assert dedupe_directory(tmp_path).groups == [[f"{index}-copy.jpg", f"{index}.jpg"] for index in range(5)]


def test_shared_outline_watermark_ruler_and_chart_do_not_match(tmp_path):
    dyed_cloths = [create_dyed_cloth(RED, 1), create_dyed_cloth(RED, 2), create_dyed_cloth(BLUE, 3)]
    chart_corners = [(15, 15), (645, 465)]
    for index, cloth in enumerate([get_silk(0), get_silk(1), get_silk(2), *dyed_cloths]):
        save_image(tmp_path / f"{index}.jpg", create_studio_photo(cloth, chart_corners[index % 2]), quality=92)
    assert dedupe_directory(tmp_path).groups == [[f"{index}.jpg"] for index in range(6)]


@pytest.mark.parametrize(("is_mirrored", "expected_group_count"), [(False, 1), (True, 2)])
def test_distorted_image_matches_unless_it_is_mirrored(tmp_path, is_mirrored, expected_group_count):
    """It is then a second photograph, or else the other sleeve of a pair."""
    rng = np.random.default_rng(0)
    displacement = 1.3 * np.stack([generate_noise(rng, 30, (512, 768)) for _ in "xy"])
    coordinates = np.dstack(np.mgrid[:512, :768][::-1] + displacement).astype(np.float32)
    distorted = cv2.remap(get_mural(0), coordinates, None, cv2.INTER_LINEAR)
    save_image(tmp_path / "a.png", get_mural(0))
    save_image(tmp_path / "b.png", distorted[:, ::-1] if is_mirrored else distorted)
    assert len(dedupe_directory(tmp_path).groups) == expected_group_count


def test_same_weave_in_different_dyes_does_not_match(tmp_path):
    for index, colour in enumerate([RED, BLUE, GREEN]):
        save_image(tmp_path / f"{index}.png", create_dyed_cloth(colour, 0))
    assert len(dedupe_directory(tmp_path).groups) == 3


def test_match_reports_zoom_and_shared_outline(tmp_path):
    reduced_right = cv2.resize(get_mural(0)[:, 256:], (384, 384), interpolation=cv2.INTER_AREA)
    pages = {
        "left": ImagePage(save_image(tmp_path / "left.png", get_mural(0)[:, :512])),
        "right": ImagePage(save_image(tmp_path / "right.png", reduced_right)),
    }
    [match], _ = find_matches(pages, DedupeParams())
    assert match.zoom == pytest.approx(0.75, abs=0.01)
    assert np.min(match.outlines[0], axis=0) == pytest.approx((0.5, 0), abs=0.01)
    assert np.ptp(match.outlines[0], axis=0) == pytest.approx((0.5, 1), abs=0.01)


def test_cached_features_are_not_extracted_again(tmp_path, monkeypatch):
    pages = {str(seed): ImagePage(save_image(tmp_path / f"{seed}.png", get_mural(seed))) for seed in range(3)}
    find_matches({name: pages[name] for name in ("0", "1")}, DedupeParams(), tmp_path / "cache")
    extracted_names = []

    def record_extraction(reader):
        extracted_names.append(reader.path.name)
        return extract_features(reader)

    monkeypatch.setattr(search, "extract_features", record_extraction)
    find_matches(pages, DedupeParams(), tmp_path / "cache")
    assert extracted_names == ["2.png"]


def test_empty_directory_has_no_groups(tmp_path):
    assert dedupe_directory(tmp_path).groups == []


def test_dedupe_command_lists_every_readable_image_once(tmp_path):
    save_image(tmp_path / "册/album.tif", get_mural(0), save_all=True, append_images=[Image.fromarray(get_mural(1))])
    save_image(tmp_path / "plate.JPG", get_mural(1))
    save_image(tmp_path / "dot.png", get_mural(2)[:1, :1])
    save_image(tmp_path / "strip.png", np.tile(get_mural(2)[:3], (1, 9, 1)))
    for name in ("blank-a.png", "blank-b.png"):
        save_image(tmp_path / name, np.full((300, 300, 3), 200, np.uint8))
    (tmp_path / "broken.jpg").write_bytes((tmp_path / "plate.JPG").read_bytes()[:9000])

    result = subprocess.run(
        [MOGAO_EXECUTABLE, "dedupe", tmp_path, "--json"], capture_output=True, text=True, check=True
    )
    expected_groups = [
        ["blank-a.png", "blank-b.png"],
        ["dot.png"],
        ["plate.JPG", "册/album.tif#page=2"],
        ["strip.png"],
        ["册/album.tif#page=1"],
    ]
    assert json.loads(result.stdout) == {"groups": expected_groups}
    assert "broken.jpg: truncated or corrupt" in result.stderr
