import numpy as np
import pytest
import torch
from helpers import get_mural, get_silk
from kornia.models.dexined import DexiNed


@pytest.fixture(scope="session")
def tiles():
    """One synthetic mural tile and one synthetic silk tile."""
    return np.stack([get_mural(0)[128:384, :256], get_silk(1)[100:356, 200:456]])


@pytest.fixture(scope="session")
def dexined_weights(tmp_path_factory):
    """Seeded random weights in the published file's layout. They test the inputs and outputs, not the quality."""
    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("dexined") / "seeded.pth"
    weights = DexiNed(pretrained=False).state_dict()
    weights["block_cat.conv.weight"] *= 0.1  # otherwise the sigmoid saturates, and hides any difference
    torch.save(weights, path)
    return path
