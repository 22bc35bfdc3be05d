"""The networks behind LPIPS, FID and KID. Each takes single uint8 RGB images, (height, width, 3)."""

import importlib.metadata
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mogao.arrays import Array, Pixels
from mogao.errors import MogaoError
from mogao.networks.backbones import IMAGENET_STATISTICS, Backbone, FeatureMaps
from mogao.networks.layers import freeze_module, to_signed_range
from mogao.storage.pretrained_weights import find_weights
from mogao.storage.state_dicts import InvalidStateDictError, load_state_dict

LPIPS_LAYERS = ("relu1_2", "relu2_2", "relu3_3", "relu4_3", "relu5_3")
LPIPS_HEADS_FILE = "lpips/weights/v0.1/vgg.pth"  # within the lpips distribution
LPIPS_EPSILON = 1e-10
VGG_SETTING = "evaluate.vgg_weights (or --vgg-weights)"

INCEPTION_SETTING = "evaluate.inception_weights (or --inception-weights)"
INCEPTION_INPUT_SIZE = (299, 299)  # px
CLASSIFIER_KEY_PREFIXES = ("fc.", "AuxLogits.")
TENSORFLOW_CLASS_COUNT = 1008


class Lpips:
    """LPIPS (Zhang et al. 2018), version 0.1 on VGG-16, with the linear heads from its authors' package.

    Args:
        weights: A file of VGG-16 weights, or None to download them.
        device: Where the network runs.
    """

    def __init__(self, weights: Path | None, device: torch.device) -> None:
        self._device = device
        self._backbone = Backbone("vgg16", LPIPS_LAYERS, IMAGENET_STATISTICS, weights, VGG_SETTING).to(device)
        heads_path = Path(str(importlib.metadata.distribution("lpips").locate_file(LPIPS_HEADS_FILE)))
        self._heads = [head.flatten().to(device) for head in load_state_dict(heads_path).values()]
        self._cache_key: tuple[tuple[int, ...], bytes] | None = None
        self._cached_features: FeatureMaps = {}

    @torch.inference_mode()
    def __call__(self, restored: Pixels, original: Pixels) -> float:
        """Return the distance, which is 0 for equal images. The features of the last original are cached."""
        cache_key = original.shape, original.tobytes()
        if cache_key != self._cache_key:
            self._cached_features = self._extract_features(original)
            self._cache_key = cache_key
        restored_features = self._extract_features(restored)
        layer_distances = []
        for layer, head in zip(LPIPS_LAYERS, self._heads, strict=True):
            squared_difference = restored_features[layer].sub_(self._cached_features[layer]).square_()
            layer_distances.append(float((squared_difference @ head).mean()))
        return sum(layer_distances)

    def _extract_features(self, image: Pixels) -> FeatureMaps:
        """Return (height, width, channels) by layer, normalized to unit length along the channels."""
        features = {}
        for layer, activations in self._backbone(_convert_to_batch(image, self._device)).items():
            channels_last = activations[0].permute(1, 2, 0)
            features[layer] = channels_last.div_(channels_last.norm(dim=2, keepdim=True) + LPIPS_EPSILON)
        return features


class Inception:
    """The feature extractor of FID and KID: Inception-v3 without its classifier.

    Args:
        weights: A file of weights, or None to download torchvision's. A file with 1008 classes is treated as
            TensorFlow's network of 2015.
        device: Where the network runs.

    Attributes:
        name: A description of the weights, to be reported beside the scores.
    """

    def __init__(self, weights: Path | None, device: torch.device) -> None:
        from timm.models.inception_v3 import InceptionV3  # importing timm takes seconds, and LPIPS does not need it

        path = find_weights(weights, "timm/inception_v3.tv_in1k", "model.safetensors", INCEPTION_SETTING)
        network = InceptionV3(num_classes=0)
        try:
            state_dict = load_state_dict(path)
            network.load_state_dict(
                {key: value for key, value in state_dict.items() if not key.startswith(CLASSIFIER_KEY_PREFIXES)}
            )
            is_tensorflow_layout = len(state_dict["fc.weight"]) == TENSORFLOW_CLASS_COUNT
        except InvalidStateDictError, RuntimeError, KeyError, TypeError:
            raise MogaoError(f"{INCEPTION_SETTING}: {path} does not hold the weights of Inception-v3.") from None
        if is_tensorflow_layout:
            _use_tensorflow_pooling(network)
        layout = "TensorFlow" if is_tensorflow_layout else "torchvision"
        self.name = f"Inception-v3 ({layout} layout, {path.name})" if weights else "Inception-v3 (torchvision)"
        self._network = freeze_module(network).to(device)
        self._device = device

    @torch.inference_mode()
    def __call__(self, image: Pixels) -> Array:
        """Return the image's 2048 float32 features."""
        resized = F.interpolate(_convert_to_batch(image, self._device), INCEPTION_INPUT_SIZE, mode="bilinear")
        return self._network(to_signed_range(resized))[0].cpu().numpy()


def _convert_to_batch(image: Pixels, device: torch.device) -> Tensor:
    """Return (1, 3, height, width) in [0, 1]."""
    return torch.tensor(image, device=device)[None].permute(0, 3, 1, 2) / 255


def _use_tensorflow_pooling(network: nn.Module) -> None:
    """Pool as TensorFlow's network does: averages exclude the padding, and the last block takes the maximum."""
    for name, block in network.named_children():
        pooling_branch = getattr(block, "branch_pool", None)
        if isinstance(pooling_branch, nn.Module):
            pool = F.max_pool2d if name == "Mixed_7c" else partial(F.avg_pool2d, count_include_pad=False)
            _replace_pooling(block, pooling_branch, pool)


def _replace_pooling(block: nn.Module, pooling_branch: nn.Module, pool: Callable[..., Tensor]) -> None:
    """Feed `pooling_branch` with `pool` of the block's input. Hooks are needed because timm pools inside `forward`."""
    block_inputs: list[Tensor] = []
    block.register_forward_pre_hook(lambda _module, inputs: block_inputs.append(inputs[0]))
    pooling_branch.register_forward_pre_hook(
        lambda _module, _inputs: pool(block_inputs.pop(), kernel_size=3, stride=1, padding=1)
    )
