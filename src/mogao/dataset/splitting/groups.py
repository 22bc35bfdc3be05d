"""Groups: the connected components of the graph whose edges are links between images."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from mogao.curation.decisions import Decisions, shorten_image_id
from mogao.dataset.records import CatalogImage, Match

type Link = tuple[str, str]  # the ids of two images that must be in one group

# What catalogues hold where the object number is unknown, after PLACEHOLDER_PADDING is stripped.
PLACEHOLDER_NUMBERS = {"", "n/a", "#n/a", "na", "none", "null", "unknown", "无", "不详"}
PLACEHOLDER_PADDING = "-–—?./0"


def find_connected_components(nodes: Iterable[str], links: Iterable[Link]) -> list[list[str]]:
    """Return the sorted components, each sorted. A link to an id that is not in `nodes` is ignored."""
    from scipy.cluster.hierarchy import DisjointSet  # takes 0.4 s, which a stage that only reads splits need not pay

    components = DisjointSet(nodes)
    for first, second in links:
        if first in components and second in components:
            components.merge(first, second)
    return sorted(sorted(component) for component in components.subsets())


def list_image_links(images: Sequence[CatalogImage], matches: Iterable[Match], decisions: Decisions) -> list[Link]:
    """Return the links from matches, shared object numbers and `join` decisions, without pairs marked `part`."""
    match_links = [match.pictures for match in matches if not decisions.is_separated(*match.pictures)]
    return [*match_links, *_iter_object_links(images, decisions), *_iter_joined_links(images, decisions)]


def _iter_object_links(images: Iterable[CatalogImage], decisions: Decisions) -> Iterator[Link]:
    """Link each image to the first earlier image of the same object from which no decision separates it."""
    ids_by_object: dict[str, list[str]] = defaultdict(list)
    for image in images:
        for object_number in _list_object_numbers(image):
            for earlier_id in ids_by_object[object_number]:
                if not decisions.is_separated(earlier_id, image.picture_id):
                    yield earlier_id, image.picture_id
                    break
            ids_by_object[object_number].append(image.picture_id)


def _list_object_numbers(image: CatalogImage) -> list[str]:
    """Return the image's object numbers without placeholders, normalised in case, character width and whitespace."""
    object_numbers = []
    for object_number in (image.object_number, *image.other_object_numbers):
        normalized = "".join(unicodedata.normalize("NFKC", object_number).casefold().split())
        if normalized.strip(PLACEHOLDER_PADDING) not in PLACEHOLDER_NUMBERS:
            object_numbers.append(normalized)
    return object_numbers


def _iter_joined_links(images: Iterable[CatalogImage], decisions: Decisions) -> Iterator[Link]:
    full_ids = {shorten_image_id(image.picture_id): image.picture_id for image in images}
    for short_ids, relation in decisions.relations.items():
        if relation == "join" and short_ids <= full_ids.keys():
            first, second = sorted(short_ids)
            yield full_ids[first], full_ids[second]
