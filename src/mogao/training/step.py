"""One optimization step of any recipe: the discriminator's update, then the generator's."""

from bisect import bisect_left
from typing import Any

import torch
from torch import Tensor, nn

from mogao.errors import MogaoError
from mogao.execution.seeds import derive_seed
from mogao.networks.losses import sum_losses
from mogao.networks.recipe import Adam, BaseRecipe, Outputs, TensorBatch, Terms
from mogao.params.runs import RunParams
from mogao.training.cuda_graphs import GraphedStep
from mogao.training.distributed import DistributedContext

MAX_SCALED_LEARNING_RATE = 1e-3  # the limit of the increase for a narrow model
# Compiling takes minutes, so `compile: auto` requires one of these budgets.
MIN_COMPILE_MINUTES = 10
MIN_COMPILE_SAMPLES = 50_000
BFLOAT16_CHANNEL_BLOCK = 16  # channels; see `_has_bfloat16_gradient_bug`


class TrainStep:
    """Moves a recipe to the device, and owns its optimizers."""

    def __init__(self, recipe: BaseRecipe, run: RunParams, context: DistributedContext) -> None:
        self.recipe = recipe
        self._run = run
        self._context = context
        recipe.to(context.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._networks: dict[str, nn.Module] = {"generator": recipe.generator}
        if recipe.discriminator is not None:
            self._networks["discriminator"] = recipe.discriminator

        adam = recipe.ADAM
        self._learning_rates = _choose_learning_rates(adam, run)
        betas = {"generator": adam.betas, "discriminator": adam.discriminator_betas or adam.betas}
        self._optimizers = {
            name: torch.optim.Adam(network.parameters(), self._learning_rates[name], betas[name], fused=True)
            for name, network in self._networks.items()
        }
        self._synchronized_buffers: list[Tensor] = []
        if context.world_size > 1:
            for network in self._networks.values():
                self._synchronized_buffers += _list_persistent_float_buffers(network)

        self._autocast = _create_autocast(recipe, run, context.device)
        torch.backends.cudnn.benchmark = True  # input shapes never change during a run
        hooks: list[Any] = [recipe.generate, recipe.discriminator_loss, recipe.generator_losses]
        if _should_compile(run, context.device):
            hooks = [torch.compile(hook, dynamic=False) for hook in hooks]
        self._generate, self._compute_discriminator_loss, self._compute_generator_losses = hooks

        is_capturable = context.device.type == "cuda" and context.world_size == 1 and recipe.SUPPORTS_CUDA_GRAPHS
        self.uses_cuda_graphs = is_capturable and run.compile == "graphs"
        self._graphed_steps: dict[int, GraphedStep] = {}  # by phase; only the current one is kept

    @property
    def is_in_last_phase(self) -> bool:
        """Whether the last step was in the recipe's last phase. Weights from earlier phases are never stored."""
        return self.recipe.phase == len(self.recipe.PHASES)

    def __call__(self, batch: TensorBatch, step: int, progress: float) -> Terms:
        """Update the networks, and return the weighted loss terms on the device, without synchronizing it.

        Args:
            batch: This process's part of the batch.
            step: The number of steps before this one.
            progress: The fraction of the budget that is spent, from 0 to 1. It sets the phase and the learning rates.
        """
        recipe = self.recipe
        # With a seed for each step, a checkpoint needs no generator state.
        torch.manual_seed(derive_seed("step", self._run.seed, step, self._context.rank))
        is_fine_tuning = self._run.start_from is not None
        recipe.enter_phase(len(recipe.PHASES) if is_fine_tuning else bisect_left(recipe.PHASES, progress))
        for name, optimizer in self._optimizers.items():
            optimizer.param_groups[0]["lr"] = self._learning_rates[name] * recipe.rate_factor(progress)
        with_penalty = recipe.PENALTY_EVERY > 0 and step % recipe.PENALTY_EVERY == 0
        if not self.uses_cuda_graphs:
            return self._run_step(batch, with_penalty)
        if recipe.phase not in self._graphed_steps:
            self._graphed_steps = {recipe.phase: GraphedStep(self._run_step, self._optimizers.values())}
        return self._graphed_steps[recipe.phase](batch, with_penalty)

    def _run_step(self, batch: TensorBatch, with_penalty: bool) -> Terms:
        """Do all of the step's work on the device. It must not read a tensor's value, or it could not be captured."""
        with self._autocast:
            outputs = self._generate(batch)
        discriminator_terms = {}
        if self.recipe.discriminator is not None:
            discriminator_terms = self._update_discriminator(batch, outputs, with_penalty)
        generator_terms = self._update_generator(batch, outputs)
        terms = {name: term.detach().clone() for name, term in (generator_terms | discriminator_terms).items()}
        self._context.all_reduce_mean([*terms.values(), *self._synchronized_buffers])
        return terms

    def _update_discriminator(self, batch: TensorBatch, outputs: Outputs, with_penalty: bool) -> Terms:
        discriminator = self.recipe.discriminator
        discriminator.train().requires_grad_(True)
        detached_outputs = {name: output.detach() for name, output in outputs.items()}
        with self._autocast:
            loss = self._compute_discriminator_loss(batch, detached_outputs)
        terms = {"discriminator": loss.float()}
        if with_penalty:
            terms["penalty"] = self.recipe.penalty(batch)
        self._step_optimizer("discriminator", sum_losses(terms.values()))
        discriminator.eval().requires_grad_(False)  # so the generator's update changes neither weights nor buffers
        return terms

    def _update_generator(self, batch: TensorBatch, outputs: Outputs) -> Terms:
        with self._autocast:
            terms = self._compute_generator_losses(batch, outputs)
        if not terms:
            raise MogaoError(
                f"No loss of {self._run.model} is active. Give one a weight in the run's losses, or set train.backbone."
            )
        self._step_optimizer("generator", sum_losses(terms.values()))
        return terms

    def _step_optimizer(self, network_name: str, loss: Tensor) -> None:
        optimizer = self._optimizers[network_name]
        optimizer.zero_grad()
        loss.backward()
        parameters = optimizer.param_groups[0]["params"]
        self._context.all_reduce_mean(parameter.grad for parameter in parameters if parameter.grad is not None)
        if self.recipe.ADAM.clip:
            nn.utils.clip_grad_norm_(parameters, self.recipe.ADAM.clip)
        optimizer.step()

    def has_finite_weights(self) -> bool:
        """Return False if a parameter of either network is NaN or infinite. This synchronizes the device."""
        parameters = [parameter for network in self._networks.values() for parameter in network.parameters()]
        return bool(nn.utils.get_total_norm(parameters).isfinite())

    def _get_stateful_components(self) -> dict[str, nn.Module | torch.optim.Optimizer]:
        """Return the networks and their optimizers, by their keys in a checkpoint."""
        optimizers = {f"{name} optimiser": optimizer for name, optimizer in self._optimizers.items()}
        return {**self._networks, **optimizers}

    def state_dict(self) -> dict[str, Any]:
        """Return the state of the networks and the optimizers."""
        return {name: component.state_dict() for name, component in self._get_stateful_components().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the result of `state_dict`."""
        for name, component in self._get_stateful_components().items():
            component.load_state_dict(state[name])
        self._graphed_steps = {}  # they point at the optimizers' previous state tensors


def _choose_learning_rates(adam: Adam, run: RunParams) -> dict[str, float]:
    """Return each network's base learning rate. The ratio between the two is always the recipe's."""
    # A layer with fewer inputs needs larger steps for the same change in its output.
    width_scaled_rate = max(adam.rate, min(adam.rate / run.width, MAX_SCALED_LEARNING_RATE))
    multiplier = (run.learning_rate or width_scaled_rate) / adam.rate
    return {"generator": multiplier * adam.rate, "discriminator": multiplier * adam.discriminator_rate}


def _list_persistent_float_buffers(network: nn.Module) -> list[Tensor]:
    """Return the buffers that training updates, such as batch norm statistics."""
    stored_names = network.state_dict().keys()
    return [buffer for name, buffer in network.named_buffers() if buffer.is_floating_point() and name in stored_names]


def _create_autocast(recipe: BaseRecipe, run: RunParams, device: torch.device) -> torch.autocast:
    if run.precision == "auto":
        # A CPU stays in float32, so that results do not depend on its instruction set.
        uses_bfloat16 = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        uses_bfloat16 = run.precision == "bfloat16"
    if uses_bfloat16 and device.type == "cpu" and any(map(_has_bfloat16_gradient_bug, recipe.modules())):
        raise MogaoError(
            f"On a CPU, torch computes wrong bfloat16 gradients for {run.model} with width={run.width:g}. "
            "Set the run's precision to auto, or choose another width."
        )
    return torch.autocast(device.type, torch.bfloat16, enabled=uses_bfloat16)


def _has_bfloat16_gradient_bug(layer: nn.Module) -> bool:
    """Detect the convolutions whose CPU weight gradient is wrong, and not always NaN, in torch 2.11 and 2.14."""
    if not isinstance(layer, nn.Conv2d) or max(layer.dilation) == 1:
        return False
    return layer.in_channels > BFLOAT16_CHANNEL_BLOCK and layer.in_channels % BFLOAT16_CHANNEL_BLOCK != 0


def _should_compile(run: RunParams, device: torch.device) -> bool:
    if run.compile != "auto":
        return run.compile is True
    if device.type != "cuda":
        return False
    if run.minutes:
        return run.minutes >= MIN_COMPILE_MINUTES
    return run.steps * run.batch >= MIN_COMPILE_SAMPLES
