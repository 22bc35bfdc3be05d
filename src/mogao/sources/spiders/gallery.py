"""The spider for the images on a web site's HTML pages."""

import math
import re
from collections.abc import Iterator
from functools import partial
from pathlib import PurePosixPath
from typing import override
from urllib.parse import urldefrag, urlsplit

from parsel import Selector
from scrapy.http import Response, TextResponse

from mogao.images.formats import IMAGE_SUFFIXES
from mogao.params.sources import GallerySource
from mogao.sources.crawling.document_spider import AI_OPT_OUT_PATTERN, CHALLENGE_PATTERN, Requests
from mogao.sources.crawling.errors import RefusalReason
from mogao.sources.crawling.image_spider import ImageSpider
from mogao.sources.journal import Journal
from mogao.sources.manifest import Provenance
from mogao.sources.store import RawStore
from mogao.sources.text import to_plain_text

ROBOTS_META_XPATH = "//meta[translate(@name, 'ROBTS', 'robts') = 'robots']/@content"
SRCSET_PATTERN = re.compile(r"(?P<url>[^\s,]\S*)\s+(?P<size>\d+(?:\.\d+)?)[wx]")
LINKED_IMAGE_SUFFIXES = IMAGE_SUFFIXES - {".pdf"}


class Spider(ImageSpider):
    """Follows links within the site, up to `depth` from the start page, and downloads each image's largest version."""

    source: GallerySource

    def __init__(self, source: GallerySource, store: RawStore, journal: Journal) -> None:
        super().__init__(source, store, journal)
        self._depths_by_url: dict[str, int] = {}

    @override
    def build_start_requests(self) -> Requests:
        return self._request_page(self.source.url, 0)

    def _request_page(self, url: str, depth: int) -> Requests:
        if depth >= self._depths_by_url.get(url, math.inf):
            return
        self._depths_by_url[url] = depth
        self.requested_urls.discard(url)  # a page reached by a shorter path is requested again, to follow it further
        yield from self.request_document(url, partial(self._parse_page, depth), is_optional=depth > 0)

    def _parse_page(self, depth: int, page: Response) -> Requests:
        if not isinstance(page, TextResponse) or page.selector.type == "json":
            return
        if CHALLENGE_PATTERN.search(page.body) and not page.css("img"):  # ordinary pages may also load such scripts
            self.detect_challenge(page)
            return
        robots_directives = " ".join(page.xpath(ROBOTS_META_XPATH).getall())
        if AI_OPT_OUT_PATTERN.search(robots_directives):
            self.record_refusal(page.url, RefusalReason.AI_OPT_OUT)
            return
        yield from self._request_page_images(page)
        if depth < self.source.depth and "nofollow" not in robots_directives.lower():
            yield from self._request_linked_pages(page, depth + 1)

    def _request_page_images(self, page: TextResponse) -> Requests:
        licence = self.source.licence or page.css("[rel~=license]::attr(href)").get("")
        credit = self.source.credit or page.url
        for url, caption in _iter_images(page):
            if re.search(self.source.pictures, url):
                title = to_plain_text(caption or page.css("title::text").get())
                yield from self.request_image(Provenance(origin=url, title=title, licence=licence, credit=credit))

    def _request_linked_pages(self, page: TextResponse, depth: int) -> Requests:
        for url in _resolve_links(page, page.css("a::attr(href)").getall()):
            is_same_site = urlsplit(url).netloc == urlsplit(page.url).netloc
            if is_same_site and not _is_image_url(url) and re.search(self.source.links, url):
                yield from self._request_page(url, depth)


def _iter_images(page: TextResponse) -> Iterator[tuple[str, str]]:
    """Yield the URL and caption of each <img> element, and of each text link to an image."""
    for element in page.css("img"):
        url = _select_image_url(page, element)
        if url and not urlsplit(url).path.lower().endswith(".svg"):
            yield url, element.attrib.get("alt", "")
    for anchor in page.xpath("//a[@href][not(.//img)]"):
        for url in filter(_is_image_url, _resolve_links(page, [anchor.attrib["href"]])):
            yield url, anchor.xpath("string()").get("")


def _select_image_url(page: TextResponse, element: Selector) -> str | None:
    """Return the largest version of an <img>: the image that it links to, or else its srcset, data-src or src."""
    for url in _resolve_links(page, element.xpath("ancestor::a[1]/@href").getall()):
        if _is_image_url(url):
            return url
    attributes = element.attrib
    links = [
        _select_srcset_link(attributes.get("srcset", "")),
        attributes.get("data-src", ""),
        attributes.get("src", ""),
    ]
    return next(_resolve_links(page, links), None)


def _select_srcset_link(srcset: str) -> str:
    """Return the candidate with the largest width or density, or "" if there is none."""
    largest = max(SRCSET_PATTERN.finditer(srcset), key=lambda candidate: float(candidate["size"]), default=None)
    return largest["url"] if largest else ""


def _resolve_links(page: TextResponse, links: list[str]) -> Iterator[str]:
    """Yield absolute URLs without fragments. Empty, malformed and non-HTTP links are skipped."""
    for link in filter(None, map(str.strip, links)):
        try:
            url = urldefrag(page.urljoin(link)).url
        except ValueError:
            continue
        if url.startswith(("http://", "https://")):
            yield url


def _is_image_url(url: str) -> bool:
    return PurePosixPath(urlsplit(url).path).suffix.lower() in LINKED_IMAGE_SUFFIXES
