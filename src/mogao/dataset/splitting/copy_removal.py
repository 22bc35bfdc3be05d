"""Dropping the images whose tiles another image of the collection shows at the same or a better quality."""

from collections import defaultdict
from typing import NamedTuple

import cv2
import numpy as np

from mogao.arrays import TILE_SIZE
from mogao.curation.decisions import Decisions, shorten_image_id
from mogao.dataset.records import Match, Outline
from mogao.dataset.splitting.tile_selection import CollectionSelections, TileSelection

COPY = "copy"  # a stored drop reason

MIN_COVERED_FRACTION = 0.9  # of the area of a copy's tiles, that the other image must show
MIN_COPY_AGREEMENT = 0.8  # with less, the two are different photographs, and both are useful for training
EQUAL_DETAIL_RATIO = 1.12  # two images whose detail differs by a smaller factor are equally good
SHARPNESS_OFFSET = 0.01  # keeps the ratio of two very low sharpness values near 1
# Differences of the zoom from 1.
MAX_SAME_SIZE_DEVIATION = 0.05
MIN_RESIZED_DEVIATION = 0.4

TILE_OUTLINE = np.array([(0, 0), (TILE_SIZE, 0), (TILE_SIZE, TILE_SIZE), (0, TILE_SIZE)], np.float32)


class _CoveringImage(NamedTuple):
    """An image that shows nearly all the tiles of a possible copy."""

    picture_id: str
    zoom: float  # its px per px of the copy
    is_mutual: bool  # the copy also shows nearly all of its tiles


def drop_copies(
    selections: CollectionSelections, matches: list[Match], decisions: Decisions, protected_ids: set[str]
) -> CollectionSelections:
    """Return `selections` with the copies dropped, except those in `protected_ids` and those a curator accepted."""
    covering_images = _find_covering_images(selections, matches, decisions)
    result = dict(selections)
    for picture_id in sorted(covering_images, key=lambda picture_id: _get_quality_rank(selections[picture_id])):
        selection = selections[picture_id]
        is_accepted = decisions.verdicts.get(shorten_image_id(picture_id)) == "accept"
        if selection.dropped or is_accepted or picture_id in protected_ids:
            continue
        for covering_image in covering_images[picture_id]:
            other = result[covering_image.picture_id]  # an image that this loop has dropped replaces no other
            break_ties = covering_image.is_mutual and covering_image.picture_id not in protected_ids
            if other.corners and _is_preferred(other, selection, covering_image.zoom, break_ties):
                result[picture_id] = selection.mark_dropped(COPY, f"of {other.image.origin}")
                break
    return result


def _find_covering_images(
    selections: CollectionSelections, matches: list[Match], decisions: Decisions
) -> dict[str, list[_CoveringImage]]:
    """Return the images that cover each possible copy, by the copy's id."""
    covering_images = defaultdict(list)
    for match in matches:
        first_id, second_id = match.pictures
        if first_id not in selections or second_id not in selections:
            continue
        if match.agreement < MIN_COPY_AGREEMENT or decisions.is_separated(first_id, second_id):
            continue
        first_outline, second_outline = match.outlines
        is_first_covered = _is_covered(selections[first_id], first_outline)
        is_second_covered = _is_covered(selections[second_id], second_outline)
        is_mutual = is_first_covered and is_second_covered
        if is_first_covered:
            covering_images[first_id].append(_CoveringImage(second_id, match.zoom, is_mutual))
        if is_second_covered:
            covering_images[second_id].append(_CoveringImage(first_id, 1 / match.zoom, is_mutual))
    return covering_images


def _is_covered(selection: TileSelection, outline: Outline) -> bool:
    """Return whether `outline` covers the selected tiles. Margins and backdrop do not count, as they have no tiles."""
    image_size = selection.image.width, selection.image.height
    polygon = (np.array(outline) * image_size * selection.scale).astype(np.float32)
    covered_area = sum(
        cv2.intersectConvexConvex(polygon, TILE_OUTLINE + np.array(corner, np.float32))[0]
        for corner in selection.corners
    )
    return covered_area >= MIN_COVERED_FRACTION * TILE_SIZE**2 * len(selection.corners)


def _get_quality_rank(selection: TileSelection) -> tuple[int, str]:
    """Return the key that breaks ties: the larger file has lost less to compression."""
    return selection.image.file_bytes, selection.image.picture_id


def _is_preferred(other: TileSelection, selection: TileSelection, zoom: float, break_ties: bool) -> bool:
    """Return whether `other` replaces `selection`. Without `break_ties`, it does so at equal quality."""
    if other.screening.is_grey != selection.screening.is_grey:
        return selection.screening.is_grey
    detail_ratio = _estimate_detail_ratio(other, selection, zoom)
    has_equal_detail = 1 / EQUAL_DETAIL_RATIO < detail_ratio < EQUAL_DETAIL_RATIO
    if not has_equal_detail:
        return detail_ratio > 1
    if not break_ties:
        return True
    if abs(zoom - 1) > MIN_RESIZED_DEVIATION:
        return zoom < 1  # with equal detail, the larger image is an enlargement
    return _get_quality_rank(other) > _get_quality_rank(selection)


def _estimate_detail_ratio(other: TileSelection, selection: TileSelection, zoom: float) -> float:
    """Return the effective resolution of `other` over that of `selection`."""
    if abs(zoom - 1) <= MAX_SAME_SIZE_DEVIATION:
        return 1.0
    # An enlargement has more pixels but is less sharp in proportion, so it gains nothing.
    sharpness_ratio = (other.screening.sharpness + SHARPNESS_OFFSET) / (
        selection.screening.sharpness + SHARPNESS_OFFSET
    )
    if zoom > 1:
        return zoom * min(sharpness_ratio, 1)
    return zoom * max(sharpness_ratio, 1)
