"""`train` and `runs`: what is trained, and for how long."""

from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from mogao.errors import MogaoError
from mogao.params.base import (
    Count,
    Device,
    Name,
    Section,
    Seed,
    UserPath,
    Weight,
    format_choices,
    read_params,
    validate_params,
)
from mogao.params.lines import ExtractorName
from mogao.params.models import BackboneName, Crop, ModelCard, read_model_card
from mogao.registry import BASELINES, MODELS

Track = Literal["blind", "oracle"]
Width = Annotated[float, Field(ge=0.125, le=4, multiple_of=0.125, strict=True)]  # 1 is the published size
Positive = Annotated[Weight, Field(gt=0)]


class TrainParams(Section):
    """The `train` section: the defaults that each run may override."""

    steps: Annotated[int, Field(ge=0, strict=True)] = 1000
    minutes: Positive | None = None  # a budget in time, instead of `steps`
    batch: Count = 2  # over all processes
    crop: Crop = 256
    width: Width = 1.0
    masks: dict[Name, Weight] = {"irregular": 1.0}  # the mix of mask types
    backbone: Literal["none", "vgg16", "vgg19", "published"] = "none"
    backbone_weights: dict[BackboneName, UserPath] = {}  # safetensors files; from the hub if not given
    learning_rate: Positive | None = None  # the generator's; the model's default if not given
    losses: dict[str, Weight] = {}  # weights that differ from the model's defaults
    validations: Count = 10  # spread evenly over the budget
    validation_tiles: Count = 24
    keep: Literal["best", "last"] = "best"
    seed: Seed = 0
    device: Device = "auto"
    processes: Count | Literal["auto"] = "auto"
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    compile: bool | Literal["auto", "graphs"] = "auto"  # "graphs" is CUDA graphs without torch.compile

    @model_validator(mode="after")
    def _check_mask_weights(self) -> Self:
        if not any(self.masks.values()):
            raise ValueError("masks needs at least one mask type with a weight above 0")
        return self


class RunParams(TrainParams):
    """An entry of `runs`, merged over the `train` section."""

    model: str
    track: Track = "blind"
    extractor: ExtractorName | None = None  # `lines.extractor` if not given
    start_from: UserPath | None = None  # a run's directory
    outputs: UserPath | None = None  # an external model's predictions, instead of a model
    collections: Annotated[list[Name], Field(min_length=1)] | None = None  # all if not given

    @property
    def has_weights(self) -> bool:
        """False for a baseline and for an external model."""
        return not self.outputs and self.model not in BASELINES.list_names()

    @property
    def has_budget(self) -> bool:
        """False if the run only copies the weights that it starts from."""
        return bool(self.steps or self.minutes)

    @cached_property
    def card(self) -> ModelCard:
        """The model's `CARD`."""
        return ModelCard(title=self.model) if self.outputs else read_model_card(self.model)

    @property
    def crop_size(self) -> int:
        """`crop` in px, or else the next larger size that the model supports."""
        return min((size for size in self.card.crops if size >= self.crop), default=max(self.card.crops))

    @property
    def backbone_name(self) -> BackboneName | None:
        """The network of the feature losses. One VGG can replace the other, but not a ResNet."""
        if self.backbone == "none" or self.card.backbone is None:
            return None
        if self.backbone == "published" or self.card.backbone == "resnet50":
            return self.card.backbone
        return self.backbone

    @property
    def training_mask_types(self) -> list[str]:
        """The mask types that training samples from."""
        return [name for name, weight in self.masks.items() if weight] if self.has_weights else []

    def uses_collection(self, collection: str) -> bool:
        """Return whether the run is trained and scored on `collection`."""
        return self.collections is None or collection in self.collections

    def supports_world_size(self, world_size: int) -> bool:
        """Return whether `world_size` processes can divide the batch evenly."""
        return self.batch % world_size == 0 and self.batch >= world_size * self.card.least_batch

    @model_validator(mode="after")
    def _check_model(self) -> Self:
        if self.outputs:
            if self.start_from:
                raise ValueError("give only one of outputs and start_from")
            return self
        known_models = sorted(BASELINES.list_names() + MODELS.list_names())
        if self.model not in known_models and not MODELS.is_script(self.model):
            choices = format_choices(self.model, known_models)
            raise ValueError(f"there is no model {self.model!r}. {choices} Or name FILE.py:CLASS.")
        try:
            card = self.card
        except MogaoError as error:
            raise ValueError(error) from None
        if self.track == "oracle" and not card.oracle:
            raise ValueError(f"{self.model} takes no lines across the hole, so its track must be blind")
        if self.has_weights:
            self._check_training()
        elif self.start_from:
            raise ValueError(f"{self.model} has no weights, so it cannot start from another run's")
        return self

    def _check_training(self) -> None:
        if unknown_losses := sorted(self.losses.keys() - self.card.losses):
            choices = format_choices(unknown_losses[0], self.card.losses)
            raise ValueError(f"{self.model} has no loss {unknown_losses[0]!r}. {choices}")
        if not (self.has_budget or self.start_from):
            raise ValueError("steps must be 1 or more, unless start_from names the weights to copy")
        world_size = 1 if self.processes == "auto" else self.processes
        if not self.supports_world_size(world_size):
            requirement = f"a batch of at least {self.card.least_batch * world_size}"
            if world_size > 1:
                requirement += f", divisible by processes={world_size}"
            raise ValueError(f"{self.model} needs {requirement}")


RunEntry = dict[str, Any] | None


def resolve_run(name: str, entry: RunEntry, defaults: TrainParams) -> RunParams:
    """Merge a run's `entry` over the `train` section. The model defaults to the run's `name`."""
    overrides = entry or {}
    if "steps" in overrides:
        overrides = {"minutes": None} | overrides  # the run's budget replaces the default one
    return validate_params(RunParams, {"model": name} | defaults.model_dump() | overrides, "runs", name)


def read_run(name: str) -> RunParams:
    """Read one run's params, without validating the other runs."""
    return resolve_run(name, read_params(dict[str, RunEntry], "runs")[name], read_params(TrainParams, "train"))
