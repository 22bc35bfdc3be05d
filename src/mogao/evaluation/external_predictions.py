"""Evaluation of an external model: exporting its inputs, and reading its predictions from a directory."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mogao.arrays import TILE_SIZE, Lines, Mask, Pixels
from mogao.errors import MogaoError
from mogao.evaluation.methods import Predictions
from mogao.evaluation.samples import SampleSet
from mogao.execution.console import show_progress
from mogao.images.codec import encode_lines, encode_mask, encode_png
from mogao.images.listing import list_images
from mogao.images.reader import read_image
from mogao.storage.files import write_file
from mogao.storage.name_matching import match_by_stem


def export_samples(samples: SampleSet, output_directory: Path) -> int:
    """Write each sample as PNGs under its name, and return the number of samples.

    The subdirectories are `damaged` (with white holes), `masks`, `originals` and `oracle-lines`.
    """
    sample_count = len(samples.ordered_samples)
    for sample in show_progress(samples.ordered_samples, f"Exporting {output_directory.name}", sample_count):
        (original,), (mask,), (lines,) = samples.load_batch([sample])
        contents = {
            "damaged": encode_png(np.where(mask[..., None], np.uint8(255), original)),
            "masks": encode_mask(mask),
            "originals": encode_png(original),
            "oracle-lines": encode_lines(lines),
        }
        for subdirectory, content in contents.items():
            write_file(output_directory / subdirectory / f"{samples.get_name(sample)}.png", content)
    return sample_count


class ExternalPredictions:
    """A `Method` that reads each sample's prediction from the file of that name, anywhere below `directory`.

    Other files, such as those of another collection, are ignored.
    """

    def __init__(self, directory: Path, samples: SampleSet) -> None:
        names = [samples.get_name(sample) for sample in samples.metadata]
        self._paths = match_by_stem(names, list_images(directory), directory)

    def __call__(self, names: Sequence[str], originals: Pixels, masks: Mask, stored_lines: Lines) -> Predictions:
        """Read the predictions, and composite them into the originals."""
        images = np.stack([_read_tile(self._paths[name]) for name in names])
        return Predictions(np.where(masks[..., None], images, originals), input_lines=None)


def _read_tile(path: Path) -> Pixels:
    image = read_image(path)
    height, width = image.shape[:2]
    if (height, width) != (TILE_SIZE, TILE_SIZE):
        raise MogaoError(f"{path} is {width}×{height} px, not {TILE_SIZE}×{TILE_SIZE}.")
    return image
