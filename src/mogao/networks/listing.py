"""The names and sizes of the models that a run can use."""

from dataclasses import dataclass
from typing import Any, override

from torch.overrides import TorchFunctionMode

from mogao.params.models import read_model_card
from mogao.registry import BASELINES, MODELS

PUBLISHED_WIDTH = 1.0


@dataclass(frozen=True)
class ModelInfo:
    """One entry of `mogao models`. The fields are the keys of its JSON output."""

    name: str
    parameters: int  # of the generator at published size; 0 for a baseline
    title: str


class _SkipInitialization(TorchFunctionMode):
    """Leaves new weights uninitialized, so they take no memory. The meta device does too, but three times slower."""

    @override
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__module__", "") == "torch.nn.init":
            return kwargs["tensor"]
        return func(*args, **(kwargs or {}))


def list_models() -> list[ModelInfo]:
    """Return the baselines, followed by the trainable models."""
    baselines = [ModelInfo(name, 0, name) for name in BASELINES.list_names()]
    models = [ModelInfo(name, _count_parameters(name), read_model_card(name).title) for name in MODELS.list_names()]
    return baselines + models


def _count_parameters(model_name: str) -> int:
    build_generator = MODELS.load(model_name).GENERATOR
    with _SkipInitialization():
        return sum(parameter.numel() for parameter in build_generator(PUBLISHED_WIDTH).parameters())
