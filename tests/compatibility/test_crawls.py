"""The journals and outcomes that 0.2.0's crawler stored must keep their names and their meaning."""

import json
import multiprocessing
import os
import shutil
import signal
import struct
import threading
import time
import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from compatibility import adapter
from compatibility.images import draw_image, encode_bmp
from compatibility.snapshots import get_sample, load_json, read_jsonl, select_keys
from compatibility.workspaces import run_stage, set_params

STORED_URL = "http://127.0.0.1:PORT"  # stands for the server's URL in the samples, since its port varies
LAST_MODIFIED = "Mon, 01 Jan 2024 00:00:00 GMT"
IMAGES = {f"/{index}.bmp": encode_bmp(draw_image(index, 8, 8)) for index in range(5)}
VALIDATORS = {"/0.bmp": {"ETag": '"0"'}, "/1.bmp": {"Last-Modified": LAST_MODIFIED}}
CHALLENGE = 403, b"", {"cf-mitigated": "challenge"}

MUSEUM_FILTERS = {"culture": ["China"], "medium": ["silk", "绢"], "exclude": ["paper"], "open_only": False}
RIGHTS = {"licence": "CC0", "credit": "敦煌"}
URL = {"url": "https://museum.example/a?b=1"}  # only hashed, never requested
SEARCH = {"search": {"q": "敦煌", "hasImages": True, "departmentId": 6}}
# By kind: the required params, and another value for every optional one that the journal's name depends on.
SOURCES = {
    "iiif": (URL, {"group_by_manifest": False}),
    "addresses": ({"path": "list.txt"}, RIGHTS),
    "gallery": (URL, RIGHTS | {"links": "/cave", "pictures": r"\.jpg$", "depth": 2}),
    "commons": ({"categories": ["Mogao Caves", "敦煌"]}, URL | {"depth": 3, "open_only": False}),
    "met": (SEARCH, URL | MUSEUM_FILTERS),
    "cleveland": (SEARCH, URL | MUSEUM_FILTERS),
    "artic": (SEARCH, URL | MUSEUM_FILTERS),
    "smithsonian": ({"search": "silk AND China"}, URL | MUSEUM_FILTERS),
}
REQUEST_POLICY = {"delay": 2.0, "timeout": 5.0, "required": False, "trusted_hosts": ["museum.example"]}


@contextmanager
def run_server(get_response):
    """Run a loopback server. `get_response(path, headers)` gives (status, body, headers), or None to disconnect."""
    statuses = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if response := get_response(self.path, self.headers):
                status, body, headers = response
                statuses.setdefault(self.path, []).append(status)
                self.send_response(status)
                for name, value in (headers | {"Content-Length": len(body)}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", statuses=statuses)
        finally:
            server.shutdown()


def get_image_response(path, headers):
    if path not in IMAGES:
        return 404, b"", {}
    if headers["If-None-Match"] == '"0"' or headers["If-Modified-Since"] == LAST_MODIFIED:
        return 304, b"", {}
    return 200, IMAGES[path], VALIDATORS.get(path, {})


def configure_url_list(workspace, urls, **params):
    """Make `urls` the only source of the collection, and return the path of its journal."""
    (workspace / "list.txt").write_text("".join(f"{url}\n" for url in urls))
    source = {"kind": "addresses", "path": str(workspace / "list.txt"), "delay": 0, "required": False} | params
    set_params(workspace, collections={"murals": [source]})
    return adapter.get_journal_path(workspace / "data/raw", source)


def copy_with_url(source, target, old_url, new_url):
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text(source.read_text("utf-8").replace(old_url, new_url), "utf-8")


def run_crawl_in_new_session(workspace):
    os.setsid()
    run_stage(workspace, "crawl", "murals")


@pytest.fixture
def workspace(empty_workspace, tmp_path):
    return shutil.copytree(empty_workspace, tmp_path / "workspace")


def test_journal_names_are_unchanged_for_every_source_kind(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "list.txt").write_bytes(b"https://museum.example/a.jpg\n")
    actual = {}
    for kind, (required, optional) in SOURCES.items():
        variants = {"required": {}, "optional": optional, "request policy": REQUEST_POLICY}
        for label, params in variants.items():
            path = adapter.get_journal_path(tmp_path, {"kind": kind} | required | params)
            actual[f"{kind}, {label}"] = path.relative_to(tmp_path).as_posix()
    assert actual == load_json("crawls/journal-names.json", lambda: actual)


def record_killed_crawl(workspace, directory):
    """Kill a crawl once three of its five images are in the journal."""

    def get_response(path, headers):
        return None if path in {"/3.bmp", "/4.bmp"} else get_image_response(path, headers)

    with run_server(get_response) as server:
        journal_path = configure_url_list(workspace, [server.url + path for path in IMAGES], delay=0.05)
        process = multiprocessing.get_context("fork").Process(target=run_crawl_in_new_session, args=[workspace])
        process.start()
        while process.is_alive() and not (journal_path.exists() and journal_path.read_text().count("\n") == 4):
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGKILL)
        process.join()
    copy_with_url(journal_path, directory / "journal.jsonl", server.url, STORED_URL)
    shutil.move(workspace / "data/raw/pictures", directory)
    shutil.rmtree(workspace / "data")


