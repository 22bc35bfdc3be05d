"""StyleGAN2's layers (Karras et al. 2020) in plain torch, as MAT uses them.

Layers have an equalized learning rate: weights are stored with unit variance and scaled by 1/√fan_in when used.
"""

import math
from itertools import pairwise
from typing import override

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mogao.networks.layers import LEAKY_RELU_SLOPE, apply_linear, concat_channels, resize_bilinear
from mogao.networks.tensor_cache import cache_tensor

ACTIVATION_GAIN = math.sqrt(2)  # folded into the weights, which saves a pass over each feature map
TO_RGB_INIT_STD = 0.03  # with the usual 1, an untrained network's output lies far outside [−1, 1]
MINIBATCH_STD_GROUP_SIZE = 4  # samples
LAST_MAP_SIZE = 4  # px, of the discriminator's last feature map


@cache_tensor
def _build_blur_kernel(channels: int, gain: float, device: torch.device) -> Tensor:
    taps = torch.tensor([1.0, 3.0, 3.0, 1.0], device=device)
    return (torch.outer(taps, taps) * gain / 64).repeat(channels, 1, 1, 1)


def _apply_blur(x: Tensor, padding: int, stride: int = 1, gain: float = 1.0) -> Tensor:
    """Apply the 4×4 antialiasing filter to each channel."""
    channels = x.shape[1]
    return F.conv2d(x, _build_blur_kernel(channels, gain, x.device), None, stride, padding, groups=channels)


@cache_tensor
def _build_fixed_noise(shape: tuple[int, ...], device: torch.device) -> Tensor:
    return torch.randn(1, *shape, generator=torch.Generator().manual_seed(0)).to(device)


def sample_noise(reference: Tensor, shape: tuple[int, ...], *, is_random: bool) -> Tensor:
    """Return (batch, *shape) Gaussian noise, with the batch size and the device of `reference`.

    Unless `is_random`, the noise is the same in every call and for every sample.
    """
    if is_random:
        return torch.randn(len(reference), *shape, device=reference.device)
    return _build_fixed_noise(shape, reference.device).expand(len(reference), *shape)


