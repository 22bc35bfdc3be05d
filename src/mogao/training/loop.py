"""The training loop of every model."""

import itertools
import math
import time
from collections.abc import Iterable
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from mogao.arrays import Pixels
from mogao.dataset.shards.loader import Batch, TrainingBatches
from mogao.dataset.shards.tile_dataset import TileDataset
from mogao.errors import MogaoError
from mogao.execution.console import log_message, show_progress
from mogao.execution.workers import get_worker_count
from mogao.lines.conditioning import ConditioningBuilder
from mogao.masks.sampling import MaskMixture
from mogao.networks.recipe import BaseRecipe, TensorBatch
from mogao.registry import MODELS
from mogao.runs.inference import load_weights
from mogao.runs.run_directory import CURVES_FILE, LIVE_DIRECTORY, WEIGHTS_FILE
from mogao.storage.files import write_directory_atomically, write_file
from mogao.training.checkpoints import CheckpointFile
from mogao.training.distributed import DistributedContext
from mogao.training.ema import ModelEma
from mogao.training.history import CurvePoint, DivergenceError, History
from mogao.training.job import TILE_CACHE_SUFFIX, TrainingJob
from mogao.training.live_logger import LiveLogger
from mogao.training.provenance import write_provenance
from mogao.training.step import TrainStep
from mogao.training.targets import TargetBuilder
from mogao.training.validation import ValidationSet

CURVE_POINT_COUNT = 100  # in a whole run
MAX_LOSS_CHECK_INTERVAL = 20  # steps; reading the losses synchronizes a GPU
MAX_LOADER_WORKERS = 16  # for each training process
PROGRESS_EPSILON = 1e-9  # absorbs rounding errors in the schedule
PSNR_DECIMALS = 4


def train_network(job: TrainingJob, context: DistributedContext) -> None:
    """Train in one process, resuming from the job's checkpoint if there is one. Rank 0 writes the run directory."""
    trainer = Trainer(job, context)
    try:
        trainer.run_loop()
    except DivergenceError as error:
        sentences = [str(error)]
        if export_directory := trainer.export_last_checkpoint():
            sentences.append(
                f"The last finite weights, of step {trainer.history.step}, are in {export_directory}; "
                "set start_from to a copy of it to continue from them."
            )
        sentences.append("Lower the run's learning_rate.")
        raise MogaoError(" ".join(sentences)) from None
    if context.is_main_process:
        history = trainer.history
        log_message(
            f"Took {history.seconds / 60:.1f} min. Kept step {history.kept_step}: "
            f"{history.kept_psnr:.2f} dB on validation"
        )
        trainer.write_run(job.output_directory)


