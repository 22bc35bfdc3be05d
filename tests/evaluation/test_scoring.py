"""Evaluation of runs, and scoring of the same samples through exported files and `mogao score`."""

import json
import shutil

import numpy as np
import pytest
from helpers import read_files, run_mogao, save_image

from mogao.baselines.telea import fill_holes
from mogao.dataset.records import SplitAssignment
from mogao.dataset.shards.tile_dataset import TileDataset
from mogao.errors import MogaoError
from mogao.evaluation import runs
from mogao.evaluation.external_predictions import export_samples
from mogao.evaluation.folders import score_folders
from mogao.evaluation.methods import evaluate_method
from mogao.evaluation.results import read_evaluation_summary
from mogao.evaluation.runs import RunEvaluation
from mogao.evaluation.samples import SampleSet
from mogao.images.drawings import read_mask
from mogao.images.reader import read_image
from mogao.masks.writer import write_mask_table
from mogao.params.lines import LineParams
from mogao.params.masks import MaskParams
from mogao.params.results import EvaluateParams
from mogao.params.runs import RunParams
from mogao.storage.records import write_records
from mogao.storage.tables import read_rows
from mogao.training.job import TrainingJob
from mogao.training.runs import train_run

SAMPLES_PER_BIN = 2
TINY_STMA = {"model": "stma", "steps": 1, "crop": 64, "width": 0.125, "validation_tiles": 1}


@pytest.fixture(scope="module")
def mask_tables(tmp_path_factory):
    directory = tmp_path_factory.mktemp("masks")
    tables = {mask_type: directory / mask_type for mask_type in ("irregular", "square")}
    for mask_type, path in tables.items():
        write_mask_table(mask_type, MaskParams(per_bin=2), path)
    return tables


@pytest.fixture(scope="module")
def export_template(dataset, mask_tables, tmp_path_factory):
    """Exported samples, plus Telea's results in `predictions`, which are black outside the holes."""
    directory = tmp_path_factory.mktemp("export")
    export_samples(SampleSet(dataset / "shards/murals", mask_tables["irregular"], SAMPLES_PER_BIN), directory)
    for path in (directory / "damaged").iterdir():
        mask = read_mask(directory / "masks" / path.name).white
        prediction = fill_holes(read_image(path) * ~mask[..., None], mask)
        save_image(directory / "predictions" / f"{path.stem}.TIF", prediction * mask[..., None])
    return directory


@pytest.fixture
def export_directory(export_template, tmp_path):
    """A copy that a test may modify."""
    return shutil.copytree(export_template, tmp_path / "export")


@pytest.fixture
def prediction_paths(export_directory):
    return sorted((export_directory / "predictions").iterdir())


def create_evaluation(dataset, directory, **settings):
    """Train the run, if it needs training, and return its evaluation."""
    run = RunParams(**settings)
    shards_directory = dataset / "shards/murals"
    train_run(TrainingJob(run, LineParams(), {}, shards_directory, directory / "run"))
    params = EvaluateParams(samples_per_bin=SAMPLES_PER_BIN)
    return RunEvaluation(run, directory / "run", LineParams(), shards_directory, params, directory / "cache")


def evaluate_run(dataset, directory, mask_tables, mask_types, **settings):
    """Return the directory of the results."""
    selected_tables = {mask_type: mask_tables[mask_type] for mask_type in mask_types}
    create_evaluation(dataset, directory, **settings).write_results(selected_tables, None, directory / "results")
    return directory / "results"


def score_export(directory, masks="masks", **options):
    return score_folders(directory / "predictions", directory / "originals", directory / masks, ["psnr"], **options)


def test_run_external_predictions_and_score_command_agree(dataset, mask_tables, export_directory, tmp_path):
    def summarize_run(name, **settings):
        results = evaluate_run(dataset, tmp_path / name, mask_tables, ["irregular"], **settings)
        return read_evaluation_summary(results / "irregular")

    internal = summarize_run("internal", model="telea")
    external = summarize_run("external", model="other", outputs=export_directory / "predictions")
    command = "score", "predictions", "originals", "--masks", "masks"
    scores = json.loads(run_mogao(*command, "--json", cwd=export_directory))

    assert internal.overall == external.overall == pytest.approx(scores["all"])
    assert scores["bins"]["(0.1, 0.2]"] == pytest.approx(internal.bins[2])
    assert scores["samples"]["all"] == 12

    table = run_mogao(*command, "--metrics", "PSNR, ssim", cwd=export_directory)
    assert f"{scores['all']['psnr']:.2f}" in table
    assert "VIF" not in table


