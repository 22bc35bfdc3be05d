"""STMA-GAN, the mural paper's model (npj Heritage Science, 2025).

The paper gives no widths or kernel sizes, so this is a reconstruction; docs/models.md lists the choices.
"""

from collections.abc import Callable
from typing import ClassVar, override

import torch.nn.functional as F
from torch import Tensor, nn

from mogao.networks.attention import CoordinateAttention, SwinLayer
from mogao.networks.backbones import VGG_FIRST_RELUS
from mogao.networks.discriminators import build_patch_discriminator
from mogao.networks.layers import (
    DILATIONS,
    OutputConv,
    Residual,
    apply_unit_tanh,
    blend_with_gate,
    build_conv,
    build_conv_block,
    build_leaky_relu,
    collect_layer_outputs,
    concat_channels,
    init_normal_weights,
    resize_bilinear,
)
from mogao.networks.losses import compute_histogram_loss, compute_masked_perceptual_loss, compute_ms_ssim_loss, l1
from mogao.networks.norms import BatchChannelNorm
from mogao.networks.recipe import Adam, Outputs, TensorBatch, Terms
from mogao.networks.two_stage import TwoStageGenerator, TwoStageRecipe

CARD = {
    "title": "STMA-GAN",
    "losses": {"adversarial": 1.0, "l1": 1.0, "ms_ssim": 10.0, "mask": 0.1, "histogram": 0.0005},
    "backbone": "vgg19",
    "lines": "drawing",
    "oracle": True,
}
BASE_CHANNELS = 32  # at full resolution
WINDOW_SHIFTS = (0, 4, 0, 4)  # px, one per block
BRANCH_WEIGHT_REDUCTION = 8  # input channels per hidden channel of the MLP that weights the branches

type BlockFactory = Callable[[int, int], nn.Module]  # called with the channel count and the window shift


class ReflectionPaddedConv(nn.Conv2d):
    """A 3×3 convolution with reflection padding, or zero padding if the map is too small for the widest dilation."""

    def __init__(self, channels: int, dilation: int = 1) -> None:
        super().__init__(channels, channels, 3, dilation=dilation)

    @override
    def forward(self, input: Tensor) -> Tensor:
        mode = "reflect" if min(input.shape[2:]) > max(DILATIONS) else "constant"
        return super().forward(F.pad(input, [self.dilation[0]] * 4, mode))