class Trainer:
    """The state of a training in one process. It starts from the job's checkpoint, if there is one."""

    def __init__(self, job: TrainingJob, context: DistributedContext) -> None:
        self.job = job
        self.context = context
        run = job.run

        torch.manual_seed(run.seed)
        recipe: BaseRecipe = MODELS.load(run.model)(run)
        if run.start_from:
            load_weights(recipe.generator, run.start_from)
        self.train_step = TrainStep(recipe, run, context)
        self.ema = ModelEma(recipe.generator)
        self.history = History()
        self._kept_weights: dict[str, Tensor] = {}  # the weight average at `history.kept_step`

        self._checkpoint = None
        tile_cache = None
        if job.checkpoint_directory:
            base_path = job.checkpoint_directory / f"{job.checkpoint_name}-{context.world_size}"
            self._checkpoint = CheckpointFile(base_path.with_suffix(".pt"))
            tile_cache = base_path.with_suffix(TILE_CACHE_SUFFIX)

        conditioning_builder = ConditioningBuilder.from_run(run, job.line_params)
        mask_mixture = MaskMixture(run.masks, job.mask_entries)
        self._tiles = TileDataset(job.shards_directory, "train", tile_cache)
        rank_batch_size = run.batch // context.world_size
        self.batches = TrainingBatches(
            self._tiles,
            mask_mixture,
            conditioning_builder,
            TargetBuilder(run.model, job.cache_directory),
            batch_size=run.batch,
            crop_size=run.crop_size,
            seed=run.seed,
            batch_indices=range(context.rank * rank_batch_size, (context.rank + 1) * rank_batch_size),
            sketch_probability=run.card.sketches,
        )

        self._load_checkpoint()
        if context.broadcast_scalar(self.history.step) != self.history.step:
            raise MogaoError(
                f"The processes read different checkpoints in {job.checkpoint_directory}. "
                "That directory must be on a shared file system."
            )
        if context.is_main_process:
            validation_tiles = TileDataset(job.shards_directory, "validation")
            self._validation = ValidationSet(validation_tiles, mask_mixture, conditioning_builder, run.validation_tiles)
            self._live_logger = self._create_live_logger() if job.use_dvclive else None

    def run_loop(self) -> None:
        """Train until the budget is spent. Raise `DivergenceError` if a loss or a weight is not finite."""
        run, history = self.job.run, self.history
        batches = self.create_loader()
        if self.context.is_main_process:
            self._log_start()
            batches = show_progress(batches, "Training", None if run.minutes else run.steps - history.step)
        start_time = time.monotonic() - history.seconds
        for batch in batches:
            previous_progress = history.progress
            history.progress = self._compute_progress(time.monotonic() - start_time)
            tensors = TensorBatch.from_arrays(*batch, self.context.device)
            history.record_step(self.train_step(tensors, history.step, history.progress))
            self.ema.update_average(history.step)
            history.seconds = time.monotonic() - start_time
            if self.context.is_main_process:
                self._run_step_callbacks(previous_progress)
            else:
                history.discard_pending_losses()
            if history.progress == 1:
                break

    def create_loader(self) -> Iterable[Batch]:
        """Return this process's batches, from the current step on."""
        steps = itertools.count(self.history.step)
        # On a CPU, the model uses every core. An extractor that is a network needs this process's GPU.
        if self.context.device.type == "cpu" or self.batches.conditioning_builder.uses_network:
            return (self.batches[step] for step in steps)
        spare_core_count = get_worker_count() // self.context.world_size - 1
        return DataLoader(
            self.batches,  # type: ignore[arg-type]
            batch_size=None,
            sampler=steps,
            num_workers=max(1, min(MAX_LOADER_WORKERS, spare_core_count)),
            multiprocessing_context="spawn",
            pin_memory=self.context.device.type == "cuda",
        )

    def write_run(self, run_directory: Path) -> None:
        """Write the kept weights, the curves and the provenance."""
        weights = {name: tensor.contiguous() for name, tensor in self._kept_weights.items()}
        write_file(run_directory / WEIGHTS_FILE, safetensors.torch.save(weights))
        write_file(run_directory / CURVES_FILE, self.history.to_csv())
        write_provenance(run_directory, self.job, self.train_step.recipe, self.history, self._tiles, self.context)

    def export_last_checkpoint(self) -> Path | None:
        """Return to the last checkpoint, and write it as a run directory beside it. Return None if there is none."""
        if not (self._checkpoint and self._load_checkpoint()):
            return None
        self._kept_weights = self.ema.build_averaged_model().state_dict()
        self.history.kept_step = self.history.step
        self.history.kept_psnr = -math.inf  # not measured
        export_directory = self._checkpoint.path.with_name("last-good")
        with write_directory_atomically(export_directory) as directory:
            self.write_run(directory)
        return export_directory

    def _create_live_logger(self) -> LiveLogger:
        logger = LiveLogger(self.job.output_directory / LIVE_DIRECTORY)
        for point in self.history.curves:  # those from before the checkpoint
            logger.log_point(point)
        return logger

    def _log_start(self) -> None:
        run, context = self.job.run, self.context
        hardware = f"{context.device} in {context.world_size} processes" if context.world_size > 1 else context.device
        budget = f"{run.minutes:g} minutes" if run.minutes else f"{run.steps} steps"
        data = f"batches of {run.batch} crops of {run.crop_size} px from {len(self._tiles)} tiles"
        log_message(f"{run.model}, {run.track}, on {hardware}: {budget}, {data}")
        if run.crop_size != run.crop:
            log_message(f"{run.model} does not support train.crop={run.crop}; using {run.crop_size}")
        if self.history.step:
            log_message(f"Resuming from step {self.history.step}")

    def _compute_progress(self, elapsed_seconds: float) -> float:
        """Return the fraction of the budget that the next step reaches, from 0 to 1."""
        run = self.job.run
        if run.minutes:
            # Every rank uses rank 0's clock, so that all change phase and stop at the same step.
            return min(1, self.context.broadcast_scalar(elapsed_seconds / 60 / run.minutes))
        return min(1, (self.history.step + 1) / run.steps)

    def _run_step_callbacks(self, previous_progress: float) -> None:
        """Log, validate and write a checkpoint, as far as each is due. Only rank 0 calls this."""
        history = self.history
        is_last_step = history.progress == 1
        should_validate = is_last_step or _is_due(self.job.run.validations, previous_progress, history.progress)
        if should_validate or _is_due(CURVE_POINT_COUNT, previous_progress, history.progress):
            point = history.add_curve_point()
            sample_grid = self._validate_ema(point) if should_validate else None
            if self._live_logger:
                self._live_logger.log_point(point, sample_grid)
        elif history.step % MAX_LOSS_CHECK_INTERVAL == 0:
            history.flush_losses()
        if self._checkpoint and self._checkpoint.is_due and not is_last_step:
            self._save_checkpoint(self._checkpoint)

    def _validate_ema(self, point: CurvePoint) -> Pixels:
        """Add the averaged weights' PSNR to `point`, keep them if they qualify, and return the sample grid."""
        self._check_weights()
        generator = self.ema.build_averaged_model()
        result = self._validation.evaluate_generator(generator)
        psnr = round(result.psnr, PSNR_DECIMALS)
        point["validation_psnr"] = psnr
        should_keep = psnr > self.history.kept_psnr or self.job.run.keep == "last"
        if should_keep and self.train_step.is_in_last_phase:
            self.history.kept_psnr = psnr
            self.history.kept_step = self.history.step
            self._kept_weights = {name: tensor.cpu() for name, tensor in generator.state_dict().items()}
        return result.sample_grid

    def _check_weights(self) -> None:
        """Catch a non-finite gradient of a finite loss. The next loss would reveal it, but only after it was saved."""
        if not self.train_step.has_finite_weights():
            raise DivergenceError(f"The gradients stopped being finite at step {self.history.step}.")

    def _save_checkpoint(self, checkpoint: CheckpointFile) -> None:
        self.history.flush_losses()
        self._check_weights()
        checkpoint.write_state(
            {
                "stepper": self.train_step.state_dict(),
                "averaged": self.ema.tensors,
                "kept": self._kept_weights,
                "history": self.history.model_dump(),
            }
        )

    def _load_checkpoint(self) -> bool:
        """Restore the state that `_save_checkpoint` wrote. Return False if there is none."""
        state = self._checkpoint.read_state() if self._checkpoint else None
        if state is None:
            return False
        self.train_step.load_state_dict(state["stepper"])
        self.ema.load_tensors(state["averaged"])
        self._kept_weights = state["kept"]
        self.history = History.model_validate(state["history"])
        return True


def _is_due(event_count: int, previous_progress: float, progress: float) -> bool:
    """Return whether a step passed one of `event_count` evenly spaced events, of which the last ends the run."""
    previous_event = math.floor(previous_progress * event_count + PROGRESS_EPSILON)
    return math.floor(progress * event_count + PROGRESS_EPSILON) > previous_event
