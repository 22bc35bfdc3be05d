"""Each spider against a loopback server that behaves as its service is documented to."""

import json

import pytest
from helpers import read_files
from pydantic import TypeAdapter, ValidationError
from servers import run_server

from mogao.errors import MogaoError
from mogao.params.base import parse_yaml
from mogao.params.sources import Source
from mogao.sources.network import collect_network_files, crawl_source
from mogao.sources.store import RawStore
from mogao.workspace.create import MUSEUMS_FILE

SILK_SOURCES = {source["kind"]: source for source in parse_yaml(MUSEUMS_FILE.read_text(), "")["silk"]}


def build_source(kind, url, **params):
    """Return the profiles' silk source of this kind, if there is one, with a loopback `url` and no delay."""
    overrides = {"kind": kind, "url": url, "delay": 0} | params
    return TypeAdapter(Source).validate_python(SILK_SOURCES.get(kind, {}) | overrides)


def run_crawl(store, kind, url, **params):
    """Return the raw files by URL path, without the leading slash, and the sorted "reason detail" of each drop."""
    source_files = collect_network_files(build_source(kind, url, **params), store)
    files = {raw_file.origin.split("/", 3)[3]: raw_file for raw_file in source_files.files}
    drops = sorted(f"{drop.reason} {drop.detail}".strip() for drop in source_files.dropped)
    return files, drops


def get_metadata(raw_file):
    return raw_file.title, raw_file.object_number, raw_file.date, raw_file.licence, raw_file.credit


def test_met_spider_pages_and_filters_records(store):
    base_record = {
        "isPublicDomain": True,
        "culture": "China",
        "medium": "Pink silk damask",
        "classification": "Textiles",
        "title": "Robe",
        "accessionNumber": "30.75",
        "objectDate": "1750",
        "creditLine": "Gift",
        "tags": None,
    }

    def get_response(request):
        if request.path == "/v1.1/search":
            assert request.query["hasImages"] == "true"
            assert request.query["medium"] == "Textiles"
            offset = int(request.query["offset"])
            return {"total": 6, "objectIDs": [1, 2, 3, 4, 5, 6][offset : offset + 4] or None}
        overrides = {
            "1": {"additionalImages": [f"{server.url}/1b.jpg"]},
            "2": {"culture": "Japan", "medium": "Hanging scroll; ink on silk", "classification": "Paintings"},
            "3": {"medium": "Ink and color on silk", "classification": "Paintings"},
            "4": {"isPublicDomain": False},
            "5": {"primaryImage": ""},
        }
        object_id = request.path.removeprefix("/v1/objects/")
        if object_id in overrides:
            return base_record | {"primaryImage": f"{server.url}/{object_id}.jpg"} | overrides[object_id]
        return (404, {"message": "ObjectID not found"}) if object_id == "6" else None

    with run_server(get_response) as server:
        files, drops = run_crawl(store, "met", server.url, required=True)
    assert list(files) == ["1.jpg", "1b.jpg"]
    assert get_metadata(files["1b.jpg"]) == ("Robe", "30.75", "1750", "CC0", "The Metropolitan Museum of Art; Gift")
    assert drops == [
        'not fetched HTTP 404 {"message": "ObjectID not found"}',
        "not openly licensed",
        "other culture or medium China: Ink and color on silk; Paintings",
        "other culture or medium Japan: Hanging scroll; ink on silk; Paintings",
    ]


@pytest.mark.parametrize(
    ("response", "expected_message"),
    [
        ({"total": 0, "objectIDs": None}, "lists no images"),
        ({"total": 12_000, "objectIDs": None}, "only 0 of 12,000 hits"),
        ((410, {"message": "retired", "replacement": "/v2"}), "HTTP 410.*retired"),
        ({"hits": []}, "unexpected structure"),
        ("<html>Maintenance</html>", "not JSON"),
    ],
)
def test_required_source_without_images_raises_an_error_with_the_cause(store, response, expected_message):
    with (
        run_server(lambda request: response if "search" in request.path else None) as server,
        pytest.raises(MogaoError, match=expected_message),
    ):
        run_crawl(store, "met", server.url, required=True)


