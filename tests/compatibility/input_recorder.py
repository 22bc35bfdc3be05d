"""A workspace's own model that saves each training and validation batch in the working directory."""

from pathlib import Path

import torch

from mogao.networks.losses import l1
from mogao.networks.recipe import Adam, BaseGenerator, BaseRecipe

CARD = {"losses": {"l1": 1.0}, "lines": "drawing", "oracle": True, "sketches": 0.5}


def save_batch(split, **tensors):
    index = len(list(Path().glob(f"{split}-*.pt")))
    torch.save(tensors, f"{split}-{index:02d}.pt")


class Generator(BaseGenerator):
    def __init__(self, width):
        super().__init__()
        self.layer = torch.nn.Conv2d(3, 3, 1)

    def paint(self, damaged, mask, lines):
        if self.training:
            save_batch("train", mask=mask, lines=lines)
        else:
            save_batch("validation", image=damaged[..., ::8, ::8], mask=mask, lines=lines)
        return {"picture": self.layer(damaged)}


class Recipe(BaseRecipe):
    GENERATOR, ADAM = Generator, Adam(1e-3)

    def pixel_terms(self, batch, outputs):
        save_batch("target", image=batch.intact)
        return {"l1": l1(outputs["picture"], batch.intact)}
