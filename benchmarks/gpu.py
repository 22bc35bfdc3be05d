"""The time of STMA-GAN's 200,000 samples on a GPU, with CUDA graphs and with an eager float32 loop, on real shards."""

import tempfile
from pathlib import Path

import torch
from common import create_parser, time_call
from random_backbones import write_random_backbones

from mogao.execution.devices import choose_device, describe_device
from mogao.networks.recipe import TensorBatch
from mogao.params.lines import LineParams
from mogao.params.runs import RunParams
from mogao.report.results import FULL_BUDGET_SAMPLES
from mogao.training.cuda_graphs import WARM_UP_STEPS
from mogao.training.distributed import DistributedContext
from mogao.training.job import TrainingJob
from mogao.training.loop import Trainer

WARM_UP_STEP_COUNT = WARM_UP_STEPS + 3  # per phase; they include compilation and graph capture
PHASES = [(0.4, 0.1), (0.6, 0.9)]  # each phase's fraction of the budget, and a value of `progress` within it
EAGER_STEP_DIVISOR = 4  # the eager loop is timed over fewer steps, since it is slower


def estimate_minutes(run, shards, device, step_count, *, is_eager):
    """Extrapolate the whole budget's time, including the warm-up, from `step_count` steps of each phase."""
    with tempfile.TemporaryDirectory() as temporary_name:
        directory = Path(temporary_name)
        job = TrainingJob(run, LineParams(), {}, shards, directory / "run", directory)
        trainer = Trainer(job, DistributedContext(device))
        if is_eager:
            trainer.train_step.recipe.to(memory_format=torch.contiguous_format)
        batches = iter(trainer.create_loader())

        def run_steps(count, progress):
            for step in range(count):
                losses = trainer.train_step(TensorBatch.from_arrays(*next(batches), device), step, progress)
                trainer.ema.update_average(step + 1)
            assert all(loss.isfinite() for loss in losses.values())  # this also synchronizes with the GPU

        total_seconds = 0
        for fraction, progress in PHASES:
            warm_up_seconds, _ = time_call(run_steps, WARM_UP_STEP_COUNT, progress)
            step_seconds = time_call(run_steps, step_count, progress)[0] / step_count
            timings = f"{warm_up_seconds:.0f} s of warm-up, then {1000 * step_seconds:.1f} ms per step"
            print(f"{fraction:.0%} of the run: {timings}", flush=True)
            total_seconds += warm_up_seconds + step_seconds * fraction * FULL_BUDGET_SAMPLES / run.batch
        return total_seconds / 60


def main():
    parser = create_parser(__doc__, "shards", batch=2, steps=400, width=1.0, crop=256)
    parser.add_argument("--compile", action="store_true", help="use torch.compile instead of CUDA graphs")
    options = parser.parse_args()
    device = choose_device("auto", "")
    with tempfile.TemporaryDirectory() as weights_directory:
        run = RunParams(
            model="stma",
            track="oracle",
            steps=FULL_BUDGET_SAMPLES // options.batch,
            batch=options.batch,
            width=options.width,
            crop=options.crop,
            compile=True if options.compile else "graphs",
            backbone="published",
            backbone_weights=write_random_backbones(weights_directory),
        )
        minutes = estimate_minutes(run, options.shards, device, options.steps, is_eager=False)
        eager_run = run.model_copy(update={"precision": "float32", "compile": False})
        eager_step_count = options.steps // EAGER_STEP_DIVISOR
        eager_minutes = estimate_minutes(eager_run, options.shards, device, eager_step_count, is_eager=True)
    print(
        f"{describe_device(device)}, batch {run.batch}: {minutes:.1f} min; "
        f"eager float32 {eager_minutes:.1f} min; {eager_minutes / minutes:.1f} times as fast"
    )


if __name__ == "__main__":
    main()
