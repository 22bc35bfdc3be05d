"""`evaluate`, `studies` and `report`."""

from typing import Annotated

from pydantic import Field

from mogao.params.base import Count, Device, Name, Section, UserPath


class ScoringParams(Section):
    """The settings that `evaluate` and `mogao score` have in common."""

    vgg_weights: UserPath | None = None  # VGG-16, for LPIPS; from the hub if not given
    inception_weights: UserPath | None = None  # for FID and KID; torchvision's from the hub if not given
    device: Device = "auto"


class DamagedParams(Section):
    """Images with real damage, which have no ground truth and so no scores."""

    pictures: UserPath
    masks: UserPath


class EvaluateParams(ScoringParams):
    """The `evaluate` section."""

    samples_per_bin: Count = 100
    perceptual: bool = False  # LPIPS, FID and KID, which need downloads and most of the time
    examples: Annotated[Count, Field(le=500)] = 6  # samples of each mask type, kept as images
    damaged: dict[Name, DamagedParams] = {}  # by collection


class StudyParams(Section):
    """The `studies` section."""

    runs: Annotated[list[Name], Field(min_length=1)] | None = None  # all if not given
    masks: Name | None = None  # the report's main type if not given


class ReportParams(Section):
    """The `report` section."""

    title: str = "mogao report"