def test_inverted_masks_require_an_explicit_polarity(export_directory):
    for path in (export_directory / "masks").iterdir():
        save_image(export_directory / "inverted" / path.name, ~read_mask(path).white)
    with pytest.raises(MogaoError, match="Set --holes to black"):
        score_export(export_directory, masks="inverted")
    assert score_export(export_directory, masks="inverted", holes="black") == score_export(export_directory)


def test_all_invalid_predictions_are_listed(export_directory, prediction_paths):
    save_image(prediction_paths[0], np.zeros((20, 30, 3), np.uint8))
    prediction_paths[1].write_bytes(b"")
    with pytest.raises(MogaoError) as error:
        score_export(export_directory)
    assert f"{prediction_paths[0].name} is 30×20" in str(error.value)
    assert f"{prediction_paths[1].name}: empty file" in str(error.value)


def test_prediction_without_original_is_rejected(export_directory, prediction_paths):
    shutil.copy(prediction_paths[0], export_directory / "predictions/extra.png")
    with pytest.raises(MogaoError, match=r"(?s)no original.*extra\.png"):
        score_export(export_directory)


def test_two_predictions_with_one_stem_are_rejected(export_directory, prediction_paths):
    shutil.copy(prediction_paths[0], prediction_paths[0].with_suffix(".png"))
    with pytest.raises(MogaoError, match="not clear") as error:
        score_export(export_directory)
    assert prediction_paths[0].name in str(error.value)


def test_missing_prediction_is_reported(dataset, mask_tables, export_directory, prediction_paths, tmp_path):
    missing_path = prediction_paths[1]
    missing_path.unlink()
    with pytest.raises(MogaoError, match=rf"no file for 1 of 12:\s+{missing_path.stem}"):
        score_export(export_directory)
    with pytest.raises(MogaoError, match=missing_path.stem):
        evaluate_run(dataset, tmp_path, mask_tables, ["irregular"], model="other", outputs=missing_path.parent)


def test_results_are_cached_by_mask_type_and_model(dataset, mask_tables, tmp_path, monkeypatch):
    evaluated_mask_types = []

    def record_evaluation(method, samples, scorer, example_count, output_directory):
        evaluated_mask_types.append(output_directory.name)
        evaluate_method(method, samples, scorer, example_count, output_directory)

    monkeypatch.setattr(runs, "evaluate_method", record_evaluation)
    for model, mask_types in (("smooth", ["irregular"]), ("smooth", ["irregular", "square"]), ("telea", ["square"])):
        results = evaluate_run(dataset, tmp_path, mask_tables, mask_types, model=model)
        assert {name.partition("/")[0] for name in read_files(results)} == set(mask_types)
    assert evaluated_mask_types == ["irregular", "square", "square"]


def test_examples_cover_every_bin_and_the_worst_distinct_tiles(dataset, mask_tables, tmp_path):
    results = evaluate_run(dataset, tmp_path, mask_tables, ["irregular"], model="smooth") / "irregular"
    worst_sample_by_tile = {}
    for row in sorted(read_rows(results / "scores.parquet"), key=lambda row: row["hole_psnr"]):
        worst_sample_by_tile.setdefault(row["tile_id"], row["sample"])
    examples = list(read_rows(results / "examples.parquet"))
    assert [row["sample"] for row in examples if row["kind"] == "worst"] == list(worst_sample_by_tile.values())[:4]
    assert [row["bin"] for row in examples if row["kind"] == "by lot"] == [1, 2, 3, 4, 5, 6]


def test_tracks_get_the_same_samples_with_different_lines(dataset, mask_tables, tmp_path):
    examples = {}
    for track in ("blind", "oracle"):
        results = evaluate_run(dataset, tmp_path / track, mask_tables, ["square"], track=track, **TINY_STMA)
        assert list(json.loads(results.with_suffix(".json").read_text())) == [track]
        examples[track] = next(read_rows(results / "square/examples.parquet"))
    assert examples["blind"]["sample"] == examples["oracle"]["sample"]
    assert examples["blind"]["lines"] != examples["oracle"]["lines"]


def test_training_on_a_test_image_or_its_copy_is_rejected(dataset, tmp_path):
    evaluation = create_evaluation(dataset, tmp_path, **TINY_STMA)
    test_tile = TileDataset(evaluation.shards_directory, "test").records[0]
    copy = SplitAssignment(
        picture_id="f" * 64, group_id=test_tile["group_id"], split="test", dropped="copy", tiles={}, scale=1, corners=[]
    )
    assignment_file = tmp_path / "assignments.jsonl"
    write_records(assignment_file, SplitAssignment, [copy])
    evaluation.check_test_leakage([assignment_file])

    for leaked_id in (test_tile["picture_id"], copy.picture_id):
        (evaluation.run_directory / "pictures.txt").write_text(leaked_id)
        with pytest.raises(MogaoError, match="trained on 1 of the test images"):
            evaluation.check_test_leakage([assignment_file])
