"""Recall, false merges and time of `mogao dedupe`, compared with pHash and DINOv2-small, on generated copies."""

import json
import subprocess
import tempfile
from functools import cache
from itertools import batched, combinations, cycle
from pathlib import Path
from typing import NamedTuple

import cv2
import imagehash
import numpy as np
from common import MOGAO_EXECUTABLE, create_parser, list_corpus_images, measure_command, report_speedup, time_call
from copies import KINDS, combine_two_kinds
from PIL import Image

from mogao.dataset.splitting.groups import find_connected_components

COPY_LABELS = "ab"  # one copy of every original per label
COPY_JPEG_QUALITY = 88
MAX_FALSE_MERGE_RATE = 0.01  # the reference methods' thresholds are tuned to this, on the benchmark's own images
MAX_LINKS_PER_IMAGE = 4  # the end of that tuning's range
LINK_COUNT_STEP = 10
PHASH_SIDE = 16  # 256 bits
DINO_MODEL = "facebook/dinov2-small"
DINO_BATCH_SIZE = 8

SIFT_MAX_SIDE = 1400  # px
SIFT_FEATURE_COUNT = 6000
SIFT_CONTRAST_THRESHOLD = 0.01
LOWE_RATIO = 0.8
RANSAC_THRESHOLD = 5  # px
MIN_INLIER_COUNT = 20
MIN_MATCHED_AREA_FRACTION = 0.1  # more than a watermark covers

MOGAO_METHOD = "mogao dedupe, including start-up"
DINO_METHOD = "DINOv2-small, excluding loading"


class SiftFeatures(NamedTuple):
    points: np.ndarray  # (N, 2), in px
    descriptors: np.ndarray
    image_area: int  # px²


def write_copies(original_paths, directory, seed):
    """Write every original and its copies, with names that start with the original's index."""
    rng = np.random.default_rng(seed)
    transforms = cycle([*KINDS, combine_two_kinds, combine_two_kinds])
    for index, path in enumerate(original_paths):
        path.copy(directory / f"{index}-original.jpg")
        pixels = cv2.imread(path)
        for label, transform in zip(COPY_LABELS, transforms, strict=False):
            copy_path = directory / f"{index}-{transform.__name__}-{label}.jpg"
            cv2.imwrite(copy_path, transform(rng, pixels), [cv2.IMWRITE_JPEG_QUALITY, COPY_JPEG_QUALITY])


def get_original_index(name):
    return int(name.partition("-")[0])


def run_dedupe(directory):
    """Return the seconds, the peak memory in GB and the groups of `mogao dedupe`."""
    with tempfile.TemporaryFile("w+") as output:
        command = [MOGAO_EXECUTABLE, "dedupe", directory, "--json"]
        seconds, peak_gigabytes = measure_command(command, stdout=output, stderr=subprocess.DEVNULL)
        output.seek(0)
        return seconds, peak_gigabytes, json.load(output)["groups"]


@cache
def extract_sift_features(path):
    grey = cv2.imread(path, cv2.IMREAD_GRAYSCALE)
    scale = min(1, SIFT_MAX_SIDE / max(grey.shape))
    grey = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    detector = cv2.SIFT_create(SIFT_FEATURE_COUNT, contrastThreshold=SIFT_CONTRAST_THRESHOLD)
    keypoints, descriptors = detector.detectAndCompute(grey, None)
    return SiftFeatures(cv2.KeyPoint_convert(keypoints), descriptors, grey.size)


@cache
def is_same_surface(first_path, second_path):
    """Decide with high-resolution SIFT, independently of mogao, whether two originals of the corpus overlap."""
    first = extract_sift_features(first_path)
    second = extract_sift_features(second_path)
    neighbours = cv2.BFMatcher().knnMatch(first.descriptors, second.descriptors, 2)
    first_index_by_second = {
        nearest.trainIdx: nearest.queryIdx
        for nearest, next_nearest in neighbours
        if nearest.distance < LOWE_RATIO * next_nearest.distance
    }
    if len(first_index_by_second) < MIN_INLIER_COUNT:
        return False
    first_points = first.points[list(first_index_by_second.values())]
    second_points = second.points[list(first_index_by_second)]
    _, inlier_flags = cv2.findHomography(first_points, second_points, cv2.RANSAC, RANSAC_THRESHOLD)
    is_inlier = inlier_flags[:, 0] > 0
    if is_inlier.sum() < MIN_INLIER_COUNT:
        return False
    first_fraction = cv2.contourArea(cv2.convexHull(first_points[is_inlier])) / first.image_area
    second_fraction = cv2.contourArea(cv2.convexHull(second_points[is_inlier])) / second.image_area
    return max(first_fraction, second_fraction) > MIN_MATCHED_AREA_FRACTION


