"""loom, mogao's own model: a small U-Net that reweights and corrects the components of the `repeat` baseline's fill."""

from itertools import pairwise
from typing import override

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mogao.baselines.patch_search.exemplar_inpainting import GRAIN_STRENGTH
from mogao.lines.conditioning import Conditioning
from mogao.networks.layers import Residual, build_channel_scaler, build_conv, concat_channels
from mogao.networks.losses import compute_perceptual_loss, normalize_by_mask_ratio
from mogao.networks.recipe import Adam, BaseGenerator, BaseRecipe, Outputs, TensorBatch, Terms, composite_images

CARD = {
    "title": "loom",
    "losses": {"log_mse": 1.0, "perceptual": 0.3},
    "backbone": "vgg16",
    "lines": "drawing",
    "oracle": True,
    "sketches": 0.25,
    "repeats": True,
}

INPUT_CHANNELS = 16
CHANNELS = (32, 64, 96)  # at 1/2, 1/4 and 1/8 of the input size
TOTAL_STRIDE = 2 ** len(CHANNELS)
BODY_DILATIONS = (1, 2, 4)
RESIDUAL_INIT_SCALE = 0.3  # there are no norms, so each block must start near the identity
BLUR_COUNT = 4  # each is twice as wide as the one before
GATE_COUNT = BLUR_COUNT + 4  # one for each blur, and for the detail, the weave, the lines and the grain
LOCAL_MEAN_CELL = 8  # px

# These bring each input to a magnitude of about 1. Trained weights depend on them.
HIGH_PASS_GAIN, DETAIL_GAIN, WEAVE_GAIN, COLOUR_GAIN, LINE_GAIN = 2, 2, 4, 3, 3
LOG_CONTRAST_OFFSET = 3
LINE_DARKNESS = 4  # in units of the local contrast, at a gate of 1
OUTPUT_GAIN = 0.5  # of the colour and the gates

PERCEPTUAL_LAYERS = ("relu1_2", "relu2_2")
PERCEPTUAL_START = 0.8  # fraction of the budget
WARM_UP_FRACTION = 0.03  # of the budget
FINAL_RATE_FACTOR = 0.02  # the linear decay ends here
MSE_FLOOR = 1e-4  # a negligible squared error: about 2.5 grey levels
MIN_MASK_RATIO = 0.01  # bounds the divisor of the hole's error
MIN_KNOWN_WEIGHT = 0.001  # bounds the divisor of the local contrast, deep inside a hole


def _build_residual_block(channels: int, dilation: int = 1) -> Residual:
    first = build_conv(channels, channels, 3, dilation=dilation)
    last = build_conv(channels, channels, 3)
    last.weight.data *= RESIDUAL_INIT_SCALE
    return Residual(first, nn.GELU(), last)


def _build_encoder_stage(in_channels: int, out_channels: int, body_channels: int) -> nn.Sequential:
    kernel_size = 2 if in_channels == INPUT_CHANNELS else 4
    stage = nn.Sequential(build_conv(in_channels, out_channels, kernel_size, 2))
    if out_channels != body_channels:
        stage.append(_build_residual_block(out_channels))
    return stage


def _compute_blurs(image: Tensor) -> list[Tensor]:
    """Return `BLUR_COUNT` blurred copies at the image's size, from the finest to the coarsest."""
    blurs = []
    level = image
    for _ in range(BLUR_COUNT):
        level = F.avg_pool2d(level, 2, ceil_mode=True)
        blurs.append(F.interpolate(level, image.shape[2:], mode="bilinear"))
    return blurs


def _compute_local_mean(values: Tensor) -> Tensor:
    """Return the mean over a window of about 24 px around each pixel."""
    cells = F.avg_pool2d(values, LOCAL_MEAN_CELL, ceil_mode=True)
    for _ in range(2):
        cells = F.avg_pool2d(cells, 3, 1, 1, count_include_pad=False)
    return F.interpolate(cells, values.shape[2:], mode="bilinear")


def _compute_local_contrast(relief: Tensor, mask: Tensor) -> Tensor:
    """Return (batch, 1, height, width): the RMS of `relief` over the known pixels nearby."""
    known_energy = _compute_local_mean(relief.square().mean(1, keepdim=True) * (1 - mask))
    known_weight = _compute_local_mean(1 + MIN_KNOWN_WEIGHT - mask)
    return (known_energy / known_weight + MSE_FLOOR).sqrt()


