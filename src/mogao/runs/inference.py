"""Loading a trained generator, and running it on arrays."""

from operator import itemgetter
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from mogao.arrays import Array, Mask, Pixels
from mogao.errors import MogaoError
from mogao.execution.devices import choose_device
from mogao.lines.conditioning import Conditioning
from mogao.networks.layers import freeze_module
from mogao.networks.recipe import BaseGenerator, TensorBatch
from mogao.registry import MODELS
from mogao.runs.run_directory import WEIGHTS_FILE


def load_weights(generator: nn.Module, run_directory: Path) -> None:
    """Copy a run's weights into `generator`, and raise `MogaoError` if they do not fit it."""
    path = run_directory / WEIGHTS_FILE
    try:
        generator.load_state_dict(load_file(path))
    except SafetensorError, RuntimeError:
        raise MogaoError(f"{path} does not hold weights of this model at this width.") from None


def load_generator(
    run_directory: Path, model: str, width: float, device: str, device_setting: str
) -> BaseGenerator[Any]:
    """Return a run's generator, frozen for inference. Errors about `device` name the option `device_setting`."""
    generator = MODELS.load(model).GENERATOR(width)
    load_weights(generator, run_directory)
    freeze_module(generator)  # in place
    return generator.to(choose_device(device, device_setting))


@torch.inference_mode()
def run_generator(
    generator: BaseGenerator[Any], images: Pixels, masks: Mask, conditioning: Conditioning[Array]
) -> Pixels:
    """Return the (batch, height, width, 3) uint8 images with their holes filled."""
    device = next(generator.parameters()).device
    batch = TensorBatch.from_arrays(images, masks, conditioning, {}, device)
    chunk_size = generator.CPU_BATCH if device.type == "cpu" else len(images)
    predictions = []
    for start in range(0, len(images), chunk_size):
        chunk = batch.map_tensors(itemgetter(slice(start, start + chunk_size)))
        predictions.append(generator.inpaint_batch(chunk))
    pixels = (255 * torch.cat(predictions)).round().clamp(0, 255).byte()
    return pixels.permute(0, 2, 3, 1).cpu().numpy()
