"""`masks`: the mask types that runs are scored on and may train on."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from mogao.params.base import Count, Name, Section, Seed, UserPath, create_name_validator
from mogao.registry import MASK_TYPES


class MaskParams(Section):
    """An entry of `masks`. Without `function`, `folder` or `annotations`, its key names the function."""

    function: Annotated[str, create_name_validator(MASK_TYPES)] | None = None
    folder: UserPath | None = None
    annotations: UserPath | None = None  # a LabelMe or COCO file, or a directory of them
    per_bin: Annotated[Count, Field(le=1000)] = 100
    bins: Annotated[list[Literal[1, 2, 3, 4, 5, 6]], Field(min_length=1)] | None = None
    seed: Seed = 0
    holes: Literal["white", "black"] | None = None  # for `folder`; by default white, checked for plausibility
    labels: list[str] | None = None  # for annotations: the outlines that are damage; all if not given
    train_share: Annotated[float, Field(ge=0, lt=1, strict=True)] = 0.0  # the fraction of the files for training
    runs: list[Name] | None = None  # that are scored with this type; all if not given

    @model_validator(mode="after")
    def _check_origin(self) -> Self:
        if sum(origin is not None for origin in (self.function, self.folder, self.annotations)) > 1:
            raise ValueError("give only one of function, folder and annotations")
        required_origins = {"holes": self.folder, "labels": self.annotations, "train_share": self.files}
        for key, required_origin in required_origins.items():
            if getattr(self, key) and not required_origin:
                raise ValueError(f"{key} has no meaning for this kind of mask type")
        return self

    @property
    def files(self) -> UserPath | None:
        """The file or directory that the masks are read from, or None if a function draws them."""
        return self.folder or self.annotations
