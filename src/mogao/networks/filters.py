"""Differentiable filters with fixed kernels."""

import torch
import torch.nn.functional as F
from torch import Tensor

from mogao.networks.tensor_cache import cache_tensor

MIN_GAUSSIAN_WEIGHT = 1e-12  # smaller weights become 0, because denormal numbers slow a CPU down many times


@cache_tensor
def _build_gaussian_matrix(size: int, sigma: float, radius: int, renormalize: bool, device: torch.device) -> Tensor:
    """Return a blur along one axis as a (size, size) matrix, which is far faster than a long convolution kernel."""
    positions = torch.arange(size, device=device)
    distances = positions[:, None] - positions
    weights = torch.exp(-(distances**2) / (2 * sigma**2)) * (distances.abs() <= radius)
    weights = weights * (weights > MIN_GAUSSIAN_WEIGHT)
    if renormalize:
        return weights / weights.sum(1, keepdim=True)
    offsets = torch.arange(-radius, radius + 1, device=device)
    return weights / torch.exp(-(offsets**2) / (2 * sigma**2)).sum()


def apply_gaussian_blur(x: Tensor, sigma: float, radius: int, *, renormalize: bool = False) -> Tensor:
    """Blur a (..., height, width) tensor. `sigma` and `radius` are in px.

    Values beyond the border count as zeros. With `renormalize`, the weights inside the border sum to 1 instead.
    """
    height, width = x.shape[-2:]
    vertical = _build_gaussian_matrix(height, sigma, radius, renormalize, x.device)
    horizontal = _build_gaussian_matrix(width, sigma, radius, renormalize, x.device)
    return vertical @ (x @ horizontal.T)


def compute_sobel_gradients(image: Tensor) -> Tensor:
    """Return (batch, 6, height, width): the vertical and the horizontal derivative of R, then of G, then of B."""
    padded = F.pad(image, [1] * 4, "reflect")
    vertical = padded[:, :, 2:] - padded[:, :, :-2]
    horizontal = padded[..., 2:] - padded[..., :-2]
    vertical = vertical[..., :-2] + 2 * vertical[..., 1:-1] + vertical[..., 2:]
    horizontal = horizontal[:, :, :-2] + 2 * horizontal[:, :, 1:-1] + horizontal[:, :, 2:]
    return torch.stack([vertical, horizontal], dim=2).flatten(1, 2)
