"""Stored runs and checkpoints of every model of 0.2.0 must load and give the same pixels."""

import hashlib
import json
import shutil
from functools import cache

import numpy as np
import pytest
import torch
from compatibility import adapter
from compatibility.images import draw_image, draw_lines, draw_mask, write_bmp
from compatibility.seeded_weights import create_weights
from compatibility.snapshots import (
    SAMPLES,
    assert_nearly_equal,
    decode_image,
    load_arrays,
    load_json,
    quantize_pixels,
    select_keys,
)
from kornia.models.dexined import DexiNed
from safetensors.numpy import save_file
from torch.overrides import TorchFunctionMode

from mogao.restoration.scans import restore

WIDTH = 0.125
STMA_VARIANTS = ("msda-only", "no-block", "no-histogram-loss", "no-mask-loss", "swin-only")
DRAWING_MODELS = ("loom", "muralnet", "stma", *(f"stma-{variant}" for variant in STMA_VARIANTS))
ORACLE_MODELS = (*DRAWING_MODELS, "edgeconnect")
MODELS = (*ORACLE_MODELS, "aotgan", "context-encoder", "ctsdg", "lama", "lisk", "madf", "mat", "medfe")
CONDITIONED_MODELS = ("ctsdg", "edgeconnect", "lisk", "loom", "muralnet", "stma")
RUNS = [(model, "blind") for model in MODELS] + [(model, "oracle") for model in ORACLE_MODELS]
IMAGE, MASK, LINES = draw_image(0), draw_mask(), draw_lines()
# On many images, rounding decides which peaks the repeat search takes. On this one it does not.
REPEAT_IMAGE = draw_image(4)
MAX_MEAN_ERROR = 0.1  # 8-bit levels, in the hole


class SkipInitialization(TorchFunctionMode):
    """Builds networks with unwritten weights, several times faster than the meta device does."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if getattr(func, "__module__", "") == "torch.nn.init":
            return kwargs["tensor"]
        if func is torch.mv:  # the power iteration of spectral norm
            return torch.ones(len(args[0]))
        return func(*args, **(kwargs or {}))


def describe_networks(model, width):
    """Return lists, since order matters: checkpoints hold the Adam moments and the averaged weights by index."""
    with SkipInitialization():
        networks = adapter.build_networks(model, width)
    return {
        name: {
            "state": [[key, list(tensor.shape), str(tensor.dtype)] for key, tensor in network.state_dict().items()],
            "parameters": [key for key, _ in network.named_parameters()],
        }
        for name, network in zip(("generator", "discriminator"), networks, strict=True)
        if network is not None
    }


def hash_published_networks(model):
    return hashlib.sha256(json.dumps(describe_networks(model, 1.0)).encode()).hexdigest()[:16]


@cache
def load_layouts():
    return load_json("models/layouts.json.gz", lambda: {model: describe_networks(model, WIDTH) for model in MODELS})


def write_seeded_run(run_directory, model, track):
    """Write a run from the settings, keys and shapes that 0.2.0 stored, without any of today's code."""
    state = load_layouts()[model]["generator"]["state"]
    weights = create_weights({key: shape for key, shape, _ in state}, model)
    if model == "edgeconnect":
        weights["is_given_edges"] = np.array(track == "oracle")
    shutil.copytree(SAMPLES / "run", run_directory)
    typed = {key: weights[key].astype(dtype.removeprefix("torch.")) for key, _, dtype in state}
    save_file(typed, run_directory / "weights.safetensors")
    settings = json.loads((run_directory / "settings.json").read_text()) | {"model": model, "track": track}
    settings["training"] |= {"width": WIDTH, "extractor": "strokes" if model in DRAWING_MODELS else None}
    (run_directory / "settings.json").write_text(json.dumps(settings))
    return run_directory


def get_image(model):
    return REPEAT_IMAGE if model in {"loom", "repeat"} else IMAGE


