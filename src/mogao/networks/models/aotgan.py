"""AOT-GAN (Zeng et al. 2021): blocks of parallel dilated convolutions, and a discriminator that segments the hole."""

from typing import override

import torch.nn.functional as F
from torch import Tensor, nn

from mogao.networks.backbones import VGG_FIRST_RELUS, VGG_LATE_RELUS
from mogao.networks.discriminators import build_patch_discriminator
from mogao.networks.filters import apply_gaussian_blur
from mogao.networks.layers import (
    DILATIONS,
    apply_unit_tanh,
    blend_with_gate,
    build_channel_scaler,
    build_conv,
    build_relu,
    concat_channels,
    init_normal_weights,
    to_signed_range,
)
from mogao.networks.losses import compute_perceptual_and_style_losses, l1, normalize_by_mask_ratio
from mogao.networks.recipe import Adam, BaseGenerator, BaseRecipe, Outputs, TensorBatch, Terms, composite_images

CARD = {
    "title": "AOT-GAN",
    "losses": {"l1": 1.0, "perceptual": 0.1, "style": 250.0, "adversarial": 0.01},
    "backbone": "vgg19",
}
BLOCK_COUNT = 8
LABEL_BLUR_SIGMA, LABEL_BLUR_RADIUS = 10.0, 35  # px, of the Gaussian that softens the discriminator's labels


class AotBlock(nn.Module):
    """Fuses four dilated convolutions of all channels, and blends the result with the input through a gate."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        branch_channels = channels // len(DILATIONS)
        self.branches = nn.ModuleList(
            build_conv(channels, branch_channels, 3, dilation=dilation, reflect=True) for dilation in DILATIONS
        )
        self.fuse = build_conv(channels, channels, 3, reflect=True)
        self.gate = build_conv(channels, channels, 3, reflect=True)

    @override
    def forward(self, x: Tensor) -> Tensor:
        branches = [branch(x) for branch in self.branches]
        context = self.fuse(concat_channels(*branches).relu_())
        return blend_with_gate(x, context, self.gate(x))


class Generator(BaseGenerator):
    """An encoder, AOT blocks at a quarter of the resolution and a decoder, with no norms or skip connections."""

    def __init__(self, width: float) -> None:
        super().__init__()
        scale = build_channel_scaler(width)
        self.layers = nn.Sequential(build_conv(4, scale(64), 7, reflect=True), build_relu())
        for channels in (64, 128):
            self.layers.extend([build_conv(scale(channels), scale(2 * channels), 4, stride=2), build_relu()])
        self.layers.extend(AotBlock(scale(256)) for _ in range(BLOCK_COUNT))
        for channels in (128, 64):
            conv = build_conv(scale(2 * channels), scale(channels), 3)
            self.layers.extend([nn.UpsamplingBilinear2d(scale_factor=2), conv, build_relu()])
        self.layers.append(build_conv(scale(64), 3, 3))
        init_normal_weights(self)

    @override
    def paint(self, damaged: Tensor, mask: Tensor, lines: Tensor) -> Outputs:
        with_white_holes = to_signed_range(damaged + mask)
        image = apply_unit_tanh(self.layers(concat_channels(with_white_holes, mask)))
        return {"picture": image, "composite": composite_images(image, damaged, mask)}


class Recipe(BaseRecipe):
    """The paper's least-squares objective: L_D = (D(real) − 1)² + (D(composite) − blur(1 − mask))²."""

    GENERATOR = Generator
    ADAM = Adam(rate=1e-4, discriminator_rate=1e-4, betas=(0.5, 0.999))
    SUPPORTS_CUDA_GRAPHS = True
    FEATURES = {"perceptual": VGG_FIRST_RELUS, "style": VGG_LATE_RELUS}

    @override
    def build_discriminator(self, width: float) -> nn.Module:
        return build_patch_discriminator(width, plain_output_layer=True)

    def _score_pixels(self, image: Tensor) -> Tensor:
        """Return the discriminator's scores, upsampled to (batch, 1, height, width). 1 means real."""
        scores = self.discriminator(to_signed_range(image)).float()
        return F.interpolate(scores, image.shape[2:], mode="bilinear", align_corners=True)

    @override
    def pixel_terms(self, batch: TensorBatch, outputs: Outputs) -> Terms:
        return {"l1": l1(to_signed_range(outputs["picture"]), to_signed_range(batch.intact))}

    @override
    def feature_terms(self, batch: TensorBatch, outputs: Outputs) -> Terms:
        prediction, target = self.backbone(outputs["picture"]), self.backbone(batch.intact)
        return compute_perceptual_and_style_losses(prediction, target, self.FEATURES)

    @override
    def adversarial_terms(self, batch: TensorBatch, outputs: Outputs) -> Terms:
        errors = batch.mask * (self._score_pixels(outputs["composite"]) - 1).square()
        return {"adversarial": normalize_by_mask_ratio(errors.mean(), batch.mask)}

    @override
    def discriminator_loss(self, batch: TensorBatch, outputs: Outputs) -> Tensor:
        # With zero padding, blurring 1 − mask would label the image border as fake.
        labels = 1 - apply_gaussian_blur(batch.mask, LABEL_BLUR_SIGMA, LABEL_BLUR_RADIUS).float()
        real_loss = (self._score_pixels(batch.intact) - 1).square().mean()
        fake_loss = F.mse_loss(self._score_pixels(outputs["composite"]), labels)
        return real_loss + fake_loss
