"""Evaluation of one inpainting method on a collection's test tiles, with one mask type."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched, chain
from pathlib import Path
from statistics import median
from typing import NamedTuple, Protocol

from mogao.arrays import Lines, Mask, Pixels
from mogao.evaluation.results import (
    EXAMPLES_FILE,
    EXAMPLES_SCHEMA,
    SCORES_FILE,
    SCORES_SCHEMA,
    SUMMARY_FILE,
    EvaluationSummary,
    ExampleKind,
)
from mogao.evaluation.samples import Sample, SampleSet
from mogao.evaluation.scorer import Scorer
from mogao.execution.parallel import parallel_map
from mogao.images.codec import encode_lines, encode_mask, encode_png
from mogao.lines.conditioning import ConditioningBuilder
from mogao.runs.restorer import Restorer
from mogao.storage.files import write_json
from mogao.storage.tables import Row, write_table

BATCH_SIZE = 8
WORST_EXAMPLE_COUNT = 4


class Predictions(NamedTuple):
    """A method's output for one batch."""

    composites: Pixels  # uint8, (batch, height, width, 3), equal to the originals outside the masks
    input_lines: Lines | None  # (batch, height, width), or None for a method that takes no lines


class Method(Protocol):
    """A source of predictions for test samples."""

    def __call__(self, names: Sequence[str], originals: Pixels, masks: Mask, stored_lines: Lines) -> Predictions:
        """Predict one batch, given the samples' names and the result of `SampleSet.load_batch`."""


@dataclass
class RestorerMethod:
    """A `Method` that runs a trained model or a baseline."""

    restorer: Restorer
    conditioning_builder: ConditioningBuilder

    def __call__(self, names: Sequence[str], originals: Pixels, masks: Mask, stored_lines: Lines) -> Predictions:
        """Build the conditioning for the run's track, and inpaint the batch."""
        conditioning = self.conditioning_builder(originals, masks, stored_lines)
        input_lines = None if self.restorer.card.lines == "none" else conditioning.lines
        return Predictions(self.restorer(originals, masks, conditioning), input_lines)


class _ScoredSample(NamedTuple):
    row: Row
    original: Pixels
    mask: Mask
    restored: Pixels
    lines: Lines | None


def evaluate_method(
    method: Method, samples: SampleSet, scorer: Scorer, example_count: int, output_directory: Path
) -> None:
    """Write the scores of all samples, their summary, and the images of a few examples.

    The examples are `example_count` samples from `SampleSet.select_examples`, followed by the worst ones.
    """
    restorer = method.restorer if isinstance(method, RestorerMethod) else None
    if restorer:
        restorer.load_model()  # keeps the loading time out of the measured time
    is_network = restorer is not None and restorer.is_network
    named_samples = [(sample, samples.get_name(sample)) for sample in samples.ordered_samples]
    batch_results = parallel_map(
        partial(_score_batch, method, samples, scorer),
        list(batched(named_samples, BATCH_SIZE, strict=False)),
        f"Scoring with {output_directory.name}",
        is_multithreaded=is_network or scorer.uses_torch,
        allow_remote=True,
    )

    # Only the examples keep their images, so that memory does not grow with the test split.
    example_names = [samples.get_name(sample) for sample in samples.select_examples(example_count)]
    sampled_examples: dict[str, _ScoredSample] = {}
    worst_examples: list[_ScoredSample] = []
    rows: list[Row] = []
    for (sample, name), result in zip(named_samples, chain.from_iterable(batch_results), strict=True):
        scored = result._replace(row=samples.metadata[sample] | result.row)
        rows.append(scored.row)
        if name in example_names:
            sampled_examples[name] = scored
        worst_examples = _select_worst([*worst_examples, scored])

    example_rows = chain(
        (_encode_example(sampled_examples[name], ExampleKind.SAMPLED) for name in dict.fromkeys(example_names)),
        (_encode_example(example, ExampleKind.WORST) for example in worst_examples),
    )
    write_table(output_directory / SCORES_FILE, SCORES_SCHEMA, rows, len(rows))  # as one row group
    write_table(output_directory / EXAMPLES_FILE, EXAMPLES_SCHEMA, example_rows)
    write_json(output_directory / SUMMARY_FILE, _build_summary(rows, scorer, restorer).model_dump())


def _score_batch(
    method: Method, samples: SampleSet, scorer: Scorer, batch: Sequence[tuple[Sample, str]]
) -> list[_ScoredSample]:
    batch_samples, names = zip(*batch, strict=True)
    originals, masks, stored_lines = samples.load_batch(batch_samples)
    start_time = time.perf_counter()
    composites, input_lines = method(names, originals, masks, stored_lines)
    seconds_per_sample = (time.perf_counter() - start_time) / len(batch)
    return [
        _ScoredSample(
            row=scores | {"seconds": seconds_per_sample},
            original=originals[index],
            mask=masks[index],
            restored=composites[index],
            lines=None if input_lines is None else input_lines[index],
        )
        for index, scores in enumerate(scorer(composites, originals, masks))
    ]


def _select_worst(candidates: list[_ScoredSample]) -> list[_ScoredSample]:
    """Return the samples with the lowest PSNR in the hole, at most one per tile, the worst first."""
    worst_by_tile: dict[str, _ScoredSample] = {}
    for candidate in sorted(candidates, key=lambda scored: scored.row["hole_psnr"]):
        worst_by_tile.setdefault(candidate.row["tile_id"], candidate)
    return list(worst_by_tile.values())[:WORST_EXAMPLE_COUNT]


def _encode_example(example: _ScoredSample, kind: ExampleKind) -> Row:
    return example.row | {
        "kind": kind,
        "original": encode_png(example.original),
        "mask": encode_mask(example.mask),
        "restored": encode_png(example.restored),
        "lines": None if example.lines is None else encode_lines(example.lines),
    }


def _build_summary(rows: list[Row], scorer: Scorer, restorer: Restorer | None) -> EvaluationSummary:
    bin_scores = {
        bin_number: scorer.summarize_scores([row for row in rows if row["bin"] == bin_number])
        for bin_number in sorted({row["bin"] for row in rows})
    }
    median_seconds = median(row["seconds"] for row in rows)
    return EvaluationSummary(
        overall=scorer.summarize_scores(rows),
        bins=bin_scores,
        network=scorer.network,
        seconds=float(f"{median_seconds:.2g}") if restorer else None,  # two significant digits
        device=restorer.device_name if restorer else None,
    )
