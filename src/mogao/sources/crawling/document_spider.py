"""The base of every spider: it requests listings and records, and reports whatever goes wrong in a `CrawlResult`."""

import json
import os
import re
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from functools import partial
from http import HTTPStatus
from importlib.metadata import version
from typing import Any, ClassVar, override
from urllib.parse import urlencode, urlsplit

import diskcache
import scrapy
from protego import Protego
from scrapy import Request
from scrapy.http import Response
from scrapy.spidermiddlewares.httperror import HttpError
from twisted.python.failure import Failure

from mogao.sources.crawling.errors import (
    HostStoppedError,
    RefusalReason,
    RequestRefusedError,
    classify_error,
    describe_error,
)
from mogao.sources.crawling.hosts import BOT_CHALLENGE, HostStates, is_robots_url
from mogao.sources.journal import CrawlResult, FailureCause, Journal
from mogao.sources.store import RawStore
from mogao.storage.records import Drop

type Requests = Iterator[Request]

CONTACT = " ".join(os.environ.get("MOGAO_CONTACT", "").split())
_CONTACT_SUFFIX = f"; {CONTACT}" if CONTACT else ""
USER_AGENT = f"mogao/{version('mogao')} (builds research datasets of heritage images{_CONTACT_SUFFIX})"
ROBOTS_USER_AGENT = "mogao"

PROGRESS_TTL_SECONDS = 3 * 86400  # how long the responses of an interrupted crawl are reused
MAX_URLS = 200_000  # a site can generate pages without end
MAX_DOCUMENT_BYTES = 64 * 2**20
CHALLENGE_SEARCH_BYTES = 100_000  # from the start of a response
MISSING_STATUSES = {HTTPStatus.NOT_FOUND, HTTPStatus.GONE}
AI_OPT_OUT_PATTERN = re.compile(r"\bno(image)?ai\b", re.IGNORECASE)
CHALLENGE_PATTERN = re.compile(rb"_Incapsula_Resource|cf[-_]chl|challenge-platform|captcha-delivery|anubis_challenge")


