"""MuralNet (Li et al. 2022): one U-Net inpaints structure from a line drawing, and a second corrects the colors."""

from typing import override

import torch
from torch import Tensor, nn

from mogao.networks.attention import apply_global_attention
from mogao.networks.backbones import UNIT_RANGE_STATISTICS, VGG_FIRST_RELUS, VGG_LATE_RELUS
from mogao.networks.layers import (
    OutputConv,
    apply_unit_tanh,
    build_channel_scaler,
    build_conv,
    build_conv_block,
    build_dilated_residual_block,
    collect_layer_outputs,
    concat_channels,
    init_normal_weights,
    resize_bilinear,
)
from mogao.networks.losses import (
    compute_histogram_loss,
    compute_perceptual_loss,
    compute_style_loss,
    l1,
    normalize_by_mask_ratio,
    slice_features,
)
from mogao.networks.norms import build_instance_norm
from mogao.networks.recipe import Adam, Outputs, TensorBatch, Terms
from mogao.networks.two_stage import TwoStageGenerator, TwoStageRecipe

CARD = {
    "title": "MuralNet",
    "losses": {
        "l1": 1.0,
        "perceptual": 0.1,
        "style": 250.0,
        "adversarial": 0.1,
        "histogram": 0.00025,  # the paper's 0.0005 is split between pixels and features
        "feature_histogram": 0.00025,
    },
    "backbone": "vgg19",
    "lines": "drawing",
    "oracle": True,
}
RESIDUAL_BLOCK_COUNT = 4
KEY_REDUCTION = 8  # input channels per query or key channel
HISTOGRAM_LAYER = "relu4_1"


class SelfAttention(nn.Module):
    """Computes x + γ·attention(x) over all positions."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.query = build_conv(channels, channels // KEY_REDUCTION, 1)
        self.key = build_conv(channels, channels // KEY_REDUCTION, 1)
        self.value = build_conv(channels, channels, 1)
        self.strength = nn.Parameter(torch.zeros(()))  # γ

    @override
    def forward(self, x: Tensor) -> Tensor:
        return x + self.strength * apply_global_attention(self.query(x), self.key(x), self.value(x))


class UNet(nn.Module):
    """The paper's structure reconstruction network, or with `is_color_correction` its color correction network.

    The latter adds self-attention, and predicts a signed residual. The height and width must be multiples of 8.
    """

    def __init__(self, width: float, *, is_color_correction: bool) -> None:
        super().__init__()
        scale = build_channel_scaler(width)
        self.is_color_correction = is_color_correction
        stem = build_conv_block(build_conv(4, scale(32), 7, reflect=True), build_instance_norm)
        self.encoder = nn.ModuleList([stem])
        self.encoder.extend(
            build_conv_block(build_conv(scale(channels), scale(2 * channels), 4, stride=2), build_instance_norm)
            for channels in (32, 64, 128)
        )
        self.body = nn.Sequential()
        if is_color_correction:
            self.body.append(SelfAttention(scale(256)))
        for _ in range(RESIDUAL_BLOCK_COUNT):
            self.body.append(build_dilated_residual_block(scale(256), build_instance_norm))
        self.body.append(build_conv_block(build_conv(scale(256), scale(128), 3), build_instance_norm))
        self.decoder = nn.ModuleList(
            build_conv_block(build_conv(2 * scale(channels), scale(channels // 2), 3), build_instance_norm)
            for channels in (128, 64, 32)
        )
        self.head = OutputConv(scale(16), 3)
        init_normal_weights(self)
        if is_color_correction:
            nn.init.zeros_(self.head.weight)  # it starts as the identity

    @override
    def forward(self, image: Tensor, condition: Tensor) -> Tensor:
        """Return an image in [0, 1]. `condition` has one channel: the lines, or for color correction the mask."""
        skips = collect_layer_outputs(self.encoder, concat_channels(image, condition))
        x = self.body(skips.pop())
        for layer in self.decoder:
            x = layer(concat_channels(resize_bilinear(x, 2, align_corners=True), skips.pop()))
        if self.is_color_correction:
            return (image + self.head(x).tanh()).clamp(0, 1)
        return apply_unit_tanh(self.head(x))


class Generator(TwoStageGenerator):
    """Structure reconstruction as the coarse stage, and color correction as the fine stage."""

    def __init__(self, width: float) -> None:
        super().__init__(UNet(width, is_color_correction=False), UNet(width, is_color_correction=True))


class Recipe(TwoStageRecipe):
    """In the second phase, the style and histogram losses average the whole coarse image and the fine image's hole."""

    GENERATOR = Generator
    ADAM = Adam(rate=1e-4, discriminator_rate=1e-5, betas=(0.0, 0.9))
    SUPPORTS_CUDA_GRAPHS = True
    FEATURES = {"perceptual": VGG_FIRST_RELUS, "style": VGG_LATE_RELUS, "feature_histogram": (HISTOGRAM_LAYER,)}
    BACKBONE_INPUT = UNIT_RANGE_STATISTICS

    @override
    def pixel_terms(self, batch: TensorBatch, outputs: Outputs) -> Terms:
        terms = {"l1": normalize_by_mask_ratio(l1(outputs["stages"], batch.intact), batch.mask)}
        if self.phase > 0:
            coarse = outputs["stages"][: len(batch.mask)]
            prediction = torch.cat([coarse, batch.mask * outputs["picture"]])
            target = torch.cat([batch.intact, batch.mask * batch.intact])
            terms["histogram"] = compute_histogram_loss(prediction, target, per_channel=False)
        return terms

    @override
    def feature_terms(self, batch: TensorBatch, outputs: Outputs) -> Terms:
        stage_features, intact_features = self.backbone(outputs["stages"]), self.backbone(batch.intact)
        coarse_features = slice_features(stage_features, 0, len(batch.mask))
        pairs = [(coarse_features, intact_features)]
        terms = {"perceptual": compute_perceptual_loss(stage_features, intact_features, VGG_FIRST_RELUS)}
        if self.phase > 0:
            pairs.append((self.backbone(batch.mask * outputs["picture"]), self.backbone(batch.mask * batch.intact)))
            histogram_losses = [
                compute_histogram_loss(prediction[HISTOGRAM_LAYER], target[HISTOGRAM_LAYER], per_channel=False)
                for prediction, target in pairs
            ]
            terms["feature_histogram"] = torch.stack(histogram_losses).mean()
        style_losses = [compute_style_loss(prediction, target, VGG_LATE_RELUS) for prediction, target in pairs]
        terms["style"] = torch.stack(style_losses).mean()
        return terms
