"""CTSDG (Guo, Yang and Huang 2021): U-Nets for texture and for structure, each decoding the other's bottleneck."""

from itertools import pairwise
from typing import cast, override

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mogao.arrays import Array, Pixels
from mogao.lines.edges import compute_edge_target
from mogao.networks.attention import apply_patch_attention
from mogao.networks.backbones import SIGNED_RANGE_STATISTICS, VGG_POOLS
from mogao.networks.discriminators import build_patch_discriminator
from mogao.networks.layers import (
    DILATIONS,
    ChannelScaler,
    Residual,
    apply_unit_tanh,
    build_channel_scaler,
    build_conv,
    build_conv_block,
    build_leaky_relu,
    build_relu,
    compute_luminance,
    concat_channels,
    init_normal_weights,
    resize_bilinear,
    to_signed_range,
)
from mogao.networks.losses import compute_discriminator_loss, compute_gan_loss, compute_perceptual_and_style_losses, l1
from mogao.networks.norms import build_stateless_batch_norm
from mogao.networks.partial_conv import MaskedFeatures, PartialConv
from mogao.networks.recipe import Adam, BaseGenerator, BaseRecipe, Outputs, TensorBatch, Terms, composite_images

CARD = {
    "title": "CTSDG",
    "losses": {
        "hole_l1": 60.0,
        "known_l1": 10.0,
        "perceptual": 0.1,
        "style": 250.0,
        "adversarial": 0.1,
        "detected_edges": 0.1,
        "texture": 1.0,
        "structure": 1.0,
    },
    "backbone": "vgg16",
    "lines": "edges",
    "edge_sigma": 2.0,
    "crops": [128, 256],
    "least_batch": 2,  # at 128 px, batch norm in the bottleneck has only one value per sample
}
EDGE_SIGMA = cast(float, CARD["edge_sigma"])  # px
ENCODER_KERNEL_SIZES = (7, 5, 5, 3, 3, 3, 3)
ENCODER_CHANNELS = (64, 128, 256, 512, 512, 512, 512)
DECODED_CHANNELS = 64  # of each U-Net's output
SIDE_HEAD_CHANNELS = 16
EDGE_DETECTOR_CHANNELS = 16
FINE_TUNING_RATE_FACTOR = 0.25


class PartialConvBlock(nn.Module):
    """A partial convolution, batch norm if `normalize`, and an activation."""

    def __init__(self, conv: PartialConv, activation: nn.Module, *, normalize: bool = True) -> None:
        super().__init__()
        self.convolution = conv
        norm = nn.BatchNorm2d(conv.out_channels) if normalize else nn.Identity()
        self.rest = nn.Sequential(norm, activation)  # the layers after the convolution

    @override
    def forward(self, *inputs: MaskedFeatures) -> MaskedFeatures:
        x, validity = self.convolution(*inputs)
        return self.rest(x), validity


class PartialConvUNet(nn.Module):
    """The texture or the structure stream. The height and width must be multiples of 128."""

    def __init__(self, scale: ChannelScaler, in_channels: int, side_output_channels: int) -> None:
        super().__init__()
        channels = [in_channels, *map(scale, ENCODER_CHANNELS)]
        decoded_channels, side_channels = scale(DECODED_CHANNELS), scale(SIDE_HEAD_CHANNELS)
        self.encoder = nn.ModuleList()
        for level, kernel_size in enumerate(ENCODER_KERNEL_SIZES):
            conv = PartialConv(channels[level], channels[level + 1], kernel_size, stride=2)
            self.encoder.append(PartialConvBlock(conv, build_relu(), normalize=level > 0))
        self.decoder = nn.ModuleList()
        for upsampled_channels, skip_channels in pairwise(reversed(channels)):
            conv = PartialConv(upsampled_channels + skip_channels, max(skip_channels, decoded_channels), 3)
            self.decoder.append(PartialConvBlock(conv, build_leaky_relu()))
        block = Residual(
            *build_conv_block(build_conv(decoded_channels, side_channels, 3, bias=False), nn.BatchNorm2d),
            build_conv(side_channels, decoded_channels, 3, bias=False),
            nn.BatchNorm2d(decoded_channels),
        )
        # An auxiliary output, which only the losses use.
        self.side_head = nn.Sequential(block, build_relu(), build_conv(decoded_channels, side_output_channels, 1))

    def encode_input(self, masked_input: MaskedFeatures) -> list[MaskedFeatures]:
        """Return the input, followed by the features of each level. The last entry is the bottleneck."""
        levels = [masked_input]
        for layer in self.encoder:
            levels.append(layer(levels[-1]))
        return levels

    def decode_bottleneck(self, bottleneck: MaskedFeatures, skips: list[MaskedFeatures]) -> Tensor:
        """Return features at full resolution. `skips` is the result of `encode_input` without its last entry."""
        x, validity = bottleneck
        for layer, skip in zip(self.decoder, reversed(skips), strict=True):
            upsampled = resize_bilinear(x, 2), F.interpolate(validity, scale_factor=2)
            x, validity = layer(upsampled, skip)
        return x


