"""Rasterization of LabelMe and COCO annotations: one mask per annotated image, at that image's size."""

import base64
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pycocotools.mask
from PIL import Image, ImageDraw

from mogao.arrays import Mask
from mogao.errors import MogaoError
from mogao.images.codec import decode_grey
from mogao.storage.directories import list_files
from mogao.storage.files import read_text

MAX_MEGAPIXELS = 1200
MAX_COORDINATE = 1e6  # px
LINE_WIDTH = 10  # px, as LabelMe exports a line
POINT_RADIUS = 5  # px, as LabelMe exports a point
# Each compressed run is up to six continuation characters and a final one.
COMPRESSED_RUNS_PATTERN = re.compile(r"(?:[P-o]{0,6}[0-O])+")
MALFORMED_DOCUMENT_ERRORS = (ValueError, KeyError, TypeError, IndexError, AttributeError, OverflowError, cv2.error)

type JsonObject = dict[str, Any]


def read_annotation_masks(path: Path, labels: list[str] | None = None) -> Iterator[Mask]:
    """Yield the union of each image's shapes.

    Args:
        path: A LabelMe or COCO file, or a directory of such JSON files.
        labels: The labels of the shapes to include, or None for all.

    Raises:
        MogaoError: If a file is malformed or, after the last mask, if one of `labels` occurs in no file.
    """
    files = [file for file in list_files(path) if file.suffix.lower() == ".json"] if path.is_dir() else [path]
    known_labels: set[str] = set()
    for file in files:
        try:
            document = json.loads(read_text(file))
            if "shapes" in document:
                known_labels.update(str(shape["label"]) for shape in document["shapes"])
                yield _rasterize_labelme(document, labels)
            elif "annotations" in document:
                known_labels.update(_get_category_names(document).values())
                yield from _rasterize_coco(document, labels)
            else:
                raise ValueError("it has neither LabelMe's `shapes` nor COCO's `annotations`")
        except MALFORMED_DOCUMENT_ERRORS as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise MogaoError(f"{file} cannot be read as annotations: {cause}.") from None

    if unknown_labels := set(labels or []) - known_labels:
        choices = ", ".join(sorted(known_labels))
        raise MogaoError(f"No annotation in {path} has the label {min(unknown_labels)!r}. Choose from: {choices}.")


def _create_canvas(width: Any, height: Any) -> Image.Image:
    if int(width) <= 0 or not 0 < int(width) * int(height) <= MAX_MEGAPIXELS * 1e6:
        raise ValueError(f"its image is {width}×{height} px, and the limit is {MAX_MEGAPIXELS} MP")
    return Image.new("1", (int(width), int(height)))


def _convert_to_mask(canvas: Image.Image) -> Mask:
    return np.array(canvas, np.uint8) > 0


def _parse_points(coordinates: Any) -> list[tuple[float, float]]:
    """Convert a flat or nested list of coordinates to (x, y) pairs."""
    points = np.array(coordinates, float).reshape(-1, 2)
    if not (np.abs(points) < MAX_COORDINATE).all():  # NaN fails this comparison too
        raise ValueError(f"a coordinate is not a number within ±{MAX_COORDINATE:.0f} px")
    return [(x, y) for x, y in points.tolist()]


def _rasterize_labelme(document: JsonObject, labels: list[str] | None) -> Mask:
    canvas = _create_canvas(document["imageWidth"], document["imageHeight"])
    for shape in document["shapes"]:
        if labels is None or shape["label"] in labels:
            _draw_labelme_shape(canvas, shape)
    return _convert_to_mask(canvas)


def _draw_labelme_shape(canvas: Image.Image, shape: JsonObject) -> None:
    draw = ImageDraw.Draw(canvas)
    points = _parse_points(shape["points"])
    match shape.get("shape_type") or "polygon":
        case "polygon" | "oriented_rectangle":
            draw.polygon(points, fill=1, outline=1)
        case "rectangle":
            draw.rectangle([*np.min(points, axis=0), *np.max(points, axis=0)], fill=1)
        case "circle":  # the centre, then a point on the circumference
            radius = float(np.hypot(*np.subtract(points[1], points[0])))
            draw.circle(points[0], radius, fill=1)
        case "line" | "linestrip":
            draw.line(points, fill=1, width=LINE_WIDTH)
        case "point" | "points":
            for point in points:
                draw.circle(point, POINT_RADIUS, fill=1)
        case "mask":  # an embedded image, whose top-left corner is the first point
            patch = decode_grey(base64.b64decode(shape["mask"])) > 0
            left, top = points[0]
            canvas.paste(1, (int(left), int(top)), Image.fromarray(patch))
        case shape_type:
            raise ValueError(f"the shape type {shape_type!r} is unknown")


def _get_category_names(document: JsonObject) -> dict[Any, str]:
    return {category["id"]: str(category["name"]) for category in document.get("categories", [])}


def _rasterize_coco(document: JsonObject, labels: list[str] | None) -> Iterator[Mask]:
    category_names = _get_category_names(document)
    annotations_by_image = defaultdict(list)
    for annotation in document["annotations"]:
        if labels is None or category_names.get(annotation["category_id"]) in labels:
            annotations_by_image[annotation["image_id"]].append(annotation)
    for image in document["images"]:
        canvas = _create_canvas(image["width"], image["height"])
        for annotation in annotations_by_image[image["id"]]:
            _draw_coco_annotation(canvas, annotation)
        yield _convert_to_mask(canvas)


def _draw_coco_annotation(canvas: Image.Image, annotation: JsonObject) -> None:
    """Draw the segmentation, or the bounding box if there is none.

    pycocotools rasterizes the boundary of a polygon differently from Pillow. Using it here would change the content
    hashes of users' masks, and with them the assignment of those masks to training and testing.
    """
    draw = ImageDraw.Draw(canvas)
    segmentation = annotation.get("segmentation")
    if isinstance(segmentation, dict):
        canvas.paste(1, mask=Image.fromarray(_decode_run_lengths(segmentation["counts"], *canvas.size)))
    elif segmentation:
        for polygon in segmentation:  # COCO's origin is a pixel's corner, and Pillow's is its centre
            draw.polygon([(round(x - 0.5), round(y - 0.5)) for x, y in _parse_points(polygon)], fill=1)
    else:
        (left, top), (width, height) = _parse_points(annotation["bbox"])
        draw.rectangle([left, top, left + max(width - 1, 0), top + max(height - 1, 0)], fill=1)


def _decode_run_lengths(counts: str | list[int], width: int, height: int) -> Mask:
    """Decode COCO's run-length encoding, whose runs are in column-major order and start with the background."""
    size_error = ValueError(f"a run-length encoding does not fit its image of {width}×{height} px")
    if not isinstance(counts, str):
        if sum(counts) != width * height:
            raise size_error
        is_foreground = np.arange(len(counts)) % 2 == 1
        return np.repeat(is_foreground, counts).reshape(width, height).T

    # pycocotools reads past the end of a string that stops within a run.
    if not COMPRESSED_RUNS_PATTERN.fullmatch(counts):
        raise ValueError("a compressed run-length encoding is malformed")
    decoded = pycocotools.mask.decode({"size": [height, width], "counts": counts})
    if _has_fewer_pixels(counts, width * height):  # pycocotools left the remaining pixels uninitialized
        raise size_error
    return decoded > 0


def _has_fewer_pixels(counts: str, pixel_count: int) -> bool:
    """Return whether the runs fit a smaller image. pycocotools rejects only runs that are too long."""
    try:
        pycocotools.mask.decode({"size": [1, pixel_count - 1], "counts": counts})
    except ValueError:
        return False
    return True
