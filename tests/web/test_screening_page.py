"""The screening page, and the server's rejection of cross-origin requests."""

import json
import shutil
import urllib.error
import urllib.request

import pytest
from helpers import get_mural, run_mogao, save_image
from playwright.sync_api import expect

from mogao.curation.decisions import Decisions, read_decisions
from mogao.dataset.records import Tile
from mogao.errors import MogaoError
from mogao.sources.demo.server import serve_responses
from mogao.storage.records import read_records
from mogao.web.screening_index import ScreeningIndex
from mogao.workspace.paths import WorkspacePaths

# A file stem that must be shown as text, and must not add a line to decisions.txt.
MARKUP_STEM = "<img src=x onerror=alert(1)>\n# reject"
# Sends a decision as a simple request and as a preflighted one, then returns whether a preview can be embedded.
CROSS_ORIGIN_SCRIPT = """async ([serverUrl, id]) => {
    const url = `${serverUrl}/decisions`;
    const body = JSON.stringify({verb: "reject", id});
    await fetch(url, {method: "POST", mode: "no-cors", body: new Blob([body])}).catch(() => {});
    await fetch(url, {method: "POST", headers: {"Content-Type": "application/json"}, body}).catch(() => {});
    const image = Object.assign(new Image(), {src: `${serverUrl}/images/${id}.jpg`});
    return image.decode().then(() => true, () => false);
}"""


@pytest.fixture(scope="module")
def template_workspace(tmp_path_factory):
    """Eight images of two tiles each. "5 right" overlaps "5"."""
    root = tmp_path_factory.mktemp("screening")
    for seed in range(6):
        save_image(root / "scans" / f"{seed}.png", get_mural(seed)[100:356, :512])
    save_image(root / "scans/5 right.png", get_mural(5)[100:356, 256:])
    save_image(root / "scans" / f"{MARKUP_STEM}.png", get_mural(6)[100:356, :512])
    run_mogao("init", "workspace", "--collection", "murals=scans", cwd=root)
    run_mogao("run", "tiles", cwd=root / "workspace")
    return root / "workspace"


def send_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_missing_catalog_error_names_command_to_run(workspace):
    shutil.rmtree(workspace / "data/catalog")
    with pytest.raises(MogaoError, match="mogao run dataset"):
        ScreeningIndex(WorkspacePaths(workspace))


def test_keyboard_decisions_apply_to_next_pipeline_run(workspace, server_url, page):
    page.goto(server_url)
    expect(page.locator("figure")).to_have_count(8)
    expect(page.locator("figure b").last).to_have_text(MARKUP_STEM)
    send_keys(page, "r")  # reject image 0, which moves the selection to image 1
    send_keys(page, "m", "ArrowRight", "j")  # join images 1 and 2
    send_keys(page, "ArrowRight", "r", "ArrowLeft", "u")  # reject image 3, and undo that
    expect(page.locator("#message")).to_have_text("3.png: undone")
    send_keys(page, *["ArrowRight"] * 4, "a")  # accept the last image
    expect(page.locator("figure.accept")).to_have_count(1)

    send_keys(page, "2", *["ArrowRight"] * 8, "r")  # in the tiles view, reject the first tile of image 4
    expect(page.locator("#message")).to_have_text("4.png: rejected")
    page.wait_for_function(
        "() => [...document.querySelectorAll('main img')].every(image => image.naturalWidth === 256)"
    )

    send_keys(page, "3")
    expect(page.locator("#position")).to_contain_text("2 groups")
    page.locator("figure", has_text="5 right").click()
    expect(page.locator("polygon.highlighted")).to_have_count(2)
    send_keys(page, "p")
    expect(page.locator("figure.part")).to_have_count(2)

    run_mogao("run", "tiles", cwd=workspace)
    tiles = read_records(workspace / "data/tiles/murals.jsonl", Tile)
    group_ids = {tile.origin.removesuffix(".png"): tile.group_id for tile in tiles}
    assert set(group_ids) == {"1", "2", "3", "4", "5", "5 right", MARKUP_STEM}
    assert group_ids["1"] == group_ids["2"]
    assert group_ids["5"] != group_ids["5 right"]
    assert [tile.x for tile in tiles if tile.origin == "4.png"] == [256]

    send_keys(page, "1")
    expect(page.locator("figure span.dropped")).to_have_text("rejected")
    page.select_option("#status", "dropped")
    expect(page.locator("figure small")).to_have_text(["0.png"])
    page.select_option("#status", "kept")
    expect(page.locator("figure")).to_have_count(7)


def test_cross_origin_requests_are_rejected(workspace, server_url, page):
    page.goto(server_url)
    image_id = page.locator("figure").first.get_attribute("data-id")
    with serve_responses({"/": b"<html>another site</html>"}) as other_site_url:
        page.goto(other_site_url)
        assert page.evaluate(CROSS_ORIGIN_SCRIPT, [server_url, image_id]) is False

    body = json.dumps({"verb": "reject", "id": image_id}).encode()
    headers = {"Content-Type": "application/json", "Origin": other_site_url}
    with pytest.raises(urllib.error.HTTPError, match="403"):
        urllib.request.urlopen(urllib.request.Request(f"{server_url}/decisions", body, headers))
    with pytest.raises(urllib.error.HTTPError, match="403"):
        urllib.request.urlopen(urllib.request.Request(f"{server_url}/cards/images", headers={"Host": "rebound.test"}))
    assert read_decisions(workspace / "curation") == Decisions()

    page.goto(server_url)  # the same requests succeed from the server's own page
    assert page.evaluate(CROSS_ORIGIN_SCRIPT, [server_url, image_id]) is True
    assert read_decisions(workspace / "curation").verdicts == {image_id: "reject"}
