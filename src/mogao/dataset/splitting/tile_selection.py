"""Selecting an image's tiles from its candidates, by the screening, the cap and the curators' decisions."""

from dataclasses import dataclass, replace
from typing import Self

from mogao.arrays import TILE_SIZE
from mogao.curation.decisions import Decisions, shorten_image_id
from mogao.dataset.records import CatalogImage, Corner, ScreeningRecord, format_tile_id
from mogao.execution.seeds import derive_seed

# Drop reasons, as they are stored.
OVER_CAP = "over the cap"
REJECTED = "rejected"
TOO_SMALL = "too small"
NO_USABLE_TILE = "no usable tile"


@dataclass(frozen=True)
class TileSelection:
    """Which tiles one image contributes to one collection."""

    image: CatalogImage
    screening: ScreeningRecord
    scale: float
    faults: dict[Corner, str]  # the reason to drop each candidate tile, or ""
    dropped: str = ""  # the reason to drop the whole image, or ""
    drop_detail: str = ""

    @property
    def corners(self) -> list[Corner]:
        """The positions of the selected tiles."""
        if self.dropped:
            return []
        return [corner for corner, fault in self.faults.items() if not fault]

    def get_tile_id(self, corner: Corner) -> str:
        """Return the id of this image's tile at `corner`."""
        return format_tile_id(self.image.picture_id, *corner, self.scale)

    def mark_dropped(self, reason: str, detail: str = "") -> Self:
        """Return a copy in which the whole image is dropped."""
        return replace(self, dropped=reason, drop_detail=detail)

    def replace_faults(self, corners: list[Corner], fault: str) -> Self:
        """Return a copy in which the tiles at `corners` have this `fault`. An empty one selects them."""
        return replace(self, faults=self.faults | dict.fromkeys(corners, fault))


type CollectionSelections = dict[str, TileSelection]  # by image id


def select_tiles(image: CatalogImage, screening: ScreeningRecord, decisions: Decisions, cap: int) -> TileSelection:
    """Select up to `cap` tiles that passed the screening, and apply the decisions on the image and on its tiles."""
    faults = {(candidate.x, candidate.y): candidate.fault for candidate in screening.spots}
    selection = TileSelection(image, screening, screening.scale, faults)
    image_verdict = decisions.verdicts.get(shorten_image_id(image.picture_id))
    if image_verdict == "accept" and not selection.corners:
        selection = selection.replace_faults(list(faults), "")
    selection = _apply_cap_and_tile_verdicts(selection, decisions, cap)

    if image_verdict == "reject":
        return selection.mark_dropped(REJECTED)
    if min(image.width, image.height) < TILE_SIZE:
        return selection.mark_dropped(TOO_SMALL, f"{image.width}×{image.height} px")
    if not selection.corners:
        return selection.mark_dropped(NO_USABLE_TILE, ", ".join(sorted(set(selection.faults.values()))))
    return selection


def _apply_cap_and_tile_verdicts(selection: TileSelection, decisions: Decisions, cap: int) -> TileSelection:
    tile_ids = {corner: selection.get_tile_id(corner) for corner in selection.faults}
    verdicts = {corner: decisions.verdicts.get(tile_id) for corner, tile_id in tile_ids.items()}
    accepted = [corner for corner, verdict in verdicts.items() if verdict == "accept"]
    rejected = [corner for corner, verdict in verdicts.items() if verdict == "reject"]

    selection = selection.replace_faults(accepted, "")
    shuffled = sorted(selection.corners, key=lambda corner: derive_seed(tile_ids[corner]))
    over_cap = [corner for corner in shuffled[cap:] if verdicts[corner] != "accept"]
    selection = selection.replace_faults(over_cap, OVER_CAP)
    # Rejections apply after the cap, so that rejecting a tile does not select one that nobody has reviewed.
    return selection.replace_faults(rejected, REJECTED)
