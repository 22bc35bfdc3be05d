"""Normalization layers."""

from typing import override

import torch
import torch.nn.functional as F
from torch import Tensor, nn

EPSILON = 1e-5  # torch's default


def build_instance_norm(channels: int, *, affine: bool = False, eps: float = EPSILON) -> nn.Module:
    """Return instance norm as a group norm, which unlike `nn.InstanceNorm2d` keeps the channels-last format."""
    return nn.GroupNorm(channels, channels, eps, affine)


def build_stateless_batch_norm(channels: int) -> nn.Module:
    """Return batch norm without running statistics, so that a generator step cannot change a discriminator's state."""
    return nn.BatchNorm2d(channels, track_running_stats=False)


def add_layer_norm(base: Tensor, x: Tensor, scale: Tensor) -> Tensor:
    """Return `base + F.group_norm(x, 1, scale)` in `x`'s dtype. CUDA's group norm runs one thread block per sample."""
    variance, mean = torch.var_mean(x.float(), (1, 2, 3), correction=0, keepdim=True)
    gain = scale[:, None, None] * (variance + EPSILON).rsqrt()
    return base + (x - mean.to(x.dtype)) * gain.to(x.dtype)


class BatchChannelNorm(nn.Module):
    """BCN (Khaled et al. 2023): γ·(ι·BatchNorm(x) + (1 − ι)·LayerNorm(x)) + β. It starts as batch norm."""

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.blend = nn.Parameter(torch.ones(channels))  # ι
        self.scale = nn.Parameter(torch.ones(channels))  # γ
        self.shift = nn.Parameter(torch.zeros(channels))  # β
        self.register_buffer("running_mean", torch.zeros(channels))
        self.register_buffer("running_var", torch.ones(channels))

    @override
    def forward(self, x: Tensor) -> Tensor:
        if not self.training and not torch.is_grad_enabled():
            return self._normalize_for_inference(x)
        # Both branches are affine, so each passes its fraction of the scale to torch's fused kernel.
        batch_branch = F.batch_norm(
            x, self.running_mean, self.running_var, self.scale * self.blend, self.shift, self.training
        )
        layer_scale = self.scale * (1 - self.blend)
        if x.is_cuda:
            return add_layer_norm(batch_branch, x, layer_scale)
        return batch_branch + F.group_norm(x, 1, layer_scale, torch.zeros_like(self.shift))

    def _normalize_for_inference(self, x: Tensor) -> Tensor:
        """Fold both branches into one gain and one shift per sample and channel."""
        samples = x.permute(0, 2, 3, 1).flatten(1, 2)  # (batch, positions, channels), which is the memory order
        mean = samples.mean((1, 2))[:, None]
        mean_square = torch.linalg.vector_norm(samples, dim=2).square().mean(1, keepdim=True) / x.shape[1]
        variance = mean_square - mean.square()
        batch_gain = self.scale * self.blend * (self.running_var + EPSILON).rsqrt()
        layer_gain = self.scale * (1 - self.blend) * (variance + EPSILON).rsqrt()
        shift = self.shift - batch_gain * self.running_mean - layer_gain * mean
        output = torch.addcmul(shift[..., None, None], x, (batch_gain + layer_gain)[..., None, None])
        return output.contiguous(memory_format=torch.channels_last)
