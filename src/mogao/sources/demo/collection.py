"""The demo's collection: synthetic originals, and the kinds of duplicates and invalid files that a real crawl finds."""

from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from mogao.execution.parallel import parallel_map
from mogao.execution.seeds import create_rng
from mogao.images.codec import decode_pixels, encode_jpeg
from mogao.params.sources import DemoSource
from mogao.sources.demo.mural import paint_mural
from mogao.sources.demo.silk import paint_silk

RESIZED_JPEG_QUALITY = 70


@dataclass(frozen=True)
class DemoImage:
    """An image that the demo server offers. `name` is its file stem and its object number."""

    name: str
    title: str
    content: bytes  # a JPEG file


def generate_demo_images(source: DemoSource) -> list[DemoImage]:
    """Return `source.count` originals, followed by seven duplicates and invalid files."""
    originals = list(parallel_map(partial(_generate_original, source), range(source.count), "Painting"))
    return originals + _generate_variants(originals)


def _generate_original(source: DemoSource, index: int) -> DemoImage:
    paint = paint_mural if source.style == "mural" else paint_silk
    pixels = paint(create_rng("demo", source.style, source.seed, index))
    name = f"{source.style}-{source.seed}-{index:04d}"
    return DemoImage(name, f"Synthetic {source.style} {index + 1}", encode_jpeg(pixels))


def _generate_variants(originals: list[DemoImage]) -> list[DemoImage]:
    first, second, third, fourth = (originals[index % len(originals)] for index in range(4))
    mirrored_pixels = decode_pixels(_resize_jpeg(third.content, 0.9))[:, ::-1]
    detail_pixels = decode_pixels(fourth.content)[60:-60, 80:-120]
    blank_pixels = np.full((400, 400, 3), 246, np.uint8)
    return [
        _build_variant(first, "same-file", first.content),
        _build_variant(second, "smaller-copy", _resize_jpeg(second.content, 0.75)),
        _build_variant(third, "mirrored-copy", encode_jpeg(mirrored_pixels)),
        _build_variant(fourth, "detail", encode_jpeg(detail_pixels)),
        _build_variant(first, "thumbnail", _resize_jpeg(first.content, 0.2)),
        _build_variant(second, "truncated", second.content[: len(second.content) // 2]),
        _build_variant(third, "blank-page", encode_jpeg(blank_pixels)),
    ]


def _build_variant(original: DemoImage, kind: str, content: bytes) -> DemoImage:
    return DemoImage(f"{original.name}-{kind}", f"{original.title}, {kind.replace('-', ' ')}", content)


def _resize_jpeg(content: bytes, scale: float) -> bytes:
    pixels = cv2.resize(decode_pixels(content), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return encode_jpeg(pixels, RESIZED_JPEG_QUALITY)
