"""The screening page's data: the last built catalog and splits, combined with the current curation decisions."""

from collections import defaultdict
from pathlib import Path
from typing import NotRequired, TypedDict

from mogao.arrays import TILE_SIZE
from mogao.curation.decisions import Decisions, add_decisions, read_decisions, shorten_image_id
from mogao.curation.releases import read_release
from mogao.dataset.records import CatalogImage, Match, Outline, ScreeningRecord, SplitAssignment, format_tile_id
from mogao.dataset.splitting.groups import find_connected_components, list_image_links
from mogao.dataset.splitting.tile_selection import TileSelection, select_tiles
from mogao.errors import MogaoError
from mogao.params.base import read_params
from mogao.params.project import Project
from mogao.storage.records import read_records
from mogao.workspace.paths import WorkspacePaths


class Card(TypedDict):
    """One image or tile, as screening.js receives it."""

    id: str  # a short image id or a tile id
    preview_url: str
    title: str
    origin: str
    size: tuple[int, int]  # (width, height) in px
    split: str | None
    drop_reason: str  # empty if it is kept
    decisions: list[str]  # the verbs of the decisions that apply to it
    overlaps: NotRequired[dict[str, Outline]]  # in the groups view: the region that it shares, by the other image's id


def get_image_id(card_id: str) -> str:
    """Return the short image id at the start of a tile id. A short image id is returned unchanged."""
    image_id, _, _ = card_id.partition("-")
    return image_id


