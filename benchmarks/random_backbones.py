"""Backbones with seeded random weights. They run as fast as the published ones, and need no download."""

from pathlib import Path

import timm
import torch
from safetensors.torch import save_file

from mogao.networks.backbones import Vgg


def write_random_backbones(directory):
    """Write a weight file for each backbone, and return their paths as a value of `train.backbone_weights`."""
    torch.manual_seed(0)
    networks = {name: Vgg(name, ["pool5"]) for name in ("vgg16", "vgg19")}
    for network in networks.values():
        for parameter in network.parameters():
            if parameter.ndim > 1:
                torch.nn.init.kaiming_normal_(parameter)  # with the default, activations vanish with depth
    networks["resnet50"] = timm.create_model("resnet50")
    paths = {name: Path(directory, name) for name in networks}
    for name, network in networks.items():
        save_file(network.state_dict(), paths[name])
    return paths