class Generator(BaseGenerator[Conditioning[Tensor]]):
    """Takes images of any size. Before training, its output equals the `repeat` baseline's."""

    def __init__(self, width: float) -> None:
        super().__init__()
        channels = list(map(build_channel_scaler(width), CHANNELS))
        self.encoder = nn.ModuleList(
            _build_encoder_stage(in_channels, out_channels, channels[-1])
            for in_channels, out_channels in pairwise([INPUT_CHANNELS, *channels])
        )
        self.body = nn.Sequential(*(_build_residual_block(channels[-1], dilation) for dilation in BODY_DILATIONS))
        self.enlargers = nn.ModuleList(
            nn.ConvTranspose2d(in_channels, out_channels, 2, 2)
            for in_channels, out_channels in pairwise(reversed(channels))
        )
        self.decoder = nn.ModuleList(map(_build_residual_block, reversed(channels[:-1])))
        self.head = build_conv(channels[0], 4 * (3 + GATE_COUNT), 1)  # a colour and the gates, for each of 2×2 pixels
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    @override
    def select_inputs(self, batch: TensorBatch) -> tuple[Tensor, Tensor, Conditioning[Tensor]]:
        return batch.damaged, batch.mask, batch.conditioning

    @override
    def paint(self, damaged: Tensor, mask: Tensor, conditioning: Conditioning[Tensor]) -> Outputs:
        lines, repeats = conditioning.lines, conditioning.repeats
        assert repeats is not None
        base_fill = repeats.smooth + repeats.detail + repeats.weave
        blurs = _compute_blurs(base_fill)
        relief = base_fill - blurs[-1]
        contrast = _compute_local_contrast(relief, mask)

        # Divided by the local contrast, a faint pattern and a bold one are the same input.
        high_pass = (base_fill - blurs[0]).mean(1, keepdim=True)
        grey_detail = repeats.detail.mean(1, keepdim=True)
        textures = concat_channels(
            relief, HIGH_PASS_GAIN * high_pass, DETAIL_GAIN * grey_detail, WEAVE_GAIN * repeats.weave
        )
        # If any line crosses the hole, the absence of a line elsewhere in the hole is information too.
        has_sketch = (lines * mask).amax((2, 3), keepdim=True) > 0
        features = concat_channels(
            textures / contrast,
            COLOUR_GAIN * base_fill - COLOUR_GAIN / 2,
            contrast.log() + LOG_CONTRAST_OFFSET,
            2 * repeats.confidence - 1,
            mask,
            _compute_local_mean(mask),
            LINE_GAIN * lines,
            LINE_GAIN * lines * mask,
            has_sketch * mask,
        )
        colour, *component_gates, grain_gate = self._run_unet(features).split([3] + [1] * GATE_COUNT, dim=1)

        components = [repeats.detail, repeats.weave, -LINE_DARKNESS * contrast * lines]
        components += [blur - base_fill for blur in blurs]
        image = base_fill + OUTPUT_GAIN * contrast * colour
        for gate, component in zip(component_gates, components, strict=True):
            image = torch.addcmul(image, gate, component, value=OUTPUT_GAIN)

        # The grain has the right statistics but is not aligned with the target, so a pixel loss would only remove it.
        grain = GRAIN_STRENGTH * (1 - repeats.confidence.square()).sqrt() * repeats.grain
        return {"picture": image + (1 + grain_gate) * grain, "without_grain": composite_images(image, damaged, mask)}

    def _run_unet(self, features: Tensor) -> Tensor:
        """Map (batch, INPUT_CHANNELS, height, width) to (batch, 3 + GATE_COUNT, height, width), in float32."""
        height, width = features.shape[2:]
        features = F.pad(features, (0, -width % TOTAL_STRIDE, 0, -height % TOTAL_STRIDE), "replicate")
        skips = []
        for stage in self.encoder:
            features = stage(features)
            skips.append(features)
        features = self.body(skips.pop())
        for upsample, block in zip(self.enlargers, self.decoder, strict=True):
            features = block(upsample(features) + skips.pop())
        return F.pixel_shuffle(self.head(features), 2).float()[..., :height, :width]


class Recipe(BaseRecipe):
    """Trains on the log of the hole's squared error, and adds a perceptual loss in the last phase."""

    GENERATOR = Generator
    ADAM = Adam(1e-3, betas=(0.9, 0.99), clip=1.0)
    PHASES = (PERCEPTUAL_START,)
    FEATURES = {"perceptual": PERCEPTUAL_LAYERS}

    @override
    def rate_factor(self, progress: float) -> float:
        return min(progress / WARM_UP_FRACTION, 1 + FINAL_RATE_FACTOR - progress)

    @override
    def pixel_terms(self, batch: TensorBatch, outputs: Outputs) -> Terms:
        mask_ratios = batch.mask.mean((1, 2, 3)).clamp_min(MIN_MASK_RATIO)
        hole_errors = (outputs["without_grain"] - batch.intact).square().mean((1, 2, 3)) / mask_ratios
        # On a log scale, as in PSNR, a plain tile counts as much as a detailed one.
        log_errors = (1 + hole_errors / MSE_FLOOR).log()
        sample_weights = mask_ratios.sqrt()  # the error of a few pixels is mostly noise
        return {"log_mse": (sample_weights * log_errors).sum() / sample_weights.sum()}

    @override
    def feature_terms(self, batch: TensorBatch, outputs: Outputs) -> Terms:
        if self.phase == 0:
            return {}
        prediction_features = self.backbone(composite_images(outputs["picture"], batch.intact, batch.mask))
        target_features = self.backbone(batch.intact)
        loss = compute_perceptual_loss(prediction_features, target_features, PERCEPTUAL_LAYERS)
        return {"perceptual": normalize_by_mask_ratio(loss, batch.mask)}