class ScreeningIndex:
    """The pipeline's outputs for all collections, indexed by short image id.

    The outputs are read once. Decisions are read again for each listing, since the page changes them.
    """

    def __init__(self, paths: WorkspacePaths) -> None:
        project = read_params(Project, workspace=paths.root)
        self.selections_by_collection: dict[str, dict[str, TileSelection]] = {}
        self.selections: dict[str, TileSelection] = {}  # of all collections
        self.image_paths: dict[str, Path] = {}
        self._assignments: dict[tuple[str, str], SplitAssignment] = {}  # by collection and image id
        self._curation_directory = paths.curation
        try:
            self._matches = read_records(paths.matches_file, Match)
            for collection in project.collections:
                self._load_catalog(paths, collection, project.tiles.cap)
        except FileNotFoundError:
            raise MogaoError("There is nothing to screen yet. Run `mogao run dataset` first.") from None
        for collection in project.collections:
            self._load_assignments(paths, collection)

    def list_image_cards(self, collection: str) -> list[Card]:
        """Return one card per image of `collection`, sorted by origin."""
        decisions = read_decisions(self._curation_directory)
        image_ids = self.selections_by_collection[collection]
        return [self._build_image_card(collection, image_id, decisions) for image_id in image_ids]

    def list_tile_cards(self, collection: str) -> list[Card]:
        """Return one card per candidate tile of `collection`, dropped ones included."""
        decisions = read_decisions(self._curation_directory)
        cards = []
        for image_id, selection in self.selections_by_collection[collection].items():
            image_card = self._build_image_card(collection, image_id, Decisions())
            assignment = self._assignments.get((collection, image_id))
            split_drop_reasons = assignment.tiles if assignment else {}
            for corner, screening_drop_reason in selection.faults.items():
                tile_id = selection.get_tile_id(corner)
                verb = decisions.verdicts.get(tile_id, "reset")
                card = image_card.copy()
                card["id"] = tile_id
                card["preview_url"] = f"/tiles/{tile_id}.jpg"
                card["size"] = (TILE_SIZE, TILE_SIZE)
                if not image_card["drop_reason"]:
                    card["drop_reason"] = split_drop_reasons.get(tile_id, screening_drop_reason)
                card["decisions"] = [] if verb == "reset" else [verb]
                cards.append(card)
        return cards

    def list_group_cards(self, collection: str) -> list[list[Card]]:
        """Return the cards of each group that has several images, at least one of them in `collection`.

        The largest group comes first.
        """
        decisions = read_decisions(self._curation_directory)
        overlaps = self._collect_overlaps()
        collection_by_image: dict[str, str] = {}
        for name in (*self.selections_by_collection, collection):  # the requested collection takes precedence
            collection_by_image |= dict.fromkeys(self.selections_by_collection[name], name)

        card_groups = []
        for group in sorted(self._find_groups(decisions), key=len, reverse=True):
            if len(group) < 2 or self.selections_by_collection[collection].keys().isdisjoint(group):
                continue
            cards = [self._build_image_card(collection_by_image[image_id], image_id, decisions) for image_id in group]
            for card in cards:
                card["overlaps"] = overlaps.get(card["id"], {})
            card_groups.append(cards)
        return card_groups

    def save_decision(self, verb: str, card_id: str, other_id: str | None) -> None:
        """Append a decision on an image or tile to curation/decisions.txt.

        "part" without `other_id` separates the image from every other member of its group. "reset" also resets the
        image's "join" and "part" decisions.
        """
        image_id = get_image_id(card_id)
        decisions = read_decisions(self._curation_directory)
        for required_id in (image_id, other_id or image_id):
            if required_id not in self.selections:
                raise MogaoError(f"The image {required_id} is no longer in the catalog. Reload the page.")
        if verb == "reject" and card_id in self._read_held_out_ids():
            raise MogaoError(f"The active release holds out {card_id}, so it cannot be rejected.")

        if verb == "part" and not other_id:
            group = next(group for group in self._find_groups(decisions) if image_id in group)
            lines = [f"part {card_id} {member_id}" for member_id in group if member_id != image_id]
        elif verb == "reset":
            lines = [f"reset {card_id}"]
            lines += [f"reset {' '.join(sorted(pair))}" for pair in _get_active_relations(decisions, card_id)]
        elif other_id:
            lines = [f"{verb} {card_id} {other_id}"]
        else:
            lines = [f"{verb} {card_id}"]
        add_decisions(self._curation_directory, lines, note=self.selections[image_id].image.origin)

    def _load_catalog(self, paths: WorkspacePaths, collection: str, max_tiles: int) -> None:
        images = read_records(paths.get_catalog_images_file(collection), CatalogImage)
        screening_records = read_records(paths.get_screening_file(collection), ScreeningRecord)
        selections = {}
        for image, screening in sorted(zip(images, screening_records, strict=True), key=lambda pair: pair[0].origin):
            image_id = shorten_image_id(image.picture_id)
            selections[image_id] = select_tiles(image, screening, Decisions(), max_tiles)
            self.image_paths[image_id] = paths.get_snapshot_images(collection) / image.file
        self.selections_by_collection[collection] = selections
        self.selections |= selections

    def _load_assignments(self, paths: WorkspacePaths, collection: str) -> None:
        path = paths.get_assignments_file(collection)
        if not path.exists():  # the split stage failed, and the user may need this page to fix the cause
            return
        for assignment in read_records(path, SplitAssignment):
            self._assignments[collection, shorten_image_id(assignment.picture_id)] = assignment

    def _build_image_card(self, collection: str, image_id: str, decisions: Decisions) -> Card:
        selection = self.selections[image_id]
        assignment = self._assignments.get((collection, image_id))
        verbs = {decisions.verdicts.get(image_id, "reset"), *_get_active_relations(decisions, image_id).values()}
        return Card(
            id=image_id,
            preview_url=f"/images/{image_id}.jpg",
            title=selection.image.title,
            origin=selection.image.origin,
            size=(selection.image.width, selection.image.height),
            split=assignment.split if assignment else None,
            drop_reason=assignment.dropped if assignment else selection.dropped,
            decisions=sorted(verbs - {"reset"}),
        )

    def _find_groups(self, decisions: Decisions) -> list[list[str]]:
        """Group the image ids. "part" decisions are ignored, so that they remain visible and can be undone."""
        joins = Decisions(relations={pair: verb for pair, verb in decisions.relations.items() if verb == "join"})
        images: list[CatalogImage] = []
        for selections in self.selections_by_collection.values():
            images += [selection.image for selection in selections.values()]
        links = list_image_links(images, self._matches, joins)
        short_links = [(shorten_image_id(first), shorten_image_id(second)) for first, second in links]
        return find_connected_components(self.selections, short_links)

    def _collect_overlaps(self) -> dict[str, dict[str, Outline]]:
        """Return the outline of each match, by the id of the image that it lies in, then by the other image's id."""
        overlaps: dict[str, dict[str, Outline]] = defaultdict(dict)
        for match in self._matches:
            first_id, second_id = map(shorten_image_id, match.pictures)
            first_outline, second_outline = match.outlines
            overlaps[first_id][second_id] = first_outline
            overlaps[second_id][first_id] = second_outline
        return overlaps

    def _read_held_out_ids(self) -> set[str]:
        """Return the ids of the active release's validation and test tiles, and of their images."""
        held_out_ids = set()
        for entry in read_release(self._curation_directory):
            if entry.has_held_out_tiles:
                held_out_ids.add(shorten_image_id(entry.picture_id))
                held_out_ids.update(format_tile_id(entry.picture_id, x, y, entry.scale) for x, y in entry.tiles)
        return held_out_ids


def _get_active_relations(decisions: Decisions, image_id: str) -> dict[frozenset[str], str]:
    """Return the image's "join" and "part" decisions that have not been reset, by pair of image ids."""
    return {pair: verb for pair, verb in decisions.relations.items() if image_id in pair and verb != "reset"}
