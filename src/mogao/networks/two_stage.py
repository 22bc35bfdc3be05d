"""The coarse-to-fine scheme of MuralNet and STMA-GAN: one stage inpaints from the lines, and a second refines it."""

from typing import override

import torch
from torch import Tensor, nn

from mogao.networks.discriminators import build_patch_discriminator
from mogao.networks.losses import compute_discriminator_loss, compute_gan_loss
from mogao.networks.recipe import BaseGenerator, BaseRecipe, Outputs, TensorBatch, Terms, composite_images


class TwoStageGenerator(BaseGenerator):
    """Computes x_C = coarse(damaged, lines) and then ŷ = fine(composite of x_C, mask)."""

    def __init__(self, coarse: nn.Module, fine: nn.Module) -> None:
        super().__init__()
        self.coarse = coarse
        self.fine = fine
        self.uses_fine_stage = True  # False during the first phase of training

    @override
    def paint(self, damaged: Tensor, mask: Tensor, lines: Tensor) -> Outputs:
        """Also return "stages": each stage's image along the batch axis, so that a loss on it averages the stages."""
        coarse = self.coarse(damaged, lines)
        stages = [coarse]
        if self.uses_fine_stage:
            fine = self.fine(composite_images(coarse, damaged, mask), mask)
            stages.append(composite_images(fine, damaged, mask))
        return {"picture": stages[-1], "stages": torch.cat(stages)}


class TwoStageRecipe(BaseRecipe):
    """Trains the coarse stage alone in the first phase, and both in the second. They share one discriminator."""

    PHASES = (0.4,)  # the papers' 40,000 of 100,000 steps

    @override
    def build_discriminator(self, width: float) -> nn.Module:
        return build_patch_discriminator(width)

    @override
    def enter_phase(self, phase: int) -> None:
        super().enter_phase(phase)
        self.generator.uses_fine_stage = phase > 0

    @override
    def adversarial_terms(self, batch: TensorBatch, outputs: Outputs) -> Terms:
        return {"adversarial": compute_gan_loss(self.discriminator(outputs["stages"]), target_is_real=True)}

    @override
    def discriminator_loss(self, batch: TensorBatch, outputs: Outputs) -> Tensor:
        real_logits, fake_logits = self.discriminator.score_real_and_fake(batch.intact, outputs["stages"])
        return compute_discriminator_loss(real_logits, fake_logits) / 2
