"""`catalog` and `tiles`: which images are read, and where their tiles lie."""

from typing import Annotated

from pydantic import Field

from mogao.params.base import Count, Section


class CatalogParams(Section):
    """The `catalog` section."""

    max_megapixels: Count = 4000


class TileParams(Section):
    """The `tiles` section."""

    scale: Annotated[float, Field(gt=0, le=1, strict=True)] = 1.0  # tiles are never enlarged
    stride: Annotated[Count, Field(ge=32)] = 256  # px
    cap: Count = 64  # tiles per image
