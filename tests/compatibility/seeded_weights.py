"""Weights that depend only on each tensor's key and shape, and neither on construction order nor on torch's RNG."""

import math
import zlib

import numpy as np

# Multiplies the weights of each convolution and linear layer, so that the output neither saturates nor fades.
GAINS = {"context-encoder": 1.5, "loom": 1.1, "madf": 1.25}


def create_weights(shapes, model, seed=0):
    """Return an array for each key of `shapes`."""
    weights = {key: _create_tensor(key, shape, model, seed) for key, shape in shapes.items()}
    # Spectral norm divides by u·Wv, which is near zero for random u and v.
    for key in [key for key in weights if key.endswith(".0._u")]:
        prefix = key.removesuffix("0._u")
        weight, right_vector = weights[prefix + "original"], weights[prefix + "0._v"]
        is_transposed = len(weight) != len(weights[key])
        left_vector = (weight.swapaxes(0, 1) if is_transposed else weight).reshape(-1, len(right_vector)) @ right_vector
        weights[key] = left_vector / np.linalg.norm(left_vector)
    return {key: np.asarray(values, np.float32) for key, values in weights.items()}


def _create_tensor(key, shape, model, seed):
    rng = np.random.RandomState([seed, zlib.crc32(key.encode())])
    values = rng.uniform(-math.sqrt(3), math.sqrt(3), shape)  # unit variance
    name = key.rpartition(".")[2]
    if name in {"num_batches_tracked", "is_given_edges"}:
        return np.zeros(shape)
    if name == "position_bias":
        return values
    if len(shape) > 1:
        if model == "mat":  # it stores weights with unit variance and scales them in the forward pass
            return values * (100 if key.startswith("mapping") else 0.1 if "to_rgb.weight" in key else 1)
        if model == "muralnet" and key == "fine.head.weight":  # a correction that is added to the coarse image
            values *= 0.2
        return values * GAINS.get(model, 1.0) / math.sqrt(math.prod(shape[1:]))
    if name in {"weight", "scale", "running_var"} or key.endswith("modulation.bias"):
        return 1 + 0.2 * values
    if name in {"blend", "strength", "noise_strength", "exchange"}:
        return 0.5 + 0.1 * values
    return 0.1 * values
