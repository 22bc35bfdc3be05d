"""Selection of a decoder for each format. The result keeps its stored bit depth, profile and orientation tag.

The decoders other than libvips are imported on demand, because most files do not need them.
"""

import logging
import os
from pathlib import Path

import numpy as np
import pyvips

from mogao.images.formats import (
    UnreadableImageError,
    UnreadableReason,
    check_size,
    detect_format,
    translate_decoder_errors,
)

MAX_MEGAPIXELS = 4000  # for files that are decoded row by row
MAX_EDITABLE_MEGAPIXELS = 1200  # for such files when they are held in memory to be restored
MAX_UNSTREAMED_MEGAPIXELS = 400  # for files that can only be decoded all at once

STREAMING_FORMATS = {".jpg", ".png", ".tif"}  # unless interlaced
VIPS_FORMATS = {".jpg", ".png", ".webp", ".gif", ".avif"}  # and most TIFFs
LAB_INTERPRETATIONS = {"lab", "labq", "labs"}
PILLOW_MODE_INTERPRETATIONS = {"L": "b-w", "LA": "b-w", "I;16": "grey16", "RGB": "srgb", "RGBA": "srgb", "CMYK": "cmyk"}
ICC_PROFILE_FIELD = "icc-profile-data"

pyvips.cache_set_max(0)  # the operation cache would keep files open and pixels in memory
for logger_name in ("pyvips", "tifffile"):  # their errors are raised as well, and their warnings name no file
    logging.getLogger(logger_name).setLevel(logging.CRITICAL)


def list_pages(path: Path) -> list[int]:
    """Return the page indices of a PDF or a TIFF, or [0] for any other image."""
    with translate_decoder_errors(path):
        match detect_format(path):
            case ".pdf":
                from mogao.images.pdf import count_pages

                return list(range(count_pages(path)))
            case ".tif":
                return _list_tiff_pages(path)
            case _:
                return [0]


def format_page_name(file_name: str, page: int, pages: list[int]) -> str:
    """Return `file_name`, followed by the 1-based page number if the file has several `pages`."""
    return file_name if len(pages) == 1 else f"{file_name}#page={page + 1}"


def open_page(path: Path, page: int = 0, max_megapixels: int = MAX_MEGAPIXELS, shrink: int = 1) -> pyvips.Image:
    """Open one page, lazily where the format allows. Its rows must be read once, from top to bottom.

    Args:
        path: The image file.
        page: An index from `list_pages`.
        max_megapixels: The size above which `UnreadableImageError` is raised.
        shrink: The factor (1, 2, 4 or 8) by which the decoder downsamples. Only JPEG supports more than 1.
    """
    image_format = detect_format(path)
    max_unstreamed_megapixels = min(max_megapixels, MAX_UNSTREAMED_MEGAPIXELS)
    if image_format == ".pdf":
        from mogao.images.pdf import render_page

        return render_page(path, page, max_unstreamed_megapixels)

    can_use_vips = _can_vips_read_tiff(path, page) if image_format == ".tif" else image_format in VIPS_FORMATS
    if not can_use_vips:
        return _decode_with_pillow(path, page, max_unstreamed_megapixels)

    image = _open_with_vips(path, page, shrink)
    can_stream = image_format in STREAMING_FORMATS and not image.get_typeof("interlaced")
    check_size(path, image.width, image.height, max_megapixels if can_stream else max_unstreamed_megapixels)
    return image


def _list_tiff_pages(path: Path) -> list[int]:
    """List the pages, without a pyramid's reduced levels and without transparency masks."""
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        pages = [page.aspage() for page in tiff.pages]
        # The last page of a complete file has a null offset to the next one.
        tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
        if any(tiff.filehandle.read(tiff.tiff.offsetsize)):
            raise UnreadableImageError(path, UnreadableReason.CORRUPT)
        return [index for index, page in enumerate(pages) if index == 0 or not (page.is_reduced or page.is_mask)]


def _can_vips_read_tiff(path: Path, page: int) -> bool:
    """Return whether libvips decodes the page correctly. Raise `UnreadableImageError` if it is truncated."""
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        tags = tiff.pages[page].aspage()
        # libtiff pads a truncated uncompressed strip, even with fail_on="error".
        data_end = max(offset + size for offset, size in zip(tags.dataoffsets, tags.databytecounts, strict=False))
        if data_end > tiff.filehandle.size:
            raise UnreadableImageError(path, UnreadableReason.CORRUPT)
        is_old_jpeg = tags.compression == tifffile.COMPRESSION.OJPEG
        is_tiled_planar = tags.is_tiled and tags.planarconfig == tifffile.PLANARCONFIG.SEPARATE
        is_8_bit_lab = tags.photometric == tifffile.PHOTOMETRIC.CIELAB and tags.bitspersample == 8
        return not (is_old_jpeg or is_tiled_planar or is_8_bit_lab)


def _open_with_vips(path: Path, page: int, shrink: int) -> pyvips.Image:
    options = ""  # a loader rejects options that it lacks, even at their default values
    if page:
        options = f"page={page}"
    elif shrink > 1:
        options = f"shrink={shrink}"
    # Given a file name instead of a source, libvips would parse square brackets in it as options.
    source = pyvips.Source.new_from_file(os.fsencode(path))
    return pyvips.Image.new_from_source(source, options, access="sequential", fail_on="error")


def _decode_with_pillow(path: Path, page: int, max_megapixels: int) -> pyvips.Image:
    import pillow_heif
    from PIL import Image, ImageOps

    pillow_heif.register_heif_opener()
    Image.MAX_IMAGE_PIXELS = None  # `check_size` replaces Pillow's limit
    with Image.open(path) as image_file:
        if page:
            image_file.seek(page)
        check_size(path, *image_file.size, max_megapixels)
        profile = image_file.info.get("icc_profile")
        decoded = ImageOps.exif_transpose(image_file)
    if decoded.mode not in PILLOW_MODE_INTERPRETATIONS:
        decoded = decoded.convert("RGBA" if decoded.has_transparency_data else "RGB")
    interpretation = PILLOW_MODE_INTERPRETATIONS[decoded.mode]
    image = pyvips.Image.new_from_array(np.asarray(decoded), interpretation=interpretation).copy()
    if profile:
        image.set_type(pyvips.GValue.blob_type, ICC_PROFILE_FIELD, profile)
    return image
