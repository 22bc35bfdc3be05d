"""Tile placement and screening, on synthetic photographs."""

from itertools import combinations

import cv2
import numpy as np
import pytest
from helpers import get_mural, save_image
from hypothesis import given
from hypothesis import strategies as st

from mogao.dataset.screening import tile_screening
from mogao.dataset.screening.tile_placement import choose_tile_corners
from mogao.dataset.screening.tile_screening import screen_image
from mogao.images.reader import ImageReader
from mogao.params.images import TileParams

WHITE = (255, 255, 255)


def find_faults(directory, pixels, **params):
    reader = ImageReader(save_image(directory / "image.png", pixels))
    return screen_image(reader, TileParams(**params)).faults


def find_usable_corners(directory, pixels, **params):
    return [corner for corner, fault in find_faults(directory, pixels, **params).items() if not fault]


def create_plain_weave(height, width):
    rows, columns = np.mgrid[:height, :width]
    threads = 3 * ((rows // 2 + columns // 2) % 2) + np.random.default_rng(0).normal(0, 1.5, (height, width))
    return (threads[..., None] + (170, 130, 80)).astype(np.uint8)


def test_image_without_background_gets_the_regular_grid(tmp_path):
    assert find_faults(tmp_path, get_mural(0)) == {(x, y): "" for y in (0, 256) for x in (0, 256, 512)}
    assert len(find_usable_corners(tmp_path, get_mural(0), stride=128)) == 5 * 3


def test_scale_is_raised_until_one_tile_fits(tmp_path):
    assert list(find_faults(tmp_path, get_mural(0), scale=0.1)) == [(0, 0), (128, 0)]


def test_image_of_one_tile_is_kept_unless_blank(tmp_path):
    with_margins = np.pad(get_mural(0)[:156, :156], ((50, 50), (50, 50), (0, 0)), constant_values=255)
    assert find_faults(tmp_path, with_margins) == {(0, 0): ""}
    assert find_faults(tmp_path, np.full((256, 256, 3), 90, np.uint8)) == {(0, 0): "blank"}


@pytest.mark.parametrize("backdrop_colour", [WHITE, (190, 170, 150), (20, 20, 24), (90, 140, 190)])
@pytest.mark.parametrize("cloth", [get_mural(1)[:, :700], create_plain_weave(512, 700)], ids=["patterned", "plain"])
def test_tiles_avoid_backdrop_holes_and_colour_chart(tmp_path, backdrop_colour, cloth):
    object_mask = np.zeros((800, 1200), bool)
    object_mask[130:642, 70:770] = True
    object_mask[160:200, 130:160] = False
    lighting = np.linspace(1, 1 if backdrop_colour == WHITE else 0.88, 1200)
    backdrop = (np.array(backdrop_colour) * lighting[:, None]).astype(np.uint8)
    photo = np.where(object_mask[..., None], np.pad(cloth, ((130, 158), (70, 430), (0, 0))), backdrop)
    chart_colours = np.random.default_rng(1).integers(30, 220, (6, 4, 3), np.uint8)
    photo[150:630, 830:1150] = chart_colours.repeat(80, 0).repeat(80, 1)

    corners = find_usable_corners(tmp_path, photo)
    assert len(corners) >= 3
    for x, y in corners:
        assert object_mask[y : y + 256, x : x + 256].mean() > 0.995


def test_faded_paint_and_plain_weave_are_kept(tmp_path):
    faded = (get_mural(0) * 0.25 + 150).astype(np.uint8)
    assert len(find_usable_corners(tmp_path, faded)) >= 6
    assert len(find_usable_corners(tmp_path, create_plain_weave(512, 768))) == 6


def test_blurred_image_has_no_usable_tiles(tmp_path):
    assert find_usable_corners(tmp_path, cv2.GaussianBlur(get_mural(0), (0, 0), 4)) == []


def test_transparent_pixels_are_background(tmp_path):
    alpha = np.full((512, 768), 255, np.uint8)
    alpha[100:140, 100:140] = 0
    corners = find_usable_corners(tmp_path, np.dstack([get_mural(0), alpha]))
    assert corners
    assert not any(x < 140 and y < 140 for x, y in corners)


def test_streamed_image_gets_the_same_tiles_as_in_memory(tmp_path, monkeypatch):
    wall = np.tile(get_mural(0), (2, 2, 1))
    expected = find_faults(tmp_path, wall)
    monkeypatch.setattr(tile_screening, "MAX_IN_MEMORY_PIXELS", 0)
    assert find_faults(tmp_path, wall) == expected


@given(st.integers(256, 3000), st.integers(256, 1200), st.sampled_from([100, 256, 300]))
def test_tiles_are_sorted_distinct_and_cover_the_image(width, height, stride):
    corners, background_corners = choose_tile_corners(np.zeros((40, 40), bool), width, height, stride)
    assert background_corners == []
    assert corners == sorted(corners, key=lambda corner: corner[::-1])
    for (first_x, first_y), (second_x, second_y) in combinations(corners, 2):
        assert max(abs(first_x - second_x), abs(first_y - second_y)) >= 50

    covered = np.zeros((height, width), bool)
    for x, y in corners:
        assert 0 <= x <= width - 256
        assert 0 <= y <= height - 256
        covered[y : y + 256, x : x + 256] = True
    if stride > 256:
        return
    grid_bottom, grid_right = (256 + (side - 256) // stride * stride for side in (height, width))
    assert covered[:grid_bottom, :grid_right].all()
    # Beyond the regular grid, a tile is omitted only if others cover about 60 % of it.
    for border_tile in (covered[:256, -256:], covered[-256:, :256], covered[-256:, -256:]):
        assert border_tile.mean() > 0.55
