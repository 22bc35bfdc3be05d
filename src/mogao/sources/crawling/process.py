"""The process that runs one source's spider. Each crawl needs a new process, since Twisted's reactor cannot restart."""

import shutil
import signal
import sys
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from filelock import FileLock
from pydantic import TypeAdapter
from scrapy import signals
from scrapy.crawler import CrawlerProcess
from tqdm import tqdm

from mogao.execution.console import run_program
from mogao.params.sources import Source
from mogao.registry import SPIDERS
from mogao.sources.crawling.document_spider import ROBOTS_USER_AGENT, USER_AGENT
from mogao.sources.crawling.rate_limit import RateLimitMiddleware
from mogao.sources.crawling.url_guard import RobotsRefusalMiddleware, UrlGuardMiddleware
from mogao.sources.journal import Journal
from mogao.sources.store import RawStore

COMPLETE_FINISH_REASONS = {"finished", "robotstxt_denied"}  # with any other, the crawl was interrupted
PROGRESS_BAR_DELAY_SECONDS = 2
TERMINAL_UPDATE_SECONDS = 0.2
LOG_FILE_UPDATE_SECONDS = 20

SCRAPY_SETTINGS = {
    "USER_AGENT": USER_AGENT,
    "ROBOTSTXT_OBEY": True,
    "ROBOTSTXT_USER_AGENT": ROBOTS_USER_AGENT,
    "DOWNLOADER_MIDDLEWARES": {
        UrlGuardMiddleware: 40,
        "scrapy.downloadermiddlewares.robotstxt.RobotsTxtMiddleware": None,
        RobotsRefusalMiddleware: 100,
        RateLimitMiddleware: 950,
    },
    "RETRY_ENABLED": False,  # RateLimitMiddleware retries
    "CONCURRENT_REQUESTS": 20_000,  # requests that wait in RateLimitMiddleware must not block other hosts
    "RESPONSE_MAX_ACTIVE_SIZE": 0,
    "DOWNLOAD_MAXSIZE": 512 * 2**20,  # bytes
    "DOWNLOAD_WARNSIZE": 0,
    "DOWNLOAD_FAIL_ON_DATALOSS": True,
    "DOWNLOAD_VERIFY_CERTIFICATES": True,
    "DOWNLOAD_HANDLERS": dict.fromkeys(("data", "file", "ftp", "s3")),  # disabled
    "COOKIES_ENABLED": False,
    "METAREFRESH_ENABLED": False,
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
    "URLLENGTH_LIMIT": 0,  # Scrapy would drop a longer URL without calling the errback
    "LOG_LEVEL": "CRITICAL",  # the spider records errors in its result
}


def main(source_json: str, store_root: str, journal_path: str) -> None:
    """Crawl one source. The journal gets a result only if the crawl finishes."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Twisted would catch Ctrl-C; the journal makes exiting at once safe
    source: Any = TypeAdapter(Source).validate_json(source_json)
    store = RawStore(Path(store_root))
    host = urlsplit(getattr(source, "url", "")).hostname or source.kind
    # Sources on one host run one at a time, so that together they respect its rate limit.
    with FileLock(store.root / "locks" / quote(host, safe="")):
        _run_spider(source, store, Journal(Path(journal_path)), f"Crawling {host}")


def _run_spider(source: Any, store: RawStore, journal: Journal, label: str) -> None:
    journal.prepare_append()
    process = CrawlerProcess(SCRAPY_SETTINGS | {"DOWNLOAD_TIMEOUT": source.timeout})
    crawler = process.create_crawler(SPIDERS.load(source.kind))
    process.crawl(crawler, source, store, journal)
    spider: Any = crawler.spider
    update_seconds = TERMINAL_UPDATE_SECONDS if sys.stderr.isatty() else LOG_FILE_UPDATE_SECONDS
    progress_bar = tqdm(desc=label, unit=" responses", delay=PROGRESS_BAR_DELAY_SECONDS, mininterval=update_seconds)

    def update_progress_bar() -> None:
        progress_bar.total = len(spider.requested_urls)
        progress_bar.update()

    crawler.signals.connect(update_progress_bar, signals.response_received)
    crawler.signals.connect(spider.apply_crawl_delay, signals.response_received)
    crawler.signals.connect(spider.record_callback_error, signals.spider_error)
    process.start(install_signal_handlers=False)
    progress_bar.close()
    spider.progress.close()
    if crawler.stats and crawler.stats.get_value("finish_reason") in COMPLETE_FINISH_REASONS:
        journal.write_result(spider.build_result())
        shutil.rmtree(journal.progress_directory)


if __name__ == "__main__":
    run_program(main, *sys.argv[1:])