class ContextualAggregation(nn.Module):
    """Patch attention, followed by four dilated convolutions that are blended with softmax weights per position."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(build_conv(channels, channels, 3, dilation=dilation) for dilation in DILATIONS)
        self.weigh = nn.Sequential(  # the logits of the branch weights
            build_conv(channels, channels, 3), build_relu(), build_conv(channels, len(DILATIONS), 1), build_relu()
        )

    @override
    def forward(self, x: Tensor) -> Tensor:
        x = apply_patch_attention(x).contiguous(memory_format=torch.channels_last)
        weights = self.weigh(x).softmax(1).split(1, dim=1)
        blended = torch.zeros_like(x)
        for branch, weight in zip(self.branches, weights, strict=True):
            blended = torch.addcmul(blended, branch(x).relu_(), weight)
        return blended


class Generator(BaseGenerator):
    """Two U-Nets, a gated fusion of their outputs, and contextual aggregation at half the resolution."""

    def __init__(self, width: float) -> None:
        super().__init__()
        scale = build_channel_scaler(width)
        channels = scale(DECODED_CHANNELS)
        self.texture = PartialConvUNet(scale, in_channels=3, side_output_channels=3)
        self.structure = PartialConvUNet(scale, in_channels=2, side_output_channels=1)
        self.gates = build_conv(2 * channels, 2 * channels, 3)  # the logits of the fusion's gates a and b
        self.exchange = nn.Parameter(torch.zeros(2))  # the fusion's scalars α and β
        self.halve = nn.Sequential(build_conv(2 * channels, channels, 3, stride=2), build_leaky_relu())
        self.aggregation = ContextualAggregation(channels)
        self.merge = nn.Sequential(build_conv(2 * channels, channels, 3), build_leaky_relu())
        # One 1×1 convolution, split by its inputs. `half_to_rgb` runs before the upsampling, with which it commutes.
        self.half_to_rgb = build_conv(channels, 3, 1, bias=False)
        self.to_rgb = build_conv(2 * channels, 3, 1)
        init_normal_weights(self)

    @override
    def paint(self, damaged: Tensor, mask: Tensor, lines: Tensor) -> Outputs:
        """In training, also return the side outputs: the image "texture" and the edge logits "structure"."""
        validity = 1 - mask
        structure_input = concat_channels(lines, compute_luminance(damaged))
        *texture_skips, texture_bottleneck = self.texture.encode_input((to_signed_range(damaged), validity))
        *structure_skips, structure_bottleneck = self.structure.encode_input((structure_input, validity))
        texture = self.texture.decode_bottleneck(structure_bottleneck, texture_skips)
        structure = self.structure.decode_bottleneck(texture_bottleneck, structure_skips)
        outputs = {}
        if self.training:
            outputs["texture"] = apply_unit_tanh(self.texture.side_head(texture))
            outputs["structure"] = self.structure.side_head(structure).float()
        fused = self._fuse_streams(texture, structure)
        downsampled = self.halve(fused)
        aggregated = self.merge(concat_channels(downsampled, self.aggregation(downsampled)))
        outputs["picture"] = apply_unit_tanh(resize_bilinear(self.half_to_rgb(aggregated), 2) + self.to_rgb(fused))
        return outputs

    def _fuse_streams(self, texture: Tensor, structure: Tensor) -> Tensor:
        """Return [T′, S′], where T′ = T + α·a·S and S′ = S + β·b·T′."""
        texture_gate, structure_gate = self.gates(concat_channels(texture, structure)).sigmoid_().chunk(2, dim=1)
        texture = torch.addcmul(texture, self.exchange[0] * texture_gate, structure)
        structure = torch.addcmul(structure, self.exchange[1] * structure_gate, texture)
        return concat_channels(texture, structure)


class Discriminator(nn.Module):
    """Scores an image and its edge map. A fake image's edges come from a small detector that is trained with it."""

    def __init__(self, width: float) -> None:
        super().__init__()
        channels = build_channel_scaler(width)(EDGE_DETECTOR_CHANNELS)
        block = Residual(
            *build_conv_block(build_conv(channels, channels, 3), build_stateless_batch_norm),
            build_conv(channels, channels, 3),
            build_stateless_batch_norm(channels),
        )
        self.detector = nn.Sequential(
            *build_conv_block(build_conv(3, channels, 3), build_stateless_batch_norm),
            block,
            build_relu(),
            build_conv(channels, 1, 1),
        )
        init_normal_weights(self.detector)
        self.of_picture = build_patch_discriminator(width)  # the discriminator of the image
        self.of_edges = build_patch_discriminator(width, in_channels=2)  # that of [edge map, intact luminance]

    @override
    def forward(self, image: Tensor, batch: TensorBatch, *, is_real: bool) -> tuple[Tensor, Tensor]:
        """Return (batch, 2, rows, columns) logits, and the detector's cross-entropy against the true edges."""
        edge_logits = self.detector(to_signed_range(image)).float()
        true_edges = batch.targets["edges"]
        edges = true_edges if is_real else edge_logits.sigmoid()
        edge_input = concat_channels(edges, compute_luminance(batch.intact))
        logits = concat_channels(self.of_picture(to_signed_range(image)), self.of_edges(edge_input))
        return logits, F.binary_cross_entropy_with_logits(edge_logits, true_edges)


