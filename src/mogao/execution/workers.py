"""The number of worker processes, and their initialization."""

import os
import threading
import time

import joblib

from mogao.errors import MogaoError
from mogao.execution.memory import configure_allocator

THREAD_COUNT_VARIABLES = ("OMP_NUM_THREADS", "OPENCV_FOR_THREADS_NUM", "VIPS_CONCURRENCY", "MOGAO_WORKERS")
PARENT_POLL_INTERVAL = 0.5  # seconds


def get_worker_count() -> int:
    """Return MOGAO_WORKERS, or the number of cores."""
    value = os.environ.get("MOGAO_WORKERS") or str(joblib.cpu_count())
    if not value.isdecimal() or int(value) < 1:
        raise MogaoError(f"MOGAO_WORKERS is {value!r}, but must be an integer of at least 1.")
    return int(value)


def initialize_worker() -> None:
    """Limit this worker to one core, and make it exit with its parent, even if the parent is killed."""
    os.environ.update(dict.fromkeys(THREAD_COUNT_VARIABLES, "1"))
    configure_allocator()
    threading.Thread(target=_watch_parent, args=[os.getppid()], daemon=True).start()


def _watch_parent(parent_id: int) -> None:
    while os.getppid() == parent_id:
        time.sleep(PARENT_POLL_INTERVAL)
    os._exit(1)
