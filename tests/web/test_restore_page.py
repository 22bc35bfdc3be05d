"""The restore page, in Chromium against `mogao web`."""

import numpy as np
from helpers import get_mural, save_image, serve_web
from playwright.sync_api import expect
from training.jobs import train_small_run

from mogao.images.reader import read_image

WIDTH, HEIGHT = 300, 200


def drag_tool(page, tool, start, end):
    """Drag from `start` to `end`, which are (x, y) in px of the scan."""
    page.check(f"[value={tool}]")
    box = page.locator("#editor").bounding_box()
    start, end = ((box["x"] + x * box["width"] / WIDTH, box["y"] + y * box["height"] / HEIGHT) for x, y in (start, end))
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=4)
    page.mouse.up()


def restore_and_download(page):
    page.click("#restore")
    with page.expect_download() as download:
        page.get_by_text("the result").click()
    assert download.value.suggested_filename.endswith("壁画 restored.tif")
    return read_image(download.value.path())


def test_page_restores_with_brush_colour_selection_and_sketch(dataset, tmp_path, page):
    image = np.minimum(get_mural(0)[:HEIGHT, :WIDTH], 200)
    image[20:50, 20:60] = image[150:170, 250:280] = 255  # holes that show the white background
    scan_path = save_image(tmp_path / "<b>壁画.tif", image)
    (tmp_path / "notes.txt").write_text("not an image")
    workspace = tmp_path / "workspace"
    train_small_run(dataset, workspace / "models/murals/loom", model="loom", steps=3, validations=1)
    for name in ("dvc.yaml", "params.yaml"):
        (workspace / name).touch()

    with serve_web(workspace) as url:
        page.goto(f"{url}/restore")
        page.set_input_files("#file", tmp_path / "notes.txt")
        expect(page.locator("#message")).to_have_text("notes.txt: not a picture")
        page.set_input_files("#file", scan_path)
        expect(page.locator("#message")).to_have_text("<b>壁画.tif, 300 × 200 px")

        drag_tool(page, "brush", (100, 100), (200, 100))
        drag_tool(page, "brush", (100, 180), (200, 180))
        page.click("#undo")
        drag_tool(page, "colour", (30, 30), (30, 30))
        is_changed = (restore_and_download(page) != image).any(axis=2)
        assert is_changed[20:50, 20:60].all()
        assert is_changed[100, 100:200].mean() > 0.5
        assert not is_changed[120:].any()  # the undone stroke, and the hole that was not selected
        page.locator("#split").fill("25")
        assert "25%" in page.locator("#after").evaluate("image => getComputedStyle(image).clipPath")

        page.click("#back")
        page.select_option("#model", "murals/loom")
        without_sketch = restore_and_download(page)
        page.click("#back")
        drag_tool(page, "pen", (25, 35), (55, 35))
        assert (restore_and_download(page) != without_sketch)[34:36, 25:55].any()
