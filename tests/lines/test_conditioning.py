import cv2
import numpy as np
import pytest
import torch

from mogao.baselines.patch_search.exemplar_inpainting import find_repeats
from mogao.lines.conditioning import ConditioningBuilder
from mogao.lines.extraction import LineExtractor
from mogao.masks.sampling import open_mask_type
from mogao.networks.recipe import BaseGenerator, TensorBatch
from mogao.params.lines import LineParams
from mogao.params.masks import MaskParams


@pytest.fixture(scope="module")
def masks():
    mask_type = open_mask_type("irregular", MaskParams())
    return np.stack([mask_type.get_test_mask(3, index) for index in range(2)])


def create_builder(extractor, weights=None, **options):
    return ConditioningBuilder(extractor=LineExtractor(LineParams(extractor=extractor, weights=weights)), **options)


def dilate_batch(batch, size):
    return np.stack([cv2.dilate(values.astype(np.float32), np.ones((size, size))) for values in batch])


@pytest.mark.parametrize("extractor", ["strokes", "canny", "dexined"])
def test_blind_lines_ignore_hole_pixels_and_stored_lines(tiles, masks, extractor, dexined_weights):
    builder = create_builder(extractor, dexined_weights)
    images, masks = tiles[:1], masks[:1]
    altered_images = np.where(masks[..., None], ~images, images)
    lines = builder(images, masks, np.ones(masks.shape)).lines
    assert np.array_equal(builder(altered_images, masks, np.zeros(masks.shape)).lines, lines)
    assert lines.any()
    assert not lines[masks].any()


@pytest.mark.parametrize("extractor", ["strokes", "canny"])
def test_blind_lines_do_not_trace_hole_boundary(tiles, masks, extractor):
    builder = create_builder(extractor)
    assert not builder(np.full_like(tiles, 180), masks).lines.any()
    is_near_hole = (dilate_batch(masks, 11) > 0) & ~masks
    is_spurious = builder(tiles, masks).lines > dilate_batch(builder.extractor(tiles), 5)
    assert is_spurious[is_near_hole].mean() < 0.02


def test_custom_model_receives_lines_and_repeats_as_ten_channels(tiles, masks):
    class EchoGenerator(BaseGenerator):
        def paint(self, damaged, mask, lines):
            return {"picture": damaged, "lines": lines}

    images, masks = tiles[1:], masks[1:]
    conditioning = create_builder("ink", uses_repeats=True)(images, masks)
    batch = TensorBatch.from_arrays(images, masks, conditioning, {}, torch.device("cpu"))
    generator = EchoGenerator()
    actual = generator.paint(*generator.select_inputs(batch))["lines"]

    repeats = find_repeats(images[0], masks[0])
    levels = np.dstack([repeats.smooth, repeats.detail, repeats.weave, repeats.grain])
    expected = np.dstack([conditioning.lines[0], levels / 255, repeats.match_confidence])
    assert actual.shape == (1, 10, 256, 256)
    assert np.array_equal(actual[0].permute(1, 2, 0), expected)