def restore_hole(directory, model, image, lines=None):
    """Return every third restored pixel of the hole."""
    image_path, mask_path = write_bmp(directory / "image.bmp", image), write_bmp(directory / "mask.bmp", MASK)
    lines_path = None if lines is None else write_bmp(directory / "lines.bmp", ~lines)
    (path,) = restore(image_path, mask_path, directory / "out.png", model=model, lines=lines_path, device="cpu").written
    restored = decode_image(path.read_bytes())
    assert np.array_equal(restored[~MASK], image[~MASK])
    return restored[MASK][::3]


def assert_same_restoration(name, actual):
    expected = load_arrays(f"models/outputs/{name}.npz", lambda: {"hole": actual})["hole"]
    assert expected.std(axis=0).min() > 4, "a constant output would hide changes"
    assert np.isin(expected, (0, 255)).mean() < 0.3, "a saturated output would hide changes"
    assert np.abs(actual.astype(int) - expected).mean() < MAX_MEAN_ERROR


@pytest.mark.parametrize("model", MODELS)
def test_state_dict_keys_shapes_and_order_are_unchanged(model):
    assert describe_networks(model, WIDTH) == load_layouts()[model]
    digests = load_json("models/published.json", lambda: {name: hash_published_networks(name) for name in MODELS})
    assert hash_published_networks(model) == digests[model]


@pytest.mark.parametrize(("model", "track"), RUNS)
def test_run_with_seeded_weights_restores_the_same_pixels(tmp_path, model, track):
    run_directory = write_seeded_run(tmp_path / "run", model, track)
    actual = restore_hole(tmp_path, run_directory, get_image(model), LINES if track == "oracle" else None)
    assert_same_restoration(f"{model}-{track}", actual)


@pytest.mark.parametrize("baseline", ["repeat", "smooth", "telea"])
def test_baseline_restores_the_same_pixels(tmp_path, baseline):
    assert_same_restoration(baseline, restore_hole(tmp_path, baseline, get_image(baseline)))


def test_stored_loom_run_restores_the_same_pixels_and_writes_the_same_sidecar(tmp_path):
    assert_same_restoration("stored-loom", restore_hole(tmp_path, SAMPLES / "run", REPEAT_IMAGE))
    (sidecar_path,) = tmp_path.glob("out*.json")
    actual = json.loads(sidecar_path.read_text())
    expected = load_json("sidecar.json", lambda: actual)
    for sidecar in (actual, expected):
        sidecar["mogao"] = sidecar["result"]["sha256"] = None  # the version, and a hash of compressed bytes
    assert select_keys(actual, expected) == expected


@pytest.mark.parametrize(("model", "track"), [run for run in RUNS if run[0] in CONDITIONED_MODELS])
def test_training_and_evaluation_build_the_same_conditioning(model, track):
    conditioning = adapter.build_conditioning(model, track, get_image(model), MASK, LINES.astype(np.float32))
    conditioning = conditioning.reshape(256, 256, -1)
    repeat_channels = np.rint(255 * conditioning[MASK][::7, 1:]).astype(np.int16)  # signed
    actual = {"lines": quantize_pixels(conditioning[..., 0])} | (
        {"repeats": repeat_channels} if model == "loom" else {}
    )
    for key, expected in load_arrays(f"models/conditioning/{model}-{track}.npz", lambda: actual).items():
        assert expected.any()
        assert_nearly_equal(actual[key], expected, key)


@pytest.mark.parametrize("extractor", ["canny", "ink", "strokes", "dexined"])
def test_line_extractor_draws_the_same_lines(tmp_path, extractor):
    image, weights_path = IMAGE, None
    if extractor == "dexined":
        image, weights_path = IMAGE[:64, :64], tmp_path / "dexined.pth"
        with SkipInitialization():
            shapes = {key: tensor.shape for key, tensor in DexiNed(pretrained=False).state_dict().items()}
        weights = create_weights(shapes, extractor)
        torch.save({key: torch.from_numpy(values) for key, values in weights.items()}, weights_path)
    actual = quantize_pixels(adapter.extract_lines(image, extractor, weights_path))
    expected = load_arrays(f"lines/{extractor}.npz", lambda: {"lines": actual})["lines"]
    assert expected.std() > 10, "a constant output would hide changes"
    assert_nearly_equal(actual, expected, extractor)
