"""Restoring damaged scans from files to files. `restore` is the public entry point."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from mogao.arrays import Mask
from mogao.errors import MogaoError
from mogao.execution.parallel import parallel_map
from mogao.images.codec import encode_png
from mogao.images.drawings import open_drawing
from mogao.images.editable_image import EditableImage
from mogao.images.reader import ImageReader
from mogao.restoration.damage import read_damage
from mogao.restoration.inpainting import inpaint_scan
from mogao.restoration.overlay import MAX_OVERLAY_SIZE, ConfidenceOverlay
from mogao.restoration.sidecar import describe_file, describe_mask, write_sidecar
from mogao.restoration.tasks import RestoreTask, get_overlay_path, plan_tasks
from mogao.runs.restorer import Restorer
from mogao.storage.files import write_file

MAX_PARALLEL_PIXELS = 25_000_000  # larger scans are restored one at a time, because each is held in memory
MAX_GROW = 100  # px


@dataclass(frozen=True)
class RestoreOptions:
    """The arguments of `restore` that apply to each scan."""

    holes: Literal["white", "black"] | None = None
    grow: int = 0  # px
    overlay: bool = False


@dataclass(frozen=True)
class RestoreResult:
    """The result of `restore`.

    Attributes:
        written: The paths of the restored images.
        problems: For a directory, one message for each unmatched file and each image that could not be restored.
    """

    written: list[Path]
    problems: list[str]


def restore(
    pictures: Path | str,
    mask: Path | str | None,
    out: Path | str,
    *,
    model: Path | str = "repeat",
    lines: Path | str | None = None,
    holes: Literal["white", "black"] | None = None,
    grow: int = 0,
    overlay: bool = False,
    device: str = "auto",
    tell: Callable[[Path], object] = lambda _: None,
) -> RestoreResult:
    """Inpaint the damage of an image or a directory of images. Pixels outside the mask keep their values.

    Args:
        pictures: An image file, or a directory of them.
        mask: One mask file for all images, or a directory of masks that are matched by stem. If None, the damage is
            each image's transparent part.
        out: A PNG or TIFF file, or a directory. Each result gets a JSON sidecar file.
        model: A baseline's name, or a run directory.
        lines: A line drawing, dark on white, or a directory of them that are matched by stem.
        holes: The colour of the damage in the masks. It is detected by default.
        grow: The radius by which each mask is dilated, from 0 to 100 px.
        overlay: Whether to also write a preview that shows the filled pixels and their confidence.
        device: "auto", or the torch device for a trained model.
        tell: Called with each result's path once it is written.

    Raises:
        MogaoError: An argument is invalid, no image has a mask, or the only image cannot be restored. In a directory,
            the failure of one image is reported in `problems` instead.
    """
    input_path = Path(pictures)
    mask_path = Path(mask) if mask else None
    lines_path = Path(lines) if lines else None
    for path in (input_path, mask_path, lines_path):
        if path and not path.exists():
            raise MogaoError(f"There is no file {path}.")
    if not 0 <= grow <= MAX_GROW:
        raise MogaoError(f"--grow must be from 0 to {MAX_GROW} px, but is {grow}.")
    restorer = Restorer.from_name(model, device)
    if lines_path and not restorer.card.oracle:
        raise MogaoError(f"{restorer.settings.model} takes no lines. Omit --lines, or set --model to a run that does.")
    if restorer.settings.track == "oracle" and not lines_path:
        raise MogaoError(f"{model} was trained with lines across the hole. Pass --lines, or use a blind run.")

    tasks, problems = plan_tasks(input_path, mask_path, lines_path, Path(out))
    is_sequential = restorer.is_network or len(tasks) == 1 or any(_is_large(task.image_path) for task in tasks)
    try_task = partial(_try_restore_scan, restorer, RestoreOptions(holes, grow, overlay))
    errors = parallel_map(try_task, tasks, "Scans", is_multithreaded=is_sequential)
    written = []
    for task, error in zip(tasks, errors, strict=True):
        if error is None:
            written.append(task.output_path)
            tell(task.output_path)
        elif input_path.is_dir():
            problems.append(str(error))
        else:
            raise error
    return RestoreResult(written, problems)


def restore_scan(restorer: Restorer, task: RestoreTask, options: RestoreOptions) -> Mask:
    """Write one restored scan with its sidecar and optional overlay, and return the mask of the filled pixels."""
    # For a large scan, hashing the input and encoding the mask take seconds, so they overlap with the other work.
    with ThreadPoolExecutor(1) as background:
        original_section = background.submit(describe_file, task.image_path)
        image = EditableImage(task.image_path)
        image.check_output_path(task.output_path)
        mask = read_damage(task.mask_path, image, options.holes, options.grow)
        drawing = open_drawing(task.lines_path, image.width, image.height).read_pixels() if task.lines_path else None
        overlay = ConfidenceOverlay(image.height, image.width) if options.overlay else None
        inpaint_scan(restorer, image, mask, drawing, overlay.add_region if overlay else None)
        mask_section = background.submit(describe_mask, task.mask_path, mask, options.grow)
        image.save_as(task.output_path)
    write_sidecar(task, restorer, original_section.result(), mask_section.result())
    if overlay:
        preview = ImageReader(task.output_path).read_preview(MAX_OVERLAY_SIZE)
        write_file(get_overlay_path(task.output_path), encode_png(overlay.render_on(preview)))
    return mask


def _try_restore_scan(restorer: Restorer, options: RestoreOptions, task: RestoreTask) -> MogaoError | None:
    """Return the error instead of raising it, so that the other tasks continue."""
    try:
        restore_scan(restorer, task, options)
    except MogaoError as error:
        return error
    return None


def _is_large(image_path: Path) -> bool:
    try:
        reader = ImageReader(image_path)
    except MogaoError:  # the image's task reports it
        return False
    return reader.width * reader.height > MAX_PARALLEL_PIXELS
