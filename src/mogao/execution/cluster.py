"""The parallel map on a Dask cluster, whose machines mount the workspace at the same path."""

import atexit
import logging
import multiprocessing
import os
import pickle
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from joblib.externals.loky import ProcessPoolExecutor

from mogao.errors import MogaoError
from mogao.execution.workers import initialize_worker
from mogao.storage.code_hashing import hash_package_files

TARGET_TASK_SECONDS = 0.5  # of work in one task; the scheduler's overhead is a few ms a task
PENDING_TASKS_PER_THREAD = 3  # finished results wait in the cluster's memory
CONNECT_TIMEOUT = 10  # seconds
PROCESS_IDLE_TIMEOUT = 20  # seconds
FIRST_WORKER_TIMEOUT = 300  # seconds; a batch queue may be slow to start a worker
MAX_PROCESS_POOLS = 8  # on one Dask worker, one for each client
MIN_MEASURED_SECONDS = 1e-6  # avoids a division by zero

CLIENT_ID = uuid.uuid4().hex  # identifies this process to the workers


class RemoteTask(NamedTuple):
    """What a worker needs, besides the items."""

    client_id: str
    workspace: Path
    code_hash: str
    function: bytes  # pickled, like the items, so that only a process inside the workspace unpickles it


def map_on_cluster(scheduler_url: str, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
    """Yield `function(item)` in the order of `items`. Dask reassigns the tasks of a worker that dies."""
    client = _connect_client(scheduler_url)
    from distributed import KilledWorker
    from distributed.client import FutureCancelledError

    task = RemoteTask(CLIENT_ID, Path.cwd(), hash_package_files(), pickle.dumps(function))
    futures: deque[Any] = deque()
    submitted_count = 0
    batch_size = 1
    try:
        while futures or submitted_count < len(items):
            thread_count = _count_threads(client, scheduler_url)
            while submitted_count < len(items) and len(futures) < PENDING_TASKS_PER_THREAD * thread_count:
                even_batch_size = 1 + (len(items) - submitted_count) // thread_count  # keeps all busy to the end
                batch = list(items[submitted_count : submitted_count + min(batch_size, even_batch_size)])
                futures.append(client.submit(_forward_task, task, pickle.dumps(batch), pure=False))
                submitted_count += len(batch)
            try:
                seconds, results = pickle.loads(futures[0].result(timeout=CONNECT_TIMEOUT))
            except TimeoutError:
                continue  # checks whether any worker is left
            futures.popleft()
            target_batch_size = int(TARGET_TASK_SECONDS * len(results) / (seconds + MIN_MEASURED_SECONDS))
            batch_size = max(1, min(2 * batch_size, target_batch_size))
            yield from results
    except KilledWorker:
        raise MogaoError(f"Workers of the cluster at {scheduler_url} keep dying on one task. See their logs.") from None
    except FutureCancelledError:
        raise MogaoError(f"Lost the cluster at {scheduler_url}. Run again; finished stages are kept.") from None


@cache
def _connect_client(scheduler_url: str) -> Any:
    """Return the task runner's Dask client. Prefect tasks would need a Prefect server that is not on loopback."""
    try:
        from prefect_dask.task_runners import DaskTaskRunner
    except ImportError:
        raise MogaoError("A cluster needs mogao's extra `cluster` on every machine. See docs/clusters.md.") from None

    runner = DaskTaskRunner(address=scheduler_url, client_kwargs={"timeout": CONNECT_TIMEOUT})
    for logger in (runner.logger, logging.getLogger("distributed")):  # a failure is reported once, below
        logger.setLevel(logging.CRITICAL)
    stack = ExitStack()
    atexit.register(stack.close)
    try:
        return stack.enter_context(runner).client
    except OSError, ValueError:
        raise MogaoError(f"No Dask scheduler answers at {scheduler_url}. Check --cluster or MOGAO_CLUSTER.") from None


def _count_threads(client: Any, scheduler_url: str) -> int:
    try:
        client.wait_for_workers(1, FIRST_WORKER_TIMEOUT)
        return max(1, sum(client.nthreads().values()))
    except OSError:  # includes a timeout
        raise MogaoError(f"The cluster at {scheduler_url} is unreachable, or has no workers.") from None


def _forward_task(task: RemoteTask, batch: bytes) -> bytes:
    """Run on a Dask worker. It may live for weeks, so the work goes to new processes, which hold no outdated state."""
    from distributed import get_worker

    pool = _get_process_pool(task.client_id, get_worker().state.nthreads)
    return pool.submit(_run_task, task, batch).result()


@lru_cache(maxsize=MAX_PROCESS_POOLS)
def _get_process_pool(_client_id: str, process_count: int) -> Any:
    multiprocessing.current_process().daemon = False  # Dask's nanny sets it, which forbids child processes
    return ProcessPoolExecutor(process_count, timeout=PROCESS_IDLE_TIMEOUT, initializer=initialize_worker)


def _run_task(task: RemoteTask, batch: bytes) -> bytes:
    """Return the pickled (seconds, results) of one batch."""
    if task.code_hash != hash_package_files():
        raise MogaoError("A machine of the cluster has another version of mogao. Install the same one everywhere.")
    if not task.workspace.is_dir():
        raise MogaoError(f"A machine of the cluster has no directory {task.workspace}. All must mount the workspace.")
    os.chdir(task.workspace)
    function = _load_function(task.function)
    start_time = time.perf_counter()
    results = list(map(function, pickle.loads(batch)))
    return pickle.dumps((time.perf_counter() - start_time, results))


@lru_cache(maxsize=1)  # so that a network is loaded once
def _load_function(pickled_function: bytes) -> Callable[[Any], Any]:
    return pickle.loads(pickled_function)