def test_cleveland_spider_downloads_the_preferred_size_per_view(store):
    base_record = {
        "share_license_status": "CC0",
        "culture": [None, "China, Tang dynasty"],
        "technique": "silk twill",
        "title": "Banner",
        "accession_number": "1996.2",
        "creation_date": "700s",
        "creditline": "Fund",
    }

    def get_response(request):
        if request.path != "/api":
            return None
        assert request.query["cc0"] == "1"
        front_view = {size: {"url": f"{server.url}/{size}.jpg", "width": "900"} for size in ("web", "print", "full")}
        back_view = {"web": {"url": f"{server.url}/back.jpg"}}
        copyrighted_view = {"web": {"url": f"{server.url}/copyrighted.jpg"}}
        records = [
            base_record | {"images": front_view | {"annotation": None}, "alternate_images": [back_view]},
            base_record | {"images": None},
            base_record | {"images": copyrighted_view, "share_license_status": "Copyrighted"},
        ]
        offset = int(request.query["skip"])
        return {"info": {"total": 3}, "data": records[offset : offset + 2]}

    with run_server(get_response) as server:
        files, drops = run_crawl(store, "cleveland", f"{server.url}/api")
    assert list(files) == ["back.jpg", "print.jpg"]
    assert drops == ["not openly licensed Copyrighted"]
    assert get_metadata(files["back.jpg"]) == ("Banner", "1996.2", "700s", "CC0", "The Cleveland Museum of Art; Fund")


def matches_date_query(year, query):
    """Evaluate the date conditions of an Elasticsearch bool query. An undated record's `year` is None."""
    if "must_not" in query:
        return year is None
    ranges = [condition["range"]["date_start"] for condition in query["must"] if "range" in condition]
    return all(year is not None and bounds["gte"] <= year <= bounds["lte"] for bounds in ranges)


def test_artic_spider_splits_the_search_by_year_to_exceed_the_hit_limit(store):
    years = [None] * 30 + [1700 + index % 200 for index in range(1400)] + [-300] * 20
    chinese_indices = {0, 700, 1400}

    def build_record(index):
        return {
            "is_public_domain": True,
            "medium_display": "Silk",
            "main_reference_number": "1.2",
            "image_id": f"image-{index}",
            "place_of_origin": "China" if index in chinese_indices else "Japan",
        }

    def get_response(request):
        if request.path != "/search":
            return None
        params = json.loads(request.query["params"])
        assert {"image_id", "is_public_domain"} < set(params["fields"])
        assert "mogao" in request.headers["AIC-User-Agent"]
        end = params["page"] * params["limit"]
        if end > 1000:
            return 403, {"status": 403, "error": "Invalid number of results"}
        hits = [index for index, year in enumerate(years) if matches_date_query(year, params["query"]["bool"])]
        records = [build_record(index) for index in hits[end - params["limit"] : end]]
        return {"pagination": {"total": len(hits)}, "data": records, "config": {"iiif_url": image_server.url}}

    with run_server(get_response) as server, run_server() as image_server:
        url = f"{server.url}/search"
        files, drops = run_crawl(store, "artic", url, trusted_hosts=[image_server.host], required=True)
    assert set(files) == {f"image-{index}/full/1686,/0/default.jpg" for index in chinese_indices}
    assert len(drops) == len(years) - len(chinese_indices)


def build_smithsonian_records(base_url):
    resources = [
        {"label": "Screen", "url": "x"},
        {"label": "High-resolution JPEG (900x800)", "url": f"{base_url}/large.jpg"},
    ]
    media = [
        {"type": "Images", "usage": {"access": "CC0"}, "content": f"{base_url}/small.jpg", "resources": resources},
        {"type": "Images", "usage": {"access": "Usage conditions apply"}, "content": f"{base_url}/restricted.jpg"},
        {"type": "3d_voyager", "usage": {"access": "CC0"}, "content": f"{base_url}/model.jpg"},
    ]
    free_text = {"physicalDescription": "Silk tapestry", "identifier": "F1916.5", "date": "1600s", "creditLine": "Gift"}
    content = {
        "freetext": {key: [{"content": value}] for key, value in free_text.items()},
        "indexedStructured": {"place": ["China"]},
    }
    description = {"data_source": "NMAA", "online_media": {"media": media}}
    return [
        {"title": "No image", "content": content | {"descriptiveNonRepeating": {}}},
        {"title": "<em>Kesi</em>", "content": content | {"descriptiveNonRepeating": description}},
    ]


