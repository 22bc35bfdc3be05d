"""Resuming an interrupted run, and recovering the weights of one that diverged."""

import signal
import subprocess
import time

import pytest
from helpers import run_command
from safetensors.torch import load_file
from training.jobs import build_training_command, read_reproducible_files, train_small_run, write_custom_model

from mogao.errors import MogaoError
from mogao.training.checkpoints import CheckpointFile


@pytest.fixture
def checkpoint_every_step(monkeypatch):
    monkeypatch.setattr(CheckpointFile, "is_due", True)


def test_killed_run_resumes_to_identical_weights_and_curves(dataset, tmp_path):
    params = {"model": "lama", "steps": 10, "validations": 2}
    uninterrupted_run, killed_run = tmp_path / "uninterrupted/run", tmp_path / "killed/run"
    run_command(*build_training_command(dataset, uninterrupted_run, **params))

    command = build_training_command(dataset, killed_run, **params)
    with subprocess.Popen(command) as process:
        while not list(tmp_path.glob("killed/checkpoints/[!.]*.pt")):
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(signal.SIGKILL)
    assert not (killed_run / "settings.json").exists()

    assert "Resuming from step" in run_command(*command)
    files = read_reproducible_files(killed_run)
    assert files == read_reproducible_files(uninterrupted_run)
    assert {"live/plots/metrics/penalty.tsv", "live/plots/images/samples.png"} < files.keys()
    assert not (tmp_path / "killed/checkpoints").exists()


@pytest.mark.parametrize("model", ["stma", "edgeconnect", "mat"])
def test_resume_restores_phase_noise_and_ema(dataset, tmp_path, model, monkeypatch, checkpoint_every_step):
    params = {"model": model, "steps": 3, "batch": 1}
    expected = read_reproducible_files(train_small_run(dataset, tmp_path / "uninterrupted", **params))
    write_state = CheckpointFile.write_state

    def write_and_interrupt(checkpoint, state):
        write_state(checkpoint, state)
        raise KeyboardInterrupt

    monkeypatch.setattr(CheckpointFile, "write_state", write_and_interrupt)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            train_small_run(dataset, tmp_path / "interrupted", **params)
    assert read_reproducible_files(train_small_run(dataset, tmp_path / "interrupted", **params)) == expected


def test_divergence_names_loss_and_exports_last_finite_weights(dataset, tmp_path, checkpoint_every_step):
    with pytest.raises(MogaoError, match=r"The unstable loss stopped being finite at step 5\. .* of step 4, are in"):
        train_small_run(dataset, tmp_path / "run", model=write_custom_model(tmp_path, "Diverging"), steps=10)
    assert not (tmp_path / "run/settings.json").exists()
    assert len(list(tmp_path.glob("checkpoints/*.pt"))) == 1

    params = {"model": write_custom_model(tmp_path), "start_from": tmp_path / "checkpoints/last-good"}
    continued_run = train_small_run(dataset, tmp_path / "continued/run", **params)
    assert all(tensor.isfinite().all() for tensor in load_file(continued_run / "weights.safetensors").values())
