"""Data-parallel training in two CPU processes."""

import os
import socket
import subprocess

import torch
from helpers import run_command
from safetensors.torch import load_file
from training.jobs import build_training_command, train_small_run, write_custom_model

from mogao.runs.run_directory import read_settings


def test_two_processes_give_same_weights_as_one(dataset, tmp_path):
    """The model has no batch norm, so the mean gradient of two half batches equals that of the whole batch."""
    params = {"model": write_custom_model(tmp_path), "batch": 4, "steps": 6}
    single_run = train_small_run(dataset, tmp_path / "single", **params)
    parallel_run = tmp_path / "parallel/run"
    assert "in 2 processes" in run_command(*build_training_command(dataset, parallel_run, processes=2, **params))
    actual, expected = (load_file(run / "weights.safetensors") for run in (parallel_run, single_run))
    torch.testing.assert_close(actual, expected)


def test_two_nodes_finish_gan_with_time_budget_together(dataset, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        free_port = server.getsockname()[1]
    environment = os.environ | {  # as torchrun sets it on each node
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(free_port),
        "GLOO_SOCKET_IFNAME": "lo",
        "WORLD_SIZE": "2",
        "LOCAL_RANK": "0",
    }
    command = build_training_command(dataset, tmp_path / "run", minutes=0.03)
    nodes = [subprocess.Popen(command, env=environment | {"RANK": str(rank)}) for rank in range(2)]
    assert [node.wait(120) for node in nodes] == [0, 0]
    assert read_settings(tmp_path / "run").training.processes == 2
