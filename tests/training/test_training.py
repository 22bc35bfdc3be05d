"""Training from the shards to a run directory: budgets, seeds, initial weights and invalid params."""

import csv

import numpy as np
import pytest
import torch
from helpers import read_files
from safetensors.torch import load_file
from training.jobs import build_job, read_reproducible_files, train_small_run

from mogao.dataset.shards.tile_dataset import TileDataset
from mogao.errors import MogaoError
from mogao.lines.conditioning import ConditioningBuilder
from mogao.masks.sampling import MaskMixture
from mogao.networks.recipe import TensorBatch
from mogao.params.lines import LineParams
from mogao.params.runs import RunParams
from mogao.runs.inference import load_generator
from mogao.runs.run_directory import read_seen_image_ids, read_settings
from mogao.training.distributed import DistributedContext
from mogao.training.loop import Trainer
from mogao.training.validation import ValidationSet

CPU = torch.device("cpu")
INHERITED_IMAGE_ID = "f" * 64


@pytest.fixture(scope="module")
def parent_run(dataset, tmp_path_factory):
    run_directory = train_small_run(dataset, tmp_path_factory.mktemp("parent") / "run")
    (run_directory / "pictures.txt").write_text(f"{INHERITED_IMAGE_ID}\n")
    return run_directory


def test_loss_decreases_and_best_weights_of_last_phase_are_kept(dataset, tmp_path):
    run_directory = train_small_run(dataset, tmp_path / "run", steps=100, validations=5, learning_rate=0.003)
    points = list(csv.DictReader((run_directory / "curves.csv").read_text().splitlines()))
    losses = [float(point["ms_ssim"]) for point in points]
    assert len(points) == 100
    assert np.mean(losses[-15:]) < 0.85 * np.mean(losses[:5])

    psnr_by_step = {int(point["step"]): float(point["validation_psnr"]) for point in points if point["validation_psnr"]}
    kept_step = read_settings(run_directory).training.kept_step
    assert list(psnr_by_step) == [20, 40, 60, 80, 100]
    assert kept_step == max((60, 80, 100), key=psnr_by_step.get)

    shards = dataset / "shards/murals"
    builder = ConditioningBuilder.from_run(RunParams(model="stma"), LineParams())
    validation = ValidationSet(TileDataset(shards, "validation"), MaskMixture({"irregular": 1}, {}), builder, 1)
    result = validation.evaluate_generator(load_generator(run_directory, "stma", 0.125, "cpu", ""))
    assert result.psnr == pytest.approx(psnr_by_step[kept_step], abs=0.01)
    assert read_seen_image_ids(run_directory) == {tile["picture_id"] for tile in TileDataset(shards, "train").records}


def test_seed_determines_weights_even_with_batch_larger_than_dataset(dataset, tmp_path):
    first, repeated, reseeded = (
        read_reproducible_files(train_small_run(dataset, tmp_path / name, seed=seed, batch=12, steps=2))
        for name, seed in (("first", 0), ("repeated", 0), ("reseeded", 1))
    )
    assert first == repeated
    assert first["weights.safetensors"] != reseeded["weights.safetensors"]


def test_time_budget_reaches_last_phase_and_stops(dataset, tmp_path):
    run_directory = train_small_run(dataset, tmp_path / "run", minutes=0.02, steps=10**9, keep="last")
    training = read_settings(run_directory).training
    assert training.seconds >= 1.2
    assert training.kept_step == training.steps > 1
    assert "histogram" in (run_directory / "curves.csv").read_text()  # a loss of the last phase


def test_start_from_loads_weights_and_image_ids_and_skips_early_phases(dataset, tmp_path, parent_run):
    child_run = train_small_run(dataset, tmp_path / "run", start_from=parent_run, steps=1, learning_rate=1e-9, seed=5)
    actual, expected = (load_file(run / "weights.safetensors")["fine.to_rgb.weight"] for run in (child_run, parent_run))
    torch.testing.assert_close(actual, expected)
    assert read_seen_image_ids(child_run) > {INHERITED_IMAGE_ID}
    assert "histogram" in (child_run / "curves.csv").read_text()


def test_start_from_with_zero_steps_copies_run(dataset, tmp_path, parent_run):
    copied_run = train_small_run(dataset, tmp_path / "run", start_from=parent_run, steps=0)
    assert read_files(copied_run) == read_files(parent_run)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"width": 0.25}, "`width: 0.125`"),
        ({"model": "lama"}, "does not hold weights of this model"),
        ({"steps": 0, "track": "oracle"}, "`track: blind`"),
        ({"steps": 0, "extractor": "ink"}, "`extractor: strokes`"),
    ],
)
def test_start_from_rejects_incompatible_run(dataset, tmp_path, parent_run, params, message):
    with pytest.raises(MogaoError, match=message):
        train_small_run(dataset, tmp_path / "run", start_from=parent_run, **params)


def test_loader_workers_give_same_batches_as_main_process(dataset, tmp_path):
    trainer = Trainer(build_job(dataset, tmp_path / "run", model="edgeconnect"), DistributedContext(CPU))
    trainer.history.step = 3
    expected = TensorBatch.from_arrays(*next(iter(trainer.create_loader())), CPU)
    trainer.context = DistributedContext(torch.device("meta"))  # any device but the CPU gets worker processes
    actual = TensorBatch.from_arrays(*next(iter(trainer.create_loader())), CPU)
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"device": "cuda:99"}, r"train\.device"),
        ({"model": "mat", "batch": 1, "losses": {"adversarial": 0}}, "No loss of mat is active"),
    ],
)
def test_untrainable_run_raises_user_error(dataset, tmp_path, params, message):
    with pytest.raises(MogaoError, match=message):
        train_small_run(dataset, tmp_path / "run", **params)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"model": "context-encoder", "batch": 1}, "a batch of at least 2"),
        ({"batch": 3, "processes": 2}, "divisible by processes=2"),
        ({"model": "lama", "track": "oracle"}, "must be blind"),
        ({"steps": 0}, "unless start_from"),
    ],
)
def test_invalid_run_params_are_rejected(params, message):
    with pytest.raises(ValueError, match=message):
        RunParams(**({"model": "stma"} | params))
