"""The spider for any IIIF Presentation 2 or 3 manifest or collection."""

from functools import partial
from typing import Any, override
from urllib.parse import urljoin

from mogao.params.sources import IiifSource
from mogao.sources.crawling.document_spider import Requests
from mogao.sources.crawling.image_spider import ImageSpider
from mogao.sources.iiif_presentation import is_manifest, iter_images, iter_members


class Spider(ImageSpider):
    """Follows collections down to their manifests, and downloads each image at full size."""

    source: IiifSource

    @override
    def build_start_requests(self) -> Requests:
        return self._request_resource(self.source.url, is_optional=False)

    def _request_resource(self, url: str, *, is_optional: bool) -> Requests:
        return self.request_json(url, partial(self._parse_resource, url), is_optional=is_optional)

    def _parse_resource(self, url: str, document: dict[str, Any]) -> Requests:
        if is_manifest(document):
            yield from self._parse_manifest(url, document)
            return
        for member in iter_members(document):
            # A missing page hides an unknown number of members, so it makes the source incomplete.
            yield from self._request_resource(urljoin(url, member.url), is_optional=not member.is_page)

    def _parse_manifest(self, url: str, manifest: dict[str, Any]) -> Requests:
        for provenance, listed_url in iter_images(manifest, url):
            object_number = provenance.object_number if self.source.group_by_manifest else ""
            updates = {"origin": urljoin(url, provenance.origin), "object_number": object_number}
            fallback_url = urljoin(url, listed_url) if listed_url else ""
            yield from self.request_image(provenance.model_copy(update=updates), fallback_url=fallback_url)
