"""STMA-GAN without the histogram loss: the mural paper's STMA-GAN1."""

from mogao.networks.models import stma

CARD = {"title": "STMA-GAN, no histogram loss", "variant_of": "stma", "ablation": "loss", "losses": {"histogram": 0}}

Recipe = stma.Recipe
