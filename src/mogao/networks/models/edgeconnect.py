"""EdgeConnect (Nazeri et al. 2019): one network completes a Canny edge map, and a second inpaints from it."""

from typing import cast, override

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from mogao.arrays import Array, Pixels
from mogao.lines.edges import compute_edge_target
from mogao.networks.backbones import UNIT_RANGE_STATISTICS, VGG_FIRST_RELUS, VGG_LATE_RELUS
from mogao.networks.discriminators import build_patch_discriminator
from mogao.networks.layers import (
    OutputConv,
    apply_unit_tanh,
    build_channel_scaler,
    build_conv,
    build_conv_block,
    build_dilated_residual_block,
    build_transposed_conv,
    compute_luminance,
    concat_channels,
    init_normal_weights,
)
from mogao.networks.losses import (
    compute_discriminator_loss,
    compute_gan_loss,
    compute_perceptual_loss,
    compute_style_loss,
    l1,
    normalize_by_mask_ratio,
    sum_losses,
)
from mogao.networks.norms import build_instance_norm
from mogao.networks.recipe import Adam, BaseGenerator, BaseRecipe, Outputs, TensorBatch, Terms
from mogao.params.runs import RunParams

CARD = {
    "title": "EdgeConnect",
    "losses": {
        "l1": 1.0,
        "perceptual": 0.1,
        "style": 250.0,
        "adversarial": 0.1,
        "edge_adversarial": 1.0,
        "edge_matching": 10.0,
    },
    "backbone": "vgg19",
    "lines": "edges",
    "edge_sigma": 2.0,
    "oracle": True,
}
EDGE_SIGMA = cast(float, CARD["edge_sigma"])  # px
RESIDUAL_BLOCK_COUNT = 8
# The edge network trains first. The color network then trains on true edges, and last on predicted ones.
EDGE_PHASE, TRUE_EDGE_COLOR_PHASE, COLOR_PHASE = range(3)


def _build_network(width: float, in_channels: int, out_channels: int, *, use_spectral_norm: bool) -> nn.Sequential:
    """Return the layout of both networks. It outputs logits, and needs a height and width that are multiples of 4."""
    scale = build_channel_scaler(width)
    network = nn.Sequential(build_conv_block(build_conv(in_channels, scale(64), 7, reflect=True), build_instance_norm))
    for channels in (64, 128):
        conv = build_conv(scale(channels), scale(2 * channels), 4, stride=2)
        network.append(build_conv_block(conv, build_instance_norm))
    for _ in range(RESIDUAL_BLOCK_COUNT):
        network.append(build_dilated_residual_block(scale(256), build_instance_norm, bias=not use_spectral_norm))
    for channels in (128, 64):
        transposed_conv = build_transposed_conv(scale(2 * channels), scale(channels))
        network.append(build_conv_block(transposed_conv, build_instance_norm))
    network.append(OutputConv(scale(64), out_channels))
    init_normal_weights(network)
    if use_spectral_norm:
        hidden_modules = list(network[:-1].modules())
        for module in hidden_modules:
            if isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
                spectral_norm(module)
    return network


class Generator(BaseGenerator):
    """The edge network G1 and the color network G2. Both see holes as white."""

    is_given_edges: Tensor  # True on the oracle track, which skips the edge network

    def __init__(self, width: float) -> None:
        super().__init__()
        self.edges = _build_network(width, 3, 1, use_spectral_norm=True)  # G1
        self.colour = _build_network(width, 4, 3, use_spectral_norm=False)  # G2
        self.register_buffer("is_given_edges", torch.tensor(False))

    def predict_edges(self, damaged: Tensor, mask: Tensor, lines: Tensor) -> Tensor:
        """Return (batch, 1, height, width) edge probabilities for the whole image."""
        return self.edges(concat_channels(compute_luminance(damaged) + mask, lines * (1 - mask), mask)).sigmoid()

    @torch.no_grad()
    def complete_edges(self, damaged: Tensor, mask: Tensor, lines: Tensor) -> Tensor:
        """Return the known edges together with the predicted ones inside the mask."""
        return torch.maximum(lines, mask * self.predict_edges(damaged, mask, lines))

    def paint_from_edges(self, damaged: Tensor, mask: Tensor, edges: Tensor) -> Outputs:
        """Run the color network on a complete (batch, 1, height, width) edge map."""
        return {"picture": apply_unit_tanh(self.colour(concat_channels(damaged + mask, edges)))}

    @override
    def paint(self, damaged: Tensor, mask: Tensor, lines: Tensor) -> Outputs:
        edges = lines if self.is_given_edges else self.complete_edges(damaged, mask, lines)
        return self.paint_from_edges(damaged, mask, edges)


