"""The file from which an interrupted run resumes."""

import pickle
import time
from pathlib import Path
from typing import Any

import torch

from mogao.errors import MogaoError
from mogao.storage.files import remove_stale_temp_files, write_atomically
from mogao.storage.records import check_version

FORMAT_VERSION = 1
MIN_INTERVAL_SECONDS = 5  # between two checkpoints
MAX_WRITE_TIME_FRACTION = 0.02  # of the training time; slower writes lengthen the interval


class CheckpointFile:
    """Reads and writes one checkpoint, and schedules the next write."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._next_write_time = time.monotonic() + MIN_INTERVAL_SECONDS

    @property
    def is_due(self) -> bool:
        """Whether the interval since the last write has passed."""
        return time.monotonic() >= self._next_write_time

    def write_state(self, state: dict[str, Any]) -> None:
        """Replace the checkpoint atomically. `state` may hold only tensors and plain Python values."""
        start_time = time.monotonic()
        remove_stale_temp_files(self.path.parent)
        with write_atomically(self.path) as temp_path, temp_path.open("wb") as file:
            torch.save({"version": FORMAT_VERSION} | state, file)
        end_time = time.monotonic()
        interval = max(MIN_INTERVAL_SECONDS, (end_time - start_time) / MAX_WRITE_TIME_FRACTION)
        self._next_write_time = end_time + interval

    def read_state(self) -> dict[str, Any] | None:
        """Return the stored state with its tensors on the CPU, or None if there is no checkpoint."""
        if not self.path.exists():
            return None
        try:
            state = torch.load(self.path, "cpu", weights_only=True)  # never executes code from the file
        except RuntimeError, EOFError, OSError, pickle.UnpicklingError:
            raise MogaoError(f"The checkpoint {self.path} is damaged. Delete it to train from the start.") from None
        check_version(self.path, state["version"], FORMAT_VERSION)
        return state