class DocumentSpider(scrapy.Spider):
    """A spider for one source. A subclass implements `build_start_requests`.

    Attributes:
        DEFAULT_DELAY_SECONDS: The time between requests to a host, unless the source sets `delay`.
        secret: An API key, which is redacted from every recorded message.
        trusted_hosts: The hosts that the user named, which may be on a private network.
        progress: The requests that have succeeded in this crawl or in its interrupted predecessor, by URL.
    """

    name = "mogao"
    DEFAULT_DELAY_SECONDS: ClassVar[float] = 1.0
    secret = ""

    def __init__(self, source: Any, store: RawStore, journal: Journal) -> None:
        super().__init__()
        self.source = source
        self.store = store
        self.journal = journal
        self.hosts = HostStates(self.DEFAULT_DELAY_SECONDS if source.delay is None else source.delay)
        source_host = urlsplit(getattr(source, "url", "")).netloc
        self.trusted_hosts = {host.lower() for host in (*source.trusted_hosts, source_host)}
        self.progress = diskcache.Cache(journal.progress_directory, eviction_policy="none")
        self.requested_urls: set[str] = set()
        self.result = CrawlResult()
        self.failure_causes: dict[Drop, FailureCause] = {}
        self.shortfall_causes: dict[str, FailureCause] = {}  # by message

    def build_start_requests(self) -> Requests:
        """Yield the requests with which the crawl starts."""
        raise NotImplementedError

    @override
    async def start(self) -> AsyncIterator[Request]:
        for request in self.build_start_requests():
            yield request

    def request_once(
        self, url: str, callback: Callable[..., Any], errback: Callable[..., Any], **options: Any
    ) -> Requests:
        """Yield a request for `url`, unless it was requested before. `options` are arguments of `Request`."""
        if url in self.requested_urls:
            return
        self.requested_urls.add(url)
        meta = options.pop("meta", {}) | {"original_url": url}  # Request.url changes with a redirect
        try:
            request = Request(url, callback, errback=errback, meta=meta, dont_filter=True, **options)
        except ValueError:
            self.record_refusal(url, RefusalReason.INVALID_URL)
        else:
            yield request

    def request_document(
        self, url: str, callback: Callable[[Response], Requests], *, is_optional: bool = False, **options: Any
    ) -> Requests:
        """Request a listing or record.

        A failure marks the source as incomplete. If `is_optional`, a missing or refused document is only dropped.
        """
        if len(self.requested_urls) >= MAX_URLS:
            self.mark_incomplete(f"the source has more than {MAX_URLS:,} URLs")
            return
        options["meta"] = options.get("meta", {}) | {"download_maxsize": MAX_DOCUMENT_BYTES}
        on_response = partial(self._handle_document, callback)
        on_error = partial(self._handle_document_error, is_optional)
        yield from self.request_once(url, on_response, on_error, **options)

    def request_json(self, url: str, callback: Callable[[Any], Requests], **options: Any) -> Requests:
        """Request a JSON object, like `request_document`. An interrupted crawl reuses the responses that it had."""
        cached_body = None if url in self.requested_urls else self.progress.get(url)
        if cached_body is None:
            yield from self.request_document(url, partial(self._handle_json, callback), **options)
        else:
            self.requested_urls.add(url)
            yield from callback(_parse_json(cached_body))

    def find_api_error(self, document: dict[str, Any], response: Response) -> str:
        """Describe the error in a response with status 200, or return "". Override it for a service that sends such."""
        return ""

    def detect_challenge(self, response: Response) -> bool:
        """Return whether `response` is a bot challenge, and stop its host if so."""
        is_challenge = CHALLENGE_PATTERN.search(response.body[:CHALLENGE_SEARCH_BYTES]) is not None
        if is_challenge:
            self.hosts.get_host(response.url).stop_reason = BOT_CHALLENGE
        return is_challenge

    def build_retry_request(self, response: Response) -> Request | None:
        """Return the next attempt after a response with an invalid body, or None. A bot challenge is never retried."""
        if self.detect_challenge(response) or response.request is None:
            return None
        return self.hosts.schedule_retry(response.request)

    def mark_incomplete(self, message: str, cause: FailureCause = FailureCause.PERMANENT) -> None:
        """Record that the source may have more images than the crawl finds."""
        self.shortfall_causes[self._redact_secret(message)] = cause

    def record_refusal(self, url: str, reason: str, detail: str = "") -> None:
        """Record a URL that is excluded on purpose. An earlier download of it leaves the dataset."""
        self.result.refused.append(Drop(origin=url, reason=reason, detail=detail))

    def record_failure(self, url: str, message: str, cause: FailureCause = FailureCause.PERMANENT) -> None:
        """Record a URL that could not be downloaded. An earlier download of it stays in the dataset."""
        self.failure_causes[Drop(origin=url, reason="not fetched", detail=self._redact_secret(message))] = cause

    def apply_crawl_delay(self, response: Response) -> None:
        """Raise a host's delay to the Crawl-delay of its robots.txt. It is called for every response."""
        if not is_robots_url(response.url) or response.status != HTTPStatus.OK:
            return
        rules = Protego.parse(response.body.decode(errors="replace"))
        host = self.hosts.get_host(response.url)
        host.delay_seconds = max(host.delay_seconds, rules.crawl_delay(ROBOTS_USER_AGENT) or 0)
        host.pause_requests(host.delay_seconds)

    def record_callback_error(self, failure: Failure, response: Response) -> None:
        """Mark the source as incomplete after a callback has raised an exception, such as for a missing key."""
        url = response.meta["original_url"]
        self.mark_incomplete(f"{url}: the response has an unexpected structure ({failure.value!r})")

    def build_result(self) -> CrawlResult:
        """Return the result of the finished crawl, with its drops and shortfalls sorted."""
        for name, host in self.hosts.by_name.items():
            if host.stop_reason:
                self.mark_incomplete(f"stopped requesting {name}: {host.stop_reason.message}", host.stop_reason.cause)
        result = self.result
        result.refused = sorted(set(result.refused), key=lambda drop: drop.origin)
        result.failed = sorted(self.failure_causes, key=lambda drop: drop.origin)
        if not self.shortfall_causes and not (result.new or result.duplicate or result.unchanged or result.changed):
            self._mark_empty()
        result.shortfalls = sorted(self.shortfall_causes)
        result.shortfall_causes = [self.shortfall_causes[message] for message in result.shortfalls]
        return result

    def _mark_empty(self) -> None:
        drops = self.result.failed + self.result.refused
        if not drops:
            self.mark_incomplete("the source lists no images")
            return
        example = drops[0]
        message = f"all {len(drops)} URLs were dropped, such as {example.origin}: {example.reason} {example.detail}"
        self.mark_incomplete(message.strip(), self.failure_causes.get(example, FailureCause.PERMANENT))

    def _handle_document(self, callback: Callable[[Response], Requests], response: Response) -> Requests:
        if has_ai_opt_out(response):
            self.record_refusal(response.meta["original_url"], RefusalReason.AI_OPT_OUT)
        else:
            yield from callback(response)

    def _handle_json(self, callback: Callable[[Any], Requests], response: Response) -> Requests:
        url = response.meta["original_url"]
        try:
            document = _parse_json(response.body)
            problem = self.find_api_error(document, response) if isinstance(document, dict) else "not a JSON object"
        except ValueError:
            problem = "not JSON"
        if not problem:
            yield from callback(document)
            self.progress.set(url, response.body, PROGRESS_TTL_SECONDS)
        elif retry := self.build_retry_request(response):
            yield retry
        else:
            self.mark_incomplete(f"{url}: the response is {problem}")

    def _handle_document_error(self, is_optional: bool, failure: Failure) -> None:
        url = failure.request.meta["original_url"]  # type: ignore[attr-defined]
        error = failure.value
        match error:
            case HttpError(response=response) if is_optional and response.status in MISSING_STATUSES:
                self.record_failure(url, describe_error(error))
            case RequestRefusedError() | HostStoppedError() if is_optional:
                self.record_refusal(url, describe_error(error))
            case HostStoppedError():
                pass  # `build_result` reports it once for the host
            case _:
                self.mark_incomplete(f"{url}: {describe_error(error)}", classify_error(error))

    def _redact_secret(self, text: str) -> str:
        return text.replace(self.secret, "<key>") if self.secret else text


def build_url(base_url: str, query: Mapping[str, object]) -> str:
    """Append `query` to `base_url`. Booleans are in lower case, since the Met silently ignores "True"."""
    values = {key: json.dumps(value) if isinstance(value, bool) else value for key, value in query.items()}
    return f"{base_url}?{urlencode(values)}"


def has_ai_opt_out(response: Response) -> bool:
    """Return whether the X-Robots-Tag or TDM-Reservation header forbids use for machine learning."""
    robots_tags = b",".join(response.headers.getlist("X-Robots-Tag")).decode(errors="replace")
    return bool(AI_OPT_OUT_PATTERN.search(robots_tags)) or response.headers.get("TDM-Reservation") == b"1"


def _parse_json(body: bytes) -> Any:
    """Parse JSON, and replace lone surrogates, which JSON can escape but UTF-8 cannot encode."""
    text = json.dumps(json.loads(body), ensure_ascii=False)
    return json.loads(text.encode(errors="replace"))
