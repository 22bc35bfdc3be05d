"""One interface for baselines and trained models."""

from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Self, override

import numpy as np

from mogao.arrays import Array, Mask, Pixels
from mogao.errors import MogaoError
from mogao.execution.devices import describe_device
from mogao.lines.conditioning import Conditioning, ConditioningBuilder
from mogao.lines.extraction import LineExtractor
from mogao.params.lines import LineParams
from mogao.params.models import ModelCard, read_model_card
from mogao.registry import BASELINES, EXTRACTORS, MODELS
from mogao.runs.run_directory import RunSettings, read_settings


@dataclass
class Restorer:
    """Inpaints batches of images. The model is loaded on first use.

    Attributes:
        settings: The run's settings. For a baseline, only `model` is set.
        run_directory: The location of the weights. A baseline needs none.
        device: "auto", or the name of a torch device.
        device_setting: The option or param that an error about `device` names.
    """

    settings: RunSettings
    run_directory: Path | None = None
    device: str = "auto"
    device_setting: str = "--device"

    @classmethod
    def from_name(cls, model: str | Path, device: str = "auto") -> Self:
        """Create a restorer from a baseline's name or the path of a run directory."""
        if model in BASELINES.list_names():
            return cls(RunSettings(model=str(model)))
        run_directory = Path(model)
        if not run_directory.is_dir():
            problem = f"{model} must be trained first" if model in MODELS.list_names() else f"There is no model {model}"
            raise MogaoError(
                f"{problem}. Set --model to a run directory, such as models/murals/stma, "
                f"or to one of: {', '.join(BASELINES.list_names())}."
            )
        settings = read_settings(run_directory)
        if settings.outside:
            raise MogaoError(f"--model: {model} only records an external model's predictions, and has no weights.")
        _check_scripts_are_trusted(settings, run_directory)
        return cls(settings, run_directory, device)

    @override
    def __getstate__(self) -> dict[str, object]:
        # Cached properties are left out, so each worker loads the network itself.
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def is_network(self) -> bool:
        """True for a trained model, and False for a baseline."""
        return self.settings.training is not None

    @cached_property
    def card(self) -> ModelCard:
        """The model's `CARD`, with the defaults filled in."""
        return read_model_card(self.settings.model)

    @cached_property
    def conditioning_builder(self) -> ConditioningBuilder:
        """The blind conditioning builder, for images that have no stored lines."""
        training = self.settings.training
        if not (training and training.extractor):
            return ConditioningBuilder.from_card("blind", self.card)
        EXTRACTORS.get_file(
            training.extractor
        )  # raises MogaoError if it is missing; LineParams would raise a ValueError
        line_params = LineParams(extractor=training.extractor, weights=training.extractor_weights, device=self.device)
        return ConditioningBuilder(extractor=LineExtractor(line_params), uses_repeats=self.card.repeats)

    @cached_property
    def _generator(self) -> Any:
        from mogao.runs.inference import load_generator  # baselines need no torch

        assert self.run_directory and self.settings.training
        width = self.settings.training.width
        return load_generator(self.run_directory, self.settings.model, width, self.device, self.device_setting)

    def load_model(self) -> None:
        """Load the model now instead of at the first call, so that timings exclude loading."""
        if self.is_network:
            _ = self._generator
        else:
            BASELINES.load(self.settings.model)

    @property
    def device_name(self) -> str:
        """A description of the hardware that runs the model, for reports."""
        device = next(self._generator.parameters()).device if self.is_network else None
        return describe_device(device)

    def __call__(self, images: Pixels, masks: Mask, conditioning: Conditioning[Array] | None = None) -> Pixels:
        """Return the (batch, height, width, 3) uint8 images with their holes filled. A network needs `conditioning`.

        The model never receives the pixels under the masks, and cannot change the pixels outside them.
        """
        is_hole = masks[..., None]
        damaged = images * ~is_hole
        if self.is_network:
            from mogao.runs.inference import run_generator

            assert conditioning is not None
            predictions = run_generator(self._generator, damaged, masks, conditioning)
        else:
            inpaint = BASELINES.load(self.settings.model)
            predictions = np.stack([inpaint(image, mask) for image, mask in zip(damaged, masks, strict=True)])
        return np.where(is_hole, predictions, damaged)


def _check_scripts_are_trusted(settings: RunSettings, run_directory: Path) -> None:
    """Only a run of the current workspace may name a script. Otherwise, a downloaded run could execute any code."""
    is_in_workspace = Path("dvc.yaml").exists() and run_directory.resolve().is_relative_to(Path("models").resolve())
    if is_in_workspace:
        return
    extractor = settings.training.extractor if settings.training else None
    for name in (settings.model, extractor):
        if name and MODELS.is_script(name):
            raise MogaoError(f"The run {run_directory} needs the code in {name}. Use it from within its workspace.")
