"""The backbones against torchvision's, with seeded random weights."""

import pytest
import torch
from safetensors.torch import save_file
from torchvision.models import resnet50
from torchvision.models.vgg import cfgs, make_layers
from torchvision.transforms.functional import normalize

from mogao.errors import MogaoError
from mogao.networks.backbones import (
    IMAGENET_STATISTICS,
    RESNET_STAGES,
    VGG_FIRST_RELUS,
    VGG_LATE_RELUS,
    VGG_POOLS,
    Backbone,
)


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("name", "other_name", "config", "module_indices"),
    [
        ("vgg16", "vgg19", "D", (1, 6, 11, 18, 25, 8, 15, 22, 27, 4, 9, 16, 21)),
        ("vgg19", "vgg16", "E", (1, 6, 11, 20, 29, 8, 17, 26, 31, 4, 9, 18, 25)),
    ],
)
def test_vgg_matches_torchvision_and_rejects_another_layout(tmp_path, name, other_name, config, module_indices):
    reference = make_layers(cfgs[config])
    weights_path = tmp_path / "seeded.safetensors"
    save_file(reference.state_dict(prefix="features."), weights_path)
    images = torch.rand(1, 3, 32, 32)
    layers = (*VGG_FIRST_RELUS, *VGG_LATE_RELUS, *VGG_POOLS, "conv4_4")
    actual = Backbone(name, layers, IMAGENET_STATISTICS, weights_path)(images)
    for layer, index in zip(layers, module_indices, strict=True):
        expected = reference[: index + 1](normalize(images, *IMAGENET_STATISTICS))
        torch.testing.assert_close(actual[layer], expected)
    with pytest.raises(MogaoError, match=rf"train\.backbone_weights\.{other_name}"):
        Backbone(other_name, layers, IMAGENET_STATISTICS, weights_path)


def test_resnet_matches_dilated_torchvision_resnet(tmp_path):
    reference = resnet50(replace_stride_with_dilation=[False, True, True]).eval()
    weights_path = tmp_path / "seeded.safetensors"
    save_file(reference.state_dict(), weights_path)
    images = torch.rand(1, 3, 64, 64)
    actual = Backbone("resnet50", RESNET_STAGES, IMAGENET_STATISTICS, weights_path)(images)
    without_classifier = torch.nn.Sequential(*list(reference.children())[:-2])
    with torch.no_grad():
        expected = without_classifier(normalize(images, *IMAGENET_STATISTICS))
    assert list(actual) == list(RESNET_STAGES)
    assert expected.shape[2:] == (8, 8)
    torch.testing.assert_close(actual["4"], expected, rtol=1e-3, atol=1e-2)
