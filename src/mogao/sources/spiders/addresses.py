"""The spider for a user's list of URLs."""

from typing import override
from urllib.parse import urlsplit

from mogao.params.sources import UrlListSource
from mogao.sources.crawling.document_spider import Requests
from mogao.sources.crawling.image_spider import ImageSpider
from mogao.sources.url_lists import read_url_list


class Spider(ImageSpider):
    """Downloads every listed URL. The listed hosts are trusted, since the user named them."""

    source: UrlListSource

    @override
    def build_start_requests(self) -> Requests:
        for provenance, expected_sha256 in read_url_list(self.source):
            self.trusted_hosts.add(urlsplit(provenance.origin).netloc.lower())
            yield from self.request_image(provenance, expected_sha256=expected_sha256)
