"""Choosing the device that torch runs on."""

import platform
import re
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

import joblib

from mogao.errors import MogaoError
from mogao.execution.memory import configure_allocator

if TYPE_CHECKING:
    import torch

MAX_FEATURE_MAP_MEGABYTES = 256
CPU_INFO_FILE = Path("/proc/cpuinfo")


def is_gpu_possible(device_name: str) -> bool:
    """Return whether `device_name` may resolve to a GPU, without importing torch, which takes seconds."""
    if device_name == "auto":
        return bool(shutil.which("nvidia-smi"))
    return device_name.startswith("cuda")


def choose_device(device_name: str, setting: str) -> torch.device:
    """Return the device, or raise `MogaoError` that names `setting` if this machine does not have it."""
    import torch

    configure_allocator(MAX_FEATURE_MAP_MEGABYTES)
    if device_name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    device = torch.device(device_name)
    device_counts = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if (device.index or 0) >= device_counts[device.type]:
        raise MogaoError(f"This machine has no device {device_name}. Set {setting} to auto or cpu.")
    return device


def describe_device(device: torch.device | None = None) -> str:
    """Return the hardware name of `device`, or of the CPU with its core count."""
    if device is not None and device.type != "cpu":
        import torch

        return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    cpu_info = CPU_INFO_FILE.read_text() if CPU_INFO_FILE.exists() else ""
    model_name = re.search(r"model name\s*: (.+)", cpu_info)
    return f"{model_name[1] if model_name else platform.machine()}, cores: {joblib.cpu_count()}"
