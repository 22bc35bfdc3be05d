"""The spider for categories of Wikimedia Commons.

The site's robots.txt disallows api.php for all clients, while its robot policy sets rules for using it. Requests to
api.php, and no others, follow that policy instead.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, override

from scrapy.http import Response

from mogao.params.sources import CommonsSource
from mogao.sources.crawling.document_spider import CONTACT, Requests, build_url
from mogao.sources.crawling.errors import RefusalReason
from mogao.sources.crawling.image_spider import ImageSpider
from mogao.sources.manifest import Provenance
from mogao.sources.text import to_plain_text

BASE_QUERY = {"action": "query", "format": "json", "formatversion": 2, "maxlag": 5}
FILE_QUERY = {
    "generator": "categorymembers",
    "gcmtype": "file",
    "gcmlimit": 50,
    "prop": "imageinfo",
    "iiprop": "url|size|mime|sha1|extmetadata",
    "iiurlwidth": 1920,  # px; the service refuses widths other than its standard ones
}
SUBCATEGORY_QUERY = {"list": "categorymembers", "cmtype": "subcat", "cmlimit": 500}
OPEN_LICENCE_PATTERN = re.compile(r"(pd|public domain|cc0|cc[- ]by([- ]sa)?([- ]\d|$)|no restrictions)", re.IGNORECASE)
IMAGE_MIME_TYPES = {"image/jpeg", "image/png", "image/tiff", "image/webp"}
SLOW_RESPONSE_SECONDS = 1
OVERLOAD_PAUSE_SECONDS = 5  # after a slow response or a replication lag error

# Takes the "query" object of a response, and whether the response is the query's first.
type _BatchCallback = Callable[[dict[str, Any], bool], Requests]


class Spider(ImageSpider):
    """Downloads the files in the source's categories, and in their subcategories down to `depth`."""

    DEFAULT_DELAY_SECONDS = 1.0 if CONTACT else 6.5  # a client without contact details may send ten requests a minute
    source: CommonsSource

    @override
    def build_start_requests(self) -> Requests:
        for name in self.source.categories:
            yield from self._request_category(f"Category:{name.removeprefix('Category:')}", 0)

    @override
    def find_api_error(self, document: dict[str, Any], response: Response) -> str:
        error = document.get("error", {})
        code = error.get("code")
        if code == "maxlag" or response.meta.get("download_latency", 0) > SLOW_RESPONSE_SECONDS:
            self.hosts.get_host(response.url).pause_requests(OVERLOAD_PAUSE_SECONDS)
        return f"the error {code}: {error.get('info')}" if code else ""

    def _request_category(self, title: str, depth: int) -> Requests:
        yield from self._request_batch(FILE_QUERY | {"gcmtitle": title}, partial(self._parse_files, title, depth))
        if depth < self.source.depth:
            query = SUBCATEGORY_QUERY | {"cmtitle": title}
            yield from self._request_batch(query, partial(self._parse_subcategories, depth))

    def _request_batch(
        self, query: dict[str, Any], callback: _BatchCallback, continuation: dict[str, Any] | None = None
    ) -> Requests:
        """Request one batch of the query's results, and then each following batch."""

        def parse_batch(document: dict[str, Any]) -> Requests:
            yield from callback(document.get("query") or {}, not continuation)
            if "continue" in document:
                yield from self._request_batch(query, callback, document["continue"])

        url = build_url(self.source.url, BASE_QUERY | query | (continuation or {}))
        return self.request_json(url, parse_batch, meta={"dont_obey_robotstxt": True, "dont_redirect": True})

    def _parse_subcategories(self, depth: int, batch: dict[str, Any], _is_first_batch: bool) -> Requests:
        for member in batch.get("categorymembers", []):
            yield from self._request_category(member["title"], depth + 1)

    def _parse_files(self, title: str, depth: int, batch: dict[str, Any], is_first_batch: bool) -> Requests:
        pages = batch.get("pages", [])
        if is_first_batch and depth == 0 and not pages:  # the API treats a misspelt category as an empty one
            query = SUBCATEGORY_QUERY | {"cmtitle": title, "cmlimit": 1}
            yield from self._request_batch(query, partial(self._check_empty_category, title))
        for page in pages.values() if isinstance(pages, dict) else pages:
            # A continued query repeats pages without their imageinfo.
            for image_info in page.get("imageinfo", [])[:1]:
                yield from self._parse_file(page["title"], image_info)

    def _check_empty_category(self, title: str, batch: dict[str, Any], is_first_batch: bool) -> Requests:
        has_reachable_subcategories = bool(batch.get("categorymembers")) and self.source.depth > 0
        if is_first_batch and not has_reachable_subcategories:
            self.mark_incomplete(f"{title} has no files within depth={self.source.depth}; check its spelling")
        return iter(())

    def _parse_file(self, title: str, image_info: dict[str, Any]) -> Requests:
        entries = image_info.get("extmetadata") or {}
        metadata = {key: to_plain_text(entry.get("value")) for key, entry in entries.items()}
        url = image_info.get("thumburl") or image_info["url"]
        licence_code = metadata.get("License", "")
        licence = metadata.get("LicenseShortName") or licence_code
        has_open_licence = OPEN_LICENCE_PATTERN.match(licence) or OPEN_LICENCE_PATTERN.match(licence_code)
        if image_info.get("mime", "image/jpeg") not in IMAGE_MIME_TYPES:
            self.record_refusal(url, RefusalReason.NOT_AN_IMAGE, image_info["mime"])
            return
        if self.source.open_only and not has_open_licence:
            self.record_refusal(url, RefusalReason.CLOSED_LICENCE, licence)
            return
        provenance = Provenance(
            origin=url,
            title=metadata.get("ObjectName") or title.removeprefix("File:"),
            date=metadata.get("DateTimeOriginal", ""),
            licence=licence,
            credit=to_plain_text([metadata.get("Artist"), metadata.get("Credit"), image_info.get("descriptionurl")]),
        )
        yield from self.request_image(provenance, edition=image_info.get("sha1", ""))
