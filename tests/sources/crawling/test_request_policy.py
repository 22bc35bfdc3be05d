"""Rate limits, retries, refusals, refreshes and resumption, against loopback servers."""

import signal
import ssl
import subprocess
import sys
import time
from email.utils import formatdate
from itertools import pairwise

import pytest
import trustme
from helpers import read_files
from servers import generate_jpeg, run_server

from mogao.errors import MogaoError
from mogao.execution.seeds import derive_seed
from mogao.params.sources import IiifSource, UrlListSource
from mogao.sources.crawl import crawl_collection
from mogao.sources.crawling import process
from mogao.sources.journal import FailureCause
from mogao.sources.manifest import RawFile
from mogao.sources.network import collect_network_files, crawl_source, get_journal
from mogao.sources.store import RawStore
from mogao.storage.records import read_records


def list_image_urls(server, count):
    return [f"{server.url}/{index}.jpg" for index in range(count)]


def get_request_intervals(server):
    """Return the seconds between consecutive requests, of which the first is for robots.txt."""
    return [later.time - earlier.time for earlier, later in pairwise(server.requests)]


def is_first_request(request, path):
    return request.path == path and request.attempt_index == 0


def test_hosts_are_rate_limited_separately_and_get_the_user_agent(create_url_source, store, monkeypatch):
    monkeypatch.setenv("MOGAO_CONTACT", "lab@example.org")
    slow_responses = {"/robots.txt": "User-agent: *\nCrawl-delay: 0.3"}
    with run_server() as fast_server, run_server(lambda request: slow_responses.get(request.path)) as slow_server:
        source = create_url_source(list_image_urls(slow_server, 5) + list_image_urls(fast_server, 3), delay=0.1)
        assert crawl_source(source, store).new == 5  # equal paths have equal content
    assert min(get_request_intervals(fast_server)) >= 0.1
    assert min(get_request_intervals(slow_server)) >= 0.3
    assert fast_server.requests[1].time < slow_server.requests[-1].time  # concurrent, although listed last
    user_agent = fast_server.requests[-1].headers["User-Agent"]
    assert user_agent.startswith("mogao/")
    assert "lab@example.org" in user_agent
    assert "Mozilla" not in user_agent


@pytest.mark.parametrize(
    "format_retry_after", [lambda: "1", lambda: formatdate(time.time() + 2, usegmt=True)], ids=["seconds", "date"]
)
def test_retry_after_pauses_the_whole_host(create_url_source, store, format_retry_after):
    def get_response(request):
        return (429, "", {"Retry-After": format_retry_after()}) if is_first_request(request, "/0.jpg") else None

    with run_server(get_response) as server:
        assert crawl_source(create_url_source(list_image_urls(server, 3), delay=0.01), store).new == 3
    assert get_request_intervals(server)[1] >= 1


@pytest.mark.parametrize(
    ("response", "max_request_count", "expected_message", "is_retryable"),
    [
        ((403, "Just a moment", {"cf-mitigated": "challenge"}), 1, "bot challenge", False),
        ((200, "<script src='/_Incapsula_Resource'></script>"), 2, "bot challenge", False),
        ((403, "Forbidden"), 4, "4 consecutive responses were HTTP 403", False),
        ((429, "", {"Retry-After": "86400"}), 1, "pause of 1440 minutes", False),
        ((503, ""), 24, "24 consecutive requests failed", True),
    ],
)
def test_blocking_host_is_stopped_and_reported(
    create_url_source, store, response, max_request_count, expected_message, is_retryable
):
    with (
        run_server(lambda request: response if request.path.endswith(".jpg") else None) as blocking_server,
        run_server() as healthy_server,
    ):
        urls = list_image_urls(blocking_server, 30) + list_image_urls(healthy_server, 2)
        source = create_url_source(urls, delay=0.002, required=False)
        source_files = collect_network_files(source, store)
        assert len(source_files.files) == 2
        assert len(blocking_server.requested_paths) <= max_request_count
        assert source_files.dropped[0].reason == "source cut short"
        assert expected_message in source_files.dropped[0].detail
        assert get_journal(source, store).read_last_result().is_retryable == is_retryable
        with pytest.raises(MogaoError, match=f"(?s)incomplete, with 2 images.*{expected_message}"):
            collect_network_files(source.model_copy(update={"required": True}), store)


