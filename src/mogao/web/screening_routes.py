"""The HTTP routes of the screening page."""

import math
from collections.abc import Callable, Sequence
from http import HTTPStatus
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import BaseModel

from mogao.web.previews import render_image_preview, render_tile_preview
from mogao.web.screening_index import Card, ScreeningIndex, get_image_id

View = Literal["images", "tiles", "groups"]
StatusFilter = Literal["all", "kept", "dropped"]

PAGE_SIZES = {"images": 48, "tiles": 96, "groups": 10}
THUMBNAIL_SIZE = 400  # px, on the longer side
LARGE_PREVIEW_SIZE = 1600  # px
PREVIEW_HEADERS = {"Cache-Control": "private, max-age=86400"}  # a preview's URL contains the hash of its image


class DecisionRequest(BaseModel):
    """A decision on an image or tile. "join" and "part" may name a second image."""

    verb: Literal["accept", "reject", "reset", "join", "part"]
    id: str
    other_id: str | None = None


def create_screening_router(get_index: Callable[[], ScreeningIndex]) -> APIRouter:
    """Create the routes that list cards, save decisions and serve previews. Each request calls `get_index`."""
    router = APIRouter()

    @router.get("/cards/{view}")
    def list_cards(
        view: View, collection: str = "", status: StatusFilter = "all", page: Annotated[int, Query(ge=0)] = 0
    ) -> dict[str, Any]:
        """Return one page of cards, with one section per group, or a single section in the other views.

        An unknown `collection` selects the first one, and a `page` beyond the end selects the last one.
        """
        index = get_index()
        collections = list(index.selections_by_collection)
        if collection not in collections:
            collection = collections[0]
        items = _list_items(index, collection, view, status)
        page_size = PAGE_SIZES[view]
        page_count = max(1, math.ceil(len(items) / page_size))
        page = min(page, page_count - 1)
        page_items = items[page * page_size : (page + 1) * page_size]
        return {
            "collection": collection,
            "collections": collections,
            "page": page,
            "page_count": page_count,
            "item_count": len(items),
            "sections": page_items if view == "groups" else [page_items],
        }

    @router.post("/decisions")
    def save_decision(decision: DecisionRequest) -> None:
        get_index().save_decision(decision.verb, decision.id, decision.other_id)

    @router.get("/{kind}/{card_id}.jpg")
    def get_preview(kind: Literal["images", "tiles"], card_id: str, large: bool = False) -> Response:
        index = get_index()
        image_id = get_image_id(card_id)
        if image_id not in index.selections:
            raise HTTPException(HTTPStatus.NOT_FOUND)
        selection = index.selections[image_id]
        path = index.image_paths[image_id]
        if kind == "images":
            jpeg = render_image_preview(path, selection, LARGE_PREVIEW_SIZE if large else THUMBNAIL_SIZE)
        elif card_id in map(selection.get_tile_id, selection.faults):
            jpeg = render_tile_preview(path, selection, card_id)
        else:
            raise HTTPException(HTTPStatus.NOT_FOUND)
        return Response(jpeg, media_type="image/jpeg", headers=PREVIEW_HEADERS)

    return router


def _list_items(
    index: ScreeningIndex, collection: str, view: View, status: StatusFilter
) -> Sequence[Card | list[Card]]:
    """Return the view's groups, or its cards that have the given status."""
    if view == "groups":
        return index.list_group_cards(collection)
    cards = index.list_image_cards(collection) if view == "images" else index.list_tile_cards(collection)
    match status:
        case "kept":
            return [card for card in cards if not card["drop_reason"]]
        case "dropped":
            return [card for card in cards if card["drop_reason"]]
        case "all":
            return cards
