"""Per-host rate limiting and retries. A paused host does not delay requests to other hosts."""

import asyncio
import time
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import DownloadCancelledError
from scrapy.http import Response

from mogao.sources.crawling.errors import HostStoppedError, has_json_body
from mogao.sources.crawling.hosts import (
    BOT_CHALLENGE,
    MAX_PAUSE_SECONDS,
    HostState,
    HostStates,
    StopReason,
    is_robots_url,
)
from mogao.sources.journal import FailureCause

RETRYABLE_STATUSES = {408, 425, 429, 500, 502, 503, 504, 520, 522, 524}
CHALLENGE_HEADERS = ("cf-mitigated", "x-amzn-waf-action")
MAX_CONSECUTIVE_FAILURES = 24
MAX_CONSECUTIVE_FORBIDDEN = 4  # HTTP 403 responses
FORBIDDEN_PAUSE_FACTOR = 40  # times the host's delay after the first 403; it doubles with each further one
HOLDS_SEMAPHORE = "holds_semaphore"  # a key of Request.meta


class RateLimitMiddleware:
    """The last downloader middleware. It replaces Scrapy's delays and retries, which ignore Retry-After."""

    def __init__(self, hosts: HostStates) -> None:
        self._hosts = hosts

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        """Create the middleware for the crawler's `DocumentSpider`."""
        return cls(crawler.spider.hosts)  # type: ignore[union-attr]

    async def process_request(self, request: Request) -> None:
        """Wait until the host may be requested. Raise `HostStoppedError` if it is stopped."""
        host = self._hosts.get_host(request.url)
        await host.semaphore.acquire()
        request.meta[HOLDS_SEMAPHORE] = True
        while host.stop_reason is None:  # another response may extend the pause during the sleep
            remaining_seconds = host.next_request_time - time.monotonic()
            if remaining_seconds <= 0:
                return
            await asyncio.sleep(remaining_seconds)
        raise HostStoppedError(host.stop_reason.message)

    def process_response(self, request: Request, response: Response) -> Request | Response:
        """Update the host's state, and return a retry of the request if the status calls for one."""
        request.meta.pop(HOLDS_SEMAPHORE)
        host = self._hosts.get_host(request.url)
        is_retryable = response.status in RETRYABLE_STATUSES
        _finish_request(host, has_failed=is_retryable)
        host.pause_requests(parse_retry_after(response))
        if any(response.headers.get(name) for name in CHALLENGE_HEADERS):
            host.stop_reason = BOT_CHALLENGE
            raise HostStoppedError(BOT_CHALLENGE.message)
        if _is_firewall_response(request, response):
            _record_forbidden(host)
        else:
            host.forbidden_count = 0
            if not is_retryable:
                return response
        return self._retry_request(request, f"HTTP {response.status}") or response

    def process_exception(self, request: Request, exception: Exception) -> Request | None:
        """Update the host's state, and return a retry of the request unless the error is permanent."""
        if not request.meta.pop(HOLDS_SEMAPHORE, False):  # an earlier middleware refused the request
            return None
        host = self._hosts.get_host(request.url)
        if isinstance(exception, HostStoppedError):
            host.semaphore.release()
            return None
        is_too_large = isinstance(exception, DownloadCancelledError)
        _finish_request(host, has_failed=not is_too_large)
        if _is_certificate_error(exception):
            host.stop_reason = StopReason("its TLS certificate cannot be verified")
        if is_too_large or host.stop_reason:
            return None
        return self._retry_request(request, type(exception).__name__)

    def _retry_request(self, request: Request, error_name: str) -> Request | None:
        retry = self._hosts.schedule_retry(request)
        if retry is None and is_robots_url(request.url):  # RFC 9309: an unreachable robots.txt disallows everything
            reason = StopReason(f"its robots.txt is unreachable ({error_name})", FailureCause.ROBOTS_UNREADABLE)
            self._hosts.get_host(request.url).stop_reason = reason
        return retry


def parse_retry_after(response: Response) -> float:
    """Return the seconds that Retry-After demands, as a number or a date, or 0 if it is missing or invalid."""
    value = (response.headers.get("Retry-After") or b"0").decode(errors="replace").strip()
    if value.replace(".", "", 1).isdecimal():
        return float(value)
    try:
        return parsedate_to_datetime(value).timestamp() - time.time()
    except ValueError:
        return 0


def _finish_request(host: HostState, *, has_failed: bool) -> None:
    host.pause_requests(host.delay_seconds)
    host.failure_count = host.failure_count + 1 if has_failed else 0
    if host.failure_count >= MAX_CONSECUTIVE_FAILURES:
        message = f"{MAX_CONSECUTIVE_FAILURES} consecutive requests failed"
        host.stop_reason = StopReason(message, FailureCause.CONSECUTIVE_FAILURES)
    host.semaphore.release()  # the next request resumes only after the caller has set any further pause


def _is_firewall_response(request: Request, response: Response) -> bool:
    """Return whether a 403 blocks the crawler as a whole.

    An API that explains its 403 in JSON rejects only that request, and a 403 for robots.txt may mean that it is absent.
    """
    return response.status == HTTPStatus.FORBIDDEN and not has_json_body(response) and not is_robots_url(request.url)


def _record_forbidden(host: HostState) -> None:
    host.forbidden_count += 1
    if host.forbidden_count >= MAX_CONSECUTIVE_FORBIDDEN:
        host.stop_reason = StopReason(f"{MAX_CONSECUTIVE_FORBIDDEN} consecutive responses were HTTP 403")
    pause_seconds = FORBIDDEN_PAUSE_FACTOR * host.delay_seconds * 2 ** (host.forbidden_count - 1)
    host.pause_requests(min(MAX_PAUSE_SECONDS, pause_seconds))


def _is_certificate_error(exception: Exception) -> bool:
    # pyOpenSSL has one exception type for all TLS errors, and gives OpenSSL's reason only as a string.
    return "certificate" in str(exception).lower()
