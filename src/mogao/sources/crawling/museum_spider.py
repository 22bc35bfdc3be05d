"""The base of spiders for museums' search APIs: pagination, and filtering by culture, medium and licence."""

import math
from typing import Any

from mogao.params.sources import MuseumSource
from mogao.sources.crawling.document_spider import Requests
from mogao.sources.crawling.errors import RefusalReason
from mogao.sources.crawling.image_spider import ImageSpider
from mogao.sources.manifest import Provenance
from mogao.sources.text import has_word_prefix, to_plain_text


class MuseumSpider(ImageSpider):
    """A spider that pages through search results, and downloads the images of the objects that pass the filters."""

    source: MuseumSource

    def has_next_page(self, offset: int, hit_count: int, total_count: int, max_hit_count: float = math.inf) -> bool:
        """Return whether to request the next page. If hits remain but cannot be reached, mark the source incomplete.

        Args:
            offset: The index of this page's first hit.
            hit_count: The number of hits on this page.
            total_count: The number of hits that the service reports for the search.
            max_hit_count: The number of hits that the service returns at most for one search.
        """
        next_offset = offset + hit_count
        if next_offset >= total_count:
            return False
        if hit_count and next_offset < max_hit_count:
            return True
        self.mark_incomplete(f"the service returns only {next_offset:,} of {total_count:,} hits; narrow `search`")
        return False

    def request_object_images(
        self, urls: list[Any], *, has_open_licence: bool, culture: Any, medium: Any, **metadata: Any
    ) -> Requests:
        """Request one object's images, or refuse them if the object fails the source's filters.

        Empty items of `urls` are skipped. `metadata` holds fields of `Provenance`. Its values, `culture` and `medium`
        may be anything that `to_plain_text` accepts.
        """
        fields = {name: to_plain_text(value) for name, value in metadata.items()}
        culture = to_plain_text(culture)
        medium = to_plain_text(medium)
        is_selected = self._is_selected(culture, medium)
        for url in filter(None, urls):
            if not is_selected:
                self.record_refusal(url, RefusalReason.FILTERED, f"{culture}: {medium}")
            elif self.source.open_only and not has_open_licence:
                self.record_refusal(url, RefusalReason.CLOSED_LICENCE, fields["licence"])
            else:
                yield from self.request_image(Provenance.model_validate(fields | {"origin": url}))

    def _is_selected(self, culture: str, medium: str) -> bool:
        if self.source.culture and not has_word_prefix(culture, self.source.culture):
            return False
        if self.source.medium and not has_word_prefix(medium, self.source.medium):
            return False
        return not has_word_prefix(medium, self.source.exclude)