class MultiScaleDilatedAttention(nn.Module):
    """The paper's MSDA: CoordinateAttention(X·(1 − G) + X′·G), where X′ fuses four dilated channel groups."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        group_channels = channels // len(DILATIONS)
        self.dilated = nn.ModuleList(ReflectionPaddedConv(group_channels, dilation) for dilation in DILATIONS)
        self.fuse = ReflectionPaddedConv(channels)
        self.gate = ReflectionPaddedConv(channels)
        self.attention = CoordinateAttention(channels)

    @override
    def forward(self, x: Tensor) -> Tensor:
        groups = x.chunk(len(DILATIONS), dim=1)
        branches = [conv(group) for conv, group in zip(self.dilated, groups, strict=True)]
        context = self.fuse(concat_channels(*branches).relu_())
        return self.attention(blend_with_gate(x, context, self.gate(x)))


class StmaBlock(nn.Module):
    """Computes X + conv([SwinT(w1·x1), MSDA(w2·x2)]).

    x1 and x2 are the channel halves of conv(X). w1 and w2 are a softmax over an MLP of X's spatial mean.
    """

    def __init__(self, channels: int, shift: int) -> None:
        super().__init__()
        hidden_channels = channels // BRANCH_WEIGHT_REDUCTION
        self.split = nn.Conv2d(channels, channels, 1)
        self.merge = nn.Conv2d(channels, channels, 1)
        self.weigh = nn.Sequential(  # the logits of w1 and w2
            nn.Linear(channels, hidden_channels, bias=False),
            nn.ReLU(),
            nn.Linear(hidden_channels, channels, bias=False),
        )
        self.swin = SwinLayer(channels // 2, shift)
        self.dilated = MultiScaleDilatedAttention(channels // 2)

    @override
    def forward(self, x: Tensor) -> Tensor:
        branch_logits = self.weigh(x.mean((2, 3))).unflatten(1, (2, -1))  # (batch, 2, channels / 2)
        branch_weights = branch_logits.softmax(dim=1).flatten(1)
        swin_input, dilated_input = (self.split(x) * branch_weights[..., None, None]).chunk(2, dim=1)
        return x + self.merge(concat_channels(self.swin(swin_input), self.dilated(dilated_input)))


def build_single_branch_block(branch: nn.Module, channels: int) -> nn.Module:
    """Return the block of an ablation that keeps one `branch`, which then gets all the channels."""
    return Residual(build_conv(channels, channels, 1), branch, build_conv(channels, channels, 1))


class UNet(nn.Module):
    """The layout of both stages, with additive skip connections. The height and width must be multiples of 64."""

    def __init__(self, width: float, build_block: BlockFactory) -> None:
        super().__init__()
        base = round(BASE_CHANNELS * width)
        stem = build_conv_block(build_conv(4, base, 7, reflect=True, bias=False), BatchChannelNorm)
        self.encoder = nn.ModuleList([stem])
        self.encoder.extend(
            build_conv_block(build_conv(channels, 2 * channels, 4, stride=2, bias=False), BatchChannelNorm)
            for channels in (base, 2 * base, 4 * base)
        )
        self.blocks = nn.Sequential(*(build_block(8 * base, shift) for shift in WINDOW_SHIFTS))
        self.decoder = nn.ModuleList(
            build_conv_block(build_conv(in_multiple * base, out_multiple * base, 3, bias=False), BatchChannelNorm)
            for in_multiple, out_multiple in ((8, 4), (4, 4), (4, 2), (2, 1))
        )
        self.to_rgb = OutputConv(base, 3)
        init_normal_weights(self)

    @override
    def forward(self, image: Tensor, condition: Tensor) -> Tensor:
        """Return an image in [0, 1]. `condition` has one channel: the lines, or for the fine stage the mask."""
        *skips, bottleneck = collect_layer_outputs(self.encoder, concat_channels(image, condition))
        first_layer, *upsampling_layers = self.decoder
        x = first_layer(self.blocks(bottleneck) + bottleneck)
        for layer in upsampling_layers:
            x = layer(resize_bilinear(x, 2)) + skips.pop()
        return apply_unit_tanh(self.to_rgb(x))


class Generator(TwoStageGenerator):
    """Two U-Nets of the same layout. The ablations replace `build_block`."""

    def __init__(self, width: float, build_block: BlockFactory = StmaBlock) -> None:
        super().__init__(UNet(width, build_block), UNet(width, build_block))


class Recipe(TwoStageRecipe):
    """Averages each loss over the stages, except the histogram loss, which applies to the fine stage alone."""

    GENERATOR: ClassVar[Callable[..., TwoStageGenerator]] = Generator
    ADAM = Adam(rate=1e-3, discriminator_rate=1e-3, betas=(0.0, 0.9))
    SUPPORTS_CUDA_GRAPHS = True
    FEATURES = {"mask": VGG_FIRST_RELUS}

    @override
    def build_discriminator(self, width: float) -> nn.Module:
        # All five of the paper's layers end in a LeakyReLU, including the one that gives the logits.
        return build_patch_discriminator(width).append(build_leaky_relu())

    @override
    def pixel_terms(self, batch: TensorBatch, outputs: Outputs) -> Terms:
        stages = outputs["stages"]
        stage_count = len(stages) // len(batch.intact)
        repeated_target = batch.intact.repeat(stage_count, 1, 1, 1)
        terms = {"l1": l1(stages, batch.intact), "ms_ssim": compute_ms_ssim_loss(stages, repeated_target)}
        if self.phase > 0:
            terms["histogram"] = compute_histogram_loss(outputs["picture"], batch.intact)
        return terms

    @override
    def feature_terms(self, batch: TensorBatch, outputs: Outputs) -> Terms:
        prediction, target = self.backbone(outputs["stages"]), self.backbone(batch.intact)
        return {"mask": compute_masked_perceptual_loss(prediction, target, batch.mask, VGG_FIRST_RELUS)}
