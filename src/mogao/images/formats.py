"""Detection of an image's format from its magic bytes, and the error for a file that cannot be decoded."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import override

from mogao.errors import MogaoError

# A format is identified by its usual suffix. The file's own suffix is often wrong, so it is never used for decoding.
SIGNATURES = {
    ".jpg": rb"\xff\xd8\xff",
    ".png": rb"\x89PNG\r\n\x1a\n",
    ".tif": rb"II[*+]\0|MM\0[*+]",
    ".webp": rb"RIFF....WEBP",
    ".gif": rb"GIF8[79]a",
    ".bmp": rb"BM....\0\0\0\0",
    ".avif": rb"....ftyp(?:....){0,8}?avi[fs]",
    ".heic": rb"....ftyp(?:hei[cxms]|hev[cx]|mif1|msf1)",
    ".jp2": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
    ".pdf": rb"%PDF-",
}
IMAGE_SUFFIXES = {*SIGNATURES, ".jpeg", ".jpe", ".jfif", ".mpo", ".tiff", ".heif", ".j2k", ".jpf", ".jpx"}
HEADER_BYTES = 48  # enough for the longest signature


class UnreadableReason(StrEnum):
    """Why a file cannot be read. The values are stored as drop reasons, so they must not change."""

    EMPTY = "empty file"
    NOT_AN_IMAGE = "not a picture"
    TOO_LARGE = "too large"
    CORRUPT = "truncated or corrupt"


class UnreadableImageError(MogaoError):
    """A file that cannot be decoded as an image, with a `reason` to count it under and a free-text `detail`."""

    def __init__(self, path: Path, reason: UnreadableReason, detail: str = "") -> None:
        super().__init__(path, reason, detail)  # unpickling passes these arguments to __init__ again
        self.path = path
        self.reason = reason
        self.detail = detail

    @override
    def __str__(self) -> str:
        message = f"{self.path}: {self.reason}"
        return f"{message} ({self.detail})" if self.detail else message


def match_signature(header: bytes) -> str | None:
    """Return the usual suffix of the format whose files start with `header`, or None if no format matches."""
    for suffix, signature in SIGNATURES.items():
        if re.match(signature, header, re.DOTALL):
            return suffix
    return None


def is_image_file(path: Path) -> bool:
    """Return whether the file has the suffix or the magic bytes of an image."""
    return path.suffix.lower() in IMAGE_SUFFIXES or match_signature(_read_header(path)) is not None


def detect_format(path: Path) -> str:
    """Return the file's format as a key of `SIGNATURES`, or raise `UnreadableImageError`."""
    header = _read_header(path)
    if not header:
        raise UnreadableImageError(path, UnreadableReason.EMPTY)
    suffix = match_signature(header)
    if suffix is None:
        raise UnreadableImageError(path, UnreadableReason.NOT_AN_IMAGE)
    return suffix


def check_size(path: Path, width: float, height: float, max_megapixels: int) -> None:
    """Raise `UnreadableImageError` if `width` × `height` px exceeds `max_megapixels`."""
    if width * height > max_megapixels * 1e6:
        detail = f"{width:.0f}×{height:.0f} px; the limit is {max_megapixels} MP"
        raise UnreadableImageError(path, UnreadableReason.TOO_LARGE, detail)


@contextmanager
def translate_decoder_errors(path: Path) -> Iterator[None]:
    """Re-raise any decoder's own exception as `UnreadableImageError`.

    Decoders are lazy, so this must wrap the reading of pixels as well as the opening of the file.
    """
    try:
        yield
    except MogaoError, MemoryError, ImportError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno:  # a file system error says nothing about the content
            raise
        raise UnreadableImageError(path, UnreadableReason.CORRUPT) from error


def _read_header(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEADER_BYTES)
