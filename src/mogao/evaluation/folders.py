"""Scoring of a directory of restored images against a directory of originals, without a workspace."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from mogao.errors import MogaoError
from mogao.evaluation.metrics import METRICS, PER_IMAGE_METRICS, PIXEL_METRICS
from mogao.evaluation.scorer import Scorer, Scores
from mogao.evaluation.statistics import estimate_mean
from mogao.execution.console import format_list, log_message
from mogao.execution.parallel import parallel_map
from mogao.images.drawings import read_mask
from mogao.images.listing import list_images
from mogao.images.mask_polarity import MaskCoverage, MaskUsage, detect_inverted_masks
from mogao.images.reader import ImageReader
from mogao.masks.bins import BINS, find_bin, format_bin
from mogao.params.base import format_choices
from mogao.params.results import ScoringParams
from mogao.storage.directories import get_relative_name
from mogao.storage.name_matching import match_by_stem
from mogao.storage.tables import Row

MAX_MEGAPIXELS = 64
MAX_LPIPS_MEGAPIXELS = 9
UNBINNED_LABEL = "other"  # for mask ratios outside all bins


@dataclass(frozen=True)
class DirectoryScores:
    """The result of `score_folders`. Its fields are the keys of `mogao score --json`."""

    all: Scores
    bins: dict[str, Scores]  # by bin label; empty bins are omitted
    margins: Scores  # the half-width of each mean's 95 % confidence interval, treating the images as independent
    samples: dict[str, int]  # the number of images in "all" and in each bin
    network: str | None  # the feature extractor of FID and KID


class _SampleFiles(NamedTuple):
    restored: Path
    original: Path
    mask: Path
    is_mask_inverted: bool = False


def score_folders(
    restored: Path,
    originals: Path,
    masks: Path,
    metrics: Sequence[str] = PIXEL_METRICS,
    holes: Literal["white", "black"] | None = None,
    params: ScoringParams | None = None,
) -> DirectoryScores:
    """Score each restored image inside its mask. Outside the mask, the original's pixels replace its own.

    Args:
        restored: A directory with one image per original, matched by relative path and stem.
        originals: A directory of intact images.
        masks: A directory with one mask per original, matched likewise.
        metrics: Keys of `METRICS`.
        holes: The colour of the holes in the masks, or None to infer it.
        params: The device and the weight files, or None for the defaults.

    Raises:
        MogaoError: If a metric is unknown, the masks' polarity is ambiguous, or a file is missing, unreadable or of
            the wrong size.
    """
    for name in metrics:
        if name not in METRICS:
            raise MogaoError(f"--metrics: there is no metric {name!r}. {format_choices(name, [*METRICS, 'all'])}")

    samples = _match_files(restored, originals, masks)
    coverages = _validate_samples(samples)
    inverted_flags = detect_inverted_masks(coverages, MaskUsage.SCORING, holes=holes, path=masks, setting="--holes")
    samples = [
        sample._replace(is_mask_inverted=is_inverted)
        for sample, is_inverted in zip(samples, inverted_flags, strict=True)
    ]

    scorer = Scorer(list(dict.fromkeys(metrics)), params or ScoringParams())
    rows = list(parallel_map(partial(_score_sample, scorer), samples, "Scoring", is_multithreaded=scorer.uses_torch))
    rows_by_bin = _group_by_bin(rows)
    return DirectoryScores(
        all=scorer.summarize_scores(rows),
        bins={label: scorer.summarize_scores(bin_rows) for label, bin_rows in rows_by_bin.items()},
        margins={name: _estimate_margin(rows, name) for name in scorer.metric_names if name in PER_IMAGE_METRICS},
        samples={"all": len(rows)} | {label: len(bin_rows) for label, bin_rows in rows_by_bin.items()},
        network=scorer.network,
    )


def _match_files(restored_directory: Path, original_directory: Path, mask_directory: Path) -> list[_SampleFiles]:
    original_paths = list_images(original_directory)
    restored_paths = list_images(restored_directory)
    mask_paths = list_images(mask_directory)
    if not original_paths:
        raise MogaoError(f"{original_directory} holds no images.")
    names = [get_relative_name(path.with_suffix(""), original_directory) for path in original_paths]
    if duplicate_names := sorted(name for name, count in Counter(names).items() if count > 1):
        raise MogaoError(f"{original_directory} has several files for:{format_list(duplicate_names)}")

    restored_by_name = match_by_stem(names, restored_paths, restored_directory)
    masks_by_name = match_by_stem(names, mask_paths, mask_directory)
    if unmatched_paths := sorted(set(restored_paths) - set(restored_by_name.values())):
        raise MogaoError(f"{original_directory} has no original for:{format_list(unmatched_paths)}")
    if unmatched_paths := sorted(set(mask_paths) - set(masks_by_name.values())):
        log_message(f"These masks match no image:{format_list(unmatched_paths)}")
    return [
        _SampleFiles(restored_by_name[name], original_path, masks_by_name[name])
        for name, original_path in zip(names, original_paths, strict=True)
    ]


def _validate_samples(samples: list[_SampleFiles]) -> list[MaskCoverage]:
    """Return each mask's coverage, or raise one `MogaoError` that lists every invalid sample."""
    results = list(parallel_map(_inspect_sample, samples, "Checking"))
    if problems := [result for result in results if isinstance(result, str)]:
        raise MogaoError(f"Nothing was scored:{format_list(problems)}")
    return [result for result in results if isinstance(result, MaskCoverage)]


