"""Detecting the paper around a printed plate."""

import cv2
import numpy as np

from mogao.arrays import Array, Mask, Pixels
from mogao.dataset.screening.array_operations import compute_channel_max, open_mask, select_seeded_components

# Levels are those of a pixel's darkest channel, from 0 to 255.
MIN_WHITE_PAPER_LEVEL = 236
MIN_SHADED_PAPER_LEVEL = 200
MAX_CHANNEL_SPREAD = 32  # levels between the darkest and the brightest channel of paper

EDGE_WIDTH = 3  # px along the border in which a margin must start
MARGIN_WIDTH = 12  # px; a margin extends no further unless it is white
PROBE_END = 20  # px; the band from MARGIN_WIDTH to here shows whether a pale area continues inwards
MIN_EDGE_COVERAGE = 0.3  # fraction of one side that must be pale
MAX_EDGE_ROUGHNESS = 1  # levels; the median difference between neighbouring pixels of paper is smaller

HOLE_TOLERANCE = 26  # levels by which a hole may be darker than the margin
HOLE_CORE_TOLERANCE = 10  # the same, for the brightest pixel of a hole
MAX_HOLE_COUNT = 120  # more white patches than this are a white ground between figures


def detect_paper(pixels: Pixels) -> Mask:
    """Return page margins, however thin, and holes that show the same white. Without a margin, white is paint."""
    min_channel = 255 - compute_channel_max(~pixels)
    channel_spread = compute_channel_max(pixels) - min_channel
    pale = (min_channel >= MIN_SHADED_PAPER_LEVEL) & (channel_spread < MAX_CHANNEL_SPREAD)
    edges = _find_paper_edges(pale, min_channel)
    if not edges.any():
        return edges

    margin_band = np.ones_like(pale)
    margin_band[MARGIN_WIDTH:-MARGIN_WIDTH, MARGIN_WIDTH:-MARGIN_WIDTH] = False
    margins = select_seeded_components(pale & margin_band, edges)
    paper_level = np.median(min_channel[edges])
    if paper_level < MIN_WHITE_PAPER_LEVEL:
        return margins

    white = pale & (min_channel >= paper_level - HOLE_TOLERANCE)
    holes = select_seeded_components(open_mask(white), min_channel >= paper_level - HOLE_CORE_TOLERANCE)
    label_count, _ = cv2.connectedComponents(holes.view(np.uint8))
    return margins | holes if label_count < MAX_HOLE_COUNT else margins


def _find_paper_edges(pale: Mask, min_channel: Array) -> Mask:
    """Return the outermost pale pixels of each side that has a margin."""
    edges = np.zeros_like(pale)
    for quarter_turns in range(4):
        rotated_pale = np.rot90(pale, quarter_turns)
        if _has_top_margin(rotated_pale, np.rot90(min_channel, quarter_turns)):
            np.rot90(edges, quarter_turns)[:EDGE_WIDTH] |= rotated_pale[:EDGE_WIDTH]
    return edges


def _has_top_margin(pale: Mask, min_channel: Array) -> bool:
    pale_columns = pale[:EDGE_WIDTH].any(axis=0)
    if pale_columns.mean() <= MIN_EDGE_COVERAGE:
        return False
    # Pale plaster reaches the border too, but it continues inwards and is uneven.
    continues_inwards = pale[MARGIN_WIDTH:PROBE_END, pale_columns].sum() >= pale_columns.sum()
    if not continues_inwards:
        return True
    roughness = np.median(abs(np.diff(min_channel[0].astype(int))))
    return bool(roughness < MAX_EDGE_ROUGHNESS)
