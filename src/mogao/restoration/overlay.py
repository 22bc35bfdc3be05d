"""A preview that tints the filled pixels by confidence: green is high, yellow is medium and red is low."""

import cv2
import numpy as np

from mogao.arrays import Array, Mask, Pixels
from mogao.restoration.regions import Box

MAX_OVERLAY_SIZE = 2048  # px, of the longer side
CONFIDENCE_STOPS = (0, 0.5, 1)
STOP_COLOURS = np.array([(214, 40, 24), (240, 190, 40), (30, 160, 90)])  # RGB
TINT_OPACITY = 0.55


class ConfidenceOverlay:
    """Collects the confidence of a scan's filled pixels, at the resolution of the preview."""

    def __init__(self, height: int, width: int) -> None:
        self._scale = min(1, MAX_OVERLAY_SIZE / max(height, width))
        shape = [max(1, round(length * self._scale)) for length in (height, width)]
        self._confidence = np.full(shape, np.nan, np.float32)  # NaN where nothing was filled

    def add_region(self, box: Box, holes: Mask, confidence: Array) -> None:
        """Record `confidence` where `holes` is True. Both cover `box` of the scan."""
        # Each hole pixel is mapped separately. Resizing would lose the holes that are thinner than a preview pixel.
        rows, columns = np.nonzero(holes)
        height, width = self._confidence.shape
        preview_rows = np.minimum(((rows + box[0].start) * self._scale).astype(int), height - 1)
        preview_columns = np.minimum(((columns + box[1].start) * self._scale).astype(int), width - 1)
        self._confidence[preview_rows, preview_columns] = confidence[holes]

    def render_on(self, preview: Pixels) -> Pixels:
        """Return a tinted copy of `preview`, which shows the restored scan."""
        height, width = self._confidence.shape
        image = cv2.resize(preview, (width, height), interpolation=cv2.INTER_AREA)
        is_filled = ~np.isnan(self._confidence)
        confidence = self._confidence[is_filled]
        tint = np.stack([np.interp(confidence, CONFIDENCE_STOPS, channel) for channel in STOP_COLOURS.T], axis=1)
        image[is_filled] = (1 - TINT_OPACITY) * image[is_filled] + TINT_OPACITY * tint
        return image
