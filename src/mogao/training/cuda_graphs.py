"""Replaying a training step as one CUDA graph. With a small batch, kernel launches take longer than the kernels."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor

from mogao.networks.recipe import TensorBatch, Terms

WARM_UP_STEPS = 3  # eager steps before a capture, which create Adam's state, compile and autotune

type StepFunction = Callable[[TensorBatch, bool], Terms]  # called with the batch and `with_penalty`


class CapturedStep(NamedTuple):
    """A recorded step, and its static buffers."""

    graph: torch.cuda.CUDAGraph
    inputs: TensorBatch  # the buffers that each replay reads
    terms: Terms  # the buffers that each replay overwrites


class GraphedStep:
    """Calls `step_function` through one graph for each value of `with_penalty`. It is valid for one phase.

    A replay runs no Python. It reads the batch, the learning rates and the random seed from device memory.
    """

    def __init__(self, step_function: StepFunction, optimizers: Iterable[torch.optim.Optimizer]) -> None:
        self._step_function = step_function
        self._param_groups = [group for optimizer in optimizers for group in optimizer.param_groups]
        self._learning_rates = [torch.zeros((), device=group["params"][0].device) for group in self._param_groups]
        self._stream = torch.cuda.Stream(self._learning_rates[0].device)  # the default stream cannot be captured
        self._memory_pool = torch.cuda.graph_pool_handle()  # shared, as no graph reads another's buffers
        self._warm_up_counts: Counter[bool] = Counter()
        self._captured_steps: dict[bool, CapturedStep] = {}

    def __call__(self, batch: TensorBatch, with_penalty: bool) -> Terms:
        """Run one step: eagerly during the warm-up, and as a replay afterwards."""
        with torch.cuda.device(self._stream.device):
            if self._warm_up_counts[with_penalty] < WARM_UP_STEPS:
                self._warm_up_counts[with_penalty] += 1
                return self._run_eagerly(batch, with_penalty)
            if with_penalty not in self._captured_steps:
                self._captured_steps[with_penalty] = self._capture_step(batch, with_penalty)
            return self._replay_step(self._captured_steps[with_penalty], batch)

    def _run_eagerly(self, batch: TensorBatch, with_penalty: bool) -> Terms:
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            terms = self._step_function(batch, with_penalty)
        torch.cuda.current_stream().wait_stream(self._stream)
        return terms

    def _capture_step(self, batch: TensorBatch, with_penalty: bool) -> CapturedStep:
        """Record the kernels without running them."""
        inputs = batch.map_tensors(Tensor.clone)
        graph = torch.cuda.CUDAGraph()
        # With "thread_local", the loader's thread may pin memory during the capture.
        capture = torch.cuda.graph(graph, self._memory_pool, self._stream, capture_error_mode="thread_local")
        with self._make_optimizers_capturable(), capture:
            terms = self._step_function(inputs, with_penalty)
        return CapturedStep(graph, inputs, terms)

    @contextmanager
    def _make_optimizers_capturable(self) -> Iterator[None]:
        """Enable capture temporarily, so that a checkpoint's param groups are the same on every device."""
        saved_groups = [dict(group) for group in self._param_groups]
        for group, learning_rate in zip(self._param_groups, self._learning_rates, strict=True):
            group.update(lr=learning_rate, capturable=True)
        try:
            yield
        finally:
            for group, saved_group in zip(self._param_groups, saved_groups, strict=True):
                group.update(saved_group)

    def _replay_step(self, captured: CapturedStep, batch: TensorBatch) -> Terms:
        for buffer, tensor in zip(captured.inputs.list_tensors(), batch.list_tensors(), strict=True):
            buffer.copy_(tensor)
        for group, learning_rate in zip(self._param_groups, self._learning_rates, strict=True):
            learning_rate.fill_(group["lr"])
        captured.graph.replay()
        return {name: term.clone() for name, term in captured.terms.items()}
