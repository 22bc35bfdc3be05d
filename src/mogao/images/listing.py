"""Finding the image files in a directory."""

from pathlib import Path

from mogao.images.formats import is_image_file
from mogao.storage.directories import list_files


def list_images(directory: Path) -> list[Path]:
    """Return the visible image files below `directory`, sorted."""
    return [file for file in list_files(directory) if is_image_file(file)]
