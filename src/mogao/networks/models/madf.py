"""MADF (Zhu et al. 2021): the mask determines the encoder's kernels, and three decoders refine one another."""

from itertools import pairwise
from typing import override

import torch
from torch import Tensor, nn

from mogao.networks.backbones import IMAGENET_STATISTICS, VGG_POOLS
from mogao.networks.layers import (
    build_channel_scaler,
    build_conv,
    build_leaky_relu,
    build_relu,
    build_transposed_conv,
    concat_channels,
    resize_bilinear,
)
from mogao.networks.losses import compute_perceptual_loss, compute_style_loss, l1, slice_features
from mogao.networks.recipe import Adam, BaseGenerator, BaseRecipe, Outputs, TensorBatch, Terms, composite_images

CARD = {
    "title": "MADF",
    "losses": {"known_l1": 1.0, "hole_l1": 6.0, "perceptual": 0.05, "style": 120.0, "variation": 0.1},
    "backbone": "vgg16",
    "crops": [128, 256],
}
KERNEL_SIZES = (7, 5, 3, 3, 3, 3, 3)
ENCODER_CHANNELS = (16, 32, 64, 128, 128, 128, 128)  # passed to the next encoder level
SKIP_CHANNELS = (64, 128, 256, 512, 512, 512, 512)  # passed to the decoders
INPUT_CHANNELS = 6  # the image, and three copies of the validity map
MASK_FEATURE_CHANNELS = 16
MODULATION_CHANNELS = 128
DECODER_COUNT = 3


class MaskAwareConv(nn.Module):
    """A convolution of stride 2 whose kernel at position p is B + Σⱼ qⱼ(p)·Aⱼ, for mask features q.

    Those kernels are never built. Convolution is linear in its kernel, so this computes the equivalent
    ReLU(conv(x, B) + Σⱼ qⱼ·conv(x, Aⱼ)).
    """

    def __init__(self, in_channels: int, out_channels: int, kernel_size: int, mask_channels: int) -> None:
        super().__init__()
        # All Aⱼ, followed by B.
        self.bases = build_conv(in_channels, (mask_channels + 1) * out_channels, kernel_size, stride=2, bias=False)
        bound = mask_channels**-0.5  # torch's default for the 1×1 convolution that generates the paper's kernels
        nn.init.uniform_(self.bases.weight, -bound, bound)

    @override
    def forward(self, x: Tensor, mask_features: Tensor) -> Tensor:
        """`mask_features` is (batch, mask_channels, height / 2, width / 2)."""
        coefficients = concat_channels(mask_features, torch.ones_like(mask_features[:, :1]))
        basis_count = coefficients.shape[1]
        coefficients = coefficients.permute(0, 2, 3, 1)[..., None, :].mT  # (batch, rows, columns, bases, 1)
        responses = self.bases(x).permute(0, 2, 3, 1).unflatten(3, (basis_count, -1))
        return (coefficients * responses).sum(3).permute(0, 3, 1, 2).relu()


class RefinementLevel(nn.Module):
    """Doubles the resolution, and applies the paper's point-wise normalization: BN(x)·(1 + s(guide)) + b(guide)."""

    def __init__(self, in_channels: int, out_channels: int, hidden_channels: int) -> None:
        super().__init__()
        self.enlarge = nn.Sequential(
            build_transposed_conv(in_channels, out_channels), nn.BatchNorm2d(out_channels, affine=False)
        )
        self.modulation = nn.Sequential(  # s and b
            build_conv(out_channels, hidden_channels, 3), build_relu(), build_conv(hidden_channels, 2 * out_channels, 3)
        )
        self.activation = build_leaky_relu()

    @override
    def forward(self, x: Tensor, guide: Tensor) -> Tensor:
        x = self.enlarge(x)
        scale, shift = self.modulation(guide).chunk(2, dim=1)
        return self.activation(torch.addcmul(x + shift, x, scale))


