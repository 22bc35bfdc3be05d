"""The files in the output directories of the crawl, catalog and split stages."""

from pathlib import Path

from mogao.dataset.records import CatalogImage
from mogao.storage.records import read_records

MANIFEST_FILE = "manifest.jsonl"  # crawl
CATALOG_IMAGES_FILE = "pictures.jsonl"  # catalog
SCREENING_FILE = "screened.jsonl"  # catalog
ASSIGNMENTS_FILE = "placements.jsonl"  # split
SUMMARY_FILE = "summary.json"  # split
DROPPED_FILE = "dropped.jsonl"  # each stage extends the previous stage's list


def get_snapshot_image_path(snapshot_directory: Path, file_name: str) -> Path:
    """Return the path of the raw file that a record's `file` field names."""
    return snapshot_directory / "pictures" / file_name


def read_catalog_images(catalog_directory: Path) -> dict[str, CatalogImage]:
    """Return a catalog's images by id, in their stored order."""
    images = read_records(catalog_directory / CATALOG_IMAGES_FILE, CatalogImage)
    return {image.picture_id: image for image in images}
