"""STMA-GAN without the mask loss: the mural paper's STMA-GAN2."""

from mogao.networks.models import stma

CARD = {"title": "STMA-GAN, no mask loss", "variant_of": "stma", "ablation": "loss", "losses": {"mask": 0}}

Recipe = stma.Recipe
