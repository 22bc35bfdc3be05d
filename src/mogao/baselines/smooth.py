"""Push-pull interpolation, which continues the surrounding colours and adds no detail."""

from mogao.arrays import Mask, Pixels
from mogao.baselines.interpolation.push_pull import inpaint_push_pull


def fill_holes(damaged: Pixels, mask: Mask) -> Pixels:
    """Inpaint one uint8 RGB image of any size."""
    return inpaint_push_pull(damaged, mask)
