"""An exponential moving average (EMA) of the generator's weights."""

import copy

import torch
from torch import Tensor, nn

WINDOW_FRACTION = 0.05  # of the steps so far; the approximate span of the average


class ModelEma[Model: nn.Module]:
    """Averages a model's floating-point state. At a constant learning rate, the live weights oscillate in colour.

    `torch.optim.swa_utils.AveragedModel` cannot replace it. That class orders its tensors differently from the
    checkpoints, which store `tensors` in `state_dict` order. It also averages integer and non-persistent buffers, and
    its one copy of the model would not follow the live model's changes of phase.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._live_tensors = _list_float_tensors(model)
        self.tensors = [tensor.clone() for tensor in self._live_tensors]

    def update_average(self, step: int) -> None:
        """Move the average towards the live weights. `step` is the number of completed steps."""
        window = max(1, WINDOW_FRACTION * step)
        torch._foreach_lerp_(self.tensors, self._live_tensors, 1 / window)

    def load_tensors(self, tensors: list[Tensor]) -> None:
        """Replace the average with the `tensors` of a checkpoint."""
        torch._foreach_copy_(self.tensors, tensors)

    def build_averaged_model(self) -> Model:
        """Return a copy of the live model in evaluation mode, in its current phase, with the averaged weights."""
        model = copy.deepcopy(self._model).eval()
        torch._foreach_copy_(_list_float_tensors(model), self.tensors)
        return model


def _list_float_tensors(model: nn.Module) -> list[Tensor]:
    return [tensor for tensor in model.state_dict().values() if tensor.is_floating_point()]
