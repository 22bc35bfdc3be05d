"""The report's inputs: the outputs of the dataset, training and evaluation stages, read on demand."""

import csv
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from mogao.arrays import TILE_SIZE, Array
from mogao.dataset.splitting.summary import DatasetSummary
from mogao.evaluation.results import (
    EXAMPLES_FILE,
    REAL_DAMAGE_FILE,
    SCORES_FILE,
    EvaluationSummary,
    ExampleKind,
    read_evaluation_summary,
)
from mogao.params.runs import RunParams, Track
from mogao.report.items import Label
from mogao.runs.run_directory import CURVES_FILE, TrainingRecord, read_settings
from mogao.storage.tables import Row, open_table, read_rows

FULL_BUDGET_SAMPLES = 200_000  # the number of training samples in the mural paper
VALIDATION_CURVE = "validation_psnr"  # the one column of a run's curves that is not a loss term


@dataclass
class RunResults:
    """The training and evaluation outputs of one run on one collection."""

    name: str
    params: RunParams
    run_directory: Path
    evaluation_directory: Path
    mask_types: list[str]  # those that the run was evaluated with

    @cached_property
    def training(self) -> TrainingRecord | None:
        """How the weights were trained, or None for a baseline or an external model."""
        return read_settings(self.run_directory).training

    @cached_property
    def summaries(self) -> dict[str, EvaluationSummary]:
        """The mean scores by mask type."""
        return {
            mask_type: read_evaluation_summary(self.evaluation_directory / mask_type) for mask_type in self.mask_types
        }

    @cached_property
    def score_columns(self) -> dict[str, dict[str, Array]]:
        """The per-sample scores and metadata by mask type, then by column. Each array has the shape (samples,)."""
        columns = {}
        for mask_type in self.mask_types:
            table = open_table(self.evaluation_directory / mask_type / SCORES_FILE).read()
            columns[mask_type] = {name: table[name].to_numpy() for name in table.column_names}
        return columns

    @cached_property
    def curves(self) -> dict[str, list[tuple[int, float]]]:
        """The (step, value) points of each loss term and of VALIDATION_CURVE. Empty if the run has no weights."""
        if self.training is None:
            return {}
        curves = defaultdict(list)
        lines = (self.run_directory / CURVES_FILE).read_text("utf-8").splitlines()
        for row in csv.DictReader(lines):
            step = int(row.pop("step"))
            for name, value in row.items():
                if value:
                    curves[name].append((step, float(value)))
        return dict(curves)

    @property
    def is_reduced(self) -> bool:
        """Whether the run was trained on fewer samples, at a smaller width or on smaller crops than in the papers."""
        training = self.training
        if training is None:
            return False
        sample_count = training.steps * training.batch
        return sample_count < FULL_BUDGET_SAMPLES or training.width < 1 or training.crop < TILE_SIZE

    @property
    def label(self) -> Label:
        """The run's name, tagged if the run is reduced."""
        return Label(self.name, ["reduced"] if self.is_reduced else [])

    def read_examples(self, mask_type: str, kind: ExampleKind = ExampleKind.SAMPLED) -> list[Row]:
        """Read the rows of the run's example images that are of the given kind."""
        rows = read_rows(self.evaluation_directory / mask_type / EXAMPLES_FILE)
        return [row for row in rows if row["kind"] == kind]

    def read_real_damage(self) -> list[Row]:
        """Read the run's restorations of the images in `evaluate.damaged`. The list is empty if there are none."""
        path = self.evaluation_directory / REAL_DAMAGE_FILE
        return list(read_rows(path)) if path.exists() else []


@dataclass
class Method:
    """Runs that differ only in their seeds. Their scores are pooled, and the example images are the first run's."""

    runs: list[RunResults]

    @property
    def first_run(self) -> RunResults:
        """The run that represents the method."""
        return self.runs[0]

    @property
    def name(self) -> str:
        """The name of the first run."""
        return self.first_run.name

    @property
    def params(self) -> RunParams:
        """The params of the first run."""
        return self.first_run.params

    @property
    def label(self) -> Label:
        """The method's name, with the tags that a reader needs in order to interpret its scores."""
        tags = []
        if self.first_run.is_reduced:
            tags.append("reduced")
        if len(self.runs) > 1:
            tags.append(f"{len(self.runs)} seeds")
        if self.params.extractor and self.params.track == "oracle":
            tags.append(f"{self.params.extractor} lines")
        if self.params.outputs:
            tags.append("external")
        if self.first_run.training and not self.params.has_budget:
            tags.append("reused weights")
        return Label(self.name, tags)

    def list_scored_runs(self, mask_type: str) -> list[RunResults]:
        """Return the runs that were evaluated with `mask_type`."""
        return [run for run in self.runs if mask_type in run.mask_types]

    def has_scores(self, mask_type: str) -> bool:
        """Return whether any of the runs was evaluated with `mask_type`."""
        return bool(self.list_scored_runs(mask_type))

    def get_scores(self, mask_type: str, metric: str) -> Array:
        """Return the per-sample scores with the shape (seeds, samples)."""
        return np.stack([run.score_columns[mask_type][metric] for run in self.list_scored_runs(mask_type)])

    def get_sample_column(self, mask_type: str, column: str) -> Array:
        """Return a metadata column, such as "bin", with the shape (samples,). It is equal for all methods."""
        return self.list_scored_runs(mask_type)[0].score_columns[mask_type][column]

    def get_summary(self, mask_type: str) -> EvaluationSummary:
        """Return the summary of the first run that was evaluated with `mask_type`."""
        return self.list_scored_runs(mask_type)[0].summaries[mask_type]


@dataclass
class CollectionResults:
    """One collection's dataset and the results of all runs on it."""

    name: str
    summary: DatasetSummary
    shards_directory: Path
    runs: list[RunResults]

    @cached_property
    def methods_by_track(self) -> dict[Track, list[Method]]:
        """The methods of each track that has any, with the blind track first."""
        methods_by_track: dict[Track, list[Method]] = {"blind": [], "oracle": []}
        for method in _group_runs_by_method(self.runs):
            methods_by_track[method.params.track].append(method)
        return {track: methods for track, methods in methods_by_track.items() if methods}

    @property
    def trained_runs(self) -> list[RunResults]:
        """The runs that have weights."""
        return [run for run in self.runs if run.training]


def _group_runs_by_method(runs: list[RunResults]) -> list[Method]:
    """Pool the trained runs whose params differ only in the seed. Every other run is a method by itself."""
    runs_by_key: dict[str, list[RunResults]] = {}
    for run in runs:
        key = run.name
        if run.training and run.params.has_budget:
            params_key = run.params.model_dump_json(exclude={"seed", "collections"})
            pooled_seeds = {other.params.seed for other in runs_by_key.get(params_key, [])}
            if run.params.seed not in pooled_seeds:  # an identical run would understate the seed deviation
                key = params_key
        runs_by_key.setdefault(key, []).append(run)
    return [Method(pooled_runs) for pooled_runs in runs_by_key.values()]
