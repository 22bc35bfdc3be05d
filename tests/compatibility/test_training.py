"""Training must see the batches of 0.2.0, and finish its checkpoints as if it had never been interrupted."""

import csv
import json
import shutil
import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from compatibility.snapshots import (
    assert_nearly_equal,
    get_sample,
    hash_pixels,
    load_arrays,
    load_json,
    quantize_pixels,
    select_keys,
)
from compatibility.workspaces import run_stage, set_params
from safetensors.numpy import load_file
from torch.optim.optimizer import register_optimizer_step_post_hook

TRAIN = {"batch": 2, "crop": 64, "width": 0.125, "validation_tiles": 1, "seed": 7, "device": "cpu"}
GAN = {"model": "custom_gan.py:Recipe", "steps": 200, "validations": 5, "masks": {"square": 1.0}}
# Params, the step of the stored checkpoint, and the number of optimizers.
# A run of 200 steps has a curve point every second step, so a checkpoint at an odd step holds pending loss values.
RESUMED_RUNS = {
    "gan-last": (GAN | {"keep": "last"}, 189, 2),
    # Its validation PSNR falls, so the weights to keep are from before the checkpoint.
    "gan-best": (GAN | {"keep": "best", "losses": {"l1": 0.0, "brightness": 1.0}}, 195, 2),
    "loom": ({"model": "loom", "extractor": "ink", "steps": 12, "validations": 1, "masks": {"square": 1.0}}, 7, 1),
}
SECONDS_PER_UPDATE = 1000  # of the simulated clock; longer than any checkpoint interval


class TrainingInterrupted(Exception):
    pass


def configure_run(workspace, params):
    for name in ("custom_gan.py", "input_recorder.py"):
        shutil.copy(Path(__file__).with_name(name), workspace)
    set_params(workspace, train=TRAIN, runs={"pinned": params})


@contextmanager
def count_updates():
    """Yield a list that gains an item at each optimizer step."""
    updates = []
    with register_optimizer_step_post_hook(lambda *_: updates.append(None)):
        yield updates


def train_until_checkpoint(workspace, update_count):
    """Interrupt the run after `update_count` optimizer steps, with a checkpoint due at each, and return its path."""
    read_clock = time.monotonic

    def interrupt_training(*_):
        if len(updates) > update_count:
            raise TrainingInterrupted

    with (
        count_updates() as updates,
        register_optimizer_step_post_hook(interrupt_training),
        mock.patch("time.monotonic", lambda: read_clock() + SECONDS_PER_UPDATE * len(updates)),
        pytest.raises(TrainingInterrupted),
    ):
        run_stage(workspace, "train", "murals", "pinned")
    (path,) = workspace.glob(".mogao/checkpoints/**/*.pt")
    return path


def read_curves(run_directory):
    rows = csv.DictReader((run_directory / "curves.csv").read_text().splitlines())
    return [{name: float(value) for name, value in row.items() if value} for row in rows]


@pytest.mark.parametrize("name", RESUMED_RUNS)
def test_stored_checkpoint_resumes_to_the_result_of_an_uninterrupted_run(workspace, name):
    params, checkpoint_step, optimizer_count = RESUMED_RUNS[name]
    configure_run(workspace, params)
    run_directory = workspace / "models/murals/pinned"

    def record_sample(directory):
        run_stage(workspace, "train", "murals", "pinned")
        shutil.move(run_directory, directory)
        shutil.move(train_until_checkpoint(workspace, checkpoint_step * optimizer_count), directory / "checkpoint.pt")

    expected_directory = get_sample(f"training/{name}", record_sample)
    # A checkpoint's file name is not pinned, so the stored one replaces one that today's code has written.
    shutil.copyfile(expected_directory / "checkpoint.pt", train_until_checkpoint(workspace, optimizer_count))
    with count_updates() as updates:
        run_stage(workspace, "train", "murals", "pinned")
    assert len(updates) == (params["steps"] - checkpoint_step) * optimizer_count

    directories = run_directory, expected_directory
    actual_weights, expected_weights = (load_file(directory / "weights.safetensors") for directory in directories)
    assert actual_weights.keys() == expected_weights.keys()
    errors = np.concatenate([np.abs(actual_weights[key] - values).ravel() for key, values in expected_weights.items()])
    if name == "loom":  # its repeat search differs between processors; the resumed steps move a mean weight by 3.6e-4
        assert errors.mean() < 1e-4
    else:
        assert errors.max() < 5e-5
    tolerance = 2e-2 if name == "loom" else 1e-4
    expected_curves = [pytest.approx(point, rel=tolerance, abs=1e-4) for point in read_curves(expected_directory)]
    assert read_curves(run_directory) == expected_curves
    assert (run_directory / "pictures.txt").read_text() == (expected_directory / "pictures.txt").read_text()

    actual, expected = (json.loads((directory / "settings.json").read_text()) for directory in directories)
    assert (expected["training"]["kept_step"] < checkpoint_step) == (name == "gan-best")
    assert actual["training"]["seconds"] >= SECONDS_PER_UPDATE * checkpoint_step * optimizer_count
    del expected["training"]["seconds"], expected["training"]["device"]
    expected["training"]["validation_psnr"] = pytest.approx(expected["training"]["validation_psnr"], abs=0.01)
    assert select_keys(actual, expected) == expected


def read_recorded_batches(workspace, split):
    batches = [torch.load(path, weights_only=True) for path in sorted(workspace.glob(f"{split}-*.pt"))]
    return {f"{split}-{key}": quantize_pixels(np.concatenate([batch[key] for batch in batches])) for key in batches[0]}


@pytest.mark.parametrize("track", ["blind", "oracle"])
def test_training_batches_and_validation_samples_are_unchanged(workspace, track):
    params = {"model": "input_recorder.py:Recipe", "track": track, "steps": 5, "batch": 4}  # more than one epoch
    masks = {"irregular": 0.5, "square": 0.2, "cracks": 0.3}
    configure_run(workspace, params | {"masks": masks, "validations": 1, "validation_tiles": 3})
    run_stage(workspace, "train", "murals", "pinned")

    crop_hashes = list(map(hash_pixels, read_recorded_batches(workspace, "target")["target-image"]))
    assert crop_hashes == load_json("training/crops.json", lambda: crop_hashes)
    actual = read_recorded_batches(workspace, "train") | read_recorded_batches(workspace, "validation")
    for key, expected in load_arrays(f"training/inputs-{track}.npz", lambda: actual).items():
        assert_nearly_equal(actual[key], expected, key)
