"""The whole duplicate search, which the `dedupe` stage and the `dedupe` command share."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mogao.arrays import Array
from mogao.dataset.duplicates import features as features_module
from mogao.dataset.duplicates.candidates import find_candidates
from mogao.dataset.duplicates.features import ImageFeatures, extract_features
from mogao.dataset.duplicates.overlap import Overlap, find_overlap
from mogao.dataset.records import Match
from mogao.execution.parallel import cached_map, parallel_map
from mogao.images.formats import UnreadableImageError
from mogao.images.reader import ImageReader
from mogao.params.splits import DedupeParams
from mogao.storage.code_hashing import compute_code_version


@dataclass(frozen=True)
class ImagePage:
    """An image file, or one page of an album."""

    path: Path
    page_index: int = 0


def find_matches(
    pages: dict[str, ImagePage], params: DedupeParams, cache_directory: Path | None = None
) -> tuple[list[Match], dict[str, UnreadableImageError]]:
    """Return the pairs of pages that show the same surface, and the error of each page that cannot be read.

    Both results name a page by its key in `pages`. With `cache_directory`, a key must change if the content does.
    """
    code_version = compute_code_version(features_module.__file__)
    keys = [f"features {code_version} {name}" for name in pages]
    results = cached_map(
        _extract_page_features,
        list(pages.values()),
        "Extracting features",
        keys=keys,
        cache=cache_directory,
        allow_remote=True,
    )
    features_by_name, errors = {}, {}
    for name, result in zip(pages, results, strict=True):
        if isinstance(result, UnreadableImageError):
            errors[name] = result
        else:
            features_by_name[name] = result
    return _match_features(features_by_name, params), errors


def _extract_page_features(page: ImagePage) -> ImageFeatures | UnreadableImageError:
    try:
        return extract_features(ImageReader(page.path, page.page_index))
    except UnreadableImageError as error:
        return error


def _match_features(features_by_name: dict[str, ImageFeatures], params: DedupeParams) -> list[Match]:
    names, features = list(features_by_name), list(features_by_name.values())
    candidates = find_candidates(features)
    jobs = [(features[pair.first_index], features[pair.second_index], pair.feature_pairs) for pair in candidates]
    overlaps = parallel_map(partial(_verify_candidate, params), jobs, "Verifying matches", allow_remote=True)
    return [
        Match(pictures=(names[pair.first_index], names[pair.second_index]), **overlap._asdict())
        for pair, overlap in zip(candidates, overlaps, strict=True)
        if overlap is not None
    ]


def _verify_candidate(params: DedupeParams, job: tuple[ImageFeatures, ImageFeatures, Array]) -> Overlap | None:
    first, second, feature_pairs = job
    return find_overlap(first, second, feature_pairs, params.min_correlation)