def list_group_originals(group, original_paths):
    return sorted({original_paths[get_original_index(name)] for name in group})


def is_false_merge(group, original_paths):
    """Return whether the group contains more than one surface."""
    paths = list_group_originals(group, original_paths)
    overlapping_pairs = (pair for pair in combinations(paths, 2) if is_same_surface(*pair))
    return len(find_connected_components(paths, overlapping_pairs)) > 1


def compute_false_merge_rate(groups, original_paths):
    """Return the fraction of images that are in a group of more than one surface."""
    merged_count = sum(len(group) for group in groups if is_false_merge(group, original_paths))
    return merged_count / sum(map(len, groups))


def list_missed_copies(groups):
    """List the copies that are not in their original's group."""
    return [name for group in groups for name in group if f"{get_original_index(name)}-original.jpg" not in group]


def group_by_similarity(names, similarities, original_paths):
    """Link the most similar pairs, as many as the false merge rate allows."""
    rows, columns = np.triu_indices(len(names), 1)
    pair_indices = np.argsort(-similarities[rows, columns], kind="stable")[: MAX_LINKS_PER_IMAGE * len(names)]
    links = [(names[rows[index]], names[columns[index]]) for index in pair_indices]
    accepted_groups = []
    for link_count in range(0, len(links), LINK_COUNT_STEP):
        groups = find_connected_components(names, links[:link_count])
        if compute_false_merge_rate(groups, original_paths) > MAX_FALSE_MERGE_RATE:
            break
        accepted_groups = groups
    return accepted_groups


def compute_phash_similarities(paths):
    bits = np.array([imagehash.phash(Image.open(path), PHASH_SIDE).hash.ravel() for path in paths])
    signs = bits * 2.0 - 1
    return signs @ signs.T


def time_dino_similarities(paths):
    """Return the seconds, without loading the model, and the (N, N) cosine similarities."""
    import torch
    from transformers import AutoImageProcessor, AutoModel

    processor = AutoImageProcessor.from_pretrained(DINO_MODEL)
    model = AutoModel.from_pretrained(DINO_MODEL)

    @torch.inference_mode()
    def compute_similarities():
        batch_embeddings = []
        for batch_paths in batched(paths, DINO_BATCH_SIZE, strict=False):
            images = [Image.open(path).convert("RGB") for path in batch_paths]
            batch_embeddings.append(model(**processor(images, return_tensors="pt")).pooler_output)
        embeddings = torch.nn.functional.normalize(torch.cat(batch_embeddings))
        return (embeddings @ embeddings.T).numpy()

    return time_call(compute_similarities)


def main():
    options = create_parser(__doc__, "corpus", seed=4).parse_args()
    original_paths = list_corpus_images(options.corpus)
    with tempfile.TemporaryDirectory() as temporary_name:
        directory = Path(temporary_name)
        write_copies(original_paths, directory, options.seed)
        paths = sorted(directory.iterdir())
        mogao_seconds, _, mogao_groups = run_dedupe(directory)
        phash_seconds, phash_similarities = time_call(compute_phash_similarities, paths)
        dino_seconds, dino_similarities = time_dino_similarities(paths)
    names = [path.name for path in paths]
    results = {
        MOGAO_METHOD: (mogao_seconds, mogao_groups),
        "pHash, 256 bits": (phash_seconds, group_by_similarity(names, phash_similarities, original_paths)),
        DINO_METHOD: (dino_seconds, group_by_similarity(names, dino_similarities, original_paths)),
    }

    copy_count = len(COPY_LABELS) * len(original_paths)
    print(f"{len(original_paths)} originals, {copy_count} copies")
    report_speedup(f"Finding copies among {len(paths):,} images", mogao_seconds, DINO_METHOD, dino_seconds)
    for method, (seconds, groups) in results.items():
        recall = 1 - len(list_missed_copies(groups)) / copy_count
        false_merge_rate = compute_false_merge_rate(groups, original_paths)
        print(f"{method}: recall {recall:.1%}, false merges {false_merge_rate:.2%}, {seconds:.1f} s")
    print("Missed by mogao:", *list_missed_copies(mogao_groups))
    for group in mogao_groups:
        if is_false_merge(group, original_paths):
            print("Falsely merged by mogao:", *(path.name for path in list_group_originals(group, original_paths)))


if __name__ == "__main__":
    main()
