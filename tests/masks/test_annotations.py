"""Rasterization of LabelMe and COCO annotations."""

import base64
import json

import numpy as np
import pycocotools.mask
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mogao.errors import MogaoError
from mogao.images.codec import encode_mask
from mogao.masks.annotations import read_annotation_masks
from mogao.masks.sampling import open_mask_type
from mogao.params.masks import MaskParams

COCO_HEIGHT, COCO_WIDTH = 90, 120
TRIANGLE_PNG = base64.b64encode(encode_mask(np.tri(30) > 0)).decode()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """Module-scoped because Hypothesis requires it. Each test overwrites the file before reading it."""
    return tmp_path_factory.mktemp("annotations") / "shapes.json"


def rasterize_document(path, document, labels=None):
    path.write_text(json.dumps(document), "utf-8-sig")
    return list(read_annotation_masks(path, labels))


def build_labelme_document(*shapes):
    return {"imageWidth": 300, "imageHeight": 200, "shapes": [{"label": "loss"} | shape for shape in shapes]}


def build_coco_document(**annotation):
    return {
        "images": [{"id": 7, "width": COCO_WIDTH, "height": COCO_HEIGHT}],
        "categories": [{"id": 1, "name": "loss"}],
        "annotations": [{"image_id": 7, "category_id": 1, **annotation}],
    }


def encode_run_lengths(mask):
    """Return COCO's uncompressed counts: column-major runs, starting with the background."""
    values = mask.T.ravel()
    boundaries = np.flatnonzero(np.diff(values, prepend=False))
    return np.diff([0, *boundaries, values.size]).tolist()


def compress_run_lengths(counts):
    """Return COCO's compressed counts, independently of pycocotools.

    From the fourth run on, the difference to the run two before is stored. Each value takes five bits per character,
    lowest first, in two's complement. The sixth bit marks a continuation.
    """
    characters = []
    for index, count in enumerate(counts):
        value = count - counts[index - 2] if index > 2 else count
        while not -16 <= value < 16:
            characters.append(chr(48 + 32 + value % 32))
            value //= 32
        characters.append(chr(48 + value % 32))
    return "".join(characters)


@pytest.mark.parametrize(
    ("shape", "expected_area"),
    [
        ({"points": [[0, 0], [200, 0], [0, 100]]}, 10_000),
        ({"shape_type": "rectangle", "points": [[150, 120], [50, 20]]}, 10_000),
        ({"shape_type": "circle", "points": [[100, 100], [130, 140]]}, np.pi * 50**2),
        ({"shape_type": "linestrip", "points": [[10, 50], [210, 50]]}, 2000),
        ({"shape_type": "mask", "points": [[5, 5], [34, 34]], "mask": TRIANGLE_PNG}, 465),
    ],
)
def test_labelme_shape_has_its_area(path, shape, expected_area):
    (mask,) = rasterize_document(path, build_labelme_document(shape))
    assert mask.shape == (200, 300)
    assert mask.sum() == pytest.approx(expected_area, rel=0.035)


def test_labels_filter_the_shapes(path):
    square = {"shape_type": "rectangle", "points": [[0, 0], [99, 99]]}
    document = build_labelme_document(square, square | {"label": "人物", "points": [[200, 0], [299, 199]]})
    (mask,) = rasterize_document(path, document, ["loss"])
    assert mask.sum() == 100 * 100
    mask_type = open_mask_type("traced", MaskParams(annotations=path.parent, labels=["人物"]))
    assert mask_type.count_test_masks(5) == {4: 1}
    with pytest.raises(MogaoError, match="Choose from: loss, 人物"):
        rasterize_document(path, document, ["los"])


@given(st.integers(0, 1000))
def test_coco_run_lengths_round_trip(path, seed):
    rng = np.random.default_rng(seed)
    blocks = (rng.random((9, 12)) < rng.random()).repeat(10, axis=0).repeat(10, axis=1)
    expected = blocks ^ (rng.random(blocks.shape) < 0.002)
    counts = encode_run_lengths(expected)
    padded_counts = [0, 0, *counts, 0]  # some tools write empty runs
    for encoding in (counts, compress_run_lengths(counts), compress_run_lengths(padded_counts)):
        (actual,) = rasterize_document(path, build_coco_document(segmentation={"counts": encoding}))
        assert np.array_equal(actual, expected)


@pytest.mark.parametrize("size_error", [-1, 1])
@pytest.mark.parametrize("encode", [list, compress_run_lengths])
def test_coco_run_lengths_of_another_size_are_rejected(path, encode, size_error):
    counts = encode([100, 50, COCO_HEIGHT * COCO_WIDTH - 150 + size_error])
    with pytest.raises(MogaoError, match="cannot be read as annotations"):
        rasterize_document(path, build_coco_document(segmentation={"counts": counts}))


@pytest.mark.parametrize("counts", ["", "5o", "5 5", "oooooooo1", "飞"])
def test_malformed_compressed_run_lengths_are_rejected(path, counts):
    with pytest.raises(MogaoError, match="malformed"):
        rasterize_document(path, build_coco_document(segmentation={"counts": counts}))


def test_coco_polygon_agrees_with_pycocotools(path):
    polygon = [10.2, 8.7, 110.5, 20.1, 70.3, 84.9, 22.8, 60.4]
    (encoded,) = pycocotools.mask.frPyObjects([polygon], COCO_HEIGHT, COCO_WIDTH)
    expected = pycocotools.mask.decode(encoded) > 0
    (actual,) = rasterize_document(path, build_coco_document(segmentation=[polygon]))
    assert (actual & expected).sum() / (actual | expected).sum() > 0.96


def test_coco_annotation_without_segmentation_uses_its_box(path):
    expected = np.zeros((COCO_HEIGHT, COCO_WIDTH), bool)
    expected[20:60, 10:40] = True
    (actual,) = rasterize_document(path, build_coco_document(bbox=[10, 20, 30, 40]))
    assert np.array_equal(actual, expected)


JSON_VALUES = st.recursive(
    st.none() | st.floats() | st.integers() | st.text(max_size=6), lambda items: st.lists(items, max_size=4)
)


@given(JSON_VALUES, st.sampled_from(["polygon", "circle", "rectangle", "mask", "line", "blob"]))
def test_arbitrary_values_give_a_mask_or_a_user_error(path, value, shape_type):
    documents = [
        value,
        build_labelme_document({"shape_type": shape_type, "points": value}),
        build_labelme_document() | {"imageWidth": value},
        build_coco_document(segmentation=value),
        build_coco_document(segmentation={"counts": value}),
    ]
    for document in documents:
        try:
            assert all(mask.dtype == bool for mask in rasterize_document(path, document))
        except MogaoError as error:
            assert path.name in str(error)
