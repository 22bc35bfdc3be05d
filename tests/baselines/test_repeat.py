"""The `repeat` baseline, on synthetic patterns whose true content is known."""

import numpy as np
import pytest
from helpers import compute_mean_error, save_image
from PIL import Image

from mogao.baselines.interpolation.spectral import compute_weave_correction
from mogao.baselines.patch_search.exemplar_inpainting import compute_confidence, find_repeats
from mogao.images.reader import read_image
from mogao.restoration.scans import restore

MOTIF_SHAPE = (256, 120)


def generate_pattern(seed, height, width):
    """Return smooth random colours, which only a true repeat can predict."""
    noise = np.random.default_rng(seed).uniform(30, 225, (height // 6 + 1, width // 6 + 1, 3)).astype(np.uint8)
    return np.array(Image.fromarray(noise).resize((width, height), Image.Resampling.BICUBIC))


def inpaint_motif(motif, neighbour):
    """Inpaint a wide hole in `motif`, and return the mean error and the confidence at the hole's centre."""
    image = np.hstack([motif, neighbour, motif[:, :16]])
    mask = np.zeros(image.shape[:2], bool)
    mask[80:170, 25:105] = True
    repeats = find_repeats(image * ~mask[..., None], mask)
    restored = repeats.compose_image()
    assert np.array_equal(restored[~mask], image[~mask])
    confidence = compute_confidence(mask, repeats.match_confidence)
    return compute_mean_error(restored[mask], image[mask]), confidence[125, 65]


@pytest.mark.parametrize("is_mirrored", [False, True])
def test_repeated_motif_is_restored_with_high_confidence(is_mirrored):
    motif = generate_pattern(0, *MOTIF_SHAPE)
    error, confidence = inpaint_motif(motif, np.fliplr(motif) if is_mirrored else motif)
    assert error < 4
    assert confidence > 0.8


def test_unique_motif_has_low_confidence():
    error, confidence = inpaint_motif(generate_pattern(0, *MOTIF_SHAPE), generate_pattern(1, *MOTIF_SHAPE))
    assert error > 25
    assert confidence < 0.4


@pytest.mark.parametrize("flip_axis", [None, 0, 1])
def test_distant_repeat_is_matched_in_a_large_scan(tmp_path, flip_axis):
    image = generate_pattern(0, 700, 2600)
    motif = image[50:450, 100:500]
    image[251:651, 2103:2503] = motif if flip_axis is None else np.flip(motif, flip_axis)
    mask = np.zeros(image.shape[:2], bool)
    mask[200:270, 260:340] = True
    output_path = tmp_path / "restored.tif"
    restore(save_image(tmp_path / "scan.tif", image), save_image(tmp_path / "mask.png", mask), output_path)
    assert compute_mean_error(read_image(output_path)[mask], image[mask]) < 8


def test_weave_correction_continues_threads_across_a_tear():
    rows, columns = np.mgrid[:256, :256]
    noise = np.random.default_rng(0).normal(0, 3, rows.shape)
    cloth = (120 + 30 * np.sin(1.3 * rows + 0.2 * columns) + noise).astype(np.float32)
    mask = np.abs(rows - 0.3 * columns - 90) < 5
    initial_fill = np.where(mask, np.float32(120), cloth)

    correction = compute_weave_correction(initial_fill, mask)

    initial_error = compute_mean_error(initial_fill[mask], cloth[mask])
    corrected_error = compute_mean_error((initial_fill + correction)[mask], cloth[mask])
    assert corrected_error < 0.5 * initial_error
    assert not correction[~mask].any()


@pytest.mark.parametrize("mask_ratio", [0, 0.5, 1])
def test_weave_correction_is_zero_for_a_flat_image(mask_ratio):
    mask = np.random.default_rng(0).random((31, 47)) < mask_ratio
    correction = compute_weave_correction(np.full(mask.shape, 200, np.float32), mask)
    assert np.abs(correction).max() < 0.01
