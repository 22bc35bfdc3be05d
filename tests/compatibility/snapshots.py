"""Access to the files that mogao 0.2.0 stored. tests/samples/v1/README.md describes them."""

import gzip
import hashlib
import io
import json
import os
from importlib.metadata import version
from pathlib import Path

import numpy as np
from PIL import Image

SAMPLES = Path(__file__).resolve().parents[1] / "samples" / "v1"
IS_RECORDING = os.environ.get("RECORD_SAMPLES") == version("mogao") == "0.2.0"
# Lines and masks are thresholded floats, so another processor may flip a few of their pixels.
MAX_FLIPPED_FRACTION = 0.002


def get_sample(name, record_sample):
    """Return the path of a sample. While recording, `record_sample(path)` creates it if it is missing."""
    path = SAMPLES / name
    if IS_RECORDING and not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        record_sample(path)
    return path


def load_json(name, compute):
    """Return the value that `compute()` had under 0.2.0. A `name` that ends in .gz is compressed."""
    is_compressed = name.endswith(".gz")

    def record_sample(path):
        content = (json.dumps(compute(), indent=1) + "\n").encode()
        path.write_bytes(gzip.compress(content, mtime=0) if is_compressed else content)

    content = get_sample(name, record_sample).read_bytes()
    return json.loads(gzip.decompress(content) if is_compressed else content)


def load_arrays(name, compute):
    """Return the arrays by key that `compute()` gave under 0.2.0."""
    with np.load(get_sample(name, lambda path: np.savez_compressed(path, **compute()))) as arrays:
        return dict(arrays)


def read_jsonl(path):
    """Return the records, without the header line."""
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()[1:]]


def decode_image(content):
    return np.asarray(Image.open(io.BytesIO(content)))


def hash_pixels(pixels):
    return hashlib.sha256(np.ascontiguousarray(pixels).tobytes()).hexdigest()[:16]


def quantize_pixels(values):
    """Convert floats in [0, 1] to 8-bit levels."""
    return np.rint(255 * np.asarray(values, float)).astype(np.uint8)


def assert_nearly_equal(actual, expected, label, max_fraction=MAX_FLIPPED_FRACTION):
    """Assert that at most `max_fraction` of the 8-bit values differ by more than a rounding error of one level."""
    assert actual.shape == expected.shape, label
    fraction = (np.abs(actual.astype(int) - expected) > 1).mean()
    assert fraction <= max_fraction, f"{label}: {fraction:.2%} of the values differ from those of 0.2.0"


def select_keys(actual, expected):
    """Return `actual` without the keys that `expected` lacks, at every depth: a later release may add keys."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {key: select_keys(value, expected[key]) for key, value in actual.items() if key in expected}
    return actual
