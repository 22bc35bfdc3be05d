"""The spider for the Cleveland Museum of Art."""

from functools import partial
from typing import Any, override

from mogao.params.sources import ClevelandSource
from mogao.sources.crawling.document_spider import Requests, build_url
from mogao.sources.crawling.museum_spider import MuseumSpider

PAGE_SIZE = 100
PREFERRED_SIZES = ("print", "web")  # about 3,400 and 900 px; "full" is a TIFF of 50 MB


class Spider(MuseumSpider):
    """Searches the Open Access API, whose pages contain complete records."""

    source: ClevelandSource

    @override
    def build_start_requests(self) -> Requests:
        return self._request_page(0)

    def _request_page(self, offset: int) -> Requests:
        defaults = {"has_image": 1, "cc0": 1} if self.source.open_only else {"has_image": 1}
        query = defaults | self.source.search | {"skip": offset, "limit": PAGE_SIZE}
        return self.request_json(build_url(self.source.url, query), partial(self._parse_page, offset))

    def _parse_page(self, offset: int, page: dict[str, Any]) -> Requests:
        records = page["data"]
        if self.has_next_page(offset, len(records), page["info"]["total"]):
            yield from self._request_page(offset + len(records))
        for record in records:
            yield from self._parse_record(record)

    def _parse_record(self, record: dict[str, Any]) -> Requests:
        views = [record.get("images"), *(record.get("alternate_images") or [])]
        return self.request_object_images(
            [_select_image_url(view) for view in views if view],
            has_open_licence=record.get("share_license_status") == "CC0",
            culture=record.get("culture"),
            medium=[record.get("technique"), record.get("type")],
            title=record.get("title"),
            object_number=record.get("accession_number"),
            date=record.get("creation_date"),
            licence=record.get("share_license_status"),
            credit=["The Cleveland Museum of Art", record.get("creditline")],
        )


def _select_image_url(view: dict[str, Any]) -> str | None:
    for size in PREFERRED_SIZES:
        if view.get(size):
            return view[size].get("url")
    return None
