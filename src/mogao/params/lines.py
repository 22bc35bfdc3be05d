"""`lines`: how line drawings are made."""

from typing import Annotated

from mogao.params.base import Device, Section, UserPath, create_name_validator
from mogao.registry import EXTRACTORS

ExtractorName = Annotated[str, create_name_validator(EXTRACTORS)]


class LineParams(Section):
    """The `lines` section."""

    extractor: ExtractorName = "strokes"
    drawings: UserPath | None = None  # ready-made drawings, instead of the extractor's on the oracle track
    weights: UserPath | None = None  # for DexiNed; from the hub if not given
    device: Device = "auto"