def test_killed_crawl_resumes_without_repeating_a_download(workspace):
    directory = get_sample("crawls/killed", lambda path: record_killed_crawl(workspace, path))
    with run_server(get_image_response) as server:
        journal_path = configure_url_list(workspace, [server.url + path for path in IMAGES])
        copy_with_url(directory / "journal.jsonl", journal_path, STORED_URL, server.url)
        shutil.copytree(directory / "pictures", workspace / "data/raw/pictures")
        stored_journal = journal_path.read_text()
        run_stage(workspace, "crawl", "murals")
    del server.statuses["/robots.txt"]
    assert server.statuses == {"/0.bmp": [304], "/1.bmp": [304], "/3.bmp": [200], "/4.bmp": [200]}
    assert journal_path.read_text().startswith(stored_journal) and len(read_jsonl(journal_path)) == len(IMAGES)
    snapshot = workspace / "data/crawl/murals"
    actual = {
        row["origin"].removeprefix(server.url): (snapshot / "pictures" / row["file"]).read_bytes()
        for row in read_jsonl(snapshot / "manifest.jsonl")
    }
    assert actual == IMAGES


def encode_oversized_png():
    """Return a PNG whose header declares 10,000 megapixels."""
    chunks = b"IHDR" + struct.pack(">IIBBBBB", 100_000, 100_000, 8, 0, 0, 0, 0), b"IDAT" + zlib.compress(b""), b"IEND"
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def test_errors_that_are_matched_by_their_text_are_classified_alike(workspace):
    """A refused URL leaves the dataset and a failed one stays, so a reworded error must not move one to the other."""
    responses = {
        "/robots.txt": (200, b"User-agent: *\nDisallow: /1.bmp\n", {}),
        "/oversized.png": (200, encode_oversized_png(), {}),
        "/error-page.bmp": (200, b"<html></html>", {}),
    }
    with (
        run_server(lambda path, headers: responses.get(path) or get_image_response(path, headers)) as server,
        run_server(lambda path, _: (404, b"", {}) if path == "/robots.txt" else CHALLENGE) as stopped_server,
    ):
        paths = "/0.bmp", "/1.bmp", "/missing.bmp", "/oversized.png", "/error-page.bmp"
        urls = [*(server.url + path for path in paths), f"{stopped_server.url}/challenge.bmp"]
        journal_path = configure_url_list(workspace, urls)
        run_stage(workspace, "crawl", "murals")
    outcome = json.loads(journal_path.with_suffix(".outcome").read_text())
    rows = {"stored": read_jsonl(journal_path), "refused": outcome["refused"], "failed": outcome["failed"]}
    assert {key: {row["origin"].rpartition("/")[2] for row in rows[key]} for key in rows} == {
        "stored": {"0.bmp", "oversized.png"},
        "refused": {"1.bmp"},
        "failed": {"missing.bmp", "error-page.bmp", "challenge.bmp"},
    }
    assert len(outcome["shortfalls"]) == 1 and not adapter.is_crawl_retryable(journal_path)
    reasons = [row["reason"] for row in read_jsonl(workspace / "data/crawl/murals/dropped.jsonl")]
    assert reasons.count("source cut short") == 1  # the dataset's summary selects stored drops by this text


# The path that fails, its response, and whether 0.2.0 retries the crawl.
FAILURES = {
    "http-503": ("/manifest.json", (503, b"", {}), True),
    "http-429": ("/manifest.json", (429, b"", {}), True),
    "disconnected": ("/manifest.json", None, True),
    "robots-unreadable": ("/robots.txt", (408, b"", {}), True),
    "consecutive-failures": (".bmp", (408, b"", {}), True),
    "http-404": ("/manifest.json", (404, b"", {}), False),
    "http-403": ("/manifest.json", (403, b"", {}), False),
    "challenge": ("/manifest.json", CHALLENGE, False),
    "long-retry-after": ("/manifest.json", (408, b"", {"Retry-After": 7200}), False),
    "not-json": ("/manifest.json", (200, b"<html></html>", {}), False),
}


def record_failed_crawl(workspace, name, outcome_path):
    failing_suffix, response, _ = FAILURES[name]
    with run_server(lambda path, _: response if path.endswith(failing_suffix) else (404, b"", {})) as server:
        configure_url_list(workspace, [server.url + path for path in IMAGES])
        if failing_suffix != ".bmp":
            source = {"kind": "iiif", "url": f"{server.url}/manifest.json", "delay": 0, "required": False}
            set_params(workspace, collections={"murals": [source]})
        with pytest.raises(SystemExit):  # the collection has no image
            run_stage(workspace, "crawl", "murals")
    (path,) = workspace.glob("data/raw/journals/*.outcome")
    copy_with_url(path, outcome_path, server.url.removeprefix("http://"), STORED_URL.removeprefix("http://"))


@pytest.mark.parametrize("name", FAILURES)
def test_stored_error_is_retried_only_if_it_was_before(workspace, name):
    path = get_sample(f"crawls/{name}.outcome", lambda path: record_failed_crawl(workspace, name, path))
    expected = json.loads(path.read_text())
    assert expected["shortfalls"]
    assert select_keys(adapter.read_crawl_outcome(path.with_suffix(".jsonl")), expected) == expected
    assert adapter.is_crawl_retryable(path.with_suffix(".jsonl")) == FAILURES[name][2]
