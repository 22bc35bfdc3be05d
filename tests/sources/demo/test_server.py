import pytest

from mogao.params.sources import DemoSource
from mogao.sources.demo.server import crawl_demo, serve_responses

ORIGINAL_COUNT = 2
DECODABLE_VARIANT_COUNT = 6  # all but the truncated file


@pytest.mark.parametrize("style", ["mural", "silk"])
def test_demo_files_are_labelled_synthetic_have_no_port_and_bypass_the_proxy(store, style, monkeypatch):
    with serve_responses({}) as proxy_url:
        monkeypatch.setenv("http_proxy", proxy_url)
        monkeypatch.setenv("no_proxy", "")
        raw_files = crawl_demo(DemoSource(kind="demo", style=style, count=ORIGINAL_COUNT), store).files
    assert len(raw_files) == ORIGINAL_COUNT + DECODABLE_VARIANT_COUNT
    for raw_file in raw_files:
        assert raw_file.synthetic
        assert "127.0.0.1" not in raw_file.model_dump_json()
