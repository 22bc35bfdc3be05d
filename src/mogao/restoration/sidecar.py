"""The JSON file beside each restored scan, which records its inputs, its model and the pixels that were filled."""

import importlib.metadata
from pathlib import Path

import numpy as np

from mogao.arrays import Mask
from mogao.masks.bins import compute_mask_ratio
from mogao.restoration.tasks import RestoreTask, get_sidecar_path
from mogao.runs.restorer import Restorer
from mogao.runs.run_directory import WEIGHTS_FILE
from mogao.storage.directories import get_relative_name
from mogao.storage.files import write_json
from mogao.storage.hashing import hash_file

SIDECAR_FORMAT = "mogao-restoration"
SIDECAR_VERSION = 1

type Section = dict[str, object]


def describe_file(path: Path) -> Section:
    """Return the file's name, without its directory, and its SHA-256."""
    return {"name": get_relative_name(path, path.parent), "sha256": hash_file(path)}


def describe_mask(path: Path, mask: Mask, grow: int) -> Section:
    """Return the mask's section. `mask` was read from `path` and dilated by `grow` px."""
    height, width = mask.shape
    return describe_file(path) | {
        "grow": grow,
        "share": round(compute_mask_ratio(mask), 6),
        "used": {"height": height, "width": width, "runs": _encode_run_lengths(mask)},
    }


def write_sidecar(task: RestoreTask, restorer: Restorer, original: Section, mask: Section) -> None:
    """Write the sidecar of a task whose output exists. `original` and `mask` come from the functions above."""
    sidecar = {
        "format": SIDECAR_FORMAT,
        "version": SIDECAR_VERSION,
        "mogao": importlib.metadata.version("mogao"),
        "model": _describe_model(restorer),
        "original": original,
        "result": describe_file(task.output_path),
        "lines": describe_file(task.lines_path) if task.lines_path else None,
        "mask": mask,
    }
    write_json(get_sidecar_path(task.output_path), sidecar)


def _describe_model(restorer: Restorer) -> Section:
    weights_hash = None
    if restorer.run_directory and restorer.is_network:
        weights_hash = hash_file(restorer.run_directory / WEIGHTS_FILE)
    return restorer.settings.model_dump(mode="json", exclude={"version", "outside"}) | {"sha256": weights_hash}


def _encode_run_lengths(mask: Mask) -> str:
    """Return the lengths of the runs in row-major order: alternately known and filled, starting with known."""
    pixels = mask.ravel()
    boundaries = np.flatnonzero(pixels[1:] != pixels[:-1]) + 1
    run_lengths = np.diff(boundaries, prepend=0, append=pixels.size).tolist()
    if pixels[0]:
        run_lengths.insert(0, 0)
    return " ".join(map(str, run_lengths))
