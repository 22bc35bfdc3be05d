"""The decision whether white or black is the hole."""

from pathlib import Path

import pytest

from mogao.errors import MogaoError
from mogao.images.mask_polarity import MaskCoverage, MaskUsage, detect_inverted_masks


def detect_inversion(opaque_ratios=(), stencil_ratios=(), usage=MaskUsage.SCORING, holes=None):
    coverages = [MaskCoverage(ratio, is_stencil=False) for ratio in opaque_ratios]
    coverages += [MaskCoverage(ratio, is_stencil=True) for ratio in stencil_ratios]
    return detect_inverted_masks(coverages, usage, holes=holes, path=Path("masks"), setting="--holes")


@pytest.mark.parametrize(
    ("usage", "threshold"), [(MaskUsage.MASK_TYPE, 0.5), (MaskUsage.SCORING, 0.62), (MaskUsage.RESTORATION, 0.65)]
)
def test_threshold_depends_on_the_usage(usage, threshold):
    assert detect_inversion([threshold], usage=usage) == [False]
    with pytest.raises(MogaoError, match="looks reversed"):
        detect_inversion([threshold + 0.001], usage=usage)


def test_opaque_masks_and_stencils_are_decided_by_separate_medians():
    actual = detect_inversion(opaque_ratios=[0.1, 0.2, 0.9], stencil_ratios=[0.9, 0.8, 0.1])
    assert actual == [False, False, False, True, True, True]


@pytest.mark.parametrize(("holes", "expected"), [("white", [False, False]), ("black", [True, True])])
def test_explicit_polarity_overrides_detection(holes, expected):
    assert detect_inversion(opaque_ratios=[0.9], stencil_ratios=[0.5], holes=holes) == expected
