"""What must be known about a model without importing torch: the literal `CARD` in its file."""

from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError

from mogao.errors import MogaoError
from mogao.params.base import Count, Section, Weight, get_error_message
from mogao.registry import BASELINES, MODELS

Crop = Literal[64, 128, 192, 256]  # px
BackboneName = Literal["vgg16", "vgg19", "resnet50"]


class ModelCard(Section):
    """A model's `CARD`."""

    title: str
    losses: dict[str, Weight] = {}  # the weight of each term
    backbone: BackboneName | None = None  # that the paper's feature losses use
    lines: Literal["drawing", "edges", "none"] = "none"  # the third input: an extractor's lines, Canny edges or zeros
    edge_sigma: Weight = 2.0  # px, of the blur before Canny
    oracle: bool = False  # whether it can be given lines across the hole
    sketches: Annotated[Weight, Field(le=1)] = 0.0  # the fraction of a blind run's training samples with such lines
    repeats: bool = False  # whether it gets the patch search's features; it must then accept images of any size
    crops: Annotated[list[Crop], Field(min_length=1)] = [64, 128, 192, 256]  # the sizes that it can train on
    least_batch: Count = 1  # the minimum batch size of one process
    variant_of: str | None = None  # the model whose card supplies the defaults for this one
    ablation: Literal["block", "loss"] | None = None  # what this variant removes


def read_model_card(model: str) -> ModelCard:
    """Read the card of a model or baseline, without executing its file."""
    if model in BASELINES.list_names():
        return ModelCard.model_validate({"title": model} | (BASELINES.read_constant(model, "CARD") or {}))
    try:
        return ModelCard.model_validate({"title": model} | _read_card_values(model))
    except ValidationError as error:
        details = error.errors()[0]
        subscripts = "".join(f"[{key!r}]" for key in details["loc"])
        raise MogaoError(f"{MODELS.get_file(model)}: CARD{subscripts}: {get_error_message(details)}") from None


def _read_card_values(model: str) -> dict[str, Any]:
    """Return the model's `CARD`, merged over that of the model that it is a variant of."""
    values = MODELS.read_constant(model, "CARD")
    if not isinstance(values, dict):
        raise MogaoError(f'{MODELS.get_file(model)} needs a line such as CARD = {{"losses": {{"l1": 1.0}}}}.')
    base_model = values.get("variant_of", model)
    if base_model == model:
        return values
    base_values = _read_card_values(base_model) | {"title": model, "ablation": None}
    losses = base_values.get("losses", {}) | values.get("losses", {})
    return base_values | values | {"losses": losses}
