"""A loopback IIIF server, from which the ordinary IIIF spider crawls the synthetic images."""

import json
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, override

from mogao.params.sources import DemoSource, IiifSource
from mogao.sources.demo.collection import DemoImage, generate_demo_images
from mogao.sources.journal import Journal
from mogao.sources.manifest import SourceFiles
from mogao.sources.network import collect_network_files
from mogao.sources.store import RawStore

CREDIT = "Synthetic: painted by mogao"
LICENCE = "http://creativecommons.org/publicdomain/zero/1.0/"
PRESENTATION_3_CONTEXT = {"@context": "http://iiif.io/api/presentation/3/context.json"}
STORED_BASE_URL = "demo:/"  # replaces the server's URL in stored origins, since the port differs between runs
SHUTDOWN_POLL_SECONDS = 0.02


def crawl_demo(source: DemoSource, store: RawStore) -> SourceFiles:
    """Generate the source's images, crawl them into `store`, and label them as synthetic."""
    images = generate_demo_images(source)
    responses: dict[str, bytes] = {}
    with serve_responses(responses) as base_url, tempfile.TemporaryDirectory() as journal_directory:
        responses |= build_iiif_responses(images, base_url)
        iiif_source = IiifSource(kind="iiif", url=f"{base_url}/collection.json", delay=0)
        source_files = collect_network_files(iiif_source, store, Journal(Path(journal_directory, "journal.jsonl")))
    raw_files = [
        raw_file.model_copy(update={"origin": raw_file.origin.replace(base_url, STORED_BASE_URL), "synthetic": True})
        for raw_file in source_files.files
    ]
    drops = [
        drop.model_copy(update={"origin": drop.origin.replace(base_url, STORED_BASE_URL)})
        for drop in source_files.dropped
    ]
    return SourceFiles(raw_files, drops)


@contextmanager
def serve_responses(responses: dict[str, bytes]) -> Iterator[str]:
    """Serve the bodies in `responses` by path on a free loopback port, and yield the base URL.

    The caller may change `responses` while the server runs.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            body = responses.get(self.path, b"")
            self.send_response(HTTPStatus.OK if self.path in responses else HTTPStatus.NOT_FOUND)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        @override
        def log_message(self, *_: Any, **__: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(SHUTDOWN_POLL_SECONDS,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def build_iiif_responses(images: list[DemoImage], base_url: str) -> dict[str, bytes]:
    """Return, by path, a Presentation 3 collection at /collection.json, and a manifest and a JPEG for each image."""
    documents = {f"/{image.name}/manifest.json": _build_manifest(image, base_url) for image in images}
    members = [{"id": manifest["id"], "type": "Manifest"} for manifest in documents.values()]
    documents["/collection.json"] = {"id": f"{base_url}/collection.json", "type": "Collection", "items": members}
    responses = {path: json.dumps(PRESENTATION_3_CONTEXT | document).encode() for path, document in documents.items()}
    return responses | {f"/{image.name}.jpg": image.content for image in images}


def _build_manifest(image: DemoImage, base_url: str) -> dict[str, Any]:
    url = f"{base_url}/{image.name}"
    body = {"id": f"{url}.jpg", "type": "Image", "format": "image/jpeg"}
    annotation = {"type": "Annotation", "motivation": "painting", "body": body, "target": f"{url}/canvas"}
    canvas = {"id": f"{url}/canvas", "type": "Canvas", "items": [{"type": "AnnotationPage", "items": [annotation]}]}
    return {
        "id": f"{url}/manifest.json",
        "type": "Manifest",
        "label": {"en": [image.title]},
        "rights": LICENCE,
        "requiredStatement": {"label": {"en": ["Credit"]}, "value": {"en": [CREDIT]}},
        "metadata": [{"label": {"en": ["Object number"]}, "value": {"none": [image.name]}}],
        "items": [canvas],
    }
