"""LaMa (Suvorov et al. 2022) with nine blocks: Fourier convolutions give every layer a global receptive field."""

from itertools import pairwise
from typing import override

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mogao.networks.backbones import RESNET_STAGES
from mogao.networks.discriminators import SequentialDiscriminator
from mogao.networks.layers import (
    OutputConv,
    Residual,
    build_channel_scaler,
    build_conv,
    build_conv_block,
    build_leaky_relu,
    concat_channels,
)
from mogao.networks.losses import compute_discriminator_loss, compute_gan_loss, compute_r1_penalty, l1, sum_losses
from mogao.networks.norms import build_stateless_batch_norm
from mogao.networks.recipe import Adam, BaseGenerator, BaseRecipe, Outputs, TensorBatch, Terms

CARD = {
    "title": "LaMa",
    "losses": {"known_l1": 10.0, "adversarial": 10.0, "matching": 100.0, "perceptual": 3.0},
    "backbone": "resnet50",
}
BLOCK_COUNT = 9
DISCRIMINATOR_CHANNELS = (64, 128, 256, 512, 512)
R1_WEIGHT = 0.001


class SpectralTransform(nn.Module):
    """Computes conv(p + IFFT(conv(FFT(p)))), where p is the input reduced to half the channels."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.narrow = build_conv_block(build_conv(channels, channels // 2, 1, bias=False), nn.BatchNorm2d)  # gives p
        self.mix = build_conv_block(build_conv(channels, channels, 1, bias=False), nn.BatchNorm2d)  # on the spectrum
        self.widen = build_conv(channels // 2, channels, 1, bias=False)  # restores the channel count

    @override
    def forward(self, x: Tensor) -> Tensor:
        x = self.narrow(x)
        # The FFTs run in float32 on (batch, height, width, channels), which is the memory order.
        spectrum = torch.fft.rfft2(x.float().permute(0, 2, 3, 1), dim=(1, 2), norm="ortho").contiguous()
        interleaved = torch.view_as_real(spectrum).flatten(3).permute(0, 3, 1, 2)  # real and imaginary alternate
        interleaved = self.mix(interleaved).float().permute(0, 2, 3, 1)
        spectrum = torch.view_as_complex(interleaved.unflatten(3, (-1, 2)).contiguous())
        filtered = torch.fft.irfft2(spectrum, x.shape[2:], dim=(1, 2), norm="ortho").permute(0, 3, 1, 2)
        return self.widen(x + filtered)


class FourierConv(nn.Module):
    """The fast Fourier convolution. The first quarter of the channels is its local branch, and the rest is global."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.local_channels = channels // 4
        global_channels = channels - self.local_channels
        self.to_local = nn.Conv2d(channels, self.local_channels, 3, bias=False)  # from both branches at once
        self.to_global = nn.Conv2d(self.local_channels, global_channels, 3, bias=False)  # from the local branch
        self.spectral = SpectralTransform(global_channels)  # from the global branch to itself
        self.norm = nn.BatchNorm2d(channels)

    @override
    def forward(self, x: Tensor) -> Tensor:
        padded = F.pad(x, [1] * 4, "reflect")
        global_output = self.to_global(padded[:, : self.local_channels])
        global_output.add_(self.spectral(x[:, self.local_channels :]))
        return self.norm(concat_channels(self.to_local(padded), global_output)).relu_()


class Generator(BaseGenerator):
    """An encoder, residual Fourier blocks and a decoder. The height and width must be multiples of 8."""

    def __init__(self, width: float) -> None:
        super().__init__()
        scale = build_channel_scaler(width)
        stem = build_conv_block(build_conv(4, scale(64), 7, reflect=True, bias=False), nn.BatchNorm2d)
        self.layers = nn.Sequential(stem)
        for channels in (64, 128, 256):
            conv = build_conv(scale(channels), scale(2 * channels), 3, stride=2, reflect=True, bias=False)
            self.layers.append(build_conv_block(conv, nn.BatchNorm2d))
        self.layers.extend(Residual(FourierConv(scale(512)), FourierConv(scale(512))) for _ in range(BLOCK_COUNT))
        for channels in (256, 128, 64):
            transposed_conv = nn.ConvTranspose2d(
                scale(2 * channels), scale(channels), 3, stride=2, padding=1, output_padding=1
            )
            self.layers.append(build_conv_block(transposed_conv, nn.BatchNorm2d))
        self.layers.append(OutputConv(scale(64), 3))

    @override
    def paint(self, damaged: Tensor, mask: Tensor, lines: Tensor) -> Outputs:
        return {"picture": self.layers(concat_channels(damaged, mask)).sigmoid()}


class Recipe(BaseRecipe):
    """The hole has no pixel loss: it is trained by the perceptual, adversarial and feature matching losses."""

    GENERATOR = Generator
    ADAM = Adam(rate=1e-3, discriminator_rate=1e-4, clip=1.0)
    SUPPORTS_CUDA_GRAPHS = True
    FEATURES = {"perceptual": RESNET_STAGES}
    PENALTY_EVERY = 1

    @override
    def build_discriminator(self, width: float) -> nn.Module:
        channels = list(map(build_channel_scaler(width), DISCRIMINATOR_CHANNELS))
        stem = nn.Sequential(nn.Conv2d(3, channels[0], 4, stride=2, padding=2), build_leaky_relu())
        layers = SequentialDiscriminator(stem)
        for (in_channels, out_channels), stride in zip(pairwise(channels), (2, 2, 2, 1), strict=True):
            conv = nn.Conv2d(in_channels, out_channels, 4, stride, padding=2)
            layers.append(nn.Sequential(conv, build_stateless_batch_norm(out_channels), build_leaky_relu()))
        return layers.append(nn.Conv2d(channels[-1], 1, 4, padding=2))

    @override
    def pixel_terms(self, batch: TensorBatch, outputs: Outputs) -> Terms:
        return {"known_l1": l1(outputs["picture"], batch.intact, weight=1 - batch.mask)}

    @override
    def feature_terms(self, batch: TensorBatch, outputs: Outputs) -> Terms:
        prediction, target = self.backbone(outputs["picture"]), self.backbone(batch.intact)
        return {"perceptual": sum_losses(F.mse_loss(prediction[stage], target[stage]) for stage in RESNET_STAGES)}

    @override
    def adversarial_terms(self, batch: TensorBatch, outputs: Outputs) -> Terms:
        *fake_activations, fake_logits = self.discriminator.compute_activations(outputs["picture"])
        *real_activations, _ = self.discriminator.compute_activations(batch.intact)
        errors = [F.mse_loss(fake, real) for fake, real in zip(fake_activations, real_activations, strict=True)]
        return {
            "adversarial": compute_gan_loss(fake_logits, target_is_real=True),
            "matching": sum_losses(errors) / len(errors),
        }

    @override
    def discriminator_loss(self, batch: TensorBatch, outputs: Outputs) -> Tensor:
        fake_logits = self.discriminator(outputs["picture"]).float()
        # Known areas of the output count as real. Negating a logit flips its label.
        signs = 2 * F.interpolate(batch.mask, fake_logits.shape[2:]) - 1
        return compute_discriminator_loss(self.discriminator(batch.intact), signs * fake_logits)

    @override
    def penalty(self, batch: TensorBatch) -> Tensor:
        return R1_WEIGHT * compute_r1_penalty(self.discriminator, batch.intact)
