"""Reading params.yaml into typed objects, with errors that name the key and the valid choices."""

import difflib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, model_validator
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from mogao.errors import MogaoError
from mogao.registry import Registry
from mogao.storage.files import read_text

PARAMS_FILE = Path("params.yaml")

Name = Annotated[str, Field(pattern=r"^\w[\w-]*$", max_length=60)]  # becomes a directory and a DVC stage
Count = Annotated[int, Field(ge=1, strict=True)]
Seed = Annotated[int, Field(ge=0, strict=True)]
Weight = Annotated[float, Field(ge=0, strict=True, allow_inf_nan=False)]
Device = Annotated[str, Field(pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")]
UserPath = Annotated[Path, AfterValidator(Path.expanduser)]  # relative to the workspace


class Section(BaseModel):
    """A mapping in params.yaml. Its field names are the keys that users write."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, values: Any) -> Any:
        if values is None:  # a key with nothing after its colon
            return {}
        if isinstance(values, dict):
            for key in values:
                if key not in cls.model_fields:
                    raise ValueError(f"unknown key {key!r}. {format_choices(str(key), cls.model_fields)}")
        return values


def format_choices(value: str, choices: Iterable[str]) -> str:
    """Return sentences that suggest the closest match to an invalid `value`, and list all `choices`."""
    choices = list(choices)
    close_matches = difflib.get_close_matches(value, choices, n=1)
    suggestion = f"Did you mean {close_matches[0]!r}? " if close_matches else ""
    return f"{suggestion}Choose from: {', '.join(choices)}."


def create_name_validator(registry: Registry) -> AfterValidator:
    """Return a validator that accepts the names in `registry`."""

    def validate_name(name: str) -> str:
        try:
            registry.get_file(name)
        except MogaoError as error:
            raise ValueError(error) from None
        return name

    return AfterValidator(validate_name)


def parse_yaml(text: str, source_name: object, loader: str = "safe") -> Any:
    """Parse YAML 1.2, as DVC does: `1e-4` is a number, and a repeated key is an error. "rt" keeps the comments."""
    try:
        return YAML(typ=loader, pure=True).load(text)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        location = f"{source_name}, line {mark.line + 1}" if mark else source_name
        raise MogaoError(f"{location}: {getattr(error, 'problem', error)}") from None


def validate_params[Value](value_type: type[Value], values: object, *parent_keys: str) -> Value:
    """Convert `values`, which stand under `parent_keys` in params.yaml, or raise `MogaoError` with every error."""
    try:
        return TypeAdapter(value_type).validate_python(values)
    except ValidationError as error:
        raise MogaoError("\n".join(_format_error(details, parent_keys) for details in error.errors())) from None


def get_error_message(details: ErrorDetails) -> str:
    """Return a validation error's message without pydantic's prefix."""
    return details["msg"].removeprefix("Value error, ")


def read_params[Value](value_type: type[Value], *keys: str, workspace: Path = Path()) -> Value:
    """Read the value under `keys`, such as ("masks", "square"), as a `value_type`."""
    if not (workspace / PARAMS_FILE).is_file():
        raise MogaoError(f"There is no {PARAMS_FILE} here. Change to a workspace, or create one with `mogao init`.")
    values = parse_yaml(read_text(workspace / PARAMS_FILE), PARAMS_FILE)
    for key in keys:
        if key not in values:
            raise MogaoError(f"{PARAMS_FILE} has no key {key!r}. {format_choices(key, map(str, values))}")
        values = values[key]
    return validate_params(value_type, values, *keys)


def read_names(section: str) -> list[str]:
    """Read the keys of `collections`, `masks` or `runs`. A removed entry's directory remains, so stages use these."""
    return list(read_params(dict[str, object], section))


def _format_error(details: ErrorDetails, parent_keys: tuple[str, ...]) -> str:
    dotted_key = ".".join(map(str, (*parent_keys, *details["loc"])))
    location = f"{PARAMS_FILE}: {dotted_key}" if dotted_key else PARAMS_FILE
    message = f"{location}: {get_error_message(details)}"
    if details["type"] in {"value_error", "missing"}:  # these name the value themselves, or have none
        return message
    return f"{message} (found {details['input']!r})"
