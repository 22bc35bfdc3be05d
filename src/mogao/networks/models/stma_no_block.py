"""STMA-GAN without its blocks: the mural paper's STMA1-GAN."""

from functools import partial

from torch import nn

from mogao.networks.models import stma

CARD = {"title": "STMA-GAN, no block", "variant_of": "stma", "ablation": "block"}


class Recipe(stma.Recipe):
    """STMA-GAN's recipe, with the identity instead of each block."""

    GENERATOR = partial(stma.Generator, build_block=nn.Identity)
