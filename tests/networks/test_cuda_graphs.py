"""A step replayed as a CUDA graph equals the eager step. The comparisons need a GPU."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from mogao.lines.conditioning import Conditioning
from mogao.networks.recipe import Adam, BaseGenerator, BaseRecipe, TensorBatch
from mogao.params.runs import RunParams
from mogao.registry import MODELS
from mogao.training.cuda_graphs import WARM_UP_STEPS
from mogao.training.distributed import DistributedContext
from mogao.training.step import TrainStep

CPU, GPU = torch.device("cpu"), torch.device("cuda")
CAPTURABLE_MODELS = [
    name for name in MODELS.list_names() if MODELS.load(name).SUPPORTS_CUDA_GRAPHS and not name.startswith("stma-")
]
requires_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def make_batch(size, seed, device, derive_targets=BaseRecipe.targets):
    rng = np.random.default_rng(seed)
    images = rng.integers(0, 128 + 16 * (seed % 8), (2, size, size, 3), np.uint8)
    masks = np.zeros((2, size, size), bool)
    masks[:, 8 : 24 + seed % 32, 16:48] = True
    targets = {name: np.stack([target, target]) for name, target in derive_targets(images[0]).items()}
    conditioning = Conditioning(rng.random(masks.shape, np.float32))
    return TensorBatch.from_arrays(images, masks, conditioning, targets, device)


class ScalarReadCounter(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function in (torch.ops.aten._local_scalar_dense.default, torch.ops.aten.nonzero.default):
            self.count += 1
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize("name", CAPTURABLE_MODELS)
def test_capturable_recipe_reads_no_tensor_value(name):
    run = RunParams(model=name, width=0.125, crop=64)
    recipe = MODELS.load(name)(run)
    batch = make_batch(run.crop_size, 0, CPU, recipe.targets)
    for phase in range(len(recipe.PHASES) + 1):
        recipe.enter_phase(phase)
        with ScalarReadCounter() as counter, torch.no_grad():
            outputs = recipe.generate(batch)
            recipe.generator_losses(batch, outputs)
            if recipe.discriminator is not None:
                recipe.discriminator_loss(batch, outputs)
        assert counter.count == 0


def test_graphs_setting_runs_the_eager_step_on_cpu(monkeypatch):
    monkeypatch.setattr(torch, "compile", None)  # calling it would raise

    def compute_losses(compile_setting):
        torch.manual_seed(0)
        run = RunParams(model="stma", width=0.125, compile=compile_setting)
        return TrainStep(MODELS.load("stma")(run), run, DistributedContext(CPU))(make_batch(64, 0, CPU), 0, 0.1)

    torch.testing.assert_close(compute_losses("graphs"), compute_losses(False), rtol=0, atol=0)


@requires_gpu
@pytest.mark.parametrize("name", CAPTURABLE_MODELS)
def test_replayed_losses_match_eager_losses_in_every_phase(name):
    """The learning rate is negligible, as a GAN would amplify the GPU's rounding differences."""
    run = RunParams(model=name, width=0.125, crop=64, learning_rate=1e-20, precision="float32")
    recipe_class = MODELS.load(name)
    batches = [make_batch(run.crop_size, seed, GPU, recipe_class.targets) for seed in range(2)]
    # Steps with and without a penalty alternate, and each kind is replayed twice.
    steps = [
        index * (recipe_class.PENALTY_EVERY or 1) + offset for index in range(WARM_UP_STEPS + 2) for offset in (0, 1)
    ]

    def compute_losses(compile_setting):
        torch.manual_seed(0)
        train_step = TrainStep(
            recipe_class(run), run.model_copy(update={"compile": compile_setting}), DistributedContext(GPU)
        )
        assert train_step.uses_cuda_graphs == bool(compile_setting)
        return [
            train_step(batches[index // 2 % 2], step, progress)
            for progress in (*recipe_class.PHASES, 0.9)
            for index, step in enumerate(steps)
        ]

    torch.testing.assert_close(compute_losses("graphs"), compute_losses(False), rtol=0.01, atol=1e-3)


class NoisyGenerator(BaseGenerator):
    def __init__(self, width):
        super().__init__()
        self.layer = nn.Conv2d(3, 3, 1)

    def paint(self, damaged, mask, lines):
        return {"picture": self.layer(damaged + torch.randn_like(damaged))}


class ScheduledRecipe(BaseRecipe):
    GENERATOR, ADAM, PHASES = NoisyGenerator, Adam(0.01), (0.5,)
    SUPPORTS_CUDA_GRAPHS = True

    def rate_factor(self, progress):
        return 1 - progress

    def pixel_terms(self, batch, outputs):
        return {"mse": (1 + self.phase) * (outputs["picture"] - batch.intact).square().mean()}


@requires_gpu
def test_replays_follow_the_seed_the_learning_rate_and_a_loaded_checkpoint():
    step_count, checkpoint_step = 24, 6

    def train_weights(compile_setting):
        torch.manual_seed(0)
        losses = {"adversarial": 0}
        run = RunParams(model="context-encoder", losses=losses, precision="float32", compile=compile_setting)
        train_step = TrainStep(ScheduledRecipe(run), run, DistributedContext(GPU))
        for step in range(step_count):
            if step == checkpoint_step:
                train_step.load_state_dict(copy.deepcopy(train_step.state_dict()))
            train_step(make_batch(64, step, GPU), step, step / step_count)
        state = train_step.state_dict()
        return state["generator"], state["generator optimiser"]["param_groups"]

    (weights, param_groups), (expected_weights, expected_groups) = train_weights("graphs"), train_weights(False)
    torch.testing.assert_close(weights, expected_weights, rtol=0, atol=1e-5)
    assert param_groups == expected_groups
