"""Each model's training step on a GPU, in each execution mode: its agreement with the CPU, and its time."""

import tempfile
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import torch
from common import create_parser, format_duration, generate_image, time_call
from random_backbones import write_random_backbones

from mogao.arrays import TILE_SIZE
from mogao.execution.devices import choose_device
from mogao.lines.conditioning import ConditioningBuilder
from mogao.masks.sampling import MaskMixture
from mogao.networks.recipe import TensorBatch
from mogao.params.lines import LineParams
from mogao.params.runs import RunParams
from mogao.registry import MODELS
from mogao.training.distributed import DistributedContext
from mogao.training.step import TrainStep


class ExecutionMode(NamedTuple):
    params: dict
    max_loss_error: float  # relative to the CPU's losses


class StepResult(NamedTuple):
    losses: dict[str, float]  # of the last step
    gradient: torch.Tensor  # of the generator in the last step, flattened
    step_seconds: list[float]


MODES = {
    "float32": ExecutionMode({"precision": "float32", "compile": False}, 0.01),
    "bfloat16": ExecutionMode({"precision": "bfloat16", "compile": False}, 0.05),
    "graph": ExecutionMode({"precision": "bfloat16", "compile": "graphs"}, 0.05),
    "compiled": ExecutionMode({"precision": "bfloat16", "compile": True}, 0.05),
}
MIN_GRADIENT_COSINE = 0.7  # bfloat16 alone lowers LaMa's to about 0.8
NEGLIGIBLE_LEARNING_RATE = 1e-20  # so that every step starts from the same weights
ZERO_WEIGHT_NOISE = 0.02  # standard deviation
LAST_PHASE_PROGRESS = 0.9


def generate_batch(run):
    """Return the arrays of a synthetic batch, as `TensorBatch.from_arrays` takes them."""
    rng = np.random.default_rng(0)
    images = np.stack([generate_image(rng, (TILE_SIZE, TILE_SIZE)) for _ in range(run.batch)])
    mask_mixture = MaskMixture(run.masks, {})
    masks = np.stack([mask_mixture.sample_mask(rng) for _ in images])
    conditioning = ConditioningBuilder.from_run(run, LineParams())(images, masks)
    sample_targets = [MODELS.load(run.model).targets(image) for image in images]
    targets = {name: np.stack([sample[name] for sample in sample_targets]) for name in sample_targets[0]}
    return images, masks, conditioning, targets


def patch_random_functions():
    """Replace torch's random functions by deterministic ones, since a GPU's generator differs from a CPU's."""

    def generate_normal(*shape, device=None):
        indices = torch.arange(torch.Size(shape).numel(), device=device)
        return (indices * 7919 % 13 - 6).view(shape) / 3.7  # mean 0 and standard deviation 1, approximately

    def generate_uniform(*shape, device=None):
        return torch.full(shape, 0.25, device=device)

    def generate_integers(*arguments, device=None):
        *_, upper_bound, shape = arguments
        return torch.full(shape, upper_bound // 2, device=device)

    return patch.multiple(torch, randn=generate_normal, rand=generate_uniform, randint=generate_integers)


def run_steps(run, arrays, device, step_count):
    """Run `step_count` training steps, all from the same weights and buffers."""
    torch.manual_seed(0)
    recipe = MODELS.load(run.model)(run)
    for parameter in recipe.generator.parameters():
        if not parameter.any():  # a zero-initialized layer would block the gradients of the layers before it
            parameter.data += ZERO_WEIGHT_NOISE * torch.randn_like(parameter)
    train_step = TrainStep(recipe, run, DistributedContext(device))
    batch = TensorBatch.from_arrays(*arrays, device)
    initial_buffers = [(buffer, buffer.clone()) for buffer in recipe.buffers()]

    def compute_losses():
        return {name: loss.item() for name, loss in train_step(batch, 1, LAST_PHASE_PROGRESS).items()}

    step_seconds = []
    with patch_random_functions():
        for _ in range(step_count):
            for buffer, initial_value in initial_buffers:
                buffer.copy_(initial_value)
            seconds, losses = time_call(compute_losses)
            step_seconds.append(seconds)
    gradients = [parameter.grad.flatten() for parameter in recipe.generator.parameters() if parameter.grad is not None]
    return StepResult(losses, torch.cat(gradients).cpu().double(), step_seconds)


def compare_modes(run, device, step_count, mode_names):
    """Print a line for each mode, and return the labels of those that disagree with the CPU."""
    arrays = generate_batch(run)
    expected = run_steps(run.model_copy(update=MODES["float32"].params), arrays, torch.device("cpu"), 1)
    failures = []
    for mode_name in mode_names:
        mode = MODES[mode_name]
        actual = run_steps(run.model_copy(update=mode.params), arrays, device, step_count)
        torch.cuda.empty_cache()
        absolute_error = sum(abs(actual.losses[name] - loss) for name, loss in expected.losses.items())
        loss_error = absolute_error / sum(map(abs, expected.losses.values()))
        cosine = torch.cosine_similarity(actual.gradient, expected.gradient, dim=0)
        label = f"{run.model} {mode_name}"
        agreement = f"loss error {loss_error:.2%}, gradient cosine {cosine:.3f}"
        first_step = format_duration(actual.step_seconds[0])
        fastest_step = format_duration(min(actual.step_seconds))
        print(f"{label}: {agreement}; first step {first_step}, fastest {fastest_step}", flush=True)
        if not (loss_error < mode.max_loss_error and cosine > MIN_GRADIENT_COSINE):  # NaN also fails
            failures.append(label)
    return failures


def main():
    parser = create_parser(__doc__, steps=40, width=1.0, batch=4)
    parser.add_argument("models", nargs="*", default=[name for name in MODELS.list_names() if "stma-" not in name])
    parser.add_argument("--modes", nargs="+", choices=MODES, default=list(MODES))
    options = parser.parse_args()
    device = choose_device("auto", "")
    failures = []
    with tempfile.TemporaryDirectory() as weights_directory:
        backbone_weights = write_random_backbones(weights_directory)
        for model in options.models:
            run = RunParams(
                model=model,
                width=options.width,
                batch=options.batch,
                backbone="published",
                backbone_weights=backbone_weights,
                learning_rate=NEGLIGIBLE_LEARNING_RATE,
            )
            failures += compare_modes(run, device, options.steps, options.modes)
    if failures:
        raise SystemExit(f"These disagree with the CPU: {', '.join(failures)}")


if __name__ == "__main__":
    main()