def _inspect_sample(sample: _SampleFiles) -> MaskCoverage | str:
    """Return the mask's coverage, or an error message."""
    try:
        restored = ImageReader(sample.restored, max_megapixels=MAX_MEGAPIXELS)
        original = ImageReader(sample.original, max_megapixels=MAX_MEGAPIXELS)
        mask_file = read_mask(sample.mask)
    except MogaoError as error:
        return str(error)
    shapes = [(sample.restored, (restored.height, restored.width)), (sample.mask, mask_file.white.shape)]
    for path, (height, width) in shapes:
        if (height, width) != (original.height, original.width):
            return f"{path} is {width}×{height} px, but its original is {original.width}×{original.height}."
    return mask_file.measure_coverage()


def _score_sample(scorer: Scorer, sample: _SampleFiles) -> Row:
    max_megapixels = MAX_LPIPS_MEGAPIXELS if "lpips" in scorer.metric_names else MAX_MEGAPIXELS
    restored = ImageReader(sample.restored, max_megapixels=max_megapixels).read_pixels()
    original = ImageReader(sample.original, max_megapixels=max_megapixels).read_pixels()
    white = read_mask(sample.mask).white
    mask = ~white if sample.is_mask_inverted else white
    composite = np.where(mask[..., None], restored, original)
    (row,) = scorer(composite[None], original[None], mask[None])
    bin_number = find_bin(mask)
    return row | {
        "bin": UNBINNED_LABEL if bin_number is None else format_bin(bin_number),
        "tile_id": hashlib.sha256(original.tobytes()).hexdigest(),  # lets KID recognize a repeated original
    }


def _group_by_bin(rows: list[Row]) -> dict[str, list[Row]]:
    """Return the rows of each non-empty bin by label, in the order of the bins."""
    rows_by_bin: dict[str, list[Row]] = {label: [] for label in (*map(format_bin, BINS), UNBINNED_LABEL)}
    for row in rows:
        rows_by_bin[row["bin"]].append(row)
    return {label: bin_rows for label, bin_rows in rows_by_bin.items() if bin_rows}


def _estimate_margin(rows: list[Row], metric_name: str) -> float | None:
    scores = np.array([[row[metric_name] for row in rows]], float)  # None becomes NaN
    estimate = estimate_mean(scores, groups=np.arange(len(rows)))
    return estimate.margin if estimate else None
