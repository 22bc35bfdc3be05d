"""MAT (Li et al. 2022) at 256 px: a transformer that attends to valid tokens only, then a style-modulated U-Net."""

from functools import partial
from itertools import pairwise
from typing import Any, override

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mogao.networks.attention import build_shifted_window_mask, merge_windows, partition_windows
from mogao.networks.layers import (
    ChannelScaler,
    build_channel_scaler,
    collect_layer_outputs,
    concat_channels,
    to_signed_range,
)
from mogao.networks.losses import compute_discriminator_loss, compute_gan_loss, compute_r1_penalty, l1, sum_losses
from mogao.networks.partial_conv import compute_renormalization
from mogao.networks.recipe import Adam, BaseGenerator, BaseRecipe, Outputs, TensorBatch, Terms, composite_images
from mogao.networks.stylegan import (
    EqualizedConv,
    EqualizedLinear,
    ModulatedConv,
    ResidualDiscriminator,
    ToRgb,
    sample_noise,
)

CARD = {
    "title": "MAT",
    # The paper has no L1 loss. It is available for runs that are too short for a GAN.
    "losses": {"adversarial": 1.0, "perceptual": 0.1, "l1": 0.0},
    "backbone": "vgg19",
    "crops": [256],
}
CHANNELS = (128, 256, 512, 512, 512, 512, 512)  # at 256 px down to 4 px
UNET_LEVEL_COUNT = 5  # 256 px down to 16 px
BOTTLENECK_SIZE = 16  # px
HEAD_COUNT = 6
HEAD_SIZE = 30  # channels
MASKED_LOGIT = -100.0  # added to the attention logits of masked keys
# The block count, the window size in px and the scale factor of each transformer group.
GROUP_LAYOUTS = ((2, 8, 1), (3, 16, 0.5), (4, 16, 0.5), (3, 16, 2), (2, 8, 2))
LATENT_SIZE = 512
MAPPING_LAYER_COUNT = 8
MAPPING_RATE_MULTIPLIER = 0.01
STYLE_COUNT = 10  # copies of the latent w, for style mixing
STYLE_MIXING_PROBABILITY = 0.5
TRUNCATION_PSI = 0.5
MEAN_STYLE_DECAY = 0.995  # per step
R1_WEIGHT = 5.0

type Validity = Tensor | None  # (batch, 1, height, width), 1 where valid; None once all positions count as valid


def _apply_masked_conv(conv: Any, x: Tensor, validity: Validity) -> tuple[Tensor, Validity]:
    """Apply a 3×3 `EqualizedConv`, and then renormalize its output as a partial convolution does."""
    if validity is None:
        return conv(x), None
    scale, validity = compute_renormalization(validity, 3, stride=round(1 / conv.scale_factor))
    return conv(x) * scale, validity


def _mix_noise(x: Tensor, noise_map: Tensor, *, is_random: bool) -> Tensor:
    """Replace each element of the 16 px map `x`, with probability ½, by that of the (batch, 16²) `noise_map`."""
    is_kept = sample_noise(x, tuple(x.shape[1:]), is_random=is_random) > 0
    return torch.where(is_kept, x, noise_map.reshape(-1, 1, BOTTLENECK_SIZE, BOTTLENECK_SIZE))


def _build_style_encoder(channels: int, downsampling_count: int, out_features: int) -> nn.Module:
    """Return layers that map a feature map to a (batch, out_features) image code."""
    convs = [EqualizedConv(channels, channels, scale_factor=0.5) for _ in range(downsampling_count)]
    return nn.Sequential(*convs, nn.AdaptiveAvgPool2d(1), nn.Flatten(), EqualizedLinear(channels, out_features))


