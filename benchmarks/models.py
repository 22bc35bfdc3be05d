"""Each generator's forward throughput, compared with one large convolution's, and its training step's time."""

import statistics
from typing import NamedTuple

import numpy as np
import torch
from common import create_parser, format_duration, report_row, time_call
from torch.utils.flop_counter import FlopCounterMode

from mogao.arrays import TILE_SIZE
from mogao.execution.devices import choose_device
from mogao.lines.conditioning import Conditioning
from mogao.networks.layers import freeze_module
from mogao.networks.recipe import TensorBatch
from mogao.params.runs import RunParams
from mogao.registry import MODELS
from mogao.training.distributed import DistributedContext
from mogao.training.step import TrainStep

# For one 256 px image in the authors' networks, without the convolutions of masks. Other models are counted here.
PUBLISHED_GFLOPS = {
    "aotgan": 145.75,
    "context-encoder": 2.1,
    "ctsdg": 136.2,
    "edgeconnect": 193.5,
    "lama": 63.75,
    "lisk": 156.1,
    "madf": 56.5,
    "mat": 280.23,
    "medfe": 140.9,
    "muralnet": 37.26,
    "stma": 33.7,
}
REFERENCE_CHANNEL_COUNT = 256
REFERENCE_SIDE = 128  # px
REFERENCE_KERNEL_SIZE = 3
REFERENCE_GFLOPS = 2 * (REFERENCE_CHANNEL_COUNT * REFERENCE_SIDE * REFERENCE_KERNEL_SIZE) ** 2 / 1e9
HOLE_SPAN = slice(64, 192)  # px, along both axes
MAX_LINE_LEVEL = 25  # of 255, which makes a tenth of the random pixels lines
LAST_PHASE_PROGRESS = 0.9


class ForwardResult(NamedTuple):
    seconds: float  # per image
    gflops: float  # per image
    reference_gflops_per_second: float


def time_on_device(device, function, *arguments):
    """Return the seconds until the device has finished the call."""

    def call_and_synchronize():
        function(*arguments)
        if device.type == "cuda":
            torch.cuda.synchronize()

    return time_call(call_and_synchronize)[0]


def generate_batch(recipe, batch_size, device):
    images = torch.randint(256, (batch_size, TILE_SIZE, TILE_SIZE, 3), dtype=torch.uint8).numpy()
    masks = np.zeros(images.shape[:3], bool)
    masks[:, HOLE_SPAN, HOLE_SPAN] = True
    lines = (images[..., 0] < MAX_LINE_LEVEL) & ~masks
    targets = {name: array[None].repeat(batch_size, 0) for name, array in recipe.targets(images[0]).items()}
    return TensorBatch.from_arrays(images, masks, Conditioning(lines), targets, device)


def count_gflops(generator, inputs):
    with FlopCounterMode(display=False) as counter:
        generator(*inputs)
    return counter.get_total_flops() / 1e9


def measure_forward(model, device, repeat_count):
    """Time the generator and the reference convolution alternately, so that both see the same machine load."""
    recipe_class = MODELS.load(model)
    generator = freeze_module(recipe_class.GENERATOR(1.0)).to(device)
    batch_size = generator.CPU_BATCH
    with torch.inference_mode():
        inputs = generate_batch(recipe_class, batch_size, device).inputs
        gflops = PUBLISHED_GFLOPS.get(model) or count_gflops(generator, inputs) / batch_size
        convolution = torch.nn.Conv2d(
            REFERENCE_CHANNEL_COUNT, REFERENCE_CHANNEL_COUNT, REFERENCE_KERNEL_SIZE, padding=1
        )
        convolution = convolution.to(device, memory_format=torch.channels_last)
        features = torch.randn(1, REFERENCE_CHANNEL_COUNT, REFERENCE_SIDE, REFERENCE_SIDE, device=device)
        features = features.contiguous(memory_format=torch.channels_last)
        generator_times = []
        reference_times = []
        for _ in range(1 + repeat_count):  # the first is a warm-up
            generator_times.append(time_on_device(device, generator, *inputs))
            reference_times.append(time_on_device(device, convolution, features))
    return ForwardResult(min(generator_times[1:]) / batch_size, gflops, REFERENCE_GFLOPS / min(reference_times[1:]))


def time_training_step(run, device, step_count):
    """Return the median seconds of `step_count` steps."""
    recipe = MODELS.load(run.model)(run)
    train_step = TrainStep(recipe, run, DistributedContext(device))
    batch = generate_batch(recipe, run.batch, device)
    if device.type == "cuda":
        time_on_device(device, train_step, batch, 1, LAST_PHASE_PROGRESS)  # warm-up
    return statistics.median(
        time_on_device(device, train_step, batch, 1, LAST_PHASE_PROGRESS) for _ in range(step_count)
    )


def main():
    # restore_speed.py measures loom, and the ablations of a loss have stma's generator.
    default_models = [name for name in MODELS.list_names() if name != "loom" and not name.endswith("-loss")]
    parser = create_parser(__doc__, backbone="published", repeats=2)
    parser.add_argument("models", nargs="*", default=default_models)
    parser.add_argument("--steps", type=int, default=1, help="training steps to time; 0 times only the forward pass")
    options = parser.parse_args()
    device = choose_device("auto", "")
    for model in options.models:
        result = measure_forward(model, device, options.repeats)
        measurement = format_duration(result.seconds)
        if options.steps:
            run = RunParams(model=model, backbone=options.backbone)
            step_seconds = time_training_step(run, device, options.steps)
            measurement += f"; a step with batch {run.batch}: {format_duration(step_seconds)}"
        efficiency = result.gflops / result.seconds / result.reference_gflops_per_second
        reference = f"A convolution: {result.reference_gflops_per_second:.0f} GFLOP/s"
        report_row(f"`{model}`, {result.gflops:.1f} GFLOPs", measurement, reference, f"{efficiency:.0%} of it")


if __name__ == "__main__":
    main()
