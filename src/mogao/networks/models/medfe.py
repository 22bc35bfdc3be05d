"""MEDFE (Liu et al. 2020): a U-Net whose skip features are inpainted as texture and as structure, then equalized."""

from itertools import pairwise, product
from typing import override

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mogao.arrays import Array, Pixels
from mogao.networks.backbones import VGG_FIRST_RELUS
from mogao.networks.discriminators import build_patch_discriminator
from mogao.networks.filters import apply_gaussian_blur
from mogao.networks.layers import (
    LEAKY_RELU_SLOPE,
    ChannelScaler,
    apply_unit_tanh,
    build_channel_scaler,
    build_conv,
    build_dilated_residual_block,
    build_leaky_relu,
    build_relu,
    build_transposed_conv,
    collect_layer_outputs,
    concat_channels,
    fill_holes_with_color,
    init_normal_weights,
    resize_bilinear,
    to_signed_range,
)
from mogao.networks.losses import compute_perceptual_and_style_losses, l1, sum_losses
from mogao.networks.norms import build_instance_norm
from mogao.networks.partial_conv import PartialConv
from mogao.networks.recipe import Adam, BaseGenerator, BaseRecipe, Outputs, TensorBatch, Terms
from mogao.networks.rtv_structure import compute_rtv_structure

CARD = {
    "title": "MEDFE",
    "losses": {"l1": 1.0, "texture": 1.0, "structure": 1.0, "perceptual": 0.1, "style": 250.0, "adversarial": 0.2},
    "backbone": "vgg16",
    "crops": [192, 256],
}
ENCODER_CHANNELS = (64, 128, 256, 512, 512, 512)  # at 1/2 to 1/64 of the resolution
RESIDUAL_BLOCK_COUNT = 4
BRANCH_SCALE = 1 / 8  # the resolution of the texture and structure branches, relative to the image
STREAM_KERNEL_SIZES = (3, 5, 7)
STREAM_LAYER_COUNT = 5
SPATIAL_SIGMA = 1.5  # px at the branches' resolution
HOLE_COLOR = (123, 104, 117)  # 8-bit RGB
LOCAL_CROP_SIZE = 64  # px, of the local discriminator's input
CONSTANT_RATE_FRACTION = 20 / 120  # of the budget; the learning rates then decay linearly to zero


def _build_unit(in_channels: int, out_channels: int, *, downsample: bool = False, activate: bool = True) -> nn.Module:
    """Return a convolution, 1×1 or else 4×4 with stride 2, followed by instance norm and LeakyReLU."""
    kernel_size, stride = (4, 2) if downsample else (1, 1)
    return nn.Sequential(
        build_conv(in_channels, out_channels, kernel_size, stride, bias=False),
        build_instance_norm(out_channels),
        build_leaky_relu() if activate else nn.Identity(),
    )


def _build_downsampling_chain(channels: int, unit_count: int) -> nn.Module:
    """Return `unit_count` downsampling units, the last of which has no activation."""
    return nn.Sequential().extend(
        _build_unit(channels, channels, downsample=True, activate=index < unit_count - 1) for index in range(unit_count)
    )


def equalize_features(x: Tensor) -> Tensor:
    """Return the paper's bilateral propagation, (batch, 2 × channels, height, width): a spatial and a range part.

    The spatial part is a Gaussian mean of all positions. The range part is a mean of the 3×3 neighbors q of each
    position p, weighted by a softmax of the channel mean of sigmoid(x(p))·sigmoid(x(q)).
    """
    height, width = x.shape[2:]
    spatial_part = apply_gaussian_blur(x.contiguous(), SPATIAL_SIGMA, max(height, width), renormalize=True)
    gates = x.sigmoid()
    padded, padded_gates = F.pad(x, [1] * 4), F.pad(gates, [1] * 4)
    neighbors = [
        (..., slice(top, top + height), slice(left, left + width)) for top, left in product(range(3), repeat=2)
    ]
    similarities = [(gates * padded_gates[neighbor]).mean(1, keepdim=True) for neighbor in neighbors]
    weights = torch.stack(similarities).softmax(0)
    range_part = torch.zeros_like(x)
    for weight, neighbor in zip(weights, neighbors, strict=True):
        range_part = torch.addcmul(range_part, weight, padded[neighbor])
    return concat_channels(spatial_part, range_part)


class PartialConvStream(nn.Module):
    """Five partial convolutions, each of which shrinks the hole by half its kernel size."""

    def __init__(self, channels: int, kernel_size: int) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(
            PartialConv(channels, channels, kernel_size) for _ in range(STREAM_LAYER_COUNT)
        )
        self.norms = nn.ModuleList(
            nn.Sequential(build_instance_norm(channels, affine=True), build_leaky_relu())
            for _ in range(STREAM_LAYER_COUNT)
        )

    @override
    def forward(self, x: Tensor, validity: Tensor) -> Tensor:
        for conv, norm in zip(self.convolutions, self.norms, strict=True):
            x, validity = conv((x, validity))
            x = norm(x)
        return x


