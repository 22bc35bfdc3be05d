"""A workspace's own model, small enough to store its checkpoint, with every kind of state that a checkpoint holds."""

import torch
from torch import nn
from torch.nn.utils.parametrizations import spectral_norm

from mogao.networks.losses import l1
from mogao.networks.recipe import Adam, BaseGenerator, BaseRecipe

CARD = {"losses": {"l1": 1.0, "adversarial": 0.1, "brightness": 0.0}}


class Generator(BaseGenerator):
    def __init__(self, width):
        super().__init__()
        # No bias before the norm: its gradient would be rounding noise, which Adam amplifies.
        self.layers = nn.Sequential(nn.Conv2d(4, 4, 1, bias=False), nn.BatchNorm2d(4), nn.Tanh(), nn.Conv2d(4, 3, 1))

    def paint(self, damaged, mask, lines):
        return {"picture": self.layers(torch.cat([damaged, mask], dim=1)).sigmoid()}


class Recipe(BaseRecipe):
    GENERATOR = Generator
    ADAM = Adam(5e-3, 2e-3, (0.5, 0.99))
    PHASES = (0.3,)

    def build_discriminator(self, width):
        return nn.Sequential(spectral_norm(nn.Conv2d(3, 4, 4, 4)), nn.Tanh(), nn.Conv2d(4, 1, 1))

    def rate_factor(self, progress):
        return 1.5 - progress

    def pixel_terms(self, batch, outputs):
        random_weight = 0.5 + torch.rand(())  # depends on the seed of the step
        return {"l1": random_weight * l1(outputs["picture"], batch.intact), "brightness": outputs["picture"].mean()}

    def adversarial_terms(self, batch, outputs):
        return {"adversarial": (self.discriminator(outputs["picture"]) - 1).square().mean()}

    def discriminator_loss(self, batch, outputs):
        real, fake = self.discriminator(batch.intact), self.discriminator(outputs["picture"])
        return (real - 1).square().mean() + fake.square().mean()
