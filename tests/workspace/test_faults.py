"""Kills, full disks, Ctrl-C and concurrent runs. MOGAO_KILLS=50 makes the first test kill 50 times, in every stage."""

import os
import random
import resource
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from functools import partial
from itertools import pairwise

import psutil
import pytest
from helpers import (
    ACTIVATED_ENVIRONMENT,
    MOGAO_EXECUTABLE,
    edit_params,
    get_mural,
    read_files,
    run_command,
    run_mogao,
    save_image,
)

from mogao.storage.files import TEMP_PREFIX

KILL_COUNT = int(os.environ.get("MOGAO_KILLS", 0))
IS_THOROUGH = KILL_COUNT > 0
TARGETS = [] if IS_THOROUGH else ["shards"]
DEFAULT_KILLED_STAGES = {"crawl@murals", "shards@murals"}
DEMO_SOURCE = ", {kind: demo, style: silk, count: 2}" if IS_THOROUGH else ""  # so that a spider is killed too
SETTINGS = (
    f"collections={{murals: [{{kind: folder, path: ../scans}}{DEMO_SOURCE}]}}",
    "masks={irregular: {per_bin: 60}}",
    "runs={loom: {}}",
    "train={steps: 150, crop: 64, width: 0.125, validations: 3, validation_tiles: 1}",
    "evaluate.samples_per_bin=2",
)
CURATION_FILES = {
    "curation/decisions.txt": "reject 0123456789abcdef\n",
    "curation/votes/0123456789.jsonl": '{"format": "mogao-votes", "version": 1}\n',
}
BLOCKING_MASK_SCRIPT = """
import multiprocessing, pathlib, time
from mogao.masks.types import square
BINS = [3]
def draw(rng):
    if multiprocessing.parent_process():  # in a worker
        pathlib.Path("started").touch()
        time.sleep(600)
    time.sleep(0.01)
    return square.draw(rng, True)
"""
FILES_WITH_TIMINGS = ("summary.json", "scores.parquet", "settings.json", "curves.csv")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    directory = tmp_path_factory.mktemp("faults")
    for seed in range(8):
        save_image(directory / f"scans/{seed}.png", get_mural(seed))
    run_mogao("init", "template", *(f"--set={setting}" for setting in SETTINGS), cwd=directory)
    for name, text in CURATION_FILES.items():
        (directory / "template" / name).parent.mkdir(exist_ok=True)
        (directory / "template" / name).write_text(text)
    return directory


def copy_workspace(root, name):
    return shutil.copytree(root / "template", root / name)


@contextmanager
def start_run(workspace, *arguments):
    """Yield `mogao run` in a new process group, and an iterator of its stages' names as they start."""
    with subprocess.Popen(
        [MOGAO_EXECUTABLE, "run", *arguments],
        cwd=workspace,
        env=os.environ | {"PYTHONUNBUFFERED": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL),  # a background job ignores SIGINT
    ) as process:
        try:
            yield process, (line.split("'")[1] for line in process.stdout if line.startswith("Running stage"))
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def has_timings(name):
    return name.startswith(("data/evaluate", "models")) and name.endswith(FILES_WITH_TIMINGS)


def read_outputs(workspace):
    assert list(workspace.rglob(f"{TEMP_PREFIX}*")) == []
    files = {}
    for pattern in ("data/**/*", "models/*/*/*", "curation/**/*", "reports/scores.csv"):
        files |= read_files(workspace, pattern)
    return {name: content for name, content in files.items() if not has_timings(name)}


@pytest.fixture(scope="module")
def reference_run(root):
    """The outputs of an uninterrupted run, and each stage's duration in seconds."""
    workspace = copy_workspace(root, "reference")
    with start_run(workspace, *TARGETS) as (process, stages):
        start_times = {stage: time.monotonic() for stage in stages}
        assert process.wait() == 0
    durations = [end - start for start, end in pairwise([*start_times.values(), time.monotonic()])]
    return read_outputs(workspace), dict(zip(start_times, durations, strict=True))


def kill_stages(workspace, stages_to_kill, durations, rng):
    """Kill the run once in each of `stages_to_kill`, at a random time. Return the number of kills."""
    remaining_stages, kill_count = set(stages_to_kill), 0
    while remaining_stages:
        with start_run(workspace, *TARGETS) as (process, stages):
            stage = next((stage for stage in stages if stage in remaining_stages), None)
            if stage is None:  # the last kill came after the following stage had ended
                assert process.wait() == 0
                break
            time.sleep(rng.uniform(0.2, 1) * durations[stage])
            remaining_stages.remove(stage)
            kill_count += process.poll() is None
    return kill_count


def test_run_after_kills_gives_identical_outputs(root, reference_run):
    expected, durations = reference_run
    rng, kill_count, attempt_count = random.Random(0), 0, 0
    while kill_count < max(KILL_COUNT, 1):
        attempt_count += 1
        workspace = copy_workspace(root, f"killed {attempt_count}")
        kill_count += kill_stages(workspace, durations if IS_THOROUGH else DEFAULT_KILLED_STAGES, durations, rng)
        run_mogao("run", *TARGETS, cwd=workspace)
        assert read_outputs(workspace) == expected
    assert {name: expected[name].decode() for name in CURATION_FILES} == CURATION_FILES


def test_failed_write_is_reported_and_the_next_run_recovers(root, reference_run):
    """A limit on the file size stands in for a full disk."""
    expected, _durations = reference_run
    workspace = copy_workspace(root, "full")
    for kilobytes in (20, 100, 400, 2000, 4000) if IS_THOROUGH else (400, 4000):
        limit_file_size = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (kilobytes * 1000,) * 2)
        assert "Error: " in run_mogao("run", *TARGETS, cwd=workspace, fails=True, preexec_fn=limit_file_size)
    run_mogao("run", *TARGETS, cwd=workspace)
    assert read_outputs(workspace) == expected


def test_concurrent_runs_wait_or_fail_and_ctrl_c_leaves_no_process(root):
    workspace = copy_workspace(root, "busy")
    (workspace / "slow.py").write_text(BLOCKING_MASK_SCRIPT)
    edit_params(workspace, lambda params: params["masks"]["irregular"].update(function="slow.py:draw", per_bin=1000))
    with start_run(workspace, "masks", "--workers", "2") as (process, stages):
        assert "masks@irregular" in stages
        while not (workspace / "started").exists():
            assert process.poll() is None
            time.sleep(0.1)
        assert "is busy" in run_command("dvc", "repro", cwd=workspace, env=ACTIVATED_ENVIRONMENT, fails=True)
        assert "Another run is using" in run_mogao("status", cwd=workspace, fails=True)
        with start_run(workspace) as (second_process, _):
            assert "Waiting for it to end" in second_process.stdout.readline()

        children = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=15)[0]
        assert process.returncode == 130
        _exited, still_running = psutil.wait_procs(children, 3)
    assert len(children) >= 4
    assert [child for child in still_running if child.status() != psutil.STATUS_ZOMBIE] == []
    assert list((workspace / "data").glob("masks/*")) == []
