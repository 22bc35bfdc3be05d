"""The spider for Smithsonian Open Access."""

import os
from functools import partial
from typing import Any, override

from mogao.params.sources import SmithsonianSource
from mogao.sources.crawling.document_spider import Requests, build_url
from mogao.sources.crawling.museum_spider import MuseumSpider

PAGE_SIZE = 1000  # the service silently replaces a larger value by 10
API_KEY_VARIABLE = "SMITHSONIAN_API_KEY"


class Spider(MuseumSpider):
    """Searches the Open Access API with the key in the environment variable `API_KEY_VARIABLE`."""

    source: SmithsonianSource
    secret = os.environ.get(API_KEY_VARIABLE, "").strip()

    @override
    def build_start_requests(self) -> Requests:
        if self.secret:
            yield from self._request_page(0)
        else:
            self.mark_incomplete(f"set the environment variable {API_KEY_VARIABLE} to a free key from api.data.gov")

    def _request_page(self, offset: int) -> Requests:
        url = build_url(self.source.url, {"q": self.source.search, "start": offset, "rows": PAGE_SIZE})
        # A header keeps the key out of logs and journals. Disabling redirects keeps it from other hosts.
        return self.request_json(
            url, partial(self._parse_page, offset), headers={"X-Api-Key": self.secret}, meta={"dont_redirect": True}
        )

    def _parse_page(self, offset: int, page: dict[str, Any]) -> Requests:
        records = page["response"].get("rows") or []
        if self.has_next_page(offset, len(records), page["response"]["rowCount"]):
            yield from self._request_page(offset + len(records))
        for record in records:
            yield from self._parse_record(record)

    def _parse_record(self, record: dict[str, Any]) -> Requests:
        content = record["content"]
        description = content["descriptiveNonRepeating"]
        indexed_terms = content.get("indexedStructured") or {}
        online_media = description.get("online_media") or {}
        for media in online_media.get("media") or []:
            if media.get("type") != "Images":
                continue
            licence = (media.get("usage") or {}).get("access")  # rights are stated per image
            yield from self.request_object_images(
                [_select_image_url(media)],
                has_open_licence=licence == "CC0",
                culture=[indexed_terms.get("place"), indexed_terms.get("culture"), _get_free_text(content, "place")],
                medium=[_get_free_text(content, "physicalDescription"), _get_free_text(content, "objectType")],
                title=record.get("title"),
                object_number=_get_free_text(content, "identifier")[:1] or description.get("record_ID"),
                date=_get_free_text(content, "date")[:1],
                licence=licence,
                credit=[description.get("data_source"), _get_free_text(content, "creditLine")],
            )


def _get_free_text(content: dict[str, Any], key: str) -> list[Any]:
    entries = (content.get("freetext") or {}).get(key) or []
    return [entry.get("content") for entry in entries]


def _select_image_url(media: dict[str, Any]) -> str:
    """Return the URL of the high-resolution JPEG, or else of the default size, or else ""."""
    resources = media.get("resources") or []
    jpeg_urls = (item.get("url") for item in resources if item.get("label", "").startswith("High-resolution JPEG"))
    url = next(jpeg_urls, None) or media.get("content") or ""
    return url.replace("http://ids.si.edu/", "https://ids.si.edu/")
