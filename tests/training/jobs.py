"""Small training jobs, run in this process or in a subprocess, and a minimal user's model."""

import json
import sys

from helpers import read_files

from mogao.params.lines import LineParams
from mogao.params.runs import RunParams
from mogao.training.job import TrainingJob
from mogao.training.runs import train_run

SMALL_RUN = {"model": "stma", "steps": 4, "crop": 64, "width": 0.125, "validations": 2, "validation_tiles": 1}
CUSTOM_MODEL_SOURCE = """
import torch
from mogao.networks.losses import l1
from mogao.networks.recipe import Adam, BaseGenerator, BaseRecipe

CARD = {"losses": {"l1": 1.0, "unstable": 1.0}}

class Generator(BaseGenerator):
    def __init__(self, width):
        super().__init__()
        self.layer = torch.nn.Conv2d(3, 3, 5, padding=2)

    def paint(self, damaged, mask, lines):
        return {"picture": self.layer(damaged)}

class Stable(BaseRecipe):
    GENERATOR, ADAM = Generator, Adam(0.01)

    def pixel_terms(self, batch, outputs):
        return {"l1": l1(outputs["picture"], batch.intact)}

class Diverging(Stable):
    PHASES = (0.4,)

    def pixel_terms(self, batch, outputs):
        terms = super().pixel_terms(batch, outputs)
        if self.phase == 1:
            terms["unstable"] = outputs["picture"].mean() * torch.nan
        return terms
"""
TRAINING_SCRIPT = """
import json, sys
from pathlib import Path
from mogao.params.lines import LineParams
from mogao.params.runs import RunParams
from mogao.training import checkpoints
from mogao.training.job import TrainingJob
from mogao.training.runs import train_run

checkpoints.MIN_INTERVAL_SECONDS = 0
if __name__ == "__main__":
    run = RunParams(**json.loads(sys.argv[1]))
    shards, output = map(Path, sys.argv[2:])
    train_run(TrainingJob(run, LineParams(), {}, shards, output, output.with_name("checkpoints"), use_dvclive=True))
"""


def write_custom_model(directory, class_name="Stable"):
    """Return the model's name for params."""
    path = directory / "custom_model.py"
    path.write_text(CUSTOM_MODEL_SOURCE)
    return f"{path}:{class_name}"


def build_job(dataset, run_directory, **params):
    run = RunParams(**(SMALL_RUN | params))
    checkpoint_directory = run_directory.with_name("checkpoints")
    return TrainingJob(run, LineParams(), {}, dataset / "shards/murals", run_directory, checkpoint_directory)


def train_small_run(dataset, run_directory, **params):
    train_run(build_job(dataset, run_directory, **params))
    return run_directory


def build_training_command(dataset, run_directory, **params):
    """Return the arguments of a subprocess that trains with DVCLive."""
    run_directory.parent.mkdir(exist_ok=True)
    script = run_directory.with_name("train.py")
    script.write_text(TRAINING_SCRIPT)
    return [sys.executable, script, json.dumps(SMALL_RUN | params), dataset / "shards/murals", run_directory]


def read_reproducible_files(run_directory):
    """Return every file but settings.json, which holds the elapsed time."""
    return {name: content for name, content in read_files(run_directory).items() if name != "settings.json"}
