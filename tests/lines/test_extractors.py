import cv2
import numpy as np
import pytest
import torch
from kornia.contrib.edge_detection import EdgeDetectorBuilder
from skimage.feature import canny

from mogao.dataset.shards.line_drawings import extract_lines
from mogao.errors import MogaoError
from mogao.images.codec import decode_lines
from mogao.lines.extraction import LineExtractor
from mogao.params.lines import LineParams
from mogao.storage.tables import read_rows


def run_extractor(name, images, **params):
    return LineExtractor(LineParams(extractor=name, **params))(images)


@pytest.mark.parametrize("width", [1, 3, 5])
@pytest.mark.parametrize(("background", "ink"), [((210, 190, 160), (50, 40, 30)), ((40, 50, 90), (220, 190, 110))])
def test_strokes_draws_one_line_for_a_stroke_and_one_for_an_edge(width, background, ink):
    image = np.full((256, 256, 3), background, np.uint8)
    image[:, 100 - width // 2 : 101 + width // 2] = ink
    image[:, 180:] = (120, 140, 120)
    line_columns = np.flatnonzero(run_extractor("strokes", image[None])[0, 128])
    assert line_columns == pytest.approx([99.5, 100.5, 179, 180], abs=1)


def test_strokes_reaches_expected_density_and_ignores_noise(tiles):
    assert all(0.05 <= lines.mean() <= 0.12 for lines in run_extractor("strokes", tiles))
    noise = np.random.default_rng(0).normal(150, 4, (1, 256, 256, 3)).astype(np.uint8)
    assert not run_extractor("strokes", noise).any()


def test_ink_scales_dark_strokes_by_contrast_and_ignores_light_ones(tiles):
    image = np.full((256, 256, 3), 150, np.uint8)
    image[:, 50:53], image[:, 120:123], image[:, 200:203] = 30, 120, 250
    row = run_extractor("ink", image[None])[0, 128]
    assert row[51] == 1
    assert 0.2 < row[121] < 0.5
    assert row[20] == row[201] == 0
    assert all(0.05 <= np.mean(lines > 0) <= 0.12 for lines in run_extractor("ink", tiles))


def test_canny_matches_scikit_image_within_one_pixel(tiles):
    actual = run_extractor("canny", tiles)[0] > 0
    expected = canny(cv2.cvtColor(tiles[0], cv2.COLOR_RGB2GRAY) / 255, sigma=2)
    for edges, reference in ((actual, expected), (expected, actual)):
        assert cv2.dilate(reference.view(np.uint8), np.ones((3, 3)))[edges].mean() > 0.93


def test_dexined_preprocessing_matches_kornia_detector(tiles, dexined_weights):
    images = np.ascontiguousarray(tiles[:, :64, :64])
    reference = EdgeDetectorBuilder.build("dexined", pretrained=False).model.eval()
    reference[1].load_state_dict(torch.load(dexined_weights))
    smoothed = np.stack([cv2.bilateralFilter(image, 9, 40, 3) for image in images])
    with torch.no_grad():
        expected = reference(torch.tensor(smoothed).permute(0, 3, 1, 2) / 255)[:, 0].numpy()
    assert expected.std() > 0.01
    assert np.allclose(run_extractor("dexined", images, weights=dexined_weights), expected, atol=1e-3)


def test_missing_weights_or_device_error_names_param(tiles, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    (tmp_path / "invalid.pth").write_text("not weights")
    for weights in (None, tmp_path / "missing.pth", tmp_path / "invalid.pth"):
        with pytest.raises(MogaoError, match=r"lines\.weights"):
            run_extractor("dexined", tiles, weights=weights)
    with pytest.raises(MogaoError, match=r"lines\.device"):
        run_extractor("dexined", tiles, device="cuda:99")


def test_custom_extractor_is_cached_until_edited_and_its_output_is_validated(dataset, tmp_path):
    script, call_log, output_file = tmp_path / "custom.py", tmp_path / "calls", tmp_path / "lines.parquet"

    def run_stage():
        params = LineParams(extractor=f"{script}:dark")
        extract_lines(dataset / "tiles/murals.jsonl", dataset / "crawl/murals", params, output_file, tmp_path / "cache")

    script.write_text(f"def dark(image):\n    open({str(call_log)!r}, 'a').write('.')\n    return image[..., 0] < 90\n")
    run_stage()
    run_stage()
    assert len(call_log.read_text()) == 16  # the number of tiles

    script.write_text("def dark(image):\n    return image[..., 0] < 0\n")
    run_stage()
    assert not any(decode_lines(row["png"]).any() for row in read_rows(output_file))

    script.write_text("def dark(image):\n    return image[..., 0]\n")
    with pytest.raises(MogaoError, match="from 0 to 1"):
        run_stage()