class Recipe(BaseRecipe):
    """Trains one network at a time, each against its own discriminator. The oracle track trains only G2."""

    GENERATOR = Generator
    ADAM = Adam(rate=1e-4, discriminator_rate=1e-5, betas=(0.0, 0.9))
    SUPPORTS_CUDA_GRAPHS = True
    PHASES = (1 / 3, 2 / 3)
    FEATURES = {"perceptual": VGG_FIRST_RELUS, "style": VGG_LATE_RELUS}
    BACKBONE_INPUT = UNIT_RANGE_STATISTICS

    def __init__(self, run: RunParams) -> None:
        super().__init__(run)
        self.is_oracle = run.track == "oracle"

    @override
    def build_discriminator(self, width: float) -> nn.Module:
        return nn.ModuleDict(
            {"edges": build_patch_discriminator(width, in_channels=2), "colour": build_patch_discriminator(width)}
        )

    @staticmethod
    @override
    def targets(image: Pixels) -> dict[str, Array]:
        return {"edges": compute_edge_target(image, EDGE_SIGMA)}

    @override
    def enter_phase(self, phase: int) -> None:
        self.generator.is_given_edges.fill_(self.is_oracle)
        super().enter_phase(COLOR_PHASE if self.is_oracle else phase)

    @override
    def generate(self, batch: TensorBatch) -> Outputs:
        """In the edge phase, return the edge discriminator's two inputs instead of an image."""
        damaged, mask, lines = batch.inputs
        if self.phase == EDGE_PHASE:
            luminance = compute_luminance(batch.intact)
            edges = self.generator.predict_edges(damaged, mask, lines)
            return {
                "real": concat_channels(luminance, batch.targets["edges"]),
                "fake": concat_channels(luminance, edges),
            }
        if self.phase == TRUE_EDGE_COLOR_PHASE:
            return self.generator.paint_from_edges(damaged, mask, batch.targets["edges"])
        # `paint` would read `is_given_edges` from the device, which a CUDA graph cannot capture.
        edges = lines if self.is_oracle else self.generator.complete_edges(damaged, mask, lines)
        return self.generator.paint_from_edges(damaged, mask, edges)

    @override
    def pixel_terms(self, batch: TensorBatch, outputs: Outputs) -> Terms:
        if self.phase == EDGE_PHASE:
            return {}
        return {"l1": normalize_by_mask_ratio(l1(outputs["picture"], batch.intact), batch.mask)}

    @override
    def feature_terms(self, batch: TensorBatch, outputs: Outputs) -> Terms:
        if self.phase == EDGE_PHASE:
            return {}
        predicted_hole, intact_hole = batch.mask * outputs["picture"], batch.mask * batch.intact
        prediction, target = self.backbone(outputs["picture"]), self.backbone(batch.intact)
        hole_prediction, hole_target = self.backbone(predicted_hole), self.backbone(intact_hole)
        return {
            "perceptual": compute_perceptual_loss(prediction, target, VGG_FIRST_RELUS),
            "style": compute_style_loss(hole_prediction, hole_target, VGG_LATE_RELUS),
        }

    @override
    def adversarial_terms(self, batch: TensorBatch, outputs: Outputs) -> Terms:
        if self.phase != EDGE_PHASE:
            return {"adversarial": compute_gan_loss(self.discriminator.colour(outputs["picture"]), target_is_real=True)}
        fake_activations = self.discriminator.edges.compute_activations(outputs["fake"])
        real_activations = self.discriminator.edges.compute_activations(outputs["real"])
        activation_pairs = zip(fake_activations, real_activations, strict=True)
        return {
            "edge_adversarial": compute_gan_loss(fake_activations[-1], target_is_real=True),
            "edge_matching": sum_losses(l1(fake, real) for fake, real in activation_pairs),
        }

    @override
    def discriminator_loss(self, batch: TensorBatch, outputs: Outputs) -> Tensor:
        if self.phase == EDGE_PHASE:
            logits = self.discriminator.edges.score_real_and_fake(outputs["real"], outputs["fake"])
        else:
            logits = self.discriminator.colour.score_real_and_fake(batch.intact, outputs["picture"])
        return compute_discriminator_loss(*logits) / 2