class TransformerBlock(nn.Module):
    """Window attention on (batch, height, width, channels) tokens, with no layer norm or residual connection.

    Invalid keys are masked. Afterwards, all tokens of a window that held a valid token are valid.
    """

    def __init__(self, channels: int, window_size: int, shift: int) -> None:
        super().__init__()
        self.window_size = window_size
        self.shift = shift
        self.query_and_key = EqualizedLinear(channels, 2 * channels, activate=False)
        self.value = EqualizedLinear(channels, channels, activate=False)
        self.project = EqualizedLinear(channels, channels, activate=False)  # the output projection
        self.mlp = nn.Sequential(
            EqualizedLinear(2 * channels, channels),
            EqualizedLinear(channels, 2 * channels),
            EqualizedLinear(2 * channels, channels, activate=False),
        )

    @override
    def forward(self, x: Tensor, validity: Validity) -> tuple[Tensor, Validity]:
        batch_size, height, width, _ = x.shape
        shift = self.shift if height > self.window_size else 0

        def to_windows(grid: Tensor) -> Tensor:
            if shift:
                grid = grid.roll((-shift, -shift), (1, 2))
            return partition_windows(grid, self.window_size).flatten(0, 1)

        def from_windows(windows: Tensor) -> Tensor:
            grid = merge_windows(windows.unflatten(0, (batch_size, -1)), self.window_size, height, width)
            return grid.roll((shift, shift), (1, 2)) if shift else grid

        tokens = to_windows(x)  # (batch × windows, window_size², channels)
        bias = None
        if shift:
            is_masked = build_shifted_window_mask(height, width, self.window_size, shift, x.device)
            bias = MASKED_LOGIT * is_masked.repeat(batch_size, 1, 1, 1)
        if validity is not None:
            key_validity = to_windows(validity.permute(0, 2, 3, 1))
            validity_bias = MASKED_LOGIT * (1 - key_validity.mT[:, None])
            bias = validity_bias if bias is None else validity_bias + bias
            window_validity = key_validity.amax(1, keepdim=True).expand_as(key_validity)
            validity = from_windows(window_validity).permute(0, 3, 1, 2)
        attended = self._apply_attention(tokens, bias)
        return from_windows(self.mlp(torch.cat([tokens, attended], dim=2))), validity

    def _apply_attention(self, tokens: Tensor, bias: Tensor | None) -> Tensor:
        query, key = self.query_and_key(F.normalize(tokens, dim=2)).chunk(2, dim=2)
        value = self.value(tokens)
        query, key, value = (x.unflatten(2, (HEAD_COUNT, -1)).transpose(1, 2) for x in (query, key, value))
        attended = F.scaled_dot_product_attention(query, key, value, None if bias is None else bias.to(query.dtype))
        return self.project(attended.transpose(1, 2).flatten(2))


