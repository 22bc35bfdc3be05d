"""Matching each scan with its mask and its drawing, and choosing its output path."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from mogao.errors import MogaoError
from mogao.execution.console import format_list
from mogao.images.editable_image import choose_lossless_suffix
from mogao.images.formats import is_image_file
from mogao.images.listing import list_images
from mogao.restoration.damage import is_annotation_file
from mogao.storage.directories import get_relative_name, list_files
from mogao.storage.hashing import hash_file
from mogao.storage.name_matching import find_stem_matches


class RestoreTask(NamedTuple):
    """The files of one scan."""

    image_path: Path
    mask_path: Path  # equal to `image_path` if the transparent part is the damage
    lines_path: Path | None
    output_path: Path


class _Companions(NamedTuple):
    """The masks or the drawings of a list of scans."""

    paths: dict[Path, Path | None]  # by scan; None if the option was not given, and absent if nothing matched
    problems: list[str]


def plan_tasks(
    input_path: Path, mask_path: Path | None, lines_path: Path | None, output_path: Path
) -> tuple[list[RestoreTask], list[str]]:
    """Return a task for each scan that has its files, and a message for each unmatched file.

    Each argument is a file or a directory. Raise `MogaoError` if there is no task, or if a task would overwrite an
    input, another task's result, or a file that mogao did not write.
    """
    image_paths = _list_scans(input_path, [path for path in (mask_path, lines_path, output_path) if path])
    if input_path.is_dir() and output_path.is_file():
        raise MogaoError(f"--out: {output_path} is a file, but must be a directory because {input_path} is one.")
    masks = _match_companions(image_paths, input_path, mask_path, "mask", _is_mask_file)
    drawings = _match_companions(image_paths, input_path, lines_path, "drawing", is_image_file)
    problems = masks.problems + drawings.problems

    tasks = []
    for image_path in image_paths:
        if image_path in masks.paths and image_path in drawings.paths:
            result_path = _choose_result_path(image_path, input_path, output_path)
            task_mask_path = masks.paths[image_path] or image_path
            tasks.append(RestoreTask(image_path, task_mask_path, drawings.paths[image_path], result_path))
    if not tasks:
        raise MogaoError(f"Nothing was restored:{format_list(problems)}")
    _check_output_paths(tasks, image_paths)
    return tasks, problems


def get_sidecar_path(result_path: Path) -> Path:
    """Return the path of the JSON file that describes a restored image."""
    return result_path.with_name(f"{result_path.name}.json")


def get_overlay_path(result_path: Path) -> Path:
    """Return the path of a restored image's confidence overlay."""
    return result_path.with_name(f"{result_path.stem}.overlay.png")


def _list_scans(input_path: Path, other_paths: list[Path]) -> list[Path]:
    """Return the images to restore. Masks, drawings and results may lie inside the input directory, and are skipped."""
    if not input_path.is_dir():
        return [input_path]
    excluded_paths = [path.resolve() for path in other_paths if not input_path.resolve().is_relative_to(path.resolve())]
    scans = [path for path in list_images(input_path) if not any(map(path.resolve().is_relative_to, excluded_paths))]
    if not scans:
        raise MogaoError(f"{input_path} holds no images.")
    return scans


def _get_relative_path(image_path: Path, input_path: Path) -> Path:
    return image_path.relative_to(input_path if input_path.is_dir() else input_path.parent)


def _is_mask_file(path: Path) -> bool:
    return is_image_file(path) or is_annotation_file(path)


def _match_companions(
    image_paths: Sequence[Path], input_path: Path, source: Path | None, noun: str, is_candidate: Callable[[Path], bool]
) -> _Companions:
    """Find each scan's file in `source`, which is one file for all, or a directory. `noun` is used in messages."""
    if source is None or not source.is_dir():
        return _Companions(dict.fromkeys(image_paths, source), [])
    resolved_image_paths = {path.resolve() for path in image_paths}
    candidates = [
        path for path in list_files(source) if path.resolve() not in resolved_image_paths and is_candidate(path)
    ]
    stems = {
        path: get_relative_name(_get_relative_path(path, input_path).with_suffix(""), Path()) for path in image_paths
    }
    matches = find_stem_matches(list(stems.values()), candidates, source)

    companions = _Companions({}, [])
    for image_path, stem in stems.items():
        if stem in matches.files:
            companions.paths[image_path] = matches.files[stem]
        elif stem in matches.ambiguous:
            companions.problems.append(f"{image_path} has no unique {noun}: {', '.join(matches.ambiguous[stem])}")
        else:
            companions.problems.append(f"{image_path} has no {noun} in {source}")
    if input_path.is_dir():
        matched_paths = set(matches.files.values())
        companions.problems.extend(
            f"{path} is the {noun} of no image" for path in candidates if path not in matched_paths
        )
    return companions


def _choose_result_path(image_path: Path, input_path: Path, output_path: Path) -> Path:
    is_output_directory = input_path.is_dir() or output_path.is_dir() or not output_path.suffix
    if not is_output_directory:
        return output_path
    return output_path / _get_relative_path(image_path, input_path).with_suffix(choose_lossless_suffix(image_path))


def _check_output_paths(tasks: Sequence[RestoreTask], image_paths: Sequence[Path]) -> None:
    input_paths = [*image_paths, *(task.mask_path for task in tasks)]
    input_paths += [task.lines_path for task in tasks if task.lines_path]
    input_ids = {_get_file_id(path) for path in input_paths}
    images_by_result: dict[object, Path] = {}
    for task in tasks:
        result_path = task.output_path
        for path in (result_path, get_sidecar_path(result_path), get_overlay_path(result_path)):
            if _get_file_id(path) in input_ids:
                raise MogaoError(f"--out would overwrite {path}, which is an input. Choose another path.")
        first_image = images_by_result.setdefault(_get_file_id(result_path), task.image_path)
        if first_image != task.image_path:
            raise MogaoError(f"{first_image} and {task.image_path} would both become {result_path}. Rename one.")
        if result_path.exists() and not _is_unmodified_result(result_path):
            raise MogaoError(
                f"--out would overwrite {result_path}, which is not an unmodified result of mogao. Choose another path."
            )


def _get_file_id(path: Path) -> object:
    """Return a key that is equal for two names of one file, including links and names that differ only in case."""
    if not path.exists():
        return str(path.resolve()).casefold()
    status = path.stat()
    return status.st_dev, status.st_ino


def _is_unmodified_result(path: Path) -> bool:
    """Return whether the file still has the hash that its sidecar recorded, so that replacing it loses no edits."""
    try:
        sidecar = json.loads(get_sidecar_path(path).read_bytes())
        return sidecar["result"]["sha256"] == hash_file(path)
    except OSError, ValueError, KeyError, TypeError:
        return False
