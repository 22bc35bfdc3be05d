"""Rendering of a PDF page at the resolution of the scan embedded in it."""

from pathlib import Path

import numpy as np
import pypdfium2
import pyvips
from pypdfium2 import raw

from mogao.images.formats import check_size

POINTS_PER_INCH = 72
DEFAULT_DPI = 150  # for a page without an embedded image
RENDER_INSET = 0.02  # px; pdfium rounds an image's bounds outwards, and would resample it to one row too many
OPAQUE_WHITE = (255, 255, 255, 255)


def count_pages(path: Path) -> int:
    """Return the number of pages in the PDF."""
    with pypdfium2.PdfDocument(path) as document:
        return len(document)


def render_page(path: Path, page_index: int, max_megapixels: int) -> pyvips.Image:
    """Render one page to 8-bit sRGB on white. Raise `UnreadableImageError` if it exceeds `max_megapixels`."""
    with pypdfium2.PdfDocument(path) as document:
        page = document[page_index]
        size_in_points = np.array(page.get_size())
        width, height = np.maximum(1, np.rint(size_in_points * _find_pixels_per_point(page)))
        check_size(path, width, height, max_megapixels)

        bitmap = pypdfium2.PdfBitmap.new_native(int(width), int(height), raw.FPDFBitmap_BGR)
        bitmap.fill_rect(OPAQUE_WHITE, 0, 0, bitmap.width, bitmap.height)
        scale_x, scale_y = (np.array([width, height]) - 2 * RENDER_INSET) / size_in_points
        transform = raw.FS_MATRIX(scale_x, 0, 0, scale_y, RENDER_INSET, RENDER_INSET)
        raw.FPDF_RenderPageBitmapWithMatrix(bitmap, page, transform, raw.FS_RECTF(0, 0, width, height), 0)
        rgb = bitmap.to_numpy()[..., ::-1].copy()
        return pyvips.Image.new_from_array(rgb, interpretation="srgb")


def _find_pixels_per_point(page: pypdfium2.PdfPage) -> float:
    """Return the resolution of the image that covers the largest area of the page."""
    pixels_per_point = DEFAULT_DPI / POINTS_PER_INCH
    max_area = 0.0
    for image in page.get_objects(filter=[raw.FPDF_PAGEOBJ_IMAGE]):
        area = _measure_area(image)
        if area > max_area:
            max_area = area
            pixels_per_point = float(np.sqrt(np.prod(image.get_px_size()) / area))
    return pixels_per_point


def _measure_area(page_object: pypdfium2.PdfObject) -> float:
    """Return the object's area in square points, including the scale of each form that contains it."""
    area = 1.0
    while page_object:
        matrix = page_object.get_matrix()
        area *= abs(matrix.a * matrix.d - matrix.b * matrix.c)
        page_object = page_object.container
    return area
