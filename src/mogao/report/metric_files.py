"""The report's machine-readable files: metrics.json, and the two CSV files that `dvc plots` reads."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mogao.masks.bins import format_bin
from mogao.report.comparison import SampleSubset
from mogao.report.results import VALIDATION_CURVE, CollectionResults, Method, RunResults
from mogao.storage.files import write_file, write_json


def write_metrics_json(collections: list[CollectionResults], output_directory: Path) -> None:
    """Write metrics.json, whose structure is given in docs/formats.md. Runs with different seeds are not pooled."""
    metrics = {collection.name: _serialize_collection(collection) for collection in collections}
    write_json(output_directory / "metrics.json", metrics)


def write_plot_data(collections: list[CollectionResults], output_directory: Path) -> None:
    """Write scores.csv with the test PSNR by bin, and validation.csv with the validation PSNR by step."""
    score_rows = []
    validation_rows = []
    for collection in collections:
        for run in collection.runs:
            run_key = (collection.name, run.params.track, run.name)
            for mask_type, summary in run.summaries.items():
                for bin_index, means in summary.bins.items():
                    score_rows.append((*run_key, mask_type, bin_index, means["psnr"]))
            for step, psnr in run.curves.get(VALIDATION_CURVE, []):
                validation_rows.append((*run_key, step, psnr))

    run_columns = ["collection", "track", "run"]
    _write_csv(output_directory / "scores.csv", [*run_columns, "masks", "bin", "psnr"], score_rows)
    _write_csv(output_directory / "validation.csv", [*run_columns, "step", "psnr"], validation_rows)


def _write_csv(path: Path, columns: list[str], rows: Sequence[Sequence[object]]) -> None:
    buffer = io.StringIO()
    csv.writer(buffer).writerows([columns, *rows])
    write_file(path, buffer.getvalue())


def _serialize_collection(collection: CollectionResults) -> dict[str, Any]:
    """Return the scores by track and run, with the flags "synthetic" and "reduced" that qualify them."""
    metrics: dict[str, Any] = {"synthetic": collection.summary.synthetic_pictures > 0}
    for run in collection.runs:
        track_metrics = metrics.setdefault(run.params.track, {})
        track_metrics[run.name] = {
            "model": run.params.model,
            "reduced": run.is_reduced,
            "training": run.training.model_dump(mode="json") if run.training else None,
            "masks": {mask_type: _serialize_scores(run, mask_type) for mask_type in run.mask_types},
        }
    return metrics


def _serialize_scores(run: RunResults, mask_type: str) -> dict[str, Any]:
    """Return the run's mean scores and sample counts, over all samples and by bin."""

    def add_sample_count(means: dict[str, float | None], bin_index: int | None = None) -> dict[str, Any]:
        return means | {"samples": SampleSubset(mask_type, bin_index).count_samples(Method([run]))}

    summary = run.summaries[mask_type]
    bins = {format_bin(bin_index): add_sample_count(means, bin_index) for bin_index, means in summary.bins.items()}
    return {"all": add_sample_count(summary.overall), "bins": bins, "fid_network": summary.network}
