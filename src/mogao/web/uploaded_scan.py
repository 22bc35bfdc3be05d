"""A scan that is open in the restore page, with its temporary files.

The user paints on a reduced preview. The layers are then resized, and the scan is restored at its full resolution.
"""

import os
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Literal, Self

import cv2

from mogao.errors import MogaoError
from mogao.images.codec import encode_png
from mogao.images.decoders import MAX_EDITABLE_MEGAPIXELS
from mogao.images.editable_image import choose_lossless_suffix
from mogao.images.reader import ImageReader
from mogao.restoration.scans import restore
from mogao.restoration.tasks import get_overlay_path, get_sidecar_path
from mogao.storage.files import write_file

LayerName = Literal["mask", "lines"]
OutputName = Literal["before", "after", "overlay", "result", "sidecar", "mask"]

MAX_PREVIEW_SIZE = 4096  # px, on the longer side
MAX_STEM_LENGTH = 60  # characters
MAX_SUFFIX_LENGTH = 6  # characters, including the dot


@dataclass(frozen=True)
class UploadedScan:
    """An uploaded image file, in a temporary directory that also holds its layers, previews and result."""

    directory: Path
    path: Path

    @classmethod
    def from_file_name(cls, directory: Path, file_name: str) -> Self:
        """Choose a path inside `directory` for an upload, as close to the untrusted `file_name` as is safe."""
        name = PurePath(file_name.replace("\0", ""))
        stem = name.stem[:MAX_STEM_LENGTH].strip(".") or "scan"
        return cls(directory, directory / "scan" / f"{stem}{name.suffix[:MAX_SUFFIX_LENGTH]}")

    def get_layer_path(self, layer: LayerName) -> Path:
        """Return the path of a layer as the page uploads it, at the preview's size."""
        return self.directory / f"painted {layer}.png"

    def get_output_path(self, output: OutputName) -> Path:
        """Return the path of a file that the page shows or offers for download. It may not exist yet."""
        match output:
            case "result":
                return self.directory / "result" / f"{self.path.stem} restored{choose_lossless_suffix(self.path)}"
            case "sidecar":
                return get_sidecar_path(self.get_output_path("result"))
            case "overlay":
                return get_overlay_path(self.get_output_path("result"))
            case "before" | "after" | "mask":
                return self.directory / f"{output}.png"

    def write_scan_preview(self) -> None:
        """Write the output "before". Raise MogaoError if the upload is not a readable image."""
        _write_preview(self.path, self.get_output_path("before"))

    def write_restoration(self, model: str | Path, *, grow: int, has_lines: bool) -> None:
        """Restore the scan with its uploaded layers, and write all outputs but "before".

        `model` is a baseline's name or a run directory, and `grow` dilates the mask by that many px of the scan.
        """
        mask_path = self._resize_layer("mask")
        lines_path = self._resize_layer("lines") if has_lines else None
        result_path = self.get_output_path("result")
        restore(
            self.path, mask_path, result_path, model=model, lines=lines_path, holes="white", grow=grow, overlay=True
        )
        _write_preview(result_path, self.get_output_path("after"))

    def _resize_layer(self, layer: LayerName) -> Path:
        """Write the layer at the scan's size, and return that file's path."""
        scan = ImageReader(self.path)
        grey_pixels = ImageReader(self.get_layer_path(layer)).read_pixels()[..., 0]
        path = self.directory / f"{layer}.png"
        write_file(path, encode_png(cv2.resize(grey_pixels, (scan.width, scan.height))))
        return path


def _write_preview(image_path: Path, preview_path: Path) -> None:
    try:
        pixels = ImageReader(image_path, 0, MAX_EDITABLE_MEGAPIXELS).read_preview(MAX_PREVIEW_SIZE)
        write_file(preview_path, encode_png(pixels))
    except MogaoError as error:
        # The user knows the file by its name, not by its temporary directory.
        raise MogaoError(str(error).replace(f"{image_path.parent}{os.sep}", "")) from None
