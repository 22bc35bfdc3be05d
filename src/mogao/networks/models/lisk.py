"""LISK (Yang, Qi and Shi 2020): predicts the image's gradients at three scales, and inpaints from those features."""

from functools import partial
from typing import cast, override

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mogao.arrays import Array, Pixels
from mogao.lines.edges import compute_edge_target
from mogao.networks.attention import apply_global_attention
from mogao.networks.backbones import VGG_FIRST_RELUS
from mogao.networks.discriminators import build_patch_discriminator
from mogao.networks.filters import apply_gaussian_blur, compute_sobel_gradients
from mogao.networks.layers import (
    INIT_STD,
    apply_unit_tanh,
    build_channel_scaler,
    build_conv,
    build_conv_block,
    build_dilated_residual_block,
    build_transposed_conv,
    concat_channels,
    to_signed_range,
)
from mogao.networks.losses import compute_perceptual_and_style_losses, l1, sum_losses
from mogao.networks.norms import build_instance_norm
from mogao.networks.recipe import Adam, BaseGenerator, BaseRecipe, Outputs, TensorBatch, Terms, composite_images

CARD = {
    "title": "LISK",
    "losses": {"l1": 1.0, "perceptual": 0.1, "style": 250.0, "adversarial": 0.4, "structure": 0.1},
    "backbone": "vgg19",
    "lines": "edges",
    "edge_sigma": 1.5,
}
EDGE_SIGMA = cast(float, CARD["edge_sigma"])  # px
LEVEL_STRIDES = (4, 2, 1)  # image px per feature, at the decoder's three levels
GRADIENT_CHANNELS = 6
INPUT_CHANNELS = 3 + 1 + 1 + GRADIENT_CHANNELS  # image, edges, mask and gradients
RESIDUAL_BLOCK_COUNT = 8
ATTENTION_REDUCTION = 16  # input channels per query, key or value channel
EDGE_WEIGHT = 100  # of gradient errors near edges, relative to those elsewhere
EDGE_BLUR_SIGMA, EDGE_BLUR_RADIUS = 1.0, 2  # px

_build_norm = partial(build_instance_norm, affine=True, eps=1e-6)


class SelfAttention(nn.Module):
    """Computes x + γ·attention(x), with queries at half the resolution, and keys and values at a quarter."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        head_size = max(1, channels // ATTENTION_REDUCTION)
        self.down = build_conv_block(build_conv(channels, channels, 4, stride=2, reflect=True), _build_norm)
        self.up = build_conv_block(build_transposed_conv(head_size, channels), _build_norm)
        self.projections = build_conv(channels, 3 * head_size, 1)  # query, key and value
        self.strength = nn.Parameter(torch.zeros(()))  # γ

    @override
    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.projections(self.down(x)).chunk(3, dim=1)
        attended = apply_global_attention(query, F.max_pool2d(key, 2), F.max_pool2d(value, 2))
        return torch.addcmul(x, self.strength, self.up(attended))


class Generator(BaseGenerator):
    """An encoder and a decoder of three levels. The height and width must be multiples of 16.

    `normalised_heads` adds the authors' instance norm to the outputs, which gives every image the same mean and
    standard deviation.
    """

    def __init__(self, width: float, *, normalised_heads: bool = False) -> None:
        super().__init__()

        def build_head(in_channels: int, out_channels: int) -> nn.Module:
            norm = _build_norm(out_channels) if normalised_heads else nn.Identity()
            return nn.Sequential(build_conv(in_channels, out_channels, 1), norm)

        scale = build_channel_scaler(width)
        level_channels = [scale(256), scale(128), scale(64)]
        stem = build_conv_block(build_conv(INPUT_CHANNELS, scale(64), 7, reflect=True), _build_norm)
        self.encoder = nn.Sequential(stem)
        for channels in (64, 128):
            conv = build_conv(scale(channels), scale(2 * channels), 4, stride=2, reflect=True)
            self.encoder.append(build_conv_block(conv, _build_norm))
        self.encoder.extend(build_dilated_residual_block(scale(256), _build_norm) for _ in range(RESIDUAL_BLOCK_COUNT))
        self.attentions = nn.ModuleList(map(SelfAttention, level_channels))
        self.structures = nn.ModuleList(  # the paper's structure embedding, per level
            build_conv_block(build_conv(channels, channels, 5, reflect=True), _build_norm)
            for channels in level_channels
        )
        self.enlargers = nn.ModuleList(  # upsampling between the levels
            build_conv_block(build_transposed_conv(2 * scale(2 * channels), scale(channels)), _build_norm)
            for channels in (128, 64)
        )
        self.to_gradients = nn.ModuleList(build_head(channels, GRADIENT_CHANNELS) for channels in level_channels)
        self.to_rgb = build_head(scale(64), 3)
        self._init_weights()

    def _init_weights(self) -> None:
        for name, module in self.named_modules():
            if not isinstance(module, nn.Conv2d | nn.ConvTranspose2d) or module.bias is None:
                continue
            if name.endswith("projections"):
                nn.init.normal_(module.weight, std=INIT_STD)
            else:
                nn.init.xavier_uniform_(module.weight)
            nn.init.zeros_(module.bias)

    @override
    def paint(self, damaged: Tensor, mask: Tensor, lines: Tensor) -> Outputs:
        """Also return "gradients/<stride>", of shape (batch, 6, height / stride, width / stride), for each level."""
        known = to_signed_range(damaged) * (1 - mask)
        dilated_mask = F.max_pool2d(mask, 3, stride=1, padding=1)  # where a Sobel window touches the hole
        gradients = compute_sobel_gradients(known) * (1 - dilated_mask)
        inverted_edges = 1 - lines * (1 - mask)
        x = self.encoder(concat_channels(known, inverted_edges, mask, gradients))
        outputs = {}
        for level, stride in enumerate(LEVEL_STRIDES):
            attended = self.attentions[level](x)
            structure = self.structures[level](attended)
            outputs[f"gradients/{stride}"] = self.to_gradients[level](structure)
            if stride > 1:
                x = self.enlargers[level](concat_channels(attended, structure))
        image = apply_unit_tanh(self.to_rgb(structure))
        return outputs | {"picture": image, "composite": composite_images(image, damaged, mask)}


def _compute_structure_loss(gradients: Tensor, signed_target: Tensor, edges: Tensor) -> Tensor:
    """Return the silk paper's mean(error) + 100·mean(W·error) at one scale. W is `edges`, blurred twice."""
    edge_proximity = edges
    for _ in range(2):
        edge_proximity = apply_gaussian_blur(edge_proximity, EDGE_BLUR_SIGMA, EDGE_BLUR_RADIUS)
    return l1(gradients, compute_sobel_gradients(signed_target), weight=1 + EDGE_WEIGHT * edge_proximity)


