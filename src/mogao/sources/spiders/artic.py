"""The spider for the Art Institute of Chicago."""

import json
from functools import partial
from typing import Any, Literal, NamedTuple, override

from mogao.params.sources import ArticSource
from mogao.sources.crawling.document_spider import USER_AGENT, Requests, build_url
from mogao.sources.crawling.museum_spider import MuseumSpider

PAGE_SIZE = 100
MAX_HIT_COUNT = 1000  # the actual limit of an anonymous search, which is lower than the documented one
FIRST_YEAR, LAST_YEAR = -2_000_000, 3000
FIRST_SPLIT_YEAR = 1000
MIN_SPLIT_YEAR = -2000  # few objects are older, so bisecting the earlier years would waste requests
OPEN_IMAGE_WIDTH, RESTRICTED_IMAGE_WIDTH = 1686, 843  # px; the largest sizes that the museum caches
RECORD_FIELDS = (
    "id",
    "title",
    "main_reference_number",
    "date_display",
    "medium_display",
    "artwork_type_title",
    "place_of_origin",
    "credit_line",
    "is_public_domain",
    "copyright_notice",
    "image_id",
    "alt_image_ids",
)


class _YearRange(NamedTuple):
    first: int
    last: int  # inclusive


type _DateFilter = _YearRange | Literal["all", "undated"]


class Spider(MuseumSpider):
    """Searches the collection, and bisects the search by year until each range has at most `MAX_HIT_COUNT` hits."""

    source: ArticSource

    @override
    def build_start_requests(self) -> Requests:
        return self._request_page("all", 1)

    def _request_page(self, date_filter: _DateFilter, page_number: int) -> Requests:
        query = self._build_query(date_filter)
        params = {"query": query, "fields": RECORD_FIELDS, "sort": ["id"], "limit": PAGE_SIZE, "page": page_number}
        url = build_url(self.source.url, {"params": json.dumps(params, separators=(",", ":"))})
        callback = partial(self._parse_page, date_filter, page_number)
        return self.request_json(url, callback, headers={"AIC-User-Agent": USER_AGENT})

    def _build_query(self, date_filter: _DateFilter) -> dict[str, Any]:
        """Return the Elasticsearch query."""
        conditions: list[Any] = [{"match": {field: words}} for field, words in self.source.search.items()]
        conditions.append({"exists": {"field": "image_id"}})
        if self.source.open_only:
            conditions.append({"term": {"is_public_domain": True}})
        if isinstance(date_filter, _YearRange):
            conditions.append({"range": {"date_start": {"gte": date_filter.first, "lte": date_filter.last}}})
        if date_filter == "undated":
            return {"bool": {"must": conditions, "must_not": [{"exists": {"field": "date_start"}}]}}
        return {"bool": {"must": conditions}}

    def _parse_page(self, date_filter: _DateFilter, page_number: int, page: dict[str, Any]) -> Requests:
        total_count = page["pagination"]["total"]
        narrower_filters = _split_date_filter(date_filter)
        if total_count > MAX_HIT_COUNT and narrower_filters:
            for narrower_filter in narrower_filters:
                yield from self._request_page(narrower_filter, 1)
            return
        if self.has_next_page((page_number - 1) * PAGE_SIZE, len(page["data"]), total_count, MAX_HIT_COUNT):
            yield from self._request_page(date_filter, page_number + 1)
        for record in page["data"]:
            yield from self._parse_record(record, page)

    def _parse_record(self, record: dict[str, Any], page: dict[str, Any]) -> Requests:
        is_public_domain = record["is_public_domain"] is True
        width = OPEN_IMAGE_WIDTH if is_public_domain else RESTRICTED_IMAGE_WIDTH
        image_ids = filter(None, [record["image_id"], *(record.get("alt_image_ids") or [])])
        return self.request_object_images(
            [f"{page['config']['iiif_url']}/{image_id}/full/{width},/0/default.jpg" for image_id in image_ids],
            has_open_licence=is_public_domain,
            culture=record.get("place_of_origin"),
            medium=[record.get("medium_display"), record.get("artwork_type_title")],
            title=record.get("title"),
            object_number=record.get("main_reference_number"),
            date=record.get("date_display"),
            licence="CC0" if is_public_domain else record.get("copyright_notice"),
            credit=["The Art Institute of Chicago", record.get("credit_line")],
        )


def _split_date_filter(date_filter: _DateFilter) -> list[_DateFilter]:
    """Return disjoint filters that together match the same records, or an empty list if it cannot be split."""
    match date_filter:
        case "all":
            return [_YearRange(FIRST_YEAR, FIRST_SPLIT_YEAR), _YearRange(FIRST_SPLIT_YEAR + 1, LAST_YEAR), "undated"]
        case _YearRange(first, last) if first < last:
            split_year = max((first + last) // 2, min(MIN_SPLIT_YEAR, last - 1))
            return [_YearRange(first, split_year), _YearRange(split_year + 1, last)]
        case _:
            return []
