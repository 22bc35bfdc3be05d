"""STMA-GAN with only the Swin branch: the mural paper's STMA3-GAN."""

from functools import partial

from torch import nn

from mogao.networks.attention import SwinLayer
from mogao.networks.models import stma

CARD = {"title": "STMA-GAN, Swin only", "variant_of": "stma", "ablation": "block"}


def _build_block(channels: int, shift: int) -> nn.Module:
    return stma.build_single_branch_block(SwinLayer(channels, shift), channels)


class Recipe(stma.Recipe):
    """STMA-GAN's recipe, with a Swin layer on all channels of each block."""

    GENERATOR = partial(stma.Generator, build_block=_build_block)
