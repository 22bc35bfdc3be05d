"""Attention blocks for (batch, channels, height, width) feature maps."""

from typing import override

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mogao.networks.layers import INIT_STD, Linear, apply_linear, resize_bilinear
from mogao.networks.tensor_cache import cache_tensor

SWIN_WINDOW_SIZE = 8  # px; Swin's default of 7 does not divide STMA-GAN's 32 px map
SWIN_HEAD_SIZE = 32  # channels
SWIN_MLP_RATIO = 4
PATCH_SCORE_SCALE = 10  # CTSDG's inverse softmax temperature
PATCH_QUERY_CHUNK_SIZE = 1024  # queries whose scores fit in the CPU cache
MIN_RELATIVE_SCORE = -40  # weights below e⁻⁴⁰ are negligible, and underflow slows a CPU down several times
COORDINATE_REDUCTION = 32  # input channels per hidden channel
MIN_COORDINATE_CHANNELS = 8


def partition_windows(x: Tensor, window_size: int) -> Tensor:
    """Reshape (batch, height, width, channels) to (batch, windows, window_size², channels)."""
    batch_size, height, width, channels = x.shape
    grid = x.reshape(batch_size, height // window_size, window_size, width // window_size, window_size, channels)
    return grid.transpose(2, 3).reshape(batch_size, -1, window_size**2, channels)


def merge_windows(x: Tensor, window_size: int, height: int, width: int) -> Tensor:
    """Reshape (batch, windows, window_size², channels) back to (batch, height, width, channels)."""
    grid = x.reshape(len(x), height // window_size, width // window_size, window_size, window_size, -1)
    return grid.transpose(2, 3).reshape(len(x), height, width, -1)


@cache_tensor
def build_shifted_window_mask(height: int, width: int, window_size: int, shift: int, device: torch.device) -> Tensor:
    """Return (windows, 1, window_size², window_size²): True for token pairs on opposite sides of the wrap-around."""
    is_wrapped_row = torch.arange(height, device=device) >= height - shift
    is_wrapped_column = torch.arange(width, device=device) >= width - shift
    region_ids = 2 * is_wrapped_row[:, None] + is_wrapped_column  # 0 to 3
    region_ids = partition_windows(region_ids[None, ..., None], window_size)[0]
    return (region_ids != region_ids.mT)[:, None]


def apply_global_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Compute softmax(q·kᵀ)·v over all positions, with one head and no scaling.

    The result has the height and the width of `query`, and the channels of `value`.
    """
    queries, keys, values = (x.flatten(2).mT.contiguous()[:, None] for x in (query, key, value))
    attended = F.scaled_dot_product_attention(queries, keys, values, scale=1.0)  # (batch, 1, positions, channels)
    return attended[:, 0].unflatten(1, query.shape[2:]).permute(0, 3, 1, 2)


def apply_patch_attention(x: Tensor) -> Tensor:
    """Rebuild each 4×4 patch as a weighted sum of all patches, as CTSDG does. The result has the shape of `x`.

    The weights are softmax(10·q·k / ‖k‖), where q and k are 3×3 patches at half resolution.
    """
    queries = F.unfold(resize_bilinear(x, 0.5, align_corners=True), 3, padding=1)  # (batch, 9 × channels, patches)
    values = F.unfold(x, 4, padding=1, stride=2).contiguous()  # (batch, 16 × channels, patches)
    keys = PATCH_SCORE_SCALE * F.normalize(queries, dim=1, eps=1e-4)
    keys = keys.mT.float().contiguous()
    patches = []
    for query_chunk in queries.mT.contiguous().split(PATCH_QUERY_CHUNK_SIZE, dim=1):
        with torch.autocast(x.device.type, enabled=False):  # the scores are large, and close to one another
            scores = _compute_dot_products(query_chunk.float(), keys)
        relative_scores = scores - scores.detach().amax(2, keepdim=True)
        weights = relative_scores.clamp_(min=MIN_RELATIVE_SCORE).softmax(2)
        patches.append(_compute_dot_products(weights, values))
    summed = F.fold(torch.cat(patches, dim=1).mT, (x.shape[2], x.shape[3]), 4, padding=1, stride=2)
    return summed / 4  # four patches overlap at each position


def _compute_dot_products(left: Tensor, right: Tensor) -> Tensor:
    """Return `left @ right.mT` for batches of matrices, with the faster CPU path of `apply_linear`."""
    if not left.is_cpu:
        return left @ right.mT
    return torch.stack([apply_linear(rows[None], weight)[0] for rows, weight in zip(left, right, strict=True)])


def _choose_head_count(channels: int) -> int:
    """Return the largest divisor of `channels` that leaves each head at least SWIN_HEAD_SIZE channels, or else 1."""
    candidates = range(1, channels // SWIN_HEAD_SIZE + 1)
    return max((count for count in candidates if channels % count == 0), default=1)


class SwinLayer(nn.Module):
    """One layer of shifted-window attention (Liu et al. 2021): Z = X + Attn(LN(X)), then Z + MLP(LN(Z)).

    The height and the width must be multiples of SWIN_WINDOW_SIZE. `shift` is in px.
    """

    relative_position_index: Tensor

    def __init__(self, channels: int, shift: int) -> None:
        super().__init__()
        self.shift = shift
        self.head_count = _choose_head_count(channels)
        self.attention_norm = nn.LayerNorm(channels)
        self.mlp_norm = nn.LayerNorm(channels)
        self.qkv = Linear(channels, 3 * channels)
        self.project = Linear(channels, channels)  # the output projection
        hidden_channels = SWIN_MLP_RATIO * channels
        self.mlp = nn.Sequential(Linear(channels, hidden_channels), nn.GELU(), Linear(hidden_channels, channels))
        offset_count = 2 * SWIN_WINDOW_SIZE - 1  # per axis
        self.position_bias = nn.Parameter(INIT_STD * torch.randn(offset_count**2, self.head_count))
        tokens = torch.arange(SWIN_WINDOW_SIZE**2)
        positions = tokens // SWIN_WINDOW_SIZE * offset_count + tokens % SWIN_WINDOW_SIZE
        index = positions[:, None] - positions + positions[-1]  # the row of `position_bias` for each pair of tokens
        self.register_buffer("relative_position_index", index, persistent=False)

    @override
    def forward(self, x: Tensor) -> Tensor:
        x = x.permute(0, 2, 3, 1)
        x = x + self._apply_window_attention(self.attention_norm(x))
        x = x + self.mlp(self.mlp_norm(x))
        return x.permute(0, 3, 1, 2)

    def _apply_window_attention(self, x: Tensor) -> Tensor:
        """Attend within each window of (batch, height, width, channels) tokens."""
        batch_size, height, width, channels = x.shape
        token_count = SWIN_WINDOW_SIZE**2
        shift = self.shift if max(height, width) > SWIN_WINDOW_SIZE else 0
        bias = F.embedding(self.relative_position_index, self.position_bias).permute(2, 0, 1)[None]
        if shift:
            x = x.roll((-shift, -shift), (1, 2))
            is_masked = build_shifted_window_mask(height, width, SWIN_WINDOW_SIZE, shift, x.device)
            bias = torch.where(is_masked, -torch.inf, bias).repeat(batch_size, 1, 1, 1)
        qkv = self.qkv(partition_windows(x, SWIN_WINDOW_SIZE))
        qkv = qkv.reshape(-1, token_count, 3, self.head_count, channels // self.head_count)
        query, key, value = qkv.permute(2, 0, 3, 1, 4)  # each (batch × windows, heads, tokens, head size)
        attended = F.scaled_dot_product_attention(query, key, value, bias.to(query.dtype).contiguous())
        attended = attended.transpose(1, 2).reshape(batch_size, -1, token_count, channels)
        x = merge_windows(self.project(attended), SWIN_WINDOW_SIZE, height, width)
        return x.roll((shift, shift), (1, 2)) if shift else x


class CoordinateAttention(nn.Module):
    """Gates each row and each column by a function of its mean (Hou et al. 2021)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden_channels = max(MIN_COORDINATE_CHANNELS, channels // COORDINATE_REDUCTION)
        self.squeeze = nn.Sequential(
            nn.Conv2d(channels, hidden_channels, 1), nn.BatchNorm2d(hidden_channels), nn.Hardswish()
        )
        self.by_row = nn.Conv2d(hidden_channels, channels, 1)  # the logits of the row gates
        self.by_column = nn.Conv2d(hidden_channels, channels, 1)  # the logits of the column gates

    @override
    def forward(self, x: Tensor) -> Tensor:
        means = torch.cat([x.mean(3), x.mean(2)], dim=2)[..., None]  # (batch, channels, height + width, 1)
        rows, columns = self.squeeze(means).split(list(x.shape[2:]), dim=2)
        return x * self.by_row(rows).sigmoid() * self.by_column(columns).sigmoid().mT
