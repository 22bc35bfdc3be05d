"""The format of a run directory. Every run has `settings.json`; a trained run has the other files too."""

import json
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from mogao.errors import MogaoError
from mogao.params.models import BackboneName
from mogao.params.runs import Track, Width
from mogao.storage.files import write_json
from mogao.storage.records import check_version

FORMAT_VERSION = 1
SETTINGS_FILE = "settings.json"
WEIGHTS_FILE = "weights.safetensors"
IMAGE_IDS_FILE = "pictures.txt"
CURVES_FILE = "curves.csv"
LIVE_DIRECTORY = "live"  # written by DVCLive


class InitialWeights(BaseModel):
    """The run that `start_from` named: its directory's name, and the hash of its weights file."""

    name: str
    sha256: str


class TrainingRecord(BaseModel):
    """The params and the results of the training that produced a run's weights."""

    width: Width
    parameters: int  # the generator's parameter count
    extractor: str | None  # None for a model that takes no drawing
    extractor_weights: Path | None
    steps: int  # the number completed
    minutes: float | None  # the budget, if it was given as a time
    seconds: float  # the time spent
    keep: Literal["best", "last"]
    kept_step: int  # the step at which the stored weight average was taken
    validation_psnr: float | None  # dB, at `kept_step`
    batch: int
    crop: int  # px
    backbone: BackboneName | None
    backbone_weights: str | None  # a file name, or None for the hub's weights
    learning_rate: float | None  # None for the model's default
    losses: dict[str, float]  # the loss weights that differ from the model's defaults
    masks: dict[str, float]  # the weight of each mask type
    seed: int
    tiles: int  # the size of the training split
    device: str
    processes: int
    start: InitialWeights | None
    mogao_version: str | None = None  # that trained the weights; releases before 0.3.0 did not record it


class RunSettings(BaseModel):
    """The content of `settings.json`."""

    version: int = FORMAT_VERSION
    model: str
    track: Track = "blind"
    outside: bool = False  # whether it is an external model, of which only the predictions are available
    training: TrainingRecord | None = None  # None for a baseline or an external model


def write_settings(run_directory: Path, settings: RunSettings) -> None:
    """Write `settings.json`. Call this last, because that file marks the run as complete."""
    write_json(run_directory / SETTINGS_FILE, settings.model_dump(mode="json"))


def read_settings(run_directory: Path) -> RunSettings:
    """Read `settings.json`, and raise `MogaoError` if it is missing, invalid or of an unsupported version."""
    path = run_directory / SETTINGS_FILE
    if not path.is_file():
        raise MogaoError(f"{run_directory} is not a run directory: it has no {SETTINGS_FILE}.")
    try:
        values = json.loads(path.read_bytes())
        check_version(path, values["version"], FORMAT_VERSION)
        return RunSettings.model_validate(values)
    except ValidationError, ValueError, KeyError, TypeError, RecursionError:
        raise MogaoError(f"{path} is damaged, or was not written by mogao.") from None


def read_seen_image_ids(run_directory: Path) -> set[str]:
    """Return the ids of the images on which the run's weights were trained, including those of `start_from`."""
    if read_settings(run_directory).training is None:
        return set()
    return set((run_directory / IMAGE_IDS_FILE).read_text("utf-8").split())
