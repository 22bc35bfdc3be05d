"""STMA-GAN with only the dilated branch: the mural paper's STMA2-GAN."""

from functools import partial

from torch import nn

from mogao.networks.models import stma

CARD = {"title": "STMA-GAN, MSDA only", "variant_of": "stma", "ablation": "block"}


def _build_block(channels: int, _shift: int) -> nn.Module:
    return stma.build_single_branch_block(stma.MultiScaleDilatedAttention(channels), channels)


class Recipe(stma.Recipe):
    """STMA-GAN's recipe, with MSDA on all channels of each block."""

    GENERATOR = partial(stma.Generator, build_block=_build_block)
