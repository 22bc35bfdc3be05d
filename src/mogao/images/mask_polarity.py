"""Deciding whether the white or the black part of a user's mask files is the hole."""

from collections.abc import Sequence
from enum import Enum
from pathlib import Path
from statistics import median
from typing import NamedTuple

from mogao.errors import MogaoError

MAX_STENCIL_MASK_RATIO = 0.6  # the upper edge of the last bin


class MaskUsage(Enum):
    """What masks are read for. The value is the median white ratio above which they appear to be inverted."""

    MASK_TYPE = 0.5  # the set should spread over the bins, so its median lies well below the last bin
    SCORING = 0.62  # the set may consist of the last bin alone, which ends at 0.6
    RESTORATION = 0.65  # a single mask of real damage may exceed the last bin


class MaskCoverage(NamedTuple):
    """What the polarity of one mask file is inferred from."""

    white_ratio: float  # in [0, 1]
    is_stencil: bool  # the file is only black and transparent, and its transparent part counts as white


def detect_inverted_masks(
    coverages: Sequence[MaskCoverage], usage: MaskUsage, *, holes: str | None, path: Path, setting: str
) -> list[bool]:
    """Return for each mask whether its black part is the hole.

    The stencils are decided together by their median, and so are the other masks. A mask with an unusually large hole
    therefore gets the same polarity as the rest of its set.

    Args:
        coverages: One entry per mask.
        usage: Selects the threshold for masks that are not stencils.
        holes: The user's choice, "white" or "black", or None to infer it.
        path: The file or directory, for error messages.
        setting: The option or param that sets `holes`, for error messages.

    Raises:
        MogaoError: If `holes` is None and the polarity is ambiguous.
    """
    if holes:
        return [holes == "black"] * len(coverages)
    hint = f"Set {setting} to black if black is the damage, or else to white."

    opaque_ratios = [coverage.white_ratio for coverage in coverages if not coverage.is_stencil]
    if opaque_ratios and median(opaque_ratios) > usage.value:
        raise MogaoError(f"{path} looks reversed: it marks {median(opaque_ratios):.0%} as damage. {hint}")

    stencil_ratios = [coverage.white_ratio for coverage in coverages if coverage.is_stencil]
    if not stencil_ratios:
        return [False] * len(coverages)
    transparent_ratio = median(stencil_ratios)
    if 1 - MAX_STENCIL_MASK_RATIO <= transparent_ratio <= MAX_STENCIL_MASK_RATIO:
        raise MogaoError(f"{path} is about half black and half transparent, so either could be the damage. {hint}")
    are_stencils_inverted = transparent_ratio > MAX_STENCIL_MASK_RATIO
    return [coverage.is_stencil and are_stencils_inverted for coverage in coverages]
