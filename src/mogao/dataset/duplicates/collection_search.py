"""Matching the images of all collections at once, since two collections may show the same surface."""

from pathlib import Path

from mogao.dataset.duplicates.search import ImagePage, find_matches
from mogao.dataset.records import Match
from mogao.dataset.stage_files import get_snapshot_image_path, read_catalog_images
from mogao.execution.console import log_message
from mogao.params.splits import DedupeParams
from mogao.storage.records import write_records


def match_collections(
    snapshots_by_catalog: dict[Path, Path], params: DedupeParams, output_file: Path, cache_directory: Path | None = None
) -> None:
    """Write a `Match` for each pair of images that show the same surface.

    `snapshots_by_catalog` maps each collection's catalog directory to the directory of its crawl snapshot.
    """
    pages = {}
    for catalog_directory, snapshot_directory in snapshots_by_catalog.items():
        for picture_id, image in read_catalog_images(catalog_directory).items():
            pages[picture_id] = ImagePage(get_snapshot_image_path(snapshot_directory, image.file), image.page)
    matches, errors = find_matches(dict(sorted(pages.items())), params, cache_directory)
    if errors:
        # The catalog decoded this image, so it has tiles. Without its matches, they could leak between splits.
        raise next(iter(errors.values()))
    write_records(output_file, Match, matches)
    log_message(f"{len(matches)} pairs among {len(pages)} images show the same surface")