class RefinementDecoder(nn.Module):
    """Decodes the bottleneck again, guided at each level by the previous decoder's features."""

    def __init__(self, channels: list[int], hidden_channels: int, image_channels: int) -> None:
        super().__init__()
        self.levels = nn.ModuleList(
            RefinementLevel(in_channels, out_channels, hidden_channels)
            for in_channels, out_channels in pairwise(channels)
        )
        # One 1×1 convolution, split by its inputs. `to_rgb` runs before the last upsampling, with which it commutes.
        self.to_rgb = build_conv(channels[-1], 3, 1)
        self.from_pictures = build_conv(image_channels, 3, 1, bias=False)

    @override
    def forward(self, x: Tensor, guides: list[Tensor], images: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Return a standardized image and each level's features. `images` holds the earlier outputs and the input."""
        feature_maps = []
        for level, guide in zip(self.levels, guides, strict=True):
            x = level(x, guide)
            feature_maps.append(x)
        return resize_bilinear(self.to_rgb(x).float(), 2) + self.from_pictures(images), feature_maps


class Generator(BaseGenerator):
    """An encoder, a recovery decoder and two refinement decoders. The height and width must be multiples of 128."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, width: float) -> None:
        super().__init__()
        scale = build_channel_scaler(width)
        encoder_channels = list(map(scale, ENCODER_CHANNELS))
        skip_channels = list(map(scale, SKIP_CHANNELS))
        decoder_channels = skip_channels[::-1]
        mask_channels = scale(MASK_FEATURE_CHANNELS)
        self.mask_encoder = nn.ModuleList(
            build_conv(3 if level == 0 else mask_channels, mask_channels, kernel_size, stride=2)
            for level, kernel_size in enumerate(KERNEL_SIZES)
        )
        channel_pairs = pairwise([INPUT_CHANNELS, *encoder_channels])
        self.encoder = nn.ModuleList(
            MaskAwareConv(in_channels, out_channels, kernel_size, mask_channels)
            for (in_channels, out_channels), kernel_size in zip(channel_pairs, KERNEL_SIZES, strict=True)
        )
        self.lifts = nn.ModuleList(  # from each encoder level to its skip
            build_conv(in_channels, out_channels, 1)
            for in_channels, out_channels in zip(encoder_channels, skip_channels, strict=True)
        )
        # The recovery decoder: `enlargers` and `enlarge_last` upsample, and `mergers` fuse the skips.
        self.enlargers = nn.ModuleList()
        for in_channels, out_channels in pairwise(decoder_channels):
            transposed_conv = build_transposed_conv(in_channels, out_channels)
            self.enlargers.append(nn.Sequential(transposed_conv, nn.BatchNorm2d(out_channels), build_leaky_relu()))
        self.mergers = nn.ModuleList(build_conv(2 * channels, channels, 3) for channels in decoder_channels[1:])
        self.enlarge_last = build_transposed_conv(decoder_channels[-1], 3)
        self.to_rgb = build_conv(INPUT_CHANNELS + 3, 3, 3)
        self.refiners = nn.ModuleList(
            RefinementDecoder(decoder_channels, scale(MODULATION_CHANNELS), INPUT_CHANNELS + 3 * earlier_count)
            for earlier_count in range(1, DECODER_COUNT)
        )
        mean, std = IMAGENET_STATISTICS
        self.register_buffer("mean", torch.tensor(mean)[:, None, None], persistent=False)
        self.register_buffer("deviation", torch.tensor(std)[:, None, None], persistent=False)

    def standardize_image(self, image: Tensor) -> Tensor:
        """Map an image in [0, 1] to the ImageNet-standardized scale on which the network works."""
        return (image - self.mean) / self.deviation

    @override
    def paint(self, damaged: Tensor, mask: Tensor, lines: Tensor) -> Outputs:
        """Also return "stages": the three decoders' images along the batch axis."""
        validity = concat_channels(*[1 - mask] * 3)
        network_input = concat_channels(self.standardize_image(damaged) * validity, validity)
        x, mask_features = network_input, validity
        skips = []
        for mask_layer, layer, to_skip in zip(self.mask_encoder, self.encoder, self.lifts, strict=True):
            mask_features = mask_layer(mask_features).relu_()
            x = layer(x, mask_features)
            skips.append(to_skip(x).relu_())

        x = bottleneck = skips.pop()
        guides = []
        for upsample, merge in zip(self.enlargers, self.mergers, strict=True):
            x = merge(concat_channels(skips.pop(), upsample(x))).relu_()
            guides.append(x)
        images = [self.to_rgb(concat_channels(network_input, self.enlarge_last(x))).float()]

        for refiner in self.refiners:
            image, guides = refiner(bottleneck, guides, concat_channels(*images, network_input))
            images.append(image)
        stages = torch.cat(images) * self.deviation + self.mean
        return {"stages": stages, "picture": stages[-len(mask) :]}


class Recipe(BaseRecipe):
    """Each loss is summed over the images that it applies to. There is no discriminator."""

    GENERATOR = Generator
    ADAM = Adam(rate=2e-4)
    SUPPORTS_CUDA_GRAPHS = True
    FEATURES = {"perceptual": VGG_POOLS, "style": VGG_POOLS}

    @override
    def pixel_terms(self, batch: TensorBatch, outputs: Outputs) -> Terms:
        """Apply L1 to all three decoders, and total variation to the last one's composite."""
        stages = self.generator.standardize_image(outputs["stages"])
        target = self.generator.standardize_image(batch.intact)
        composite = composite_images(stages[-len(target) :], target, batch.mask)
        return {
            "known_l1": DECODER_COUNT * l1(stages, target, weight=1 - batch.mask),
            "hole_l1": DECODER_COUNT * l1(stages, target, weight=batch.mask),
            "variation": (composite.diff(dim=2).abs().sum() + composite.diff(dim=3).abs().sum()) / composite.numel(),
        }

    @override
    def feature_terms(self, batch: TensorBatch, outputs: Outputs) -> Terms:
        """Apply the perceptual loss to both refinements and the style loss to the last, each raw and composited."""
        batch_size = len(batch.mask)
        images = []
        for refined in outputs["stages"][batch_size:].split(batch_size):
            images += [refined, composite_images(refined, batch.intact, batch.mask)]
        prediction, target = self.backbone(torch.cat(images)), self.backbone(batch.intact)
        last_decoder_prediction = slice_features(prediction, -2 * batch_size)
        return {
            "perceptual": len(images) * compute_perceptual_loss(prediction, target, VGG_POOLS),
            "style": 2 * compute_style_loss(last_decoder_prediction, target, VGG_POOLS),
        }
