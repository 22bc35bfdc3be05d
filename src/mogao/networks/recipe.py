"""The interface between a model and the training loop, which knows nothing else about any model."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self, override

import numpy as np
import torch
from torch import Tensor, nn

from mogao.arrays import Array, Mask, Pixels
from mogao.lines.conditioning import Conditioning
from mogao.networks.backbones import IMAGENET_STATISTICS, Backbone, InputStatistics
from mogao.params.runs import RunParams

type Outputs = dict[str, Tensor]  # "picture", and whatever else the losses need
type Terms = dict[str, Tensor]  # scalar losses by name


class TensorBatch(NamedTuple):
    """A batch on a device, as (batch, channels, height, width) float32 tensors on the scale of 0 to 1.

    Attributes:
        intact: The RGB images without holes.
        mask: 1 in the hole, and 0 elsewhere.
        conditioning: The lines and, if the model's card asks for them, the repeat features.
        targets: The results of `BaseRecipe.targets`.
    """

    intact: Tensor
    mask: Tensor
    conditioning: Conditioning[Tensor]
    targets: dict[str, Tensor]

    @classmethod
    def from_arrays(
        cls,
        images: Pixels,
        masks: Mask,
        conditioning: Conditioning[Array],
        targets: dict[str, Array],
        device: torch.device,
    ) -> Self:
        """Copy a batch of (batch, height, width[, channels]) arrays to `device`. Images and targets are uint8."""

        def to_tensor(array: Array) -> Tensor:
            with_channels = array[..., np.newaxis] if array.ndim == 3 else array
            return torch.as_tensor(with_channels).to(device, non_blocking=True).permute(0, 3, 1, 2).float()

        target_tensors = {name: to_tensor(array) / 255 for name, array in targets.items()}
        return cls(to_tensor(images) / 255, to_tensor(masks), conditioning.map_arrays(to_tensor), target_tensors)

    @property
    def damaged(self) -> Tensor:
        """The images with black holes."""
        return self.intact * (1 - self.mask)

    @property
    def lines(self) -> Tensor:
        """The conditioning as one tensor: the lines, then the nine channels of the repeat features if there are any."""
        if self.conditioning.repeats is None:
            return self.conditioning.lines
        return torch.cat(self.conditioning.list_arrays(), dim=1).contiguous(memory_format=torch.channels_last)

    @property
    def inputs(self) -> tuple[Tensor, Tensor, Tensor]:
        """The default arguments of a generator: `damaged`, `mask` and `lines`."""
        return self.damaged, self.mask, self.lines

    def list_tensors(self) -> list[Tensor]:
        """Return every tensor of the batch, in a fixed order."""
        return [self.intact, self.mask, *self.conditioning.list_arrays(), *self.targets.values()]

    def map_tensors(self, function: Callable[[Tensor], Tensor]) -> TensorBatch:
        """Return the same structure, with `function` applied to each tensor."""
        targets = {name: function(target) for name, target in self.targets.items()}
        return TensorBatch(function(self.intact), function(self.mask), self.conditioning.map_arrays(function), targets)


def composite_images(prediction: Tensor, known: Tensor, mask: Tensor) -> Tensor:
    """Return `prediction` where `mask` is 1, and `known` where it is 0."""
    return mask * prediction + (1 - mask) * known


class BaseGenerator[LinesInput = Tensor](nn.Module, ABC):
    """The inpainting network, which is the only part of a model that a run stores. Its one argument is the width.

    The third argument of `paint` is a tensor by default. A generator that wants the named fields of `Conditioning`
    instead overrides `select_inputs`.
    """

    CPU_BATCH: ClassVar[int] = 2  # tiles in one forward pass on a CPU; a larger batch exceeds the cache and is slower

    @abstractmethod
    def paint(self, damaged: Tensor, mask: Tensor, lines: LinesInput, /) -> Outputs:
        """Return the predicted image as "picture", on the scale of 0 to 1, before it is clamped and composited."""

    @override
    def forward(self, damaged: Tensor, mask: Tensor, lines: LinesInput) -> Tensor:
        prediction = self.paint(damaged, mask, lines)["picture"]
        return composite_images(prediction.clamp(0, 1), damaged, mask)

    def select_inputs(self, batch: TensorBatch) -> tuple[Tensor, Tensor, Any]:
        """Return the arguments of `paint` and `forward`. They must not include `batch.intact`."""
        return batch.inputs

    def inpaint_batch(self, batch: TensorBatch) -> Tensor:
        """Return the (batch, 3, height, width) images in [0, 1], with their holes filled."""
        return self(*self.select_inputs(batch))


class Adam(NamedTuple):
    """A model's optimizer settings.

    Attributes:
        rate: The generator's learning rate, at the published width.
        discriminator_rate: The discriminator's learning rate.
        betas: The decay rates of the generator's moment estimates.
        discriminator_betas: The same for the discriminator. `betas` if not given.
        clip: The maximum norm of a network's gradient. No clipping if not given.
    """

    rate: float
    discriminator_rate: float = 0.0
    betas: tuple[float, float] = (0.9, 0.999)
    discriminator_betas: tuple[float, float] | None = None
    clip: float | None = None


class BaseRecipe(nn.Module, ABC):
    """A model's networks and losses. A subclass sets `GENERATOR` and `ADAM`, and overrides the hooks that it needs.

    The hooks return unweighted loss terms. Their weights come from the model's `CARD` and the run's `losses`.
    """

    GENERATOR: ClassVar[Callable[..., BaseGenerator[Any]]]  # called with the width
    ADAM: ClassVar[Adam]
    PHASES: ClassVar[tuple[float, ...]] = ()  # fractions of the budget, after each of which a new phase starts
    FEATURES: ClassVar[dict[str, tuple[str, ...]]] = {}  # the backbone's layers, by the loss term that compares them
    BACKBONE_INPUT: ClassVar[InputStatistics] = IMAGENET_STATISTICS  # the normalization of the backbone's input
    PENALTY_EVERY: ClassVar[int] = 0  # steps between calls of `penalty`; 0 is never
    HAS_COSTLY_TARGETS: ClassVar[bool] = False  # whether to cache the results of `targets` on disk
    # True if, within a phase, every step runs the same kernels: no tensor is read and no Python state changes.
    SUPPORTS_CUDA_GRAPHS: ClassVar[bool] = False

    def __init__(self, run: RunParams) -> None:
        super().__init__()
        self.weights = run.card.losses | run.losses
        self.phase = len(self.PHASES)
        self.generator: Any = type(self).GENERATOR(run.width)
        self.discriminator: Any = self.build_discriminator(run.width) if self.weights.get("adversarial") else None
        self.backbone: Any = None
        has_feature_loss = any(self.weights.get(term) for term in self.FEATURES)
        if run.backbone_name and has_feature_loss:
            layers = {layer for term_layers in self.FEATURES.values() for layer in term_layers}
            weights_path = run.backbone_weights.get(run.backbone_name)
            self.backbone = Backbone(run.backbone_name, layers, self.BACKBONE_INPUT, weights_path)

    def build_discriminator(self, width: float) -> nn.Module:
        """Create the discriminator. It is called only if the "adversarial" loss has a weight."""
        raise NotImplementedError

    @staticmethod
    def targets(image: Pixels, /) -> dict[str, Array]:
        """Derive extra (height, width, channels) uint8 loss targets from one intact crop, in the data loader."""
        return {}

    def enter_phase(self, phase: int) -> None:
        """Switch to `phase`, from 0 to `len(PHASES)`. It is called before every step."""
        self.phase = phase

    def rate_factor(self, progress: float) -> float:
        """Return the multiplier of the learning rates at `progress`, the fraction of the budget that is spent."""
        return 1.0

    def generate(self, batch: TensorBatch) -> Outputs:
        """Run the generator's forward pass of a training step."""
        return self.generator.paint(*self.generator.select_inputs(batch))

    def pixel_terms(self, batch: TensorBatch, outputs: Outputs) -> Terms:
        """Return the loss terms that need no other network."""
        return {}

    def feature_terms(self, batch: TensorBatch, outputs: Outputs) -> Terms:
        """Return the loss terms that need `self.backbone`. Pass each image through it only once."""
        return {}

    def adversarial_terms(self, batch: TensorBatch, outputs: Outputs) -> Terms:
        """Return the generator's loss terms that need `self.discriminator`."""
        return {}

    def discriminator_loss(self, batch: TensorBatch, outputs: Outputs) -> Tensor:
        """Return the discriminator's scalar loss. `outputs` are detached from the generator."""
        raise NotImplementedError

    def penalty(self, batch: TensorBatch) -> Tensor:
        """Return the discriminator's weighted gradient penalty. It is computed in float32, and never compiled."""
        raise NotImplementedError

    def generator_losses(self, batch: TensorBatch, outputs: Outputs) -> Terms:
        """Return every active loss term, multiplied by its weight, in float32."""
        terms = self.pixel_terms(batch, outputs)
        if self.backbone is not None:
            terms |= self.feature_terms(batch, outputs)
        if self.discriminator is not None:
            terms |= self.adversarial_terms(batch, outputs)
        return {name: self.weights[name] * term.float() for name, term in terms.items() if self.weights[name]}
