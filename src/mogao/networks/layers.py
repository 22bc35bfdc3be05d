"""Convolutions and small building blocks for (batch, channels, height, width) feature maps."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any, Literal, override

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from mogao.arrays import LUMINANCE_WEIGHTS

type ChannelScaler = Callable[[int], int]
type NormFactory = Callable[[int], nn.Module]  # called with the channel count

MIN_CHANNELS = 8  # fewer would be no faster
DILATIONS = (1, 2, 4, 8)  # of the parallel branches in AOT-GAN, CTSDG and STMA-GAN
LEAKY_RELU_SLOPE = 0.2
INIT_STD = 0.02  # of initial weights, as in DCGAN
GATE_GAIN, GATE_OFFSET = 10, 5  # AOT-GAN's gate is sigmoid(10 z − 5), with z in standard deviations


def build_channel_scaler(width: float) -> ChannelScaler:
    """Return a function that multiplies a published channel count by `width`, giving at least MIN_CHANNELS."""
    return lambda channels: max(MIN_CHANNELS, round(channels * width))


def to_signed_range(image: Tensor) -> Tensor:
    """Map values from [0, 1] to [−1, 1]."""
    return 2 * image - 1


def compute_luminance(image: Tensor) -> Tensor:
    """Convert RGB images to (batch, 1, height, width) grayscale."""
    red, green, blue = image.split(1, dim=1)
    return LUMINANCE_WEIGHTS[0] * red + LUMINANCE_WEIGHTS[1] * green + LUMINANCE_WEIGHTS[2] * blue


def fill_holes_with_color(damaged: Tensor, mask: Tensor, color: Sequence[int]) -> Tensor:
    """Replace the black holes of `damaged` by an 8-bit RGB `color`."""
    return damaged + concat_channels(*(mask * level / 255 for level in color))


def apply_unit_tanh(x: Tensor) -> Tensor:
    """Return (tanh x + 1) / 2 in float32, because bfloat16 cannot resolve 256 levels near 1."""
    return torch.sigmoid(2 * x.float())


def concat_channels(*feature_maps: Tensor) -> Tensor:
    """Concatenate along the channel axis. The result is in channels-last memory format."""
    return torch.cat(feature_maps, dim=1).contiguous(memory_format=torch.channels_last)


def resize_bilinear(x: Tensor, scale_factor: float, *, align_corners: bool = False) -> Tensor:
    """Multiply the height and the width by `scale_factor`, without antialiasing."""
    return F.interpolate(x, scale_factor=scale_factor, mode="bilinear", align_corners=align_corners)


def build_relu() -> nn.Module:
    """Return an in-place ReLU."""
    return nn.ReLU(inplace=True)


def build_leaky_relu() -> nn.Module:
    """Return an in-place LeakyReLU with the slope that all models use."""
    return nn.LeakyReLU(LEAKY_RELU_SLOPE, inplace=True)


def build_conv(
    in_channels: int,
    out_channels: int,
    kernel_size: int,
    stride: int = 1,
    dilation: int = 1,
    *,
    reflect: bool = False,
    bias: bool = True,
) -> nn.Conv2d:
    """Return a convolution that keeps the size, or halves it at stride 2. It pads with zeros unless `reflect`."""
    padding = dilation * (kernel_size - 1) // 2
    padding_mode: Literal["reflect", "zeros"] = "reflect" if reflect else "zeros"
    return nn.Conv2d(
        in_channels, out_channels, kernel_size, stride, padding, dilation, bias=bias, padding_mode=padding_mode
    )


def build_transposed_conv(in_channels: int, out_channels: int, *, bias: bool = True) -> nn.ConvTranspose2d:
    """Return a 4×4 transposed convolution that doubles the height and the width."""
    return nn.ConvTranspose2d(in_channels, out_channels, kernel_size=4, stride=2, padding=1, bias=bias)


def build_conv_block(conv: nn.Conv2d | nn.ConvTranspose2d, build_norm: NormFactory) -> nn.Sequential:
    """Return `conv` followed by a normalization layer and a ReLU."""
    return nn.Sequential(conv, build_norm(conv.out_channels), build_relu())


def collect_layer_outputs(layers: Iterable[nn.Module], x: Tensor) -> list[Tensor]:
    """Apply `layers` to `x` in sequence, and return the output of each."""
    outputs = []
    for layer in layers:
        x = layer(x)
        outputs.append(x)
    return outputs


def apply_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Compute `F.linear`. On a CPU it runs as a 1×1 convolution, whose kernels are twice as fast on AMD processors."""
    if not x.is_cpu or x.ndim == 2:
        return F.linear(x, weight, bias)
    column = x.reshape(1, -1, 1, x.shape[-1]).permute(0, 3, 1, 2)  # (1, channels, tokens, 1)
    output = F.conv2d(column, weight[..., None, None], bias)
    return output.permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)


