"""Downloader middlewares that refuse URLs: those on private networks, and those that robots.txt disallows."""

import asyncio
import ipaddress
import socket
from typing import Self, override
from urllib.parse import urlsplit

from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.robotstxt import RobotsTxtMiddleware
from scrapy.exceptions import IgnoreRequest
from scrapy.resolver import dnscache

from mogao.sources.crawling.errors import RefusalReason, RequestRefusedError

LOOPBACK_HOSTNAMES = {"127.0.0.1", "localhost"}


class UrlGuardMiddleware:
    """Allows only HTTP and HTTPS, and private IP addresses only for hosts that the user named. Covers redirects."""

    def __init__(self, trusted_hosts: set[str]) -> None:
        self._trusted_hosts = trusted_hosts  # shared with the spider, which may add to it

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        """Create the middleware for the crawler's `DocumentSpider`."""
        return cls(crawler.spider.trusted_hosts)  # type: ignore[union-attr]

    async def process_request(self, request: Request) -> None:
        """Raise `RequestRefusedError` unless the request is allowed."""
        url = urlsplit(request.url)
        if url.scheme not in {"http", "https"} or not url.hostname:
            raise RequestRefusedError(RefusalReason.INVALID_URL)
        if url.netloc.lower() in self._trusted_hosts:
            if url.hostname in LOOPBACK_HOSTNAMES:
                request.meta["proxy"] = None  # the user's proxy cannot reach it
            return
        ip = dnscache.get(url.hostname) or await _resolve_hostname(url.hostname)
        if not ipaddress.ip_address(ip).is_global:
            raise RequestRefusedError(RefusalReason.PRIVATE_NETWORK)
        dnscache[url.hostname] = ip  # the download must use the IP address that was checked


class RobotsRefusalMiddleware(RobotsTxtMiddleware):
    """Scrapy's robots.txt middleware, with an exception type that distinguishes its refusals from other errors."""

    @override
    async def process_request(self, request: Request, spider: Spider | None = None) -> None:
        try:
            await super().process_request(request)
        except IgnoreRequest:
            raise RequestRefusedError(RefusalReason.ROBOTS_TXT) from None


async def _resolve_hostname(hostname: str) -> str:
    family = socket.AF_INET6 if ":" in hostname else socket.AF_INET  # as Scrapy does
    records = await asyncio.get_running_loop().getaddrinfo(hostname, None, family=family)
    socket_address = records[0][-1]
    return str(socket_address[0])
