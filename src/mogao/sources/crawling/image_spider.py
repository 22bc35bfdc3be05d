"""Downloading images to the raw store. Only those that are new, changed or previously failed are downloaded."""

from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from typing import Any

from scrapy.http import Response
from scrapy.spidermiddlewares.httperror import HttpError
from twisted.python.failure import Failure

from mogao.images.formats import UnreadableImageError
from mogao.sources.crawling.document_spider import PROGRESS_TTL_SECONDS, DocumentSpider, Requests, has_ai_opt_out
from mogao.sources.crawling.errors import RefusalReason, RequestRefusedError, classify_error, describe_error
from mogao.sources.journal import Journal, JournalEntry
from mogao.sources.manifest import Provenance
from mogao.sources.store import RawStore

# The statuses with which an image server rejects a size that it does not support.
FALLBACK_STATUSES = {HTTPStatus.BAD_REQUEST, HTTPStatus.NOT_FOUND, HTTPStatus.NOT_IMPLEMENTED}


@dataclass(frozen=True)
class _ImageRequest:
    """The arguments of `request_image`, and the usable earlier download with its provenance updated."""

    provenance: Provenance
    edition: str
    expected_sha256: str
    fallback_url: str
    previous_entry: JournalEntry | None

    @property
    def url(self) -> str:
        return self.provenance.origin


class ImageSpider(DocumentSpider):
    """A spider that also downloads images, and records each in the source's journal."""

    def __init__(self, source: Any, store: RawStore, journal: Journal) -> None:
        super().__init__(source, store, journal)
        self._journal_entries = journal.read_entries()
        # Another source, or this one with an earlier query, may have downloaded the same URL.
        self._previous_entries: dict[str, JournalEntry] = {}
        for path in sorted(journal.path.parent.glob("[a-z]*.jsonl")):
            self._previous_entries |= Journal(path).read_entries()
        self._previous_entries |= self._journal_entries

    def request_image(
        self, provenance: Provenance, *, edition: str = "", expected_sha256: str = "", fallback_url: str = ""
    ) -> Requests:
        """Request the image at `provenance.origin`, unless an earlier download is known to be current.

        Args:
            provenance: The image's URL and metadata.
            edition: The version that the service's listing states. It replaces a conditional request.
            expected_sha256: If given, content with another hash is refused.
            fallback_url: Requested instead if the server does not have the first URL.
        """
        url = provenance.origin
        if url in self.requested_urls:
            return
        previous_entry = self._find_previous_entry(provenance, expected_sha256)
        headers = _build_conditional_headers(previous_entry) if previous_entry and not edition else {}
        if previous_entry and previous_entry.edition == edition:
            needs_revalidation = bool(headers) and not expected_sha256 and url not in self.progress
            if not needs_revalidation:
                self.requested_urls.add(url)
                self.result.unchanged += 1
                self._record_entry(previous_entry)
                return
        image = _ImageRequest(provenance, edition, expected_sha256, fallback_url, previous_entry)
        yield from self.request_once(
            url,
            partial(self._handle_image, image),
            partial(self._handle_image_error, image),
            headers=headers,
            meta={"handle_httpstatus_list": [HTTPStatus.NOT_MODIFIED]},
        )

    def _find_previous_entry(self, provenance: Provenance, expected_sha256: str) -> JournalEntry | None:
        entry = self._previous_entries.get(provenance.origin)
        if entry is None or not self.store.has_file(entry.file) or not entry.file.startswith(expected_sha256):
            return None
        return entry.model_copy(update=provenance.get_provenance())

    def _handle_image(self, image: _ImageRequest, response: Response) -> Requests:
        if has_ai_opt_out(response):
            self.record_refusal(image.url, RefusalReason.AI_OPT_OUT)
            return
        if image.previous_entry and response.status == HTTPStatus.NOT_MODIFIED:
            self._record_download(image, image.previous_entry, is_new_content=False)
            return
        try:
            file_name, is_new_content = self.store.add_download(response.body)
        except UnreadableImageError as error:
            if retry := self.build_retry_request(response):
                yield retry
            else:
                self.record_failure(image.url, f"the reply is {error.reason}")
            return
        entry = JournalEntry(
            file=file_name,
            etag=_get_header(response, "ETag"),
            last_modified=_get_header(response, "Last-Modified"),
            edition=image.edition,
            **image.provenance.get_provenance(),
        )
        self._record_download(image, entry, is_new_content=is_new_content)

    def _record_download(self, image: _ImageRequest, entry: JournalEntry, *, is_new_content: bool) -> None:
        if not entry.file.startswith(image.expected_sha256):
            self.result.changed.append(image.url)
            self.record_refusal(image.url, RefusalReason.HASH_MISMATCH, f"its SHA-256 is now {entry.sha256}")
            return
        if image.previous_entry and image.previous_entry.file != entry.file:
            self.result.changed.append(image.url)
        elif image.previous_entry:
            self.result.unchanged += 1
        elif is_new_content:
            self.result.new += 1
        else:
            self.result.duplicate += 1
        self._record_entry(entry)
        self.progress.set(image.url, None, PROGRESS_TTL_SECONDS)

    def _record_entry(self, entry: JournalEntry) -> None:
        if self._journal_entries.get(entry.origin) != entry:
            self.journal.append_entry(entry)

    def _handle_image_error(self, image: _ImageRequest, failure: Failure) -> Requests:
        error = failure.value
        has_fallback = image.fallback_url not in {"", image.url}
        match error:
            case HttpError(response=response) if has_fallback and response.status in FALLBACK_STATUSES:
                yield from self.request_image(image.provenance.model_copy(update={"origin": image.fallback_url}))
            case RequestRefusedError():
                self.record_refusal(image.url, describe_error(error))
            case _:
                self.record_failure(image.url, describe_error(error), classify_error(error))


def _build_conditional_headers(entry: JournalEntry) -> dict[str, str]:
    headers = {"If-None-Match": entry.etag, "If-Modified-Since": entry.last_modified}
    return {name: value for name, value in headers.items() if value}


def _get_header(response: Response, name: str) -> str:
    return (response.headers.get(name) or b"").decode("latin-1")