def test_smithsonian_spider_never_stores_or_logs_the_api_key(tmp_path, monkeypatch, capfd):
    def get_response(request):
        api_key = request.headers["X-Api-Key"]
        if request.path != "/search":
            assert api_key is None
            return None
        if api_key != "s3cret-key":
            return 403, {"error": {"code": "API_KEY_INVALID", "message": f"{api_key} is invalid"}}
        offset = int(request.query["start"])
        return {"response": {"rowCount": 2, "rows": build_smithsonian_records(server.url)[offset : offset + 1]}}

    with run_server(get_response) as server:
        url = f"{server.url}/search"
        monkeypatch.delenv("SMITHSONIAN_API_KEY", raising=False)
        _, drops = run_crawl(RawStore(tmp_path / "no-key"), "smithsonian", url)
        assert "SMITHSONIAN_API_KEY" in drops[0]

        monkeypatch.setenv("SMITHSONIAN_API_KEY", "old-s3cret")
        _, drops = run_crawl(RawStore(tmp_path / "invalid-key"), "smithsonian", url)
        assert "<key> is invalid" in drops[0]

        monkeypatch.setenv("SMITHSONIAN_API_KEY", "s3cret-key")
        files, drops = run_crawl(RawStore(tmp_path / "valid-key"), "smithsonian", url)
    assert list(files) == ["large.jpg"]
    assert drops == ["not openly licensed Usage conditions apply"]
    assert get_metadata(files["large.jpg"]) == ("Kesi", "F1916.5", "1600s", "CC0", "NMAA; Gift")
    assert not any(b"s3cret" in content for content in read_files(tmp_path).values())
    assert "s3cret" not in str(capfd.readouterr())


def test_commons_spider_follows_categories_and_refreshes_by_sha1(store):
    sha1_by_name = {}
    subcategories = {"Category:Caves": ["Category:Cave 17"], "Category:Cave 17": ["Category:Too deep"]}

    def build_page(name, licence="CC BY-SA 4.0", mime="image/jpeg"):
        metadata = {"LicenseShortName": licence, "Artist": 'Unknown<span style="display: none;">Unknown</span>'}
        image_info = {
            "thumburl": f"{server.url}/{name}.jpg?utm_source=x",
            "mime": mime,
            "sha1": sha1_by_name.get(name, "1"),
            "extmetadata": {key: {"value": value} for key, value in metadata.items()},
        }
        return {"title": f"File:{name}", "imageinfo": [image_info]}

    def build_file_batch(category, continuation):
        match category, continuation:
            case "Category:Caves", None:
                return {"continue": {"gcmcontinue": "b"}, "query": {"pages": [build_page("a"), {"title": "File:b"}]}}
            case "Category:Caves", "b":
                pages = [{"title": "File:a"}, build_page("b", "Public domain"), build_page("w/c")]
            case "Category:Cave 17", None:
                pages = [build_page("d", "CC BY-NC 2.0"), build_page("e", mime="video/webm"), build_page("f")]
            case "Category:Too deep", None:
                pages = [build_page("g")]
            case _:
                return {"batchcomplete": True}
        return {"query": {"pages": pages}}

    def get_response(request):
        if request.path == "/robots.txt":
            return "User-agent: *\nDisallow: /w/"
        if request.path != "/w/api.php":
            return None
        if request.attempt_index == 0:
            return 200, {"error": {"code": "maxlag", "info": "lagging"}}, {"Retry-After": "1"}
        if "cmtitle" in request.query:
            members = [{"title": title} for title in subcategories.get(request.query["cmtitle"], [])]
            return {"query": {"categorymembers": members}}
        return build_file_batch(request.query["gcmtitle"], request.query.get("gcmcontinue"))

    with run_server(get_response) as server:
        url = f"{server.url}/w/api.php"
        params = {"categories": ["Caves", "Cvaes"], "delay": 0.001}
        files, drops = run_crawl(store, "commons", url, **params)
        assert server.requests[2].time - server.requests[0].time >= 5  # the pause after maxlag

        sha1_by_name["b"] = "2"
        del server.requests[1:]  # the first stays, so that maxlag is not sent again
        crawl_source(build_source("commons", url, **params), store, refresh=True)
        assert [path for path in server.requested_paths if path.endswith(".jpg")] == ["/b.jpg"]
    assert list(files) == [f"{name}.jpg?utm_source=x" for name in "abf"]
    assert get_metadata(files["a.jpg?utm_source=x"]) == ("a", "", "", "CC BY-SA 4.0", "Unknown")
    assert drops == [
        "Forbidden by robots.txt",
        "not a picture video/webm",
        "not openly licensed CC BY-NC 2.0",
        "source cut short Category:Cvaes has no files within depth=1; check its spelling",
    ]


