"""The request policy's state for each host: its delay, its backoff, and whether it is stopped."""

import asyncio
import time
from collections import defaultdict
from typing import NamedTuple
from urllib.parse import urlsplit

from scrapy import Request

from mogao.sources.journal import FailureCause

MAX_ATTEMPTS = 8  # per URL
MAX_BACKOFF_SECONDS = 60
MAX_PAUSE_SECONDS = 900  # a host that demands a longer pause is stopped
UNTHROTTLED_CONCURRENCY = 4  # simultaneous requests to a host with no delay; with a delay there is one


class StopReason(NamedTuple):
    """Why a host gets no more requests in this crawl."""

    message: str
    cause: FailureCause = FailureCause.PERMANENT


BOT_CHALLENGE = StopReason("it responds with a bot challenge")


class HostState:
    """The state of one host during a crawl.

    Attributes:
        delay_seconds: The minimum time between a response and the next request.
        semaphore: Held while a request waits for its time or is in flight.
        next_request_time: The earliest `time.monotonic()` at which a request may be sent.
        forbidden_count: The number of consecutive HTTP 403 responses.
        failure_count: The number of consecutive failed requests.
        stop_reason: None while the host may be requested.
    """

    def __init__(self, delay_seconds: float) -> None:
        self.delay_seconds = delay_seconds
        self.semaphore = asyncio.Semaphore(1 if delay_seconds else UNTHROTTLED_CONCURRENCY)
        self.next_request_time = 0.0
        self.forbidden_count = 0
        self.failure_count = 0
        self.stop_reason: StopReason | None = None

    def pause_requests(self, seconds: float) -> None:
        """Send no request for at least `seconds`. Above `MAX_PAUSE_SECONDS`, stop the host instead."""
        if seconds > MAX_PAUSE_SECONDS:
            self.stop_reason = StopReason(f"it demands a pause of {seconds / 60:.0f} minutes")
        else:
            self.next_request_time = max(self.next_request_time, time.monotonic() + seconds)


class HostStates:
    """The state of every host that a crawl has contacted, by HOST or HOST:PORT."""

    def __init__(self, delay_seconds: float) -> None:
        self.by_name: dict[str, HostState] = defaultdict(lambda: HostState(delay_seconds))

    def get_host(self, url: str) -> HostState:
        """Return the state of the host of `url`, creating it on first use."""
        return self.by_name[urlsplit(url).netloc]

    def schedule_retry(self, request: Request) -> Request | None:
        """Pause the host with exponential backoff, and return the next attempt, or None after `MAX_ATTEMPTS`."""
        attempt = request.meta.get("attempt", 1)
        host = self.get_host(request.url)
        host.pause_requests(min(MAX_BACKOFF_SECONDS, host.delay_seconds * 2**attempt))
        if attempt >= MAX_ATTEMPTS:
            return None
        return request.replace(meta=request.meta | {"attempt": attempt + 1})


def is_robots_url(url: str) -> bool:
    """Return whether `url` is a host's robots.txt."""
    return urlsplit(url).path == "/robots.txt"