class TransformerGroup(nn.Module):
    """Resamples a feature map, and adds to it the result of several transformer blocks and a convolution."""

    def __init__(self, channels: int, block_count: int, window_size: int, scale_factor: float) -> None:
        super().__init__()
        self.resample = EqualizedConv(channels, channels, 3, scale_factor) if scale_factor != 1 else None
        shifts = [window_size // 2 if index % 2 else 0 for index in range(block_count)]
        self.blocks = nn.ModuleList(TransformerBlock(channels, window_size, shift) for shift in shifts)
        self.last = EqualizedConv(channels, channels)

    @override
    def forward(self, x: Tensor, validity: Validity = None) -> tuple[Tensor, Validity]:
        if self.resample is not None:
            x, validity = _apply_masked_conv(self.resample, x, validity)
        tokens = x.permute(0, 2, 3, 1)
        for block in self.blocks:
            tokens, validity = block(tokens, validity)
        residual, validity = _apply_masked_conv(self.last, tokens.permute(0, 3, 1, 2), validity)
        return x + residual, validity


class DecoderLevel(nn.Module):
    """Doubles the resolution of the features and of the running RGB image. Its three layers each take one style."""

    def __init__(self, in_channels: int, out_channels: int, style_size: int, *, add_noise: bool) -> None:
        super().__init__()
        self.enlarge = ModulatedConv(in_channels, out_channels, style_size, scale_factor=2, add_noise=add_noise)
        self.refine = ModulatedConv(out_channels, out_channels, style_size, add_noise=add_noise)
        self.to_rgb = ToRgb(out_channels, style_size)

    @override
    def forward(self, x: Tensor, skip: Tensor, image: Tensor | None, styles: list[Tensor]) -> tuple[Tensor, Tensor]:
        x = self.enlarge(x, styles[0]) + skip
        x = self.refine(x, styles[1])
        return x, self.to_rgb(x, styles[2], image)


class Transformer(nn.Module):
    """The first stage: maps (batch, 4, 256, 256) inputs and a (batch, latent_size) latent to a signed image."""

    def __init__(self, channels: int, latent_size: int) -> None:
        super().__init__()
        self.stem = nn.ModuleList([EqualizedConv(4, channels)])
        self.stem.extend(EqualizedConv(channels, channels, scale_factor=0.5) for _ in range(2))
        self.groups = nn.ModuleList(TransformerGroup(channels, *layout) for layout in GROUP_LAYOUTS)
        self.to_style = EqualizedLinear(latent_size, channels)
        self.to_noise = EqualizedLinear(channels, BOTTLENECK_SIZE**2)
        self.code = _build_style_encoder(channels, 4, 2 * channels)  # the part of the style that comes from the image
        self.levels = nn.ModuleList(DecoderLevel(channels, channels, 3 * channels, add_noise=False) for _ in range(2))

    @override
    def forward(self, x: Tensor, validity: Validity, latent: Tensor) -> Tensor:
        skips = []
        for conv in self.stem:
            x, validity = _apply_masked_conv(conv, x, validity)
            skips.append(x)
        features_64px, validity = self.groups[0](skips.pop(), validity)
        features_32px, _ = self.groups[1](features_64px, validity)
        latent_style = self.to_style(latent)
        x, _ = self.groups[2](features_32px)
        x = _mix_noise(x, self.to_noise(latent_style), is_random=self.training)
        style = torch.cat([self.code(x), latent_style], dim=1)
        x, _ = self.groups[3](x)
        x, _ = self.groups[4](x + features_32px)
        x = x + features_64px
        image = None
        for level in self.levels:
            x, image = level(x, skips.pop(), image, [style] * 3)
        assert image is not None
        return image


class UNet(nn.Module):
    """The second stage: maps (batch, 7, 256, 256) inputs and (STYLE_COUNT, batch, size) latents to a signed image."""

    def __init__(self, scale: ChannelScaler) -> None:
        super().__init__()
        channels = list(map(scale, CHANNELS[:UNET_LEVEL_COUNT]))
        bottleneck_channels = channels[-1]
        latent_size = scale(LATENT_SIZE)
        style_size = 3 * latent_size
        stem = nn.Sequential(EqualizedConv(7, channels[0], 1), EqualizedConv(channels[0], channels[0]))
        self.encoder = nn.ModuleList([stem])
        for in_channels, out_channels in pairwise(channels):
            downsampling_conv = EqualizedConv(in_channels, out_channels, scale_factor=0.5)
            self.encoder.append(nn.Sequential(downsampling_conv, EqualizedConv(out_channels, out_channels)))
        self.to_noise = EqualizedLinear(latent_size, BOTTLENECK_SIZE**2)
        self.code = _build_style_encoder(bottleneck_channels, 3, 2 * latent_size)  # the style's part from the image
        # `first`, `refine` and `to_rgb` are the decoder's 16 px level.
        self.first = EqualizedConv(bottleneck_channels, bottleneck_channels)
        self.to_rgb = ToRgb(bottleneck_channels, style_size)
        self.refine = ModulatedConv(bottleneck_channels, bottleneck_channels, style_size, add_noise=True)
        self.levels = nn.ModuleList(
            DecoderLevel(in_channels, out_channels, style_size, add_noise=True)
            for in_channels, out_channels in pairwise(reversed(channels))
        )

    @override
    def forward(self, x: Tensor, latents: Tensor) -> Tensor:
        skips = collect_layer_outputs(self.encoder, x)
        x = _mix_noise(skips.pop(), self.to_noise(latents[0]), is_random=self.training)
        image_code = self.code(x)
        styles = [torch.cat([latent, image_code], dim=1) for latent in latents]
        x = self.refine(self.first(x) + x, styles[0])
        image = self.to_rgb(x, styles[1], None)
        for index, level in enumerate(self.levels):
            # As in StyleGAN2, a level's first style is the one that the previous RGB layer used.
            x, image = level(x, skips.pop(), image, styles[2 * index + 1 :])
        return image


class Generator(BaseGenerator):
    """A mapping network and two stages. In eval mode its noise is fixed, so that results are reproducible."""

    mean_style: Tensor  # the running mean of the latent w, for truncation

    def __init__(self, width: float) -> None:
        super().__init__()
        scale = build_channel_scaler(width)
        latent_size = scale(LATENT_SIZE)
        self.mapping = nn.Sequential().extend(
            EqualizedLinear(latent_size, latent_size, learning_rate_multiplier=MAPPING_RATE_MULTIPLIER)
            for _ in range(MAPPING_LAYER_COUNT)
        )
        self.coarse = Transformer(HEAD_COUNT * round(HEAD_SIZE * width), latent_size)
        self.fine = UNet(scale)
        self.register_buffer("mean_style", torch.zeros(latent_size))

    def _sample_latents(self, reference: Tensor) -> Tensor:
        """Return (STYLE_COUNT, batch, latent_size) truncated latents, with style mixing in training."""
        noise = sample_noise(reference, (2, len(self.mean_style)), is_random=self.training)
        noise = noise * noise.square().mean(2, keepdim=True).rsqrt()
        latent, second_latent = self.mapping(noise).float().unbind(1)
        if not self.training:
            return self.mean_style.lerp(latent, TRUNCATION_PSI).expand(STYLE_COUNT, -1, -1)
        self.mean_style.lerp_(latent.detach().mean(0), 1 - MEAN_STYLE_DECAY)
        # These stay tensors on the device, so that a CUDA graph can capture them.
        device = reference.device
        is_mixed = torch.rand(1, device=device) < STYLE_MIXING_PROBABILITY
        crossover_index = torch.randint(1, STYLE_COUNT, (1,), device=device)
        uses_second = is_mixed & (torch.arange(STYLE_COUNT, device=device) >= crossover_index)
        latents = torch.where(uses_second[:, None, None], second_latent, latent)
        return self.mean_style.clone().lerp(latents, TRUNCATION_PSI)

    @override
    def paint(self, damaged: Tensor, mask: Tensor, lines: Tensor) -> Outputs:
        known = to_signed_range(damaged) * (1 - mask)
        centered_validity = 0.5 - mask
        latents = self._sample_latents(damaged)
        coarse = self.coarse(concat_channels(centered_validity, known), 1 - mask, latents[-1])
        coarse = composite_images(coarse, known, mask)
        fine = self.fine(concat_channels(centered_validity, coarse, known), latents)
        fine = composite_images(fine, known, mask)
        return {"coarse": (coarse + 1) / 2, "picture": (fine + 1) / 2}


class Recipe(BaseRecipe):
    """Each stage has its own discriminator, stored under the name of that stage's output."""

    GENERATOR = Generator
    # The nominal rate of 1e-3 and betas of (0, 0.99), corrected for lazy regularization every 4th and 16th step.
    ADAM = Adam(
        rate=1e-3 * 4 / 5,
        discriminator_rate=1e-3 * 16 / 17,
        betas=(0.0, 0.99 ** (4 / 5)),
        discriminator_betas=(0.0, 0.99 ** (16 / 17)),
    )
    SUPPORTS_CUDA_GRAPHS = True
    FEATURES = {"perceptual": ("conv4_4", "conv5_4")}
    PENALTY_EVERY = 16

    @override
    def build_discriminator(self, width: float) -> nn.Module:
        discriminators = nn.ModuleDict()
        for stage, stage_width in {"picture": width, "coarse": width / 2}.items():
            channels = list(map(build_channel_scaler(stage_width), CHANNELS))
            discriminators[stage] = ResidualDiscriminator(4, channels)
        return discriminators

    def _compute_logits(self, stage: str, mask: Tensor, signed_image: Tensor) -> Tensor:
        return self.discriminator[stage](concat_channels(0.5 - mask, signed_image))

    @override
    def pixel_terms(self, batch: TensorBatch, outputs: Outputs) -> Terms:
        target = to_signed_range(batch.intact)
        return {"l1": sum_losses(l1(to_signed_range(outputs[stage]), target) for stage in ("coarse", "picture"))}

    @override
    def feature_terms(self, batch: TensorBatch, outputs: Outputs) -> Terms:
        prediction, target = self.backbone(outputs["picture"]), self.backbone(batch.intact)
        block4_loss = l1(prediction["conv4_4"], target["conv4_4"]) / 4
        block5_loss = l1(prediction["conv5_4"], target["conv5_4"]) / 2
        return {"perceptual": block4_loss + block5_loss}

    @override
    def adversarial_terms(self, batch: TensorBatch, outputs: Outputs) -> Terms:
        losses = []
        for stage in self.discriminator:
            fake_logits = self._compute_logits(stage, batch.mask, to_signed_range(outputs[stage]))
            losses.append(compute_gan_loss(fake_logits, target_is_real=True))
        return {"adversarial": sum_losses(losses)}

    @override
    def discriminator_loss(self, batch: TensorBatch, outputs: Outputs) -> Tensor:
        losses = []
        for stage in self.discriminator:
            real_logits = self._compute_logits(stage, batch.mask, to_signed_range(batch.intact))
            fake_logits = self._compute_logits(stage, batch.mask, to_signed_range(outputs[stage]))
            losses.append(compute_discriminator_loss(real_logits, fake_logits))
        return sum_losses(losses)

    @override
    def penalty(self, batch: TensorBatch) -> Tensor:
        real = to_signed_range(batch.intact)
        penalties = [
            compute_r1_penalty(partial(self._compute_logits, stage, batch.mask), real) for stage in self.discriminator
        ]
        return R1_WEIGHT * self.PENALTY_EVERY * sum_losses(penalties)
