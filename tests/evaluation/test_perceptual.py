"""The LPIPS and Inception networks, compared with other implementations on seeded random weights."""

import importlib.metadata
import warnings
import zipfile

import lpips
import numpy as np
import pytest
import pytorch_fid.inception
import torch
import torch.nn.functional as F
import torchvision
from helpers import get_mural, get_silk
from safetensors.torch import save_file

from mogao.errors import MogaoError
from mogao.evaluation.perceptual import LPIPS_HEADS_FILE, Inception, Lpips
from mogao.evaluation.scorer import Scorer
from mogao.params.results import ScoringParams
from mogao.storage.state_dicts import load_state_dict

CPU = torch.device("cpu")
LPIPS_HEADS_PATH = importlib.metadata.distribution("lpips").locate_file(LPIPS_HEADS_FILE)
IMAGES = np.stack([get_mural(0)[100:164, 200:280], get_silk(0)[100:164, 200:280]])
TENSORS = torch.tensor(IMAGES).permute(0, 3, 1, 2) / 255


def build_random_inception(**options):
    torch.manual_seed(0)
    network = torchvision.models.inception_v3(init_weights=False, aux_logits=False, **options).eval()
    for parameter in network.parameters():
        if parameter.ndim == 4:
            torch.nn.init.kaiming_normal_(parameter)
    return network


def load_reference_heads():
    """Use torch's full unpickler, its only reader of the legacy format. The file is part of an installed package."""
    return torch.load(LPIPS_HEADS_PATH, "cpu", weights_only=False)


def test_lpips_heads_load_from_the_legacy_torch_format():
    assert not zipfile.is_zipfile(LPIPS_HEADS_PATH)
    actual, expected = load_state_dict(LPIPS_HEADS_PATH), load_reference_heads()
    assert [head.numel() for head in actual.values()] == [64, 128, 256, 512, 512]
    assert list(actual) == list(expected)
    assert all(torch.equal(actual[name], expected[name]) for name in expected)


def test_lpips_equals_the_reference_implementation(tmp_path):
    torch.manual_seed(0)
    with warnings.catch_warnings(action="ignore"):
        reference_lpips = lpips.LPIPS(net="vgg", pnet_rand=True, pretrained=False, verbose=False)
    reference_lpips.load_state_dict(load_reference_heads(), strict=False)
    vgg_state = {f"features.{key.partition('.')[2]}": value for key, value in reference_lpips.net.state_dict().items()}
    save_file(vgg_state, tmp_path / "vgg.safetensors")
    metric = Lpips(tmp_path / "vgg.safetensors", CPU)
    expected = reference_lpips(TENSORS[:1], TENSORS[1:], normalize=True).item()
    assert metric(IMAGES[0], IMAGES[1]) == pytest.approx(expected, rel=1e-4)
    assert metric(IMAGES[0], IMAGES[0]) == 0


def test_inception_equals_torchvision_and_original_features_are_cached(tmp_path, monkeypatch):
    reference = build_random_inception()
    weights_path = tmp_path / "seeded.safetensors"
    save_file(reference.state_dict(), weights_path)
    reference.fc = torch.nn.Identity()
    expected = reference(2 * F.interpolate(TENSORS, 299, mode="bilinear") - 1).detach().numpy()

    network_inputs = []
    extract_features = Inception.__call__

    def record_call(self, image):
        network_inputs.append(image)
        return extract_features(self, image)

    monkeypatch.setattr(Inception, "__call__", record_call)
    for _ in range(2):
        scorer = Scorer(["fid"], ScoringParams(inception_weights=weights_path), tmp_path / "cache")
        (row,) = scorer(IMAGES[:1], IMAGES[1:], np.ones((1, 64, 80), bool))
        assert np.allclose(row["features"], expected, rtol=1e-3, atol=1e-4)
    assert np.array_equal(network_inputs, IMAGES[[0, 1, 0]])
    assert scorer.network == "Inception-v3 (torchvision layout, seeded.safetensors)"


def test_tensorflow_layout_equals_pytorch_fid_in_both_torch_formats(tmp_path, monkeypatch):
    state_dict = build_random_inception(num_classes=1008).state_dict()
    monkeypatch.setattr(pytorch_fid.inception, "load_state_dict_from_url", lambda *_, **__: state_dict)
    expected = pytorch_fid.inception.InceptionV3().eval()(TENSORS[:1])[0].flatten().numpy()
    weights = {key: value for key, value in state_dict.items() if "num_batches" not in key}
    for is_zip_format in (True, False):
        path = tmp_path / "inception.pth"
        torch.save(weights, path, _use_new_zipfile_serialization=is_zip_format)
        assert zipfile.is_zipfile(path) == is_zip_format
        inception = Inception(path, CPU)
        assert np.allclose(inception(IMAGES[0]), expected, rtol=1e-3, atol=1e-4)
        assert "TensorFlow" in inception.name


def test_invalid_inception_weights_name_the_setting(tmp_path):
    (tmp_path / "inception.pth").write_text("no weights")
    with pytest.raises(MogaoError, match="inception_weights"):
        Inception(tmp_path / "inception.pth", CPU)