class Linear(nn.Linear):
    """`nn.Linear` with the faster CPU path of `apply_linear`."""

    @override
    def forward(self, input: Tensor) -> Tensor:
        return apply_linear(input, self.weight, self.bias)


class OutputConv(nn.Conv2d):
    """A 7×7 convolution with reflection padding, optimized for very few output channels.

    Processors compute eight or more output channels at once, so three waste most of the work. Here the kernel's
    columns become output channels of a 7×1 convolution, and their shifted results are summed. The result is float32.
    """

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels, kernel_size=7)

    @override
    def forward(self, input: Tensor) -> Tensor:
        assert self.bias is not None
        column_count = self.kernel_size[1]
        padding = column_count // 2
        column_kernels = self.weight.permute(3, 0, 1, 2).flatten(0, 1)[..., None]  # (7 × out, in, 7, 1)
        x = F.conv2d(F.pad(input, (0, 0, padding, padding), "reflect"), column_kernels)
        x = F.pad(x.float().contiguous(), (padding, padding, 0, 0), "reflect")
        x = x.unflatten(1, (column_count, -1))  # (batch, 7, out, height, width + 6)
        shifted = x.unfold(4, input.shape[3], 1).diagonal(dim1=1, dim2=4)  # column k's result, shifted by k px
        return shifted.sum(-1) + self.bias[:, None, None]


class Residual(nn.Sequential):
    """A sequence of layers whose input is added to their output."""

    @override
    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


def build_dilated_residual_block(channels: int, build_norm: NormFactory, *, bias: bool = True) -> Residual:
    """Return EdgeConnect's block: x + norm(conv(ReLU(norm(conv with dilation 2(x)))))."""
    return Residual(
        build_conv(channels, channels, 3, dilation=2, reflect=True, bias=bias),
        build_norm(channels),
        build_relu(),
        build_conv(channels, channels, 3, reflect=True, bias=bias),
        build_norm(channels),
    )


def blend_with_gate(x: Tensor, context: Tensor, scores: Tensor) -> Tensor:
    """Return (1 − G)·x + G·context, with AOT-GAN's gate G = sigmoid(10 z − 5).

    z is `scores`, standardized over space per sample and channel. All three arguments have the same shape.
    """
    scores = scores.float()
    centered = scores - scores.mean((2, 3), keepdim=True)
    variance = centered.square().sum((2, 3), keepdim=True) / (centered[0, 0].numel() - 1)
    std = (variance + 1e-18).sqrt()  # the epsilon keeps the gradient finite where a channel is constant
    gate = (centered * (GATE_GAIN / (std + 1e-9))).sub_(GATE_OFFSET).sigmoid_()
    return torch.addcmul(x, context - x, gate)


def init_normal_weights(network: nn.Module) -> None:
    """Initialize convolutions and batch norms as DCGAN does. Call this before applying spectral norm."""
    for module in network.modules():
        if isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
            nn.init.normal_(module.weight, std=INIT_STD)
            if module.bias is not None:
                nn.init.zeros_(module.bias)
        elif isinstance(module, nn.BatchNorm2d) and module.affine:
            nn.init.normal_(module.weight, mean=1, std=INIT_STD)


def freeze_module(network: nn.Module) -> nn.Module:
    """Prepare `network` for inference, in place: eval mode, no gradients, fused batch norms and channels-last."""
    network.eval()
    # Exact types only: a subclass may not call its children in order.
    sequences = [module for module in network.modules() if type(module) in (nn.Sequential, Residual)]
    for sequence in sequences:
        _fuse_batch_norms(sequence)
    return network.requires_grad_(False).to(memory_format=torch.channels_last)


def _fuse_batch_norms(sequence: nn.Module) -> None:
    """Fold each batch norm that has running statistics into the convolution before it."""
    children: list[tuple[str, Any]] = list(sequence.named_children())
    for (conv_name, conv), (norm_name, norm) in pairwise(children):
        if type(conv) not in (nn.Conv2d, nn.ConvTranspose2d):
            continue
        if type(norm) is nn.BatchNorm2d and norm.track_running_stats:
            setattr(sequence, conv_name, fuse_conv_bn_eval(conv, norm, conv.transposed))
            setattr(sequence, norm_name, nn.Identity())