@pytest.mark.parametrize(
    ("response", "expected_cause"),
    [
        ((503, ""), FailureCause.SERVER_ERROR),
        ((429, ""), FailureCause.RATE_LIMITED),
        ((200, b"{", {"Content-Length": 100}), FailureCause.NO_RESPONSE),
        ((404, {"message": "HTTP 503: no answer"}), FailureCause.PERMANENT),
    ],
)
def test_failed_listing_is_classified_by_error_type(store, response, expected_cause):
    with run_server(lambda request: response if request.path == "/manifest" else None) as server:
        result = crawl_source(IiifSource(kind="iiif", url=f"{server.url}/manifest", delay=0), store)
    assert result.shortfall_causes == [expected_cause]


def test_source_whose_only_image_fails_with_a_server_error_is_retryable(create_url_source, store):
    with run_server(lambda request: (503, "") if request.path == "/0.jpg" else None) as server:
        result = crawl_source(create_url_source(list_image_urls(server, 1)), store)
    assert "all 1 URLs were dropped" in result.shortfalls[0]
    assert result.is_retryable


def test_transient_403_is_retried_after_a_pause(create_url_source, store):
    with run_server(lambda request: (403, "firewall") if is_first_request(request, "/1.jpg") else None) as server:
        assert crawl_source(create_url_source(list_image_urls(server, 3), delay=0.01), store).new == 3
    assert get_request_intervals(server)[2] >= 0.4


def test_unreachable_robots_txt_disallows_everything(create_url_source, store):
    with run_server(lambda request: (500, "") if request.path == "/robots.txt" else None) as server:
        result = crawl_source(create_url_source(list_image_urls(server, 2)), store)
    assert "robots.txt is unreachable (HTTP 500)" in result.shortfalls[0]
    assert result.shortfall_causes == [FailureCause.ROBOTS_UNREADABLE]
    assert server.requested_paths == []


def test_crawl_finishes_when_robots_txt_disallows_every_url(create_url_source, store):
    responses = {"/robots.txt": "User-agent: *\nDisallow: /"}
    with run_server(lambda request: responses.get(request.path)) as server:
        result = crawl_source(create_url_source(list_image_urls(server, 2)), store)
    assert [drop.reason for drop in result.refused] == ["Forbidden by robots.txt"] * 2
    assert server.requested_paths == []


def test_untrusted_tls_certificate_stops_the_host(create_url_source, store):
    tls_context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(tls_context)
    with run_server(tls_context=tls_context) as server:
        result = crawl_source(create_url_source(list_image_urls(server, 1)), store)
    assert "TLS certificate" in result.shortfalls[0]
    assert server.requests == []


def test_refused_and_invalid_urls_are_dropped_with_their_reasons(create_url_source, store, tmp_path):
    local_path = tmp_path / "local.jpg"
    local_path.write_bytes(generate_jpeg("local"))
    expected_messages = {
        "/disallowed.jpg": "Forbidden by robots.txt",
        "/opted-out.jpg": "noai",
        "/to-untrusted.jpg": "private address",
        "/to-file.jpg": "HTTP 302",
        "/error-page.jpg": "not a picture",
        "/huge.jpg": "size",
        "/missing.jpg": "HTTP 404",
    }
    with run_server() as untrusted_server:
        responses = {
            "/robots.txt": "User-agent: mogao\nDisallow: /disallowed",
            "/opted-out.jpg": (200, generate_jpeg("x"), {"X-Robots-Tag": "noindex, noimageai"}),
            "/to-untrusted.jpg": (302, "", {"Location": f"{untrusted_server.url}/a.jpg"}),
            "/to-file.jpg": (302, "", {"Location": local_path.as_uri()}),
            "/error-page.jpg": "<html>Sorry</html>",
            "/huge.jpg": (200, generate_jpeg("x"), {"Content-Length": 2**31}),
            "/missing.jpg": (404, ""),
            "/valid.jpg": (200, generate_jpeg("valid"), {"Content-Disposition": 'attachment; filename="../../a.jpg"'}),
        }
        with run_server(lambda request: responses.get(request.path)) as server:
            urls = [server.url + path for path in (*expected_messages, "/valid.jpg")]
            source_files = collect_network_files(create_url_source(urls), store)

    assert untrusted_server.requests == []
    assert "/disallowed.jpg" not in server.requested_paths
    assert server.requested_paths.count("/huge.jpg") == 1
    assert list(read_files(store.root / "pictures").values()) == [generate_jpeg("valid")]
    assert not list(tmp_path.rglob("a.jpg"))  # Content-Disposition is ignored
    messages = {drop.origin: f"{drop.reason} {drop.detail}" for drop in source_files.dropped}
    for path, expected_message in expected_messages.items():
        assert expected_message in messages[server.url + path]


