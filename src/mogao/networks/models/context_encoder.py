"""The Context Encoder (Pathak et al. 2016) for arbitrary masks, deepened by one layer for 256 px."""

from itertools import pairwise
from typing import override

import torch.nn.functional as F
from torch import Tensor, nn

from mogao.networks.layers import (
    INIT_STD,
    NormFactory,
    apply_unit_tanh,
    build_channel_scaler,
    build_conv,
    build_leaky_relu,
    build_relu,
    build_transposed_conv,
    fill_holes_with_color,
    init_normal_weights,
    to_signed_range,
)
from mogao.networks.losses import compute_discriminator_loss, compute_gan_loss
from mogao.networks.norms import build_stateless_batch_norm
from mogao.networks.recipe import Adam, BaseGenerator, BaseRecipe, Outputs, TensorBatch, Terms

CARD = {
    "title": "Context Encoder",
    "losses": {"mse": 0.999, "adversarial": 0.001},
    "crops": [256],
    "least_batch": 2,  # batch norm in the bottleneck has only one value per sample
}
ENCODER_CHANNELS = (64, 64, 64, 128, 256, 512)
ENCODED_SIZE = 4  # px
BOTTLENECK_FEATURES = 4000
HOLE_COLOR = (117, 104, 123)  # 8-bit RGB


def _build_encoder(width: float, build_norm: NormFactory) -> nn.Sequential:
    """Return the layers that reduce a signed 256 px image to a 4 px feature map."""
    channels = list(map(build_channel_scaler(width), ENCODER_CHANNELS))
    layers = nn.Sequential(build_conv(3, channels[0], 4, stride=2, bias=False), build_leaky_relu())
    for in_channels, out_channels in pairwise(channels):
        conv = build_conv(in_channels, out_channels, 4, stride=2, bias=False)
        layers.extend([conv, build_norm(out_channels), build_leaky_relu()])
    return layers


class Generator(BaseGenerator):
    """An encoder, a fully connected bottleneck and a decoder, for 256 px images only. The mask is not an input."""

    CPU_BATCH = 8  # the feature maps are small, so the time goes into reading the weights, once per batch

    def __init__(self, width: float) -> None:
        super().__init__()
        scale = build_channel_scaler(width)
        decoder_channels = list(map(scale, reversed(ENCODER_CHANNELS)))
        encoded_features = ENCODED_SIZE**2 * decoder_channels[0]
        bottleneck_features = scale(BOTTLENECK_FEATURES)
        # On a 4 px map, a 4×4 convolution without padding is a matrix product, and far faster as one.
        to_bottleneck = nn.Linear(encoded_features, bottleneck_features, bias=False)
        from_bottleneck = nn.Linear(bottleneck_features, encoded_features, bias=False)
        self.layers = _build_encoder(width, nn.BatchNorm2d)
        self.layers.extend([nn.Flatten(), to_bottleneck, nn.BatchNorm1d(bottleneck_features), build_leaky_relu()])
        self.layers.extend([from_bottleneck, nn.Unflatten(1, (-1, ENCODED_SIZE, ENCODED_SIZE))])
        for in_channels, out_channels in pairwise([*decoder_channels, 3]):
            transposed_conv = build_transposed_conv(in_channels, out_channels, bias=False)
            self.layers.extend([nn.BatchNorm2d(in_channels), build_relu(), transposed_conv])
        init_normal_weights(self)
        for linear in (to_bottleneck, from_bottleneck):
            nn.init.normal_(linear.weight, std=INIT_STD)

    @override
    def paint(self, damaged: Tensor, mask: Tensor, lines: Tensor) -> Outputs:
        filled = fill_holes_with_color(damaged, mask, HOLE_COLOR)
        return {"picture": apply_unit_tanh(self.layers(to_signed_range(filled)))}


class Recipe(BaseRecipe):
    """Both losses apply to the whole signed output. The discriminator has the encoder's layout."""

    GENERATOR = Generator
    ADAM = Adam(rate=2e-3, discriminator_rate=2e-4, betas=(0.5, 0.999))
    SUPPORTS_CUDA_GRAPHS = True

    @override
    def build_discriminator(self, width: float) -> nn.Module:
        layers = _build_encoder(width, build_stateless_batch_norm)
        encoded_channels = build_channel_scaler(width)(ENCODER_CHANNELS[-1])
        layers.append(nn.Conv2d(encoded_channels, 1, ENCODED_SIZE, bias=False))
        init_normal_weights(layers)
        return layers

    @override
    def pixel_terms(self, batch: TensorBatch, outputs: Outputs) -> Terms:
        return {"mse": F.mse_loss(to_signed_range(outputs["picture"]), to_signed_range(batch.intact))}

    @override
    def adversarial_terms(self, batch: TensorBatch, outputs: Outputs) -> Terms:
        fake_logits = self.discriminator(to_signed_range(outputs["picture"]))
        return {"adversarial": compute_gan_loss(fake_logits, target_is_real=True)}

    @override
    def discriminator_loss(self, batch: TensorBatch, outputs: Outputs) -> Tensor:
        real_logits = self.discriminator(to_signed_range(batch.intact))
        fake_logits = self.discriminator(to_signed_range(outputs["picture"]))
        return compute_discriminator_loss(real_logits, fake_logits)
