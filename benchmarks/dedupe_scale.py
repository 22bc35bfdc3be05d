"""Time and memory of `mogao dedupe` on 1,000 and 10,000 synthetic images, of which a fifth are copies."""

import os
import tempfile
from pathlib import Path

import cv2
import numpy as np
from common import generate_image
from copies import KINDS
from dedupe import get_original_index, run_dedupe
from joblib import Parallel, delayed

IMAGE_SHAPE = (400, 560)  # px
ORIGINAL_COUNTS = (800, 8000)
ORIGINALS_PER_COPY = 4


def write_images(directory, index):
    rng = np.random.default_rng(index)
    pixels = generate_image(rng, IMAGE_SHAPE)
    cv2.imwrite(directory / f"{index}-original.jpg", pixels)
    if index % ORIGINALS_PER_COPY == 0:
        transform = KINDS[index // ORIGINALS_PER_COPY % len(KINDS)]
        cv2.imwrite(directory / f"{index}-copy.jpg", transform(rng, pixels))


def report_dedupe(directory, original_count):
    seconds, peak_gigabytes, groups = run_dedupe(directory)
    index_groups = [[get_original_index(name) for name in group] for group in groups]
    copy_count = original_count // ORIGINALS_PER_COPY
    recall = sum(len(indices) - len(set(indices)) for indices in index_groups) / copy_count
    merged_count = sum(len(indices) for indices in index_groups if len(set(indices)) > 1)
    print(
        f"{original_count + copy_count} images: {seconds:.1f} s, {peak_gigabytes:.2f} GB, "
        f"recall {recall:.1%}, {merged_count} falsely merged"
    )


def main():
    with tempfile.TemporaryDirectory() as temporary_name:
        directory = Path(temporary_name)
        written_count = 0
        for original_count in ORIGINAL_COUNTS:
            Parallel(-1)(delayed(write_images)(directory, index) for index in range(written_count, original_count))
            written_count = original_count
            os.sync()  # so that writing the images does not slow the measurement
            report_dedupe(directory, original_count)


if __name__ == "__main__":
    main()
