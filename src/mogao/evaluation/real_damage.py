"""Restoration of images with real damage, for the report. They have no originals, and therefore no scores."""

import tempfile
from pathlib import Path

import cv2
import numpy as np

from mogao.errors import MogaoError
from mogao.evaluation.results import REAL_DAMAGE_SCHEMA
from mogao.execution.console import format_list
from mogao.images.codec import encode_mask, encode_png
from mogao.images.reader import ImageReader
from mogao.params.results import DamagedParams
from mogao.restoration.scans import RestoreOptions, restore_scan
from mogao.restoration.tasks import RestoreTask, plan_tasks
from mogao.runs.restorer import Restorer
from mogao.storage.directories import get_relative_name
from mogao.storage.tables import Row, write_table

MAX_IMAGE_COUNT = 24
PREVIEW_SIDE = 512  # px


def restore_real_damage(restorer: Restorer, params: DamagedParams, output_file: Path) -> None:
    """Restore each image at full size, and write its previews to a table with `REAL_DAMAGE_SCHEMA`."""
    tasks, problems = plan_tasks(params.pictures, params.masks, None, output_file)
    if problems:
        raise MogaoError(f"evaluate.damaged:{format_list(problems)}")
    if len(tasks) > MAX_IMAGE_COUNT:
        raise MogaoError(
            f"evaluate.damaged: {params.pictures} has {len(tasks)} images; the report shows at most {MAX_IMAGE_COUNT}."
        )
    rows = (_restore_image(restorer, task, params.pictures) for task in tasks)
    write_table(output_file, REAL_DAMAGE_SCHEMA, rows)


def _restore_image(restorer: Restorer, task: RestoreTask, image_directory: Path) -> Row:
    with tempfile.TemporaryDirectory() as temporary_directory:
        restored_path = Path(temporary_directory, "restored.tif")
        mask = restore_scan(restorer, task._replace(output_path=restored_path), RestoreOptions())
        restored = ImageReader(restored_path).read_preview(PREVIEW_SIDE)
    damaged = ImageReader(task.image_path).read_preview(PREVIEW_SIDE)
    height, width = damaged.shape[:2]
    preview_mask = cv2.resize(mask.view(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
    return {
        "name": get_relative_name(task.image_path, image_directory),
        "damaged": encode_png(damaged),
        "mask": encode_mask(preview_mask),
        "restored": encode_png(restored),
    }
