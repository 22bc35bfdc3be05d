"""Data-parallel training: every process holds the whole model, and computes gradients for a part of each batch.

Gradients are averaged after each backward pass. torch's `DistributedDataParallel` would overlap that with the pass, but
it does not support phases, alternating networks or a gradient penalty.
"""

import os
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import torch
import torch.distributed
from torch import Tensor
from torch.multiprocessing.spawn import ProcessExitedException, spawn

from mogao.errors import MogaoError
from mogao.execution.console import run_program
from mogao.execution.devices import choose_device
from mogao.params.runs import RunParams


@dataclass(frozen=True)
class DistributedContext:
    """One process's device and rank. The defaults describe training in a single process."""

    device: torch.device
    rank: int = 0
    world_size: int = 1

    @property
    def is_main_process(self) -> bool:
        """True on rank 0, the only process that validates, logs and writes files."""
        return self.rank == 0

    @torch.no_grad()
    def all_reduce_mean(self, tensors: Iterable[Tensor]) -> None:
        """Replace each tensor with its mean over all ranks, in place, with one collective call."""
        if self.world_size == 1:
            return
        tensors = list(tensors)
        if not tensors:
            return
        flattened = torch.cat([tensor.flatten() for tensor in tensors]) / self.world_size
        torch.distributed.all_reduce(flattened)
        means = flattened.split([tensor.numel() for tensor in tensors])
        for tensor, mean in zip(tensors, means, strict=True):
            tensor.copy_(mean.view(tensor.shape))

    def broadcast_scalar(self, value: float) -> float:
        """Return rank 0's `value` on every rank."""
        tensor = torch.tensor(value, dtype=torch.float64)
        if self.world_size > 1:
            torch.distributed.broadcast(tensor, src=0)
        return tensor.item()


type RankFunction = Callable[[DistributedContext], None]


def launch_distributed(function: RankFunction, run: RunParams) -> None:
    """Call `function` in each of the run's processes. Under `torchrun`, the current process is one of them."""
    device = choose_device(run.device, "train.device")
    if "WORLD_SIZE" in os.environ:
        _join_torchrun(function, run, device)
        return
    world_size = _choose_world_size(run, device)
    if world_size == 1:
        function(DistributedContext(device))
        return
    with tempfile.TemporaryDirectory() as directory:
        rendezvous_url = Path(directory, "rendezvous").as_uri()
        try:
            spawn(_run_spawned_rank, (function, device, rendezvous_url, world_size), nprocs=world_size)
        except ProcessExitedException as error:
            raise MogaoError(f"Training stopped: {error}.") from None


def _choose_world_size(run: RunParams, device: torch.device) -> int:
    uses_all_gpus = device.type == "cuda" and device.index is None
    device_count = torch.cuda.device_count() if uses_all_gpus else 1
    if run.processes == "auto":
        return max(size for size in range(1, device_count + 1) if run.supports_world_size(size))
    if device.type != "cpu" and run.processes > device_count:
        raise MogaoError(
            f"train.processes={run.processes}, but train.device={run.device} provides {device_count}. Set both to auto."
        )
    return run.processes


def _join_torchrun(function: RankFunction, run: RunParams, device: torch.device) -> None:
    world_size = int(os.environ["WORLD_SIZE"])
    if not run.supports_world_size(world_size):
        raise MogaoError(f"{run.model} cannot split train.batch={run.batch} among {world_size} processes.")
    context = DistributedContext(device, int(os.environ["RANK"]), world_size)
    _run_in_process_group(function, context, "env://", local_rank=int(os.environ["LOCAL_RANK"]))


def _run_spawned_rank(
    rank: int, function: RankFunction, device: torch.device, rendezvous_url: str, world_size: int
) -> None:
    loopback_interface = "lo" if sys.platform == "linux" else "lo0"
    os.environ.update(GLOO_SOCKET_IFNAME=loopback_interface, NCCL_SOCKET_IFNAME=loopback_interface)
    torch.set_num_threads(max(1, torch.get_num_threads() // world_size))
    context = DistributedContext(device, rank, world_size)
    run_program(lambda: _run_in_process_group(function, context, rendezvous_url, local_rank=rank))


def _run_in_process_group(
    function: RankFunction, context: DistributedContext, rendezvous_url: str, *, local_rank: int
) -> None:
    backend = "gloo"
    if context.device.type == "cuda":
        context = replace(context, device=choose_device(f"cuda:{local_rank}", "train.device"))
        torch.cuda.set_device(context.device)
        backend = "cpu:gloo,cuda:nccl"
    torch.distributed.init_process_group(backend, rendezvous_url, world_size=context.world_size, rank=context.rank)
    function(context)
    torch.distributed.destroy_process_group()