def test_gallery_spider_follows_matching_links_and_downloads_the_largest_versions(store):
    with run_server() as other_server:
        pages = {
            "/": f"""<a href="/room/1#top">1</a> <a href="/shop">shop</a> <a href="{other_server.url}/room/9">9</a>
                <a href="room/2">2</a> <a href="/room/gone">?</a> <a href="http://[bad">?</a> <img src="/logo.svg">""",
            "/room/1": """<title>Room 1</title> <a href="/full.jpg"><img src="/thumb.jpg" alt="飞天"></a>
                <img src="data:," srcset="/small.jpg 400w, /big.jpg 1600w"> <img data-src="/lazy.jpg" src="/wait.jpg">
                <a href="/room/3">deeper</a> <a rel="license" href="https://example.org/cc0">CC0</a>""",
            "/room/2": '<meta name="robots" content="noai"><img src="/opted-out.jpg">',
            "/room/3": '<img src="/too-deep.jpg">',
            "/shop": '<img src="/mug.jpg">',
        }
        with run_server(lambda request: pages.get(request.path)) as server:
            files, drops = run_crawl(store, "gallery", f"{server.url}/", links="/room/")
    titles = {path: raw_file.title for path, raw_file in files.items()}
    assert titles == {"big.jpg": "Room 1", "full.jpg": "飞天", "lazy.jpg": "Room 1"}
    assert files["full.jpg"].licence == "https://example.org/cc0"
    assert other_server.requests == []
    assert drops == ["marked noai", "not fetched HTTP 404"]


def test_iiif_spider_follows_pages_and_falls_back_to_the_listed_size(store):
    def build_manifest(name):
        service = {"@id": f"{server.url}/{name}", "profile": "http://iiif.io/api/image/2/level1.json"}
        canvas = {"images": [{"resource": {"@id": f"{name}-listed.jpg", "service": service}}]}
        return {"sequences": [{"canvases": [canvas]}]}

    def get_response(request):
        responses = {
            "/top": {"first": "page1"},
            "/page1": {"manifests": [{"@id": "a"}, {"@id": "missing"}], "next": "page2"},
            "/page2": {"manifests": [{"@id": "b"}], "collections": [{"@id": "top"}]},
            "/a": build_manifest("a"),
            "/b": build_manifest("b"),
            "/b/full/full/0/default.jpg": (400, "too large"),
        }
        return responses.get(request.path)

    with run_server(get_response) as server:
        files, drops = run_crawl(store, "iiif", f"{server.url}/top")
    assert list(files) == ["a/full/full/0/default.jpg", "b-listed.jpg"]
    assert drops == ["not fetched HTTP 404"]


def test_params_reject_a_site_that_grants_no_bulk_access():
    with pytest.raises(ValidationError, match="bulk"):
        build_source("gallery", "https://www.e-dunhuang.com/index.htm")  # only validated, never requested
