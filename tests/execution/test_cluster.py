"""A real Dask scheduler and two workers, on loopback."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest
from distributed import Client, LocalCluster
from helpers import SAMPLES, build_dataset, edit_params, read_dvc_lock, read_files, run_mogao

from mogao.errors import MogaoError
from mogao.evaluation.methods import RestorerMethod, evaluate_method
from mogao.evaluation.samples import SampleSet
from mogao.evaluation.scorer import Scorer
from mogao.execution.parallel import parallel_map
from mogao.images.reader import ImageReader
from mogao.params.results import ScoringParams
from mogao.runs.restorer import Restorer
from mogao.storage.tables import read_rows

# If the file kill-requested exists, the first child process that draws a mask kills its parent, the Dask worker.
WORKER_KILLING_SCRIPT = """
import multiprocessing, os, pathlib, numpy as np
def bars(rng):
    if multiprocessing.parent_process() and pathlib.Path("kill-requested").exists():
        pathlib.Path("kill-requested").rename("killed")
        os.kill(os.getppid(), 9)
    return np.tile(np.arange(256) % 64 < rng.integers(7, 12), (256, 1))
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ExitStack() as stack:
        scheduler = stack.enter_context(LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0"))
        arguments = [sys.executable, "-m", "dask", "worker", scheduler.scheduler_address, "--host", "127.0.0.1"]
        arguments += ["--nthreads", "1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        for _ in range(2):
            worker = subprocess.Popen(
                arguments, cwd=tmp_path_factory.mktemp("elsewhere"), stderr=subprocess.DEVNULL, start_new_session=True
            )
            stack.enter_context(worker)
            stack.callback(os.killpg, worker.pid, signal.SIGKILL)
        client = stack.enter_context(Client(scheduler, set_as_default=False))
        client.wait_for_workers(2, 120)
        yield client


def test_cluster_that_loses_a_worker_writes_identical_outputs_and_lock(cluster, tmp_path):
    local, remote = tmp_path / "local", tmp_path / "远 方"
    run_mogao("init", local)
    (local / "bars.py").write_text(WORKER_KILLING_SCRIPT)
    edit_params(local, lambda params: params.update(masks={"bars": {"function": "bars.py:bars", "per_bin": 200}}))
    shutil.copytree(local, remote)
    (remote / "kill-requested").touch()
    initial_workers = set(cluster.nthreads())

    run_mogao("run", "masks", cwd=local)
    run_mogao("run", "masks", "--cluster", cluster.scheduler.address, cwd=remote)

    assert (remote / "killed").exists()
    assert len(initial_workers - set(cluster.nthreads())) == 1
    assert read_files(remote / "data") == read_files(local / "data")
    assert read_dvc_lock(remote) == read_dvc_lock(local)


def test_cluster_gives_identical_dataset_and_network_scores(cluster, dataset, tmp_path, monkeypatch):
    def compute_scores(output_directory):
        restorer = Restorer.from_name(SAMPLES / "run", "cpu")
        method = RestorerMethod(restorer, restorer.conditioning_builder)
        samples = SampleSet(dataset / "shards/murals", SAMPLES / "masks.parquet", 4)
        evaluate_method(method, samples, Scorer(["psnr", "hole_psnr"], ScoringParams()), 1, output_directory)
        return [row | {"seconds": 0} for row in read_rows(output_directory / "scores.parquet")]

    expected = compute_scores(tmp_path / "local")
    monkeypatch.setenv("MOGAO_CLUSTER", cluster.scheduler.address)
    monkeypatch.delattr(ImageReader, "__init__")  # so that this process cannot do the work
    monkeypatch.delattr(Scorer, "__call__")

    assert compute_scores(tmp_path / "remote") == expected
    remote_dataset = build_dataset(tmp_path, murals=dataset.parent / "murals")
    for stage in ("catalog", "dedupe", "split", "lines", "shards"):
        assert read_files(remote_dataset / stage) == read_files(dataset / stage) != {}


def test_invalid_scheduler_url_is_named(monkeypatch):
    monkeypatch.setenv("MOGAO_CLUSTER", "htp://127.0.0.1")
    with pytest.raises(MogaoError, match="No Dask scheduler answers at htp:"):
        list(parallel_map(abs, [1], "", allow_remote=True))
