"""The spider for the Metropolitan Museum of Art."""

from functools import partial
from typing import Any, override

from mogao.params.sources import MetSource
from mogao.sources.crawling.document_spider import Requests, build_url
from mogao.sources.crawling.museum_spider import MuseumSpider

PAGE_SIZE = 500  # the service's maximum
MAX_HIT_COUNT = 10_000  # per search


class Spider(MuseumSpider):
    """Searches the Collection API for object ids, and requests each object's record."""

    DEFAULT_DELAY_SECONDS = 1.5  # the firewall blocks bursts of requests, even below the documented limit
    source: MetSource

    @override
    def build_start_requests(self) -> Requests:
        return self._request_page(0)

    def _request_page(self, offset: int) -> Requests:
        query = {"q": "*", "hasImages": True} | self.source.search | {"offset": offset, "limit": PAGE_SIZE}
        url = build_url(f"{self.source.url}/v1.1/search", query)
        return self.request_json(url, partial(self._parse_page, offset))

    def _parse_page(self, offset: int, page: dict[str, Any]) -> Requests:
        object_ids = page["objectIDs"] or []  # null after the last page
        if self.has_next_page(offset, len(object_ids), page["total"], MAX_HIT_COUNT):
            yield from self._request_page(offset + len(object_ids))
        for object_id in object_ids:
            url = f"{self.source.url}/v1/objects/{int(object_id)}"
            yield from self.request_json(url, self._parse_record, is_optional=True)

    def _parse_record(self, record: dict[str, Any]) -> Requests:
        is_public_domain = record["isPublicDomain"] is True
        return self.request_object_images(
            [record["primaryImage"], *(record.get("additionalImages") or [])],
            has_open_licence=is_public_domain,
            culture=[record.get("culture"), record.get("country")],
            medium=[record.get("medium"), record.get("classification"), record.get("objectName")],
            title=record.get("title"),
            object_number=record.get("accessionNumber"),
            date=record.get("objectDate"),
            licence="CC0" if is_public_domain else record.get("rightsAndReproduction"),
            credit=["The Metropolitan Museum of Art", record.get("creditLine")],
        )
