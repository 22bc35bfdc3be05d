"""Fuzzing the museum spiders with one malformed value in a valid response. No request is sent."""

import copy
import json
from contextlib import suppress

import pytest
from pydantic import TypeAdapter
from scrapy.http import Response

from mogao.params.sources import Source
from mogao.registry import SPIDERS
from mogao.sources.journal import Journal

BASE_URL = "http://127.0.0.1"
IMAGE_URL = f"{BASE_URL}/restricted.jpg"
SMITHSONIAN_MEDIA = {"type": "Images", "usage": {"access": "Usage conditions apply"}, "content": IMAGE_URL}
SMITHSONIAN_RECORD = {"content": {"descriptiveNonRepeating": {"online_media": {"media": [SMITHSONIAN_MEDIA]}}}}
CLEVELAND_RECORD = {"share_license_status": "Copyrighted", "images": {"web": {"url": IMAGE_URL}}}
ARTIC_RECORD = {"is_public_domain": False, "image_id": "restricted"}
COMMONS_PAGE = {"title": "File:A", "imageinfo": [{"url": IMAGE_URL, "extmetadata": {"License": {"value": "x"}}}]}
# For each kind, the sequence of responses that leads to one image without an open licence.
RESPONSES = {
    "met": [{"total": 1, "objectIDs": [1]}, {"isPublicDomain": False, "primaryImage": IMAGE_URL, "title": "Robe"}],
    "artic": [{"pagination": {"total": 1}, "data": [ARTIC_RECORD], "config": {"iiif_url": BASE_URL}}],
    "cleveland": [{"info": {"total": 1}, "data": [CLEVELAND_RECORD]}],
    "smithsonian": [{"response": {"rowCount": 1, "rows": [SMITHSONIAN_RECORD]}}],
    "commons": [{"query": {"pages": [COMMONS_PAGE]}}],
}
SEARCH_PARAMS = {"commons": {"categories": ["A"], "depth": 0}, "smithsonian": {"search": "silk"}}
DEFAULT_SEARCH_PARAMS = {"search": {"q": "silk"}}
MALFORMED_VALUES = [None, 0, -1, 1.5, "", "false", "\ud800", [], [None], [False], {}, {"value": {}}]


def iter_key_paths(node, prefix=()):
    """Yield the path of keys and indices to every value below `node`."""
    if isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield (*prefix, key)
            yield from iter_key_paths(child, (*prefix, key))


def replace_value(root, key_path, value):
    """Return a copy of `root` with `value` at `key_path`."""
    root = copy.deepcopy(root)
    parent = root
    for key in key_path[:-1]:
        parent = parent[key]
    parent[key_path[-1]] = value
    return root


def simulate_crawl(kind, documents, store):
    """Pass `documents` to the spider's callbacks in order, and return its result and the image URLs it requests."""
    params = {"kind": kind, "url": f"{BASE_URL}/api"} | SEARCH_PARAMS.get(kind, DEFAULT_SEARCH_PARAMS)
    source = TypeAdapter(Source).validate_python(params)
    spider = SPIDERS.load(kind)(source, store, Journal(store.journal_directory / kind))
    spider.secret = "key"
    spider.progress.clear()
    pending_requests = list(spider.build_start_requests())
    image_urls = []
    for document in documents:
        if not pending_requests:
            break
        request = pending_requests[-1]
        pending_requests = []
        response = Response(request.url, body=json.dumps(document).encode(), request=request)
        with suppress(LookupError, TypeError, ValueError, AttributeError):  # Scrapy reports these to the spider
            for new_request in request.callback(response):
                if new_request.url.endswith(".jpg"):
                    image_urls.append(new_request.url)
                else:
                    pending_requests.append(new_request)
    return spider.build_result(), image_urls


@pytest.mark.parametrize("kind", RESPONSES)
def test_malformed_value_never_bypasses_the_licence_check_or_goes_unreported(store, kind):
    result, _ = simulate_crawl(kind, RESPONSES[kind], store)
    assert [drop.reason for drop in result.refused] == ["not openly licensed"]

    key_paths = [key_path for key_path in iter_key_paths(RESPONSES[kind]) if len(key_path) > 1]
    for key_path in key_paths:
        for value in MALFORMED_VALUES:
            documents = replace_value(RESPONSES[kind], key_path, value)
            result, image_urls = simulate_crawl(kind, documents, store)
            assert image_urls == [], documents
            assert json.loads(result.model_dump_json())["shortfalls"], documents  # the result must be serializable
