"""The report of one workspace with pooled seeds, ablations, an external model and an image with real damage."""

import numpy as np
import pytest
from evaluated_workspaces import (
    DAMAGED_IMAGE_NAME,
    PERFECT_RUN,
    create_evaluated_workspace,
    read_report_table,
    run_stages,
)

from mogao import __version__
from mogao.storage.tables import read_rows

RUNS = {
    "smooth": {},
    "stma": {"track": "oracle"},
    "stma-second-seed": {"model": "stma", "track": "oracle", "seed": 1},
    "stma-no-block": {"track": "oracle"},
    "stma-no-mask-loss": {"track": "oracle"},
    "stma-blind": {"model": "stma"},
    "perfect": PERFECT_RUN,
}
MASKS = {"irregular": {"per_bin": 2}, "square": {"per_bin": 1}, "cracks": {"per_bin": 1, "runs": ["smooth"]}}
EXPECTED_ITEM_NAMES = """
    comparison further-metrics examples details examples-square by-bin wins silk-paper-variants by-damage by-border
    block-ablation-stma block-ablation-stma-examples loss-ablation-stma loss-ablation-stma-bars worst-cases
    damaged-pieces-1 costs quality-against-cost validation losses blind-and-oracle samples inputs funnel splits types
    silk-paper-table-1 build runs
"""
FILE_SIGNATURES = {".png": b"\x89PNG", ".pdf": b"%PDF", ".tex": rb"\begin{table}", ".csv": "\ufeff".encode()}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """A workspace with a finished report. No test changes it."""
    workspace = create_evaluated_workspace(tmp_path_factory.mktemp("report"), RUNS, MASKS)
    run_stages(workspace, "report")
    return workspace


@pytest.fixture
def report_page(workspace, page):
    page.goto((workspace / "reports/index.html").as_uri())
    return page


def test_page_shows_every_item_and_links_to_its_files(workspace, report_page):
    item_paths = report_page.locator("details").evaluate_all("items => items.map(item => item.id)")
    assert {path.rpartition("/")[2] for path in item_paths} == set(EXPECTED_ITEM_NAMES.split())
    assert DAMAGED_IMAGE_NAME in report_page.inner_text("body")

    placeholders = report_page.locator(".placeholder").all_inner_texts()
    assert len(placeholders) == 2
    assert all("no votes yet. mogao web runs the study" in text for text in placeholders)

    links = report_page.locator("details a").evaluate_all("links => links.map(link => link.getAttribute('href'))")
    assert len(links) == 2 * len(item_paths)
    for link in links:
        path = workspace / "reports" / link
        assert path.read_bytes().startswith(FILE_SIGNATURES[path.suffix]), link


def test_slider_shows_selected_method_up_to_divider(report_page):
    slider = report_page.locator(".slider").first
    restored_image, damaged_image = slider.locator("img").all()
    original_url = report_page.locator("[id$='blind/examples'] .grid img").first.get_attribute("src")
    assert restored_image.get_attribute("src") != original_url

    report_page.locator(".sliders select").first.select_option("perfect (external)")
    slider.locator("input").fill("20")

    assert restored_image.get_attribute("src") == original_url
    assert "80%" in damaged_image.evaluate("image => getComputedStyle(image).clipPath")


def test_only_significantly_best_score_is_marked(workspace):
    rows = read_report_table(workspace, "collections/murals/blind/comparison")
    assert {row["Run"]: row["SSIM ↑ is best"] for row in rows} == {
        "smooth": "False",
        "stma-blind (reduced)": "False",
        "perfect (external)": "True",
    }


def test_runs_that_differ_only_in_seed_are_pooled(workspace):
    mean_psnrs = []
    for run_name in ("stma", "stma-second-seed"):
        scores = read_rows(workspace / f"data/evaluate/murals/{run_name}/irregular/scores.parquet")
        mean_psnrs.append(np.mean([row["psnr"] for row in scores]))

    pooled_row, _ = read_report_table(workspace, "collections/murals/oracle/loss-ablation-stma")

    assert pooled_row["Run"] == "stma (reduced, 2 seeds)"
    assert float(pooled_row["PSNR ↑"]) == pytest.approx(np.mean(mean_psnrs), abs=1e-4)
    assert float(pooled_row["PSNR ↑ seed deviation"]) == pytest.approx(np.std(mean_psnrs, ddof=1), abs=1e-4)


def test_single_seed_ablation_is_labelled_and_not_ranked(workspace):
    _, ablation_row = read_report_table(workspace, "collections/murals/oracle/loss-ablation-stma")
    assert ablation_row["Run"] == "stma-no-mask-loss (reduced)"
    assert ablation_row["Labels"] == "murals, oracle"
    assert "No score is marked best" in ablation_row["Note"]
    assert not any("is best" in heading for heading in ablation_row)


def test_damage_table_shows_only_runs_with_additional_mask_types(workspace):
    *score_rows, _count_row = read_report_table(workspace, "collections/murals/blind/by-damage")
    assert {row["Run"] for row in score_rows} == {"smooth"}


def test_perfect_run_wins_every_comparison(workspace):
    metric_count = 5  # the silk paper's metrics without FID
    subset_count = 8  # six bins, all irregular masks, and square masks
    (row,) = read_report_table(workspace, "collections/murals/blind/wins")
    assert row["Run"] == "perfect (external)"
    assert int(row["Wins"]) == metric_count * subset_count


def test_run_table_lists_mogao_version_of_trained_runs(workspace):
    rows = read_report_table(workspace, "provenance/runs")
    trained_runs = RUNS.keys() - {"smooth", "perfect"}
    assert {row["Run"]: row["mogao"] for row in rows} == dict.fromkeys(trained_runs, __version__)