class Recipe(BaseRecipe):
    """The second phase fine-tunes at a lower learning rate, with the generator's batch norm statistics frozen."""

    GENERATOR = Generator
    ADAM = Adam(rate=2e-4, discriminator_rate=2e-5)
    SUPPORTS_CUDA_GRAPHS = True
    PHASES = (0.8,)
    FEATURES = {"perceptual": VGG_POOLS, "style": VGG_POOLS}
    BACKBONE_INPUT = SIGNED_RANGE_STATISTICS

    @override
    def build_discriminator(self, width: float) -> nn.Module:
        return Discriminator(width)

    @staticmethod
    @override
    def targets(image: Pixels) -> dict[str, Array]:
        return {"edges": compute_edge_target(image, EDGE_SIGMA)}

    @override
    def enter_phase(self, phase: int) -> None:
        super().enter_phase(phase)
        for module in self.generator.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.train(phase == 0)

    @override
    def rate_factor(self, progress: float) -> float:
        return FINE_TUNING_RATE_FACTOR if self.phase > 0 else 1

    @override
    def pixel_terms(self, batch: TensorBatch, outputs: Outputs) -> Terms:
        prediction, target = to_signed_range(outputs["picture"]), to_signed_range(batch.intact)
        return {
            "hole_l1": l1(prediction, target, weight=batch.mask),
            "known_l1": l1(prediction, target, weight=1 - batch.mask),
            "texture": l1(to_signed_range(outputs["texture"]), target),
            "structure": F.binary_cross_entropy_with_logits(outputs["structure"], batch.targets["edges"]),
        }

    @override
    def feature_terms(self, batch: TensorBatch, outputs: Outputs) -> Terms:
        """Sum each loss over the raw output and the composite."""
        images = [outputs["picture"], composite_images(outputs["picture"], batch.intact, batch.mask)]
        prediction, target = self.backbone(torch.cat(images)), self.backbone(batch.intact)
        means = compute_perceptual_and_style_losses(prediction, target, self.FEATURES)
        return {name: len(images) * mean for name, mean in means.items()}

    @override
    def adversarial_terms(self, batch: TensorBatch, outputs: Outputs) -> Terms:
        fake_logits, edge_loss = self.discriminator(outputs["picture"], batch, is_real=False)
        return {"adversarial": compute_gan_loss(fake_logits, target_is_real=True), "detected_edges": edge_loss}

    @override
    def discriminator_loss(self, batch: TensorBatch, outputs: Outputs) -> Tensor:
        real_logits, real_edge_loss = self.discriminator(batch.intact, batch, is_real=True)
        fake_logits, fake_edge_loss = self.discriminator(outputs["picture"], batch, is_real=False)
        return compute_discriminator_loss(real_logits, fake_logits) + real_edge_loss + fake_edge_loss