class EqualizedLinear(nn.Module):
    """A fully connected layer on the last axis, followed by √2·LeakyReLU if `activate`."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        *,
        activate: bool = True,
        learning_rate_multiplier: float = 1.0,
        initial_bias: float = 0.0,
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(out_features, in_features) / learning_rate_multiplier)
        self.bias = nn.Parameter(torch.full((out_features,), initial_bias))
        self.activate = activate
        self.gain = learning_rate_multiplier * (ACTIVATION_GAIN if activate else 1)

    @override
    def forward(self, x: Tensor) -> Tensor:
        weight_gain = self.gain / math.sqrt(self.weight.shape[1])
        x = apply_linear(x, self.weight * weight_gain, self.bias * self.gain)
        return F.leaky_relu_(x, LEAKY_RELU_SLOPE) if self.activate else x


class EqualizedConv(nn.Module):
    """A convolution, followed by a bias and √2·LeakyReLU if `activate`.

    `scale_factor` is 1, 0.5 to halve the size, or 2 to double it. Resampling includes a blur against aliasing.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int = 3,
        scale_factor: float = 1,
        *,
        activate: bool = True,
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(out_channels, in_channels, kernel_size, kernel_size))
        self.bias = nn.Parameter(torch.zeros(out_channels)) if activate else None
        self.scale_factor = scale_factor
        self.kernel_size = kernel_size
        self.gain = (ACTIVATION_GAIN if activate else 1) / math.sqrt(in_channels * kernel_size**2)

    def apply_weight(self, x: Tensor, weight: Tensor) -> Tensor:
        """Convolve `x` with `weight` and resample it, without bias or activation."""
        if self.scale_factor == 2:
            return _apply_blur(F.conv_transpose2d(x, weight.transpose(0, 1), stride=2), padding=1, gain=4)
        if self.scale_factor == 1:
            return F.conv2d(x, weight, padding=self.kernel_size // 2)
        if self.kernel_size == 1:
            return F.conv2d(_apply_blur(x, padding=1, stride=2), weight)
        return F.conv2d(_apply_blur(x, padding=2), weight, stride=2)

    @override
    def forward(self, x: Tensor) -> Tensor:
        x = self.apply_weight(x, self.weight * self.gain)
        if self.bias is None:
            return x
        return F.leaky_relu_(x.add_(ACTIVATION_GAIN * self.bias[:, None, None]), LEAKY_RELU_SLOPE)


class ModulatedConv(nn.Module):
    """A 3×3 convolution whose input channels are scaled by a (batch, style_size) style, with demodulation.

    It scales the feature maps instead of the weights, so it needs no weights per sample.
    """

    def __init__(
        self, in_channels: int, out_channels: int, style_size: int, scale_factor: float = 1, *, add_noise: bool
    ) -> None:
        super().__init__()
        self.conv = EqualizedConv(in_channels, out_channels, 3, scale_factor)
        self.modulation = EqualizedLinear(style_size, in_channels, activate=False, initial_bias=1.0)
        self.noise_strength = nn.Parameter(torch.zeros(())) if add_noise else None

    @override
    def forward(self, x: Tensor, style: Tensor) -> Tensor:
        assert self.conv.bias is not None
        weight = self.conv.weight * (self.conv.gain / ACTIVATION_GAIN)
        scales = self.modulation(style)  # (batch, in_channels)
        squared_norms = scales.square() @ weight.square().sum((2, 3)).T  # (batch, out_channels)
        demodulation = ACTIVATION_GAIN * (squared_norms + 1e-8).rsqrt()
        x = self.conv.apply_weight(x * scales[..., None, None], weight)
        x = torch.addcmul(ACTIVATION_GAIN * self.conv.bias[:, None, None], x, demodulation[..., None, None])
        if self.noise_strength is not None:
            noise = sample_noise(x, (1, *x.shape[2:]), is_random=self.training)
            x.add_(ACTIVATION_GAIN * self.noise_strength * noise)
        return F.leaky_relu_(x, LEAKY_RELU_SLOPE)


class ToRgb(nn.Module):
    """A modulated 1×1 convolution to RGB, added to the upsampled image of the previous resolution."""

    def __init__(self, in_channels: int, style_size: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(TO_RGB_INIT_STD * torch.randn(in_channels, 3))
        self.bias = nn.Parameter(torch.zeros(3))
        self.modulation = EqualizedLinear(style_size, in_channels, activate=False, initial_bias=1.0)

    @override
    def forward(self, x: Tensor, style: Tensor, previous_image: Tensor | None) -> Tensor:
        weights = self.modulation(style)[..., None] * self.weight / math.sqrt(len(self.weight))  # (batch, in, 3)
        pixels = (x.flatten(2).mT @ weights).float() + self.bias  # (batch, height × width, 3)
        image = pixels.mT.unflatten(2, x.shape[2:])
        return image if previous_image is None else image + resize_bilinear(previous_image, 2)


class ResidualDiscriminator(nn.Module):
    """Maps images to (batch, 1) logits. `channels` has one entry per resolution, from the image's down to 4 px."""

    def __init__(self, in_channels: int, channels: list[int]) -> None:
        super().__init__()
        self.first = EqualizedConv(in_channels, channels[0], 1)
        self.blocks = nn.ModuleList(
            nn.Sequential(EqualizedConv(block_in, block_in), EqualizedConv(block_in, block_out, scale_factor=0.5))
            for block_in, block_out in pairwise(channels)
        )
        self.skips = nn.ModuleList(
            EqualizedConv(block_in, block_out, 1, scale_factor=0.5, activate=False)
            for block_in, block_out in pairwise(channels)
        )
        last_channels = channels[-1]
        self.last = nn.Sequential(
            EqualizedConv(last_channels + 1, last_channels),  # one more channel for the minibatch deviation
            nn.Flatten(),
            EqualizedLinear(LAST_MAP_SIZE**2 * last_channels, last_channels),
            EqualizedLinear(last_channels, 1, activate=False),
        )

    @override
    def forward(self, x: Tensor) -> Tensor:
        x = self.first(x)
        for block, skip in zip(self.blocks, self.skips, strict=True):
            x = (block(x) + skip(x)) / math.sqrt(2)
        return self.last(concat_channels(x, _compute_minibatch_std(x)))


def _compute_minibatch_std(x: Tensor) -> Tensor:
    """Return the mean standard deviation within each group of samples as one channel. It exposes mode collapse."""
    group_size = math.gcd(len(x), MINIBATCH_STD_GROUP_SIZE)
    variance = x.float().unflatten(0, (group_size, -1)).var(0, correction=0)
    group_stds = (variance + 1e-8).sqrt().mean((1, 2, 3))
    return group_stds.repeat(group_size)[:, None, None, None].expand(-1, 1, *x.shape[2:]).to(x.dtype)
