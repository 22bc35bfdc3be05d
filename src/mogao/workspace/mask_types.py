"""Resolving the TYPE argument of `mogao masks`."""

from pathlib import Path

from mogao.errors import MogaoError
from mogao.params.base import read_params, validate_params
from mogao.params.masks import MaskParams
from mogao.registry import MASK_TYPES
from mogao.storage.directories import list_files
from mogao.workspace.paths import find_enclosing_workspace


def resolve_mask_type(name: str, **overrides: object) -> MaskParams:
    """Look `name` up as an entry of the enclosing workspace, an installed type or FILE.py:FUNCTION, then a path."""
    entry = _read_workspace_entry(name)
    if entry is None:
        entry = _build_entry(name)
    if overrides.get("holes") and not entry.get("folder"):
        raise MogaoError(f"--holes applies only to a directory of mask images, which {name} is not.")
    return validate_params(MaskParams, entry | {key: value for key, value in overrides.items() if value is not None})


def _build_entry(name: str) -> dict[str, object]:
    path = Path(name)
    if name in MASK_TYPES.list_names() or not path.exists():
        MASK_TYPES.get_file(name)  # raises an error that lists the types
        return {"function": name}
    files = list_files(path) if path.is_dir() else [path]
    has_annotations = any(file.suffix.lower() == ".json" for file in files)
    return {"annotations" if has_annotations else "folder": path}


def _read_workspace_entry(name: str) -> dict[str, object] | None:
    paths = find_enclosing_workspace()
    if paths is None:
        return None
    entries = read_params(dict[str, object], "masks", workspace=paths.root)
    if name not in entries:
        return None
    values = entries[name]
    entry = dict(values) if isinstance(values, dict) else {}
    for key, value in entry.items():
        is_script = key == "function" and MASK_TYPES.is_script(str(value))
        if is_script or key in {"folder", "annotations"}:  # the working directory may be below the workspace's root
            entry[key] = str(paths.root / Path(str(value)).expanduser())
    return entry
