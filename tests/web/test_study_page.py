"""The user study page and its routes, and the report's tables of the resulting votes."""

import json
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from evaluated_workspaces import PERFECT_RUN, create_evaluated_workspace, read_report_table, run_stages
from helpers import edit_params
from PIL import Image
from playwright.sync_api import expect

from mogao.curation.votes import ORIGINAL, read_votes

RUNS = {"smooth": {}, "perfect": PERFECT_RUN}
PARTICIPANT_COUNT = 4
# Each of two samples gives two ratings, two choices against the original, one best of all, and one pair.
TRIAL_COUNT = 2 * (2 + 2 + 1 + 1)


@pytest.fixture(scope="module")
def template_workspace(tmp_path_factory):
    return create_evaluated_workspace(tmp_path_factory.mktemp("study"), RUNS, {"irregular": {"per_bin": 2}})


def request_json(server_url, path, body=None):
    """Send a GET request, or a POST request if there is a body, as the page does."""
    data = None if body is None else json.dumps(body).encode()
    headers = {"Origin": server_url, "Content-Type": "application/json"}
    with urllib.request.urlopen(urllib.request.Request(server_url + path, data, headers)) as response:
        return json.load(response)


def read_pixel_bytes(file):
    return np.array(Image.open(file)).tobytes()


def submit_all_answers(server_url, original_pixels, code):
    """Always choose the first image that equals an original. Rate the look 5 for such an image, and otherwise 1."""
    for study in request_json(server_url, f"/study/{code}"):
        path = f"/study/{code}/{study['id']}"
        while (trial := request_json(server_url, path))["id"]:
            is_original = []
            for image_url in trial["image_urls"]:
                with urllib.request.urlopen(server_url + image_url) as response:
                    is_original.append(read_pixel_bytes(response) in original_pixels)
            look = 5 if is_original[1] else 1  # a rating trial shows the restoration second
            answer = {"trial_id": trial["id"], "image_index": is_original.index(True), "look": look, "texture": 3}
            request_json(server_url, path, answer)


def read_vote_column(workspace, table_name, heading):
    rows = read_report_table(workspace, f"collections/murals/blind/{table_name}")
    return {row["Run"]: row[heading] for row in rows}


def test_participant_can_pause_and_resume_without_seeing_run_names(workspace, server_url, page):
    responses = []
    page.on("response", lambda response: responses.append(response))
    page.goto(f"{server_url}/study")
    page.click("#begin")
    page.get_by_text("Rate against the original").click()
    page.check("[name=look][value='4']")
    page.check("[name=texture][value='2']")
    page.get_by_text("Next").click()
    expect(page.locator("#position")).to_have_text("2 of 4")
    traffic = b"".join(response.url.encode() + response.body() for response in responses)
    for run_name in RUNS:
        assert run_name.encode() not in traffic

    page.click("#pause")
    code = page.inner_text("#participant-code")
    page.click("#leave")
    page.reload()
    page.fill("#code", f" {code.upper()} ")
    page.get_by_role("button", name="Continue").click()
    expect(page.locator("#overview li").first).to_contain_text("1 of 4 done")
    page.get_by_text("Choose the best of all").click()
    page.locator("#images button").last.click()
    expect(page.locator("#position")).to_have_text("2 of 2")

    rating, choice = read_votes(workspace / "curation")[code]
    assert (rating.look, rating.texture) == (4, 2)
    assert next(iter(rating.shown)) == ORIGINAL
    assert choice.chosen == list(choice.shown)[-1]


def test_concurrent_votes_are_saved_once_and_reported_while_images_are_unchanged(workspace, server_url):
    original_pixels = {read_pixel_bytes(path) for path in workspace.glob("samples/irregular/originals/*")}
    codes = [request_json(server_url, "/study/participants", {})["code"] for _ in range(PARTICIPANT_COUNT)]
    sessions = codes * 2  # each participant answers in two tabs at once
    with ThreadPoolExecutor(len(sessions)) as pool:
        list(pool.map(partial(submit_all_answers, server_url, original_pixels), sessions))

    votes = read_votes(workspace / "curation")
    assert [len(votes[code]) for code in codes] == [TRIAL_COUNT] * PARTICIPANT_COUNT
    choices = [vote for code in codes for vote in votes[code] if vote.design != "ratings"]
    leftmost_images = {next(iter(vote.shown)) for vote in choices}
    assert leftmost_images == {ORIGINAL, *RUNS}

    run_stages(workspace, "report")
    assert read_vote_column(workspace, "ratings", "Overall look ↑") == {"smooth": "1.0", "perfect": "5.0"}
    assert read_vote_column(workspace, "preferences", "PRa %, against the original")["smooth"] == "0.0"
    assert read_vote_column(workspace, "preferences", "PRb %, best of all") == {"smooth": "0.0", "perfect": "100.0"}
    assert read_vote_column(workspace, "preferences", "PRc %, in pairs") == {"smooth": "0.0", "perfect": "100.0"}

    edit_params(workspace, lambda params: params["runs"].update(smooth={"model": "telea"}))
    run_stages(workspace, "train murals smooth", "evaluate murals smooth", "report")
    assert read_vote_column(workspace, "ratings", "Overall look ↑") == {"smooth": "", "perfect": "5.0"}
    stale_count = PARTICIPANT_COUNT * 8  # eight of each participant's trials showed the changed run
    assert f"{stale_count} votes were on other images" in read_vote_column(workspace, "ratings", "Note")["smooth"]