class FeatureEqualization(nn.Module):
    """Turns the encoder's six feature maps into the decoder's skips, working at an eighth of the resolution.

    The three shallow levels feed the texture branch, and the three deep levels feed the structure branch.
    """

    def __init__(self, scale: ChannelScaler) -> None:
        super().__init__()
        branch_channels, fused_channels = scale(256), scale(512)
        self.shallow = nn.ModuleList(  # from each shallow level to the texture branch
            [
                nn.Sequential(
                    _build_unit(scale(64), scale(128), downsample=True),
                    _build_unit(scale(128), branch_channels, downsample=True),
                ),
                _build_unit(scale(128), branch_channels, downsample=True),
                _build_unit(scale(256), branch_channels),
            ]
        )
        self.deep = _build_unit(scale(512), branch_channels)  # from all deep levels to the structure branch
        self.reduce = _build_unit(3 * branch_channels, branch_channels)  # used before and after the streams
        self.streams = nn.ModuleList(PartialConvStream(branch_channels, size) for size in STREAM_KERNEL_SIZES)
        self.to_rgb = build_conv(branch_channels, 3, 1)
        self.fuse = _build_unit(2 * branch_channels, fused_channels)  # of the two branches
        self.excite = nn.Sequential(  # squeeze-and-excitation
            build_conv(fused_channels, scale(32), 1),
            build_relu(),
            build_conv(scale(32), fused_channels, 1),
            nn.Sigmoid(),
        )
        self.merge = _build_unit(2 * fused_channels, fused_channels)  # of the spatial and the range part
        self.to_shallow = nn.ModuleList(
            build_conv(fused_channels, scale(channels), 1, bias=False) for channels in ENCODER_CHANNELS[:3]
        )
        self.to_deep = nn.ModuleList(_build_downsampling_chain(fused_channels, count) for count in (1, 2, 3))

    @override
    def forward(self, levels: list[Tensor], validity: Tensor) -> tuple[list[Tensor], Tensor]:
        """Return the skips, and (2 × batch, 3, height / 8, width / 8) images: the texture's, then the structure's."""
        branches = self._inpaint_branches(levels, validity)
        texture, structure = branches.chunk(2)
        x = self.fuse(concat_channels(structure, texture))
        x = x * self.excite(x.mean((2, 3), keepdim=True))
        x = self.merge(equalize_features(x))
        residuals = []
        for conv, scale_factor in zip(self.to_shallow, (4, 2, 1), strict=True):
            # A 1×1 convolution commutes with resizing, and takes as little as a sixteenth of the work before it.
            resized = resize_bilinear(conv(x), scale_factor)
            normalized = F.group_norm(resized, resized.shape[1])  # instance norm
            residuals.append(F.leaky_relu_(normalized, LEAKY_RELU_SLOPE))
        residuals += [chain(x) for chain in self.to_deep]
        skips = [level + residual for level, residual in zip(levels, residuals, strict=True)]
        return skips, apply_unit_tanh(self.to_rgb(branches))

    def _inpaint_branches(self, levels: list[Tensor], validity: Tensor) -> Tensor:
        """Return the texture and then the structure features along the batch axis, as the branches share weights."""
        inputs = [F.leaky_relu(level, LEAKY_RELU_SLOPE) for level in levels]
        texture = concat_channels(*(unit(x) for unit, x in zip(self.shallow, inputs[:3], strict=True)))
        deep_inputs = [resize_bilinear(x, factor) for x, factor in zip(inputs[3:], (2, 4, 8), strict=True)]
        structure = concat_channels(*map(self.deep, deep_inputs))
        for _ in range(3):
            validity = F.max_pool2d(validity, 4, stride=2, padding=1)
        branches = self.reduce(torch.cat([texture, structure]))
        validity = torch.cat([validity, validity])
        return self.reduce(concat_channels(*(stream(branches, validity) for stream in self.streams)))


class Generator(BaseGenerator):
    """A U-Net of six levels. The height and width must be multiples of 64, and at least 192."""

    def __init__(self, width: float) -> None:
        super().__init__()
        scale = build_channel_scaler(width)
        channels = list(map(scale, ENCODER_CHANNELS))
        self.encoder = nn.ModuleList([nn.Sequential(build_conv(6, channels[0], 4, stride=2), build_leaky_relu())])
        for in_channels, out_channels in pairwise(channels[:-1]):
            conv = build_conv(in_channels, out_channels, 4, stride=2)
            self.encoder.append(nn.Sequential(conv, build_instance_norm(out_channels, affine=True), build_leaky_relu()))
        bottleneck = nn.Sequential(build_conv(channels[-2], channels[-1], 4, stride=2))
        for _ in range(RESIDUAL_BLOCK_COUNT):
            bottleneck.append(build_dilated_residual_block(channels[-1], build_instance_norm, bias=False))
        self.encoder.append(bottleneck)
        self.middle = FeatureEqualization(scale)
        self.decoder = nn.ModuleList()
        for index, (level_channels, out_channels) in enumerate(pairwise(reversed(channels))):
            in_channels = level_channels if index == 0 else 2 * level_channels  # with the concatenated skip
            transposed_conv = build_transposed_conv(in_channels, out_channels)
            self.decoder.append(nn.Sequential(transposed_conv, build_instance_norm(out_channels, affine=True)))
        self.to_rgb = build_transposed_conv(2 * channels[0], 3)
        init_normal_weights(self)

    @override
    def paint(self, damaged: Tensor, mask: Tensor, lines: Tensor) -> Outputs:
        """Also return the branches' images "texture" and "structure", each (batch, 3, height / 8, width / 8)."""
        validity = 1 - mask
        filled = to_signed_range(fill_holes_with_color(damaged, mask, HOLE_COLOR))
        x = concat_channels(filled, validity, validity, validity)
        levels = collect_layer_outputs(self.encoder, x)
        skips, branch_images = self.middle(levels, validity)
        x = skips.pop().relu_()
        for layer in self.decoder:
            x = concat_channels(layer(x), skips.pop()).relu_()
        texture, structure = branch_images.chunk(2)
        return {"picture": apply_unit_tanh(self.to_rgb(x)), "texture": texture, "structure": structure}


