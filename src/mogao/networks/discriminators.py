"""The PatchGAN discriminator that seven of the models share."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from mogao.networks.layers import build_channel_scaler, build_leaky_relu, collect_layer_outputs, init_normal_weights

HIDDEN_CHANNELS = (64, 128, 256, 512)


class SequentialDiscriminator(nn.Sequential):
    """A sequence of layers that maps images to (batch, 1, rows, columns) logits."""

    def compute_activations(self, x: Tensor) -> list[Tensor]:
        """Return each layer's output, for feature matching. The last one holds the logits."""
        return collect_layer_outputs(self, x)

    def score_real_and_fake(self, real: Tensor, fake: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits of both batches from one forward pass. Batch norm would mix their statistics."""
        real_logits, fake_logits = self(torch.cat([real, fake])).split([len(real), len(fake)])
        return real_logits, fake_logits


def build_patch_discriminator(
    width: float,
    in_channels: int = 3,
    strides: Sequence[int] = (2, 2, 2, 1, 1),
    *,
    bias: bool = False,
    same_padding: bool = False,
    plain_output_layer: bool = False,
) -> SequentialDiscriminator:
    """Return five 4×4 convolutions with spectral norm. By default each logit has a receptive field of 70 px.

    `same_padding` pads the layers of stride 1 by one more pixel, so that they keep the size. `plain_output_layer`
    gives the last convolution a bias and no spectral norm.
    """
    channels = [in_channels, *map(build_channel_scaler(width), HIDDEN_CHANNELS), 1]
    discriminator = SequentialDiscriminator()
    for (layer_in, layer_out), stride in zip(pairwise(channels), strides, strict=True):
        is_output_layer = layer_out == 1
        is_plain = plain_output_layer and is_output_layer
        conv = nn.Conv2d(layer_in, layer_out, 4, stride, padding=1, bias=bias or is_plain)
        init_normal_weights(conv)
        layer = nn.Sequential()
        if same_padding and stride == 1:
            layer.append(nn.ZeroPad2d((0, 1, 0, 1)))
        layer.append(conv if is_plain else spectral_norm(conv))
        if not is_output_layer:
            layer.append(build_leaky_relu())
        discriminator.append(layer)
    return discriminator
