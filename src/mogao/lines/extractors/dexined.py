"""The mural paper's line drawings: a bilateral filter, then DexiNed (Soria et al. 2020)."""

from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch
from kornia.models.dexined import DexiNed

from mogao.arrays import Lines, Pixels
from mogao.errors import MogaoError
from mogao.execution.devices import choose_device
from mogao.params.lines import LineParams
from mogao.storage.pretrained_weights import find_weights
from mogao.storage.state_dicts import InvalidStateDictError, load_state_dict

NETWORK = True
MEAN_BGR = np.array([103.939, 116.779, 123.68], np.float32)  # the weights expect BGR in [0, 255] minus this mean
CPU_BATCH_SIZE = 2  # on a CPU, a larger batch uses more memory and is no faster
FILTER_DIAMETER = 9  # px
FILTER_COLOUR_SIGMA = 40  # 8-bit levels
FILTER_SPATIAL_SIGMA = 3  # px


@cache
def _load_network(weights_path: Path | None, device_name: str) -> tuple[torch.nn.Module, torch.device]:
    device = choose_device(device_name, "lines.device")
    weights_path = find_weights(weights_path, "kornia/dexined", "DexiNed_BIPED_10.pth", "lines.weights")
    network = DexiNed(pretrained=False)
    try:
        network.load_state_dict(load_state_dict(weights_path))
    except InvalidStateDictError, RuntimeError:
        raise MogaoError(f"lines.weights: {weights_path} does not hold DexiNed's weights.") from None
    return network.eval().to(device), device


@torch.inference_mode()
def extract(images: Pixels, params: LineParams) -> Lines:
    """Return (batch, height, width) edge probabilities for (batch, height, width, 3) uint8 images."""
    network, device = _load_network(params.weights, params.device)
    smoothed = np.stack(
        [cv2.bilateralFilter(image, FILTER_DIAMETER, FILTER_COLOUR_SIGMA, FILTER_SPATIAL_SIGMA) for image in images]
    )
    inputs = torch.from_numpy(smoothed[..., ::-1] - MEAN_BGR).permute(0, 3, 1, 2).to(device)
    batch_size = CPU_BATCH_SIZE if device.type == "cpu" else len(inputs)
    logits = torch.cat([network(batch) for batch in inputs.split(batch_size)])
    return logits[:, 0].sigmoid().cpu().numpy()
