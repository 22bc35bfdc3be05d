"""Cached JPEG previews of catalogued images and their tiles, for the screening page."""

import threading
from functools import lru_cache
from pathlib import Path

from mogao.dataset.splitting.tile_selection import TileSelection
from mogao.images.codec import encode_jpeg
from mogao.images.reader import ImageReader

TILE_BATCH_SIZE = 256  # tiles are cropped in batches, because each batch decodes the image once
MAX_CACHED_IMAGES = 512
MAX_CACHED_TILE_BATCHES = 64

# pdfium is not thread-safe. The lock also lets concurrent requests for one image's tiles share one decoding pass.
_decoder_lock = threading.Lock()


def render_image_preview(path: Path, selection: TileSelection, max_size: int) -> bytes:
    """Return a JPEG of the whole image, whose longer side is at most `max_size` px."""
    with _decoder_lock:
        return _encode_image(path, selection.image.page, max_size)


def render_tile_preview(path: Path, selection: TileSelection, tile_id: str) -> bytes:
    """Return a JPEG of one of the image's candidate tiles, whether it is kept or dropped."""
    corners = tuple(selection.faults)
    tile_index = [selection.get_tile_id(corner) for corner in corners].index(tile_id)
    index_in_batch = tile_index % TILE_BATCH_SIZE
    batch_start = tile_index - index_in_batch
    batch_corners = corners[batch_start : batch_start + TILE_BATCH_SIZE]
    with _decoder_lock:
        return _encode_tiles(path, selection.image.page, selection.scale, batch_corners)[index_in_batch]


@lru_cache(maxsize=MAX_CACHED_IMAGES)
def _encode_image(path: Path, page: int, max_size: int) -> bytes:
    return encode_jpeg(ImageReader(path, page).read_preview(max_size))


@lru_cache(maxsize=MAX_CACHED_TILE_BATCHES)
def _encode_tiles(path: Path, page: int, scale: float, corners: tuple[tuple[int, int], ...]) -> list[bytes]:
    return [encode_jpeg(tile) for tile in ImageReader(path, page).iter_tiles(corners, scale)]
