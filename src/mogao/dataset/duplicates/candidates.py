"""Finding the pairs of images that are worth verifying, without comparing the features of every pair."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import faiss
import numpy as np

from mogao.arrays import Array
from mogao.dataset.duplicates.features import HASH_BITS, MAX_HASH_DISTANCE, ImageFeatures
from mogao.dataset.duplicates.local_features import LocalFeatures
from mogao.dataset.duplicates.neighbours import BATCH_SIZE, FEATURES_PER_CELL, find_neighbours

type ImagePair = tuple[int, int]  # indices of images

HASH_NEIGHBOUR_COUNT = 4  # per image, itself included
MIN_INDEXED_FEATURES = 4 * FEATURES_PER_CELL  # the smallest index has four cells

# Two correspondences are consistent if they imply about the same similarity transform.
MIN_CONSISTENT_PAIRS = 5  # of correspondences, for a candidate
COMPARISON_WINDOW = 8  # each correspondence is compared with this many successors, in the order of rotation
MAX_TRANSFORM_ERROR = 0.4  # relative difference in scale and rotation
MAX_DISPLACEMENT_ERROR = 0.22  # relative error of the predicted vector between two keypoints
ANGLE_OFFSET = 0.4  # radians; moves the wrap-around of sorted rotations away from the common right angles


@dataclass(frozen=True)
class CandidatePair:
    """Two images that may show the same surface, with `first_index` < `second_index`."""

    first_index: int
    second_index: int
    feature_pairs: Array  # (pairs, 2) indices of corresponding features; empty if only the hashes are similar


class _Correspondences(NamedTuple):
    """Features and their neighbours in other images. Each implies target = multiplier × source + translation."""

    source_indices: Array
    target_indices: Array
    source_points: Array  # complex, conjugated if the transform mirrors
    target_points: Array
    multipliers: Array  # complex: scale and rotation
    keys: Array  # equal for the same source image, target image and mirroring


def find_candidates(features: list[ImageFeatures]) -> list[CandidatePair]:
    """Return the pairs of images with similar perceptual hashes or geometrically consistent features, sorted."""
    if not features:
        return []
    pair_arrays: dict[ImagePair, list[Array]] = {image_pair: [] for image_pair in _find_similar_hashes(features)}
    for (source, target), feature_pairs in _find_consistent_features([image.local_features for image in features]):
        if source < target:
            pair_arrays.setdefault((source, target), []).append(feature_pairs)
        else:
            pair_arrays.setdefault((target, source), []).append(feature_pairs[:, ::-1])
    no_pairs = np.empty((0, 2), int)
    return [
        CandidatePair(*image_pair, np.concatenate([no_pairs, *pair_arrays[image_pair]]))
        for image_pair in sorted(pair_arrays)
    ]


def _find_similar_hashes(features: list[ImageFeatures]) -> set[ImagePair]:
    hashes = np.stack([image.perceptual_hash for image in features])
    index = faiss.IndexBinaryFlat(HASH_BITS)
    index.add(hashes)
    distances, neighbours = index.search(hashes, HASH_NEIGHBOUR_COUNT)
    is_other_image = (neighbours >= 0) & (neighbours != np.arange(len(hashes))[:, None])
    rows, ranks = np.nonzero(is_other_image & (distances <= MAX_HASH_DISTANCE))
    image_pairs = zip(rows.tolist(), neighbours[rows, ranks].tolist(), strict=True)
    return {(min(image_pair), max(image_pair)) for image_pair in image_pairs}


def _find_consistent_features(features_by_image: list[LocalFeatures]) -> Iterator[tuple[ImagePair, Array]]:
    """Yield (source, target) images, each with the (pairs, 2) indices of its consistent features."""
    feature_counts = [len(features.points) for features in features_by_image]
    if sum(feature_counts) < MIN_INDEXED_FEATURES:
        return
    all_features = LocalFeatures(*map(np.concatenate, zip(*features_by_image, strict=True)))
    image_starts = np.cumsum([0, *feature_counts])
    image_indices = np.repeat(np.arange(len(feature_counts)), feature_counts)  # by feature
    neighbours = find_neighbours(all_features.descriptors)

    # Batches hold whole images, so that all correspondences of an image pair are in one batch.
    batch_bounds = np.unique([*image_starts[image_indices[::BATCH_SIZE]], image_starts[-1]])
    for start, stop in pairwise(batch_bounds):
        batch_neighbours = neighbours[start:stop]
        is_other_image = image_indices[batch_neighbours] != image_indices[start:stop, None]
        rows, ranks = np.nonzero((batch_neighbours >= 0) & is_other_image)
        correspondences = _build_correspondences(
            all_features, image_indices, rows + start, batch_neighbours[rows, ranks]
        )
        for members in _group_consistent_correspondences(correspondences):
            source_indices = correspondences.source_indices[members]
            target_indices = correspondences.target_indices[members]
            source_image = int(image_indices[source_indices[0]])
            target_image = int(image_indices[target_indices[0]])
            indices_in_images = source_indices - image_starts[source_image], target_indices - image_starts[target_image]
            yield (source_image, target_image), np.stack(indices_in_images, axis=1)


def _build_correspondences(
    features: LocalFeatures, image_indices: Array, source_indices: Array, target_indices: Array
) -> _Correspondences:
    """Return the correspondences sorted by key and then by rotation, so that consistent ones are adjacent."""
    is_mirrored = features.is_mirrored[source_indices] != features.is_mirrored[target_indices]
    source_points = features.points[source_indices]
    source_points = np.where(is_mirrored, source_points.conj(), source_points)
    source_axes = features.axes[source_indices]
    source_axes = np.where(is_mirrored, source_axes.conj(), source_axes)
    multipliers = features.axes[target_indices] / source_axes

    image_count = image_indices[-1] + 1
    key_fields = image_indices[source_indices], image_indices[target_indices], is_mirrored
    keys = np.ravel_multi_index(key_fields, (image_count, image_count, 2))
    rotations = np.angle(multipliers * np.exp(1j * ANGLE_OFFSET))
    order = np.lexsort((rotations, keys))
    return _Correspondences(
        source_indices=source_indices[order],
        target_indices=target_indices[order],
        source_points=source_points[order],
        target_points=features.points[target_indices[order]],
        multipliers=multipliers[order],
        keys=keys[order],
    )


def _group_consistent_correspondences(correspondences: _Correspondences) -> Iterator[Array]:
    """Yield the indices of the consistent correspondences of each key that has enough of them."""
    support = _count_support(correspondences)
    supported = np.flatnonzero(support)
    if not supported.size:
        return
    group_starts = np.flatnonzero(np.diff(correspondences.keys[supported], prepend=-1))
    group_ends = np.append(group_starts[1:], len(supported))
    consistent_pair_counts = np.add.reduceat(support[supported], group_starts) // 2  # both members count a pair
    for group in np.flatnonzero(consistent_pair_counts >= MIN_CONSISTENT_PAIRS):
        yield supported[group_starts[group] : group_ends[group]]


def _count_support(correspondences: _Correspondences) -> Array:
    """Return for each correspondence how many others within `COMPARISON_WINDOW` are consistent with it."""
    keys, multipliers = correspondences.keys, correspondences.multipliers
    source_points, target_points = correspondences.source_points, correspondences.target_points
    support = np.zeros(len(keys), int)
    for offset in range(1, COMPARISON_WINDOW + 1):
        first = np.flatnonzero(keys[offset:] == keys[:-offset])
        second = first + offset
        mean_multiplier = (multipliers[first] + multipliers[second]) / 2
        has_same_transform = abs(multipliers[first] - multipliers[second]) < MAX_TRANSFORM_ERROR * abs(mean_multiplier)

        displacement = target_points[second] - target_points[first]
        predicted_displacement = mean_multiplier * (source_points[second] - source_points[first])
        has_same_displacement = abs(predicted_displacement - displacement) < MAX_DISPLACEMENT_ERROR * abs(displacement)

        is_consistent = has_same_transform & has_same_displacement
        support[first[is_consistent]] += 1
        support[second[is_consistent]] += 1
    return support