class Recipe(BaseRecipe):
    """The silk paper's losses, with a hinge loss on the composite as the adversarial term."""

    GENERATOR = Generator
    ADAM = Adam(rate=1e-4, discriminator_rate=1e-4, betas=(0.0, 0.9))
    SUPPORTS_CUDA_GRAPHS = True
    FEATURES = {"perceptual": VGG_FIRST_RELUS, "style": VGG_FIRST_RELUS}

    @override
    def build_discriminator(self, width: float) -> nn.Module:
        return build_patch_discriminator(width, bias=True, same_padding=True)

    @staticmethod
    @override
    def targets(image: Pixels) -> dict[str, Array]:
        return {
            f"edges/{stride}": compute_edge_target(np.ascontiguousarray(image[::stride, ::stride]), EDGE_SIGMA)
            for stride in LEVEL_STRIDES
        }

    @override
    def pixel_terms(self, batch: TensorBatch, outputs: Outputs) -> Terms:
        target = to_signed_range(batch.intact)
        pixel_loss = l1(to_signed_range(outputs["picture"]), target)
        structure_losses = []
        for stride in LEVEL_STRIDES:
            gradients, edges = outputs[f"gradients/{stride}"], batch.targets[f"edges/{stride}"]
            structure_losses.append(_compute_structure_loss(gradients, target[..., ::stride, ::stride], edges))
        return {"l1": pixel_loss, "structure": sum_losses(structure_losses)}

    @override
    def feature_terms(self, batch: TensorBatch, outputs: Outputs) -> Terms:
        prediction, target = self.backbone(outputs["picture"]), self.backbone(batch.intact)
        return compute_perceptual_and_style_losses(prediction, target, self.FEATURES)

    @override
    def adversarial_terms(self, batch: TensorBatch, outputs: Outputs) -> Terms:
        return {"adversarial": -self.discriminator(to_signed_range(outputs["composite"])).float().mean()}

    @override
    def discriminator_loss(self, batch: TensorBatch, outputs: Outputs) -> Tensor:
        real, fake = to_signed_range(batch.intact), to_signed_range(outputs["composite"])
        real_logits, fake_logits = self.discriminator.score_real_and_fake(real, fake)
        return (1 - real_logits.float()).relu().mean() + (1 + fake_logits.float()).relu().mean()
