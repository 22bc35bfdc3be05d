"""Programmable loopback HTTP servers. Every response is synthetic."""

import json
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import numpy as np

from mogao.execution.seeds import create_rng
from mogao.images.codec import encode_jpeg

SHUTDOWN_POLL_SECONDS = 0.02


@dataclass
class LoggedRequest:
    path: str
    query: dict[str, str]
    headers: Message
    time: float  # from time.monotonic()
    attempt_index: int  # the number of earlier requests for this path


@dataclass
class MockServer:
    url: str
    host: str  # with the port
    requests: list[LoggedRequest]

    @property
    def requested_paths(self):
        """The path of every request but those for robots.txt, in order."""
        return [request.path for request in self.requests if request.path != "/robots.txt"]


def generate_jpeg(name):
    """Return a 16×16 JPEG whose content is unique to `name`."""
    return encode_jpeg(create_rng(name).integers(0, 256, (16, 16, 3), np.uint8))


@contextmanager
def run_server(get_response=lambda request: None, tls_context=None):
    """Run a server on a free loopback port, and yield its `MockServer`.

    `get_response(request)` returns a body, (status, body) or (status, body, headers). A dict is sent as JSON, a str as
    HTML and bytes as JPEG, and a header with the value None is omitted. A response of None means the default: a
    generated image for a .jpg path, and 404 for any other.
    """
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            attempt_index = sum(request.path == url.path for request in requests)
            request = LoggedRequest(url.path, dict(parse_qsl(url.query)), self.headers, time.monotonic(), attempt_index)
            requests.append(request)
            status, body, headers = _normalize_response(get_response(request), url.path)
            content_type, content = _encode_body(body)
            self.send_response(status)
            for name, value in ({"Content-Type": content_type, "Content-Length": len(content)} | headers).items():
                if value is not None:
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # some tests disconnect on purpose
        if tls_context:
            server.socket = tls_context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(SHUTDOWN_POLL_SECONDS,), daemon=True).start()
        scheme = "https" if tls_context else "http"
        host = f"127.0.0.1:{server.server_port}"
        try:
            yield MockServer(f"{scheme}://{host}", host, requests)
        finally:
            server.shutdown()


def _normalize_response(response, path):
    match response:
        case None if path.endswith(".jpg"):
            return 200, generate_jpeg(path), {}
        case None:
            return 404, b"", {}
        case (status, body, headers):
            return status, body, headers
        case (status, body):
            return status, body, {}
        case body:
            return 200, body, {}


def _encode_body(body):
    if isinstance(body, dict):
        return "application/json", json.dumps(body).encode()
    if isinstance(body, str):
        return "text/html", body.encode()
    return "image/jpeg", body
