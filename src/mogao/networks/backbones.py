"""Frozen ImageNet networks, whose features the perceptual losses compare."""

from collections.abc import Iterable
from pathlib import Path
from typing import override

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from mogao.errors import MogaoError
from mogao.networks.layers import freeze_module
from mogao.storage.pretrained_weights import find_weights

type FeatureMaps = dict[str, Tensor]  # by layer name
type InputStatistics = tuple[tuple[float, ...], tuple[float, ...]]  # the mean and the std that standardize an input

IMAGENET_STATISTICS: InputStatistics = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
UNIT_RANGE_STATISTICS: InputStatistics = (0.0,), (1.0,)  # the input stays in [0, 1]
SIGNED_RANGE_STATISTICS: InputStatistics = (0.5,), (0.5,)  # the input becomes [−1, 1]

VGG_FIRST_RELUS = ("relu1_1", "relu2_1", "relu3_1", "relu4_1", "relu5_1")
VGG_LATE_RELUS = ("relu2_2", "relu3_4", "relu4_4", "relu5_2")
VGG_POOLS = ("pool1", "pool2", "pool3")
RESNET_STAGES = ("1", "2", "3", "4")  # as timm names them

REPOSITORIES = {"vgg16": "timm/vgg16.tv_in1k", "vgg19": "timm/vgg19.tv_in1k", "resnet50": "timm/resnet50.a1_in1k"}
VGG_CONV_COUNTS = {"vgg16": (2, 2, 3, 3, 3), "vgg19": (2, 2, 4, 4, 4)}  # per block
VGG_CHANNELS = (64, 128, 256, 512, 512)  # per block
MAX_CONVS_PER_BLOCK = 4


def _build_vgg_modules(name: str) -> tuple[list[nn.Module], dict[str, int]]:
    """Return the modules in the order of torchvision and timm, and the module index of each layer name."""
    modules: list[nn.Module] = []
    indices: dict[str, int] = {}
    in_channels = 3
    for block, (conv_count, out_channels) in enumerate(zip(VGG_CONV_COUNTS[name], VGG_CHANNELS, strict=True), 1):
        for position in range(1, MAX_CONVS_PER_BLOCK + 1):
            if position <= conv_count:
                modules += [nn.Conv2d(in_channels, out_channels, 3, padding=1), nn.ReLU(inplace=True)]
                in_channels = out_channels
            indices[f"conv{block}_{position}"] = len(modules) - 2
            indices[f"relu{block}_{position}"] = len(modules) - 1
        indices[f"pool{block}"] = len(modules)
        modules.append(nn.MaxPool2d(2))
    return modules, indices


class Vgg(nn.Module):
    """VGG-16 or VGG-19, truncated after the deepest of `layers`, which are named as "conv4_4", "relu4_4" or "pool4".

    A name beyond the end of a block means the block's last layer: in VGG-16, "relu3_4" is "relu3_3".
    """

    def __init__(self, name: str, layers: Iterable[str]) -> None:
        super().__init__()
        modules, indices = _build_vgg_modules(name)
        self.output_indices = {layer: indices[layer] for layer in sorted(layers)}
        for layer, index in self.output_indices.items():
            if layer.startswith("conv"):
                modules[index + 1] = nn.ReLU()  # an in-place ReLU would overwrite this output
        self.features = nn.Sequential(*modules[: max(self.output_indices.values()) + 1])

    @override
    def forward(self, x: Tensor) -> FeatureMaps:
        feature_maps: FeatureMaps = {}
        for index, module in enumerate(self.features):
            x = module(x)
            for layer, output_index in self.output_indices.items():
                if output_index == index:
                    feature_maps[layer] = x
        return feature_maps


def _build_dilated_resnet() -> nn.Module:
    """Return ResNet-50 with dilations instead of strides in its last two stages, for an output stride of 8."""
    import timm  # the import takes two seconds

    return timm.create_model(
        "resnet50", output_stride=8, features_only=True, out_indices=(1, 2, 3, 4), feature_cfg={"feature_cls": "dict"}
    )


def _load_pretrained_weights(network: nn.Module, repository: str, weights_path: Path | None, setting: str) -> None:
    """Read only the tensors that `network` has, from `weights_path` or else from the hub's `repository`."""
    weights_path = find_weights(weights_path, repository, "model.safetensors", setting)
    try:
        with safe_open(weights_path, "pt") as stored:
            network.load_state_dict({key: stored.get_tensor(key) for key in network.state_dict()})
    except SafetensorError, RuntimeError:
        message = f"{setting}: {weights_path} is not a safetensors file with the layers of {repository}."
        raise MogaoError(message) from None


class Backbone(nn.Module):
    """Maps (batch, 3, height, width) RGB images in [0, 1] to feature maps by layer name.

    The weights come from the hub unless `weights_path` is given. `setting` is the param that error messages name.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(
        self,
        name: str,
        layers: Iterable[str],
        statistics: InputStatistics,
        weights_path: Path | None = None,
        setting: str = "",
    ) -> None:
        super().__init__()
        self.network = _build_dilated_resnet() if name == "resnet50" else Vgg(name, layers)
        setting = setting or f"train.backbone_weights.{name}"
        _load_pretrained_weights(self.network, REPOSITORIES[name], weights_path, setting)
        freeze_module(self.network)
        mean, std = statistics
        self.register_buffer("mean", torch.tensor(mean)[:, None, None])
        self.register_buffer("deviation", torch.tensor(std)[:, None, None])

    @override
    def forward(self, images: Tensor) -> FeatureMaps:
        standardized = (images - self.mean) / self.deviation
        return self.network(standardized.contiguous(memory_format=torch.channels_last))