def test_refresh_downloads_only_new_changed_and_failed_images(create_url_source, store, tmp_path):
    etags = {"/0.jpg": "a", "/1.jpg": "b", "/2.jpg": "c"}
    downloaded_paths = []

    def get_response(request):
        etag = etags.get(request.path)
        if etag is None:
            return 404, ""
        if request.headers["If-None-Match"] == etag:
            return 304, b""
        downloaded_paths.append(request.path)
        return 200, generate_jpeg(etag), {"ETag": etag}

    snapshot_directory = tmp_path / "snapshot"
    manifest_path = snapshot_directory / "manifest.jsonl"
    with run_server(get_response) as server:
        source = create_url_source(list_image_urls(server, 5))
        crawl_collection([source], store, snapshot_directory)
        request_count = len(server.requests)
        crawl_collection([source], store, snapshot_directory)
        assert len(server.requests) == request_count

        etags = {"/0.jpg": "a", "/1.jpg": "b2", "/3.jpg": "d", "/4.jpg": "a"}
        downloaded_paths.clear()
        result = crawl_source(source, store, refresh=True)
        assert sorted(downloaded_paths) == ["/1.jpg", "/3.jpg", "/4.jpg"]
        assert result.changed == [f"{server.url}/1.jpg"]
        expected_counts = {"new": 1, "duplicate": 1, "unchanged": 1, "changed": 1, "refused": 0, "failed": 1}
        assert result.get_counts() == expected_counts
        assert len(collect_network_files(source, store).files) == 5
        assert len(read_files(store.root / "pictures")) == 5

        # The first crawl's manifest, as a source for an empty store, gives only the image that has not changed since.
        manifest_source = UrlListSource(kind="addresses", path=manifest_path, delay=0)
        source_files = collect_network_files(manifest_source, RawStore(tmp_path / "other-raw"))
    assert source_files.files == read_records(manifest_path, RawFile)[:1]
    reasons = [(drop.origin.removeprefix(server.url), drop.reason) for drop in source_files.dropped]
    assert reasons == [("/2.jpg", "not fetched"), ("/1.jpg", "changed since it was listed")]


def get_flaky_response(request):
    """Fail one third of the first six attempts for each image, in one of six ways."""
    if request.path == "/robots.txt" or request.attempt_index > 5:
        return None
    content = generate_jpeg(request.path)
    match derive_seed(request.path, request.attempt_index) % 18:
        case 0:
            return 500, "internal error"
        case 1:
            return 429, "", {"Retry-After": "0"}
        case 2:
            return 200, content[:300], {"Content-Length": len(content)}
        case 3:
            return 200, content[:-200], {"Content-Length": None}
        case 4:
            return "<html>Try again later</html>"
        case 5:
            time.sleep(0.6)  # longer than the source's timeout
    return content


def interrupt_crawl(source, store, server, request_count, signal_number):
    """Start the spider's process, and send it a signal once the server has had `request_count` requests in total."""
    arguments = [source.model_dump_json(), store.root, get_journal(source, store).path]
    with subprocess.Popen([sys.executable, "-m", process.__name__, *arguments]) as spider_process:
        while len(server.requests) < request_count and spider_process.poll() is None:
            time.sleep(0.01)
        spider_process.send_signal(signal_number)
        try:
            spider_process.wait(10)
        finally:
            spider_process.kill()


def test_crawl_of_a_flaky_server_completes_after_three_interruptions(create_url_source, store):
    image_count = 2000
    with run_server(get_flaky_response) as server:
        urls = list_image_urls(server, image_count)
        source = create_url_source(urls, timeout=0.25)
        for request_count, signal_number in ((300, signal.SIGKILL), (1100, signal.SIGINT), (2100, signal.SIGKILL)):
            interrupt_crawl(source, store, server, request_count, signal_number)
            assert 0 < len(get_journal(source, store).read_entries()) < image_count
        source_files = collect_network_files(source, store)
    assert source_files.dropped == []
    assert len(server.requests) < 3400  # an uninterrupted crawl takes about 3,000
    actual = {raw_file.origin: store.get_path(raw_file.file).read_bytes() for raw_file in source_files.files}
    assert actual == {url: generate_jpeg(url.removeprefix(server.url)) for url in urls}
    assert len(read_files(store.root / "pictures", "*/[0-9a-f]*")) == image_count
