"""`dedupe`, `split` and `shards`: how images are grouped, held out and stored."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, PlainValidator, model_validator

from mogao.params.base import Count, Section, Seed

Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)


def _validate_split_size(value: Any) -> float:
    is_count = type(value) is int and value >= 1
    is_fraction = type(value) is float and 0 < value < 1
    if not (is_count or is_fraction):
        raise ValueError(f"give a fraction of the tiles between 0 and 1, or an integer tile count (found {value!r})")
    return value


class DedupeParams(Section):
    """The `dedupe` section."""

    min_correlation: Annotated[float, Field(gt=0, lt=1, strict=True)] = 0.6


class SplitParams(Section):
    """The `split` section. A size below 1 is a fraction of the tiles, and an integer is a tile count."""

    validation: Annotated[float, PlainValidator(_validate_split_size)] = 0.1
    test: Annotated[float, PlainValidator(_validate_split_size)] = 0.1
    seed: Seed = 0

    @model_validator(mode="after")
    def _check_fractions(self) -> Self:
        if sum(size for size in (self.validation, self.test) if size < 1) >= 1:
            raise ValueError("the fractions of validation and test must add up to less than 1")
        return self


class ShardParams(Section):
    """The `shards` section."""

    rows: Count = 1024  # a split of more tiles is spread over several files
