"""Parsing IIIF Presentation 2 and 3 documents. Servers deviate from the schema, so any field may have any type."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from mogao.sources.manifest import Provenance
from mogao.sources.text import to_plain_text

type JsonObject = dict[str, Any]

OBJECT_NUMBER_LABELS = ("object number", "accession number", "inventory number", "shelfmark", "pressmark")
DATE_LABELS = ("date", "dated", "date created", "period")
MEMBER_KEYS = ("items", "manifests", "collections", "members")
PAGE_KEYS = ("first", "next")
NON_IMAGE_TYPES = {"Video", "Sound", "Text", "TextualBody"}
# For each version of the Image API: substrings of a service's profile, context or type, and its full-size path.
FULL_SIZE_PATHS = {
    ("ImageService3", "image/3"): "full/max/0/default.jpg",
    ("ImageService2", "image/2"): "full/full/0/default.jpg",
    ("ImageService1", "image/1", "image-api"): "full/full/0/native.jpg",
}


class CollectionMember(NamedTuple):
    """A link from a collection to a manifest, a sub-collection or, if `is_page`, another page of itself."""

    url: str
    is_page: bool


class ManifestImage(NamedTuple):
    """An image of a manifest. Its origin is the full-size URL; `listed_url`, which may be empty, is the fallback."""

    provenance: Provenance
    listed_url: str


def is_manifest(document: JsonObject) -> bool:
    """Return whether `document` is a manifest, as opposed to a collection."""
    return _get_type(document) == "Manifest" or "sequences" in document


def iter_members(collection: JsonObject) -> Iterator[CollectionMember]:
    """Yield the documents that a collection links to. Their URLs may be relative."""
    for key in MEMBER_KEYS + PAGE_KEYS:
        for member in _to_list(collection.get(key)):
            if url := _get_url(member):
                yield CollectionMember(url, is_page=key in PAGE_KEYS)


def iter_images(manifest: JsonObject, manifest_url: str) -> Iterator[ManifestImage]:
    """Yield the images on the manifest's canvases. `manifest_url` is the object number if none is stated."""
    metadata = {
        _get_text(entry.get("label")).lower(): _get_text(entry.get("value"))
        for entry in _find_nodes(manifest, "metadata")
    }
    object_number = next((metadata[label] for label in OBJECT_NUMBER_LABELS if metadata.get(label)), "")
    if not any(map(str.isdigit, object_number)):  # a value such as "unknown" would group unrelated objects
        object_number = manifest_url
    date = next((metadata[label] for label in DATE_LABELS if label in metadata), "")
    title = _get_text(manifest.get("label"))

    for canvas in _find_nodes(manifest, "sequences", "canvases") + _find_nodes(manifest, "items"):
        licence, credit = _get_rights(manifest | canvas)  # a canvas may override the manifest's rights
        for image in _iter_canvas_images(canvas):
            if url := _get_full_size_url(image):
                provenance = Provenance(
                    origin=url, title=title, object_number=object_number, date=date, licence=licence, credit=credit
                )
                yield ManifestImage(provenance, _get_url(image))


def _get_rights(node: JsonObject) -> tuple[str, str]:
    """Return the licence and the credit."""
    statements = [statement.get("value") for statement in _find_nodes(node, "requiredStatement")]
    return _get_text(node.get("rights") or node.get("license")), _get_text(statements or node.get("attribution"))


def _iter_canvas_images(canvas: JsonObject) -> Iterator[JsonObject]:
    bodies = _find_nodes(canvas, "images", "resource")  # Presentation 2
    for annotation in _find_nodes(canvas, "items", "items"):  # Presentation 3
        if "painting" in _to_list(annotation.get("motivation")):
            bodies += _find_nodes(annotation, "body")
    for body in bodies:
        image = _unwrap_body(body)
        if _get_type(image) not in NON_IMAGE_TYPES:
            yield image


def _unwrap_body(body: JsonObject) -> JsonObject:
    """Return the first option of a choice, the source of a specific resource, or else `body`.

    The first option is the ordinary photograph. The others are X-rays and the like.
    """
    for key in ("default", "items", "item", "source", "full"):
        if nodes := _find_nodes(body, key):
            return nodes[0]
    return body


def _get_full_size_url(image: JsonObject) -> str:
    for service in _find_nodes(image, "service"):
        service_url = _get_url(service)
        description = f"{service.get('profile')} {service.get('@context')} {_get_type(service)}"
        if not service_url or "level0" in description:  # level 0 serves static files, so only the listed URL is certain
            continue
        base_url = service_url.removesuffix("/info.json").rstrip("/")
        for identifiers, path in FULL_SIZE_PATHS.items():
            if any(identifier in description for identifier in identifiers):
                return f"{base_url}/{path}"
    return _get_url(image)


def _to_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _find_nodes(root: JsonObject, *keys: str) -> list[JsonObject]:
    """Return the objects at the path `keys`, where each step may be one object or a list."""
    nodes = [root]
    for key in keys:
        children = [child for node in nodes for child in _to_list(node.get(key))]
        nodes = [child for child in children if isinstance(child, dict)]
    return nodes


def _get_url(node: Any) -> str:
    """Return the id of an object, a string itself, or "" for anything else."""
    value = (node.get("id") or node.get("@id")) if isinstance(node, dict) else node
    return value.strip() if isinstance(value, str) else ""


def _get_type(node: JsonObject) -> str:
    """Return the type without its namespace, as "Manifest" for "sc:Manifest"."""
    return str(node.get("type") or node.get("@type")).rpartition(":")[2]


def _get_text(value: Any) -> str:
    """Return the plain text of a string, a list, a value object or a language map, preferring English."""
    if isinstance(value, dict):
        first_value = next(iter(value.values()), None)
        return _get_text(value.get("@value") or value.get("en") or _get_url(value) or first_value)
    if isinstance(value, list):
        return "; ".join(filter(None, map(_get_text, value)))
    return to_plain_text(value)