def _sample_crop_indices(size: int, device: torch.device) -> Tensor:
    """Return LOCAL_CROP_SIZE consecutive indices below `size`. A CUDA graph cannot capture a Python offset."""
    offset = torch.randint(size - LOCAL_CROP_SIZE + 1, (1,), device=device)
    return offset + torch.arange(LOCAL_CROP_SIZE, device=device)


class Recipe(BaseRecipe):
    """A global discriminator scores the whole image, and a local one scores a random crop."""

    GENERATOR = Generator
    ADAM = Adam(rate=2e-4, discriminator_rate=2e-4, betas=(0.5, 0.999))
    SUPPORTS_CUDA_GRAPHS = True
    FEATURES = {"perceptual": VGG_FIRST_RELUS, "style": VGG_FIRST_RELUS}
    HAS_COSTLY_TARGETS = True

    @override
    def build_discriminator(self, width: float) -> nn.Module:
        return nn.ModuleList(build_patch_discriminator(width, strides=[2] * 5, bias=True) for _ in ("global", "local"))

    @staticmethod
    @override
    def targets(image: Pixels) -> dict[str, Array]:
        structure = compute_rtv_structure(image / 255)
        downsampled = cv2.resize(structure, None, fx=BRANCH_SCALE, fy=BRANCH_SCALE, interpolation=cv2.INTER_LINEAR)
        return {"structure": np.rint(255 * downsampled).astype(np.uint8)}

    @override
    def rate_factor(self, progress: float) -> float:
        return min(1, (1 - progress) / (1 - CONSTANT_RATE_FRACTION))

    @override
    def generate(self, batch: TensorBatch) -> Outputs:
        outputs = super().generate(batch)
        height, width = batch.mask.shape[2:]
        rows = _sample_crop_indices(height, batch.mask.device)
        columns = _sample_crop_indices(width, batch.mask.device)
        return outputs | {
            "local_real": batch.intact.index_select(2, rows).index_select(3, columns),
            "local_fake": outputs["picture"].index_select(2, rows).index_select(3, columns),
        }

    @override
    def pixel_terms(self, batch: TensorBatch, outputs: Outputs) -> Terms:
        texture_target = resize_bilinear(batch.intact, BRANCH_SCALE)
        return {
            "l1": l1(to_signed_range(outputs["picture"]), to_signed_range(batch.intact)),
            "texture": l1(to_signed_range(outputs["texture"]), to_signed_range(texture_target)),
            "structure": l1(to_signed_range(outputs["structure"]), to_signed_range(batch.targets["structure"])),
        }

    @override
    def feature_terms(self, batch: TensorBatch, outputs: Outputs) -> Terms:
        prediction, target = self.backbone(outputs["picture"]), self.backbone(batch.intact)
        return compute_perceptual_and_style_losses(prediction, target, self.FEATURES)

    def _compute_relativistic_loss(self, batch: TensorBatch, outputs: Outputs, margin: float) -> Tensor:
        """Sum ½·mean((r − f̄ − margin)²) + ½·mean((f − r̄ + margin)²) over both discriminators' logits r and f."""
        image_pairs = (batch.intact, outputs["picture"]), (outputs["local_real"], outputs["local_fake"])
        losses = []
        for discriminator, (real, fake) in zip(self.discriminator, image_pairs, strict=True):
            real_logits, fake_logits = discriminator.score_real_and_fake(to_signed_range(real), to_signed_range(fake))
            real_logits, fake_logits = real_logits.float(), fake_logits.float()
            losses.append((real_logits - fake_logits.mean() - margin).square().mean())
            losses.append((fake_logits - real_logits.mean() + margin).square().mean())
        return sum_losses(losses) / 2

    @override
    def adversarial_terms(self, batch: TensorBatch, outputs: Outputs) -> Terms:
        return {"adversarial": self._compute_relativistic_loss(batch, outputs, margin=-1)}

    @override
    def discriminator_loss(self, batch: TensorBatch, outputs: Outputs) -> Tensor:
        return self._compute_relativistic_loss(batch, outputs, margin=1)
