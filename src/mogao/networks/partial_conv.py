"""Partial convolution (Liu et al. 2018), with one validity map per input instead of one per channel."""

from typing import override

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mogao.networks.layers import concat_channels

# Features, and a (batch, 1, height, width) validity map that is 1 where they are valid and 0 elsewhere.
type MaskedFeatures = tuple[Tensor, Tensor]


def compute_renormalization(validity: Tensor, kernel_size: int, stride: int = 1) -> tuple[Tensor, Tensor]:
    """Return two (batch, 1, height / stride, width / stride) maps, with one value per convolution window.

    The first is the window's area divided by its valid area, or 0 if nothing in it is valid. The second is the next
    layer's validity: 1 if anything in the window is valid. Padding counts as invalid.
    """
    valid_fraction = F.avg_pool2d(validity, kernel_size, stride, padding=kernel_size // 2)
    next_validity = (valid_fraction > 0).to(validity.dtype)
    return next_validity / valid_fraction.clamp_min(1e-8), next_validity


class PartialConv(nn.Conv2d):
    """Computes conv(x·V)·k²/n for windows with n > 0 valid positions, and 0 for the others.

    It takes one or more inputs, each with its validity map V, and concatenates them along the channel axis.
    """

    def __init__(self, in_channels: int, out_channels: int, kernel_size: int, stride: int = 1) -> None:
        super().__init__(in_channels, out_channels, kernel_size, stride, padding=kernel_size // 2, bias=False)

    @override
    def forward(self, *inputs: MaskedFeatures) -> MaskedFeatures:  # type: ignore[override]
        masked = [features * validity.to(features.dtype) for features, validity in inputs]
        channel_fractions = [validity * (features.shape[1] / self.in_channels) for features, validity in inputs]
        mean_validity = torch.stack(channel_fractions).sum(0)
        scale, next_validity = compute_renormalization(mean_validity, self.kernel_size[0], self.stride[0])
        x = concat_channels(*masked) if len(masked) > 1 else masked[0]
        return super().forward(x).mul_(scale), next_validity
