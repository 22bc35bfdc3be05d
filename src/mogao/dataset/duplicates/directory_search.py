"""Finding duplicates in any directory, without a workspace."""

from dataclasses import dataclass
from pathlib import Path

from mogao.dataset.duplicates.search import ImagePage, find_matches
from mogao.dataset.splitting.groups import find_connected_components
from mogao.images.decoders import format_page_name, list_pages
from mogao.images.formats import UnreadableImageError, UnreadableReason
from mogao.images.listing import list_images
from mogao.params.splits import DedupeParams
from mogao.storage.directories import get_relative_name


@dataclass(frozen=True)
class DuplicateGroups:
    """A directory's images, named by their relative paths. An album's pages are named `PATH#page=N`."""

    groups: list[list[str]]  # every readable image is in exactly one group
    unreadable: dict[str, UnreadableReason]  # the reason, by name


def dedupe_directory(directory: Path) -> DuplicateGroups:
    """Group the images in `directory` and its subdirectories that show the same surface."""
    pages = {}
    open_errors = {}
    for path in list_images(directory):
        name = get_relative_name(path, directory)
        try:
            page_indices = list_pages(path)
        except UnreadableImageError as error:
            open_errors[name] = error
            continue
        for page_index in page_indices:
            pages[format_page_name(name, page_index, page_indices)] = ImagePage(path, page_index)

    matches, decode_errors = find_matches(pages, DedupeParams())
    groups = find_connected_components(pages.keys() - decode_errors, [match.pictures for match in matches])
    reasons = {name: error.reason for name, error in (open_errors | decode_errors).items()}
    return DuplicateGroups(groups, reasons)
