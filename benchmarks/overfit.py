"""The time that each narrow model needs to fill the holes of eight tiles 1 dB better than their mean colour does."""

import json
import time
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from common import create_parser, paint_holes_white, select_indices, write_contact_sheet

from mogao.arrays import TILE_SIZE
from mogao.dataset.shards.loader import TrainingBatches
from mogao.dataset.shards.tile_dataset import TileDataset
from mogao.execution.devices import choose_device
from mogao.execution.seeds import create_rng
from mogao.lines.conditioning import ConditioningBuilder
from mogao.masks.sampling import MaskMixture
from mogao.networks.recipe import TensorBatch
from mogao.params.lines import LineParams
from mogao.params.runs import RunParams
from mogao.registry import MODELS
from mogao.runs.inference import run_generator
from mogao.training.distributed import DistributedContext
from mogao.training.ema import ModelEma
from mogao.training.step import TrainStep
from mogao.training.targets import TargetBuilder

TILE_COUNT = 8
TARGET_GAIN_DB = 1.0
CROP_SIZE = 64  # px
EARLY_PHASE_SECONDS = 6  # for every phase but the last
LAST_PHASE_OFFSET = 0.01  # added to the start of the last phase, to give a progress within it
MIN_EVALUATION_INTERVAL_SECONDS = 5
EVALUATION_INTERVAL_FRACTION = 0.2  # of the elapsed time
SHEET_CELL_SIZE = 128  # px


class TileSubset:
    """A stand-in for `TileDataset` with `TILE_COUNT` of its tiles."""

    def __init__(self, tiles):
        self.images = np.stack([tiles.read_image(index) for index in select_indices(len(tiles), TILE_COUNT)])

    def __len__(self):
        return len(self.images)

    def read_image(self, index):
        return self.images[index]


class OverfitResult(NamedTuple):
    seconds: float
    step_count: int
    psnr: float  # dB, in the holes
    predictions: np.ndarray


def compute_hole_psnr(predictions, images, masks):
    """Return the mean over the images of the PSNR in the holes, in dB."""
    mean_squared_errors = [
        np.mean((prediction[mask] - image[mask].astype(float)) ** 2)
        for prediction, image, mask in zip(predictions, images, masks, strict=True)
    ]
    return np.mean(10 * np.log10(255**2 / np.array(mean_squared_errors)))


def train_until(run, tiles, masks, target_psnr, timeout_seconds, cache_directory):
    """Train until the averaged weights reach `target_psnr`, or until the next evaluation would exceed the timeout."""
    torch.manual_seed(0)
    device = choose_device("auto", "")
    recipe = MODELS.load(run.model)(run)
    train_step = TrainStep(recipe, run, DistributedContext(device))
    ema = ModelEma(recipe.generator)
    conditioning_builder = ConditioningBuilder.from_run(run, LineParams())
    conditioning = conditioning_builder(tiles.images, masks)
    batches = TrainingBatches(
        tiles,
        MaskMixture(run.masks, {}),
        conditioning_builder,
        TargetBuilder(run.model, cache_directory),
        batch_size=run.batch,
        crop_size=run.crop_size,
        seed=0,
    )
    last_phase_progress = max(recipe.PHASES, default=0) + LAST_PHASE_OFFSET
    start_time = last_evaluation_time = time.monotonic()
    for step in count():
        elapsed_seconds = time.monotonic() - start_time
        phase_index = int(elapsed_seconds / EARLY_PHASE_SECONDS)
        is_last_phase = phase_index >= len(recipe.PHASES)
        progress = last_phase_progress if is_last_phase else recipe.PHASES[phase_index]
        train_step(TensorBatch.from_arrays(*batches[step], device), step, progress)
        ema.update_average(step + 1)

        interval_seconds = max(MIN_EVALUATION_INTERVAL_SECONDS, EVALUATION_INTERVAL_FRACTION * elapsed_seconds)
        if not is_last_phase or time.monotonic() - last_evaluation_time <= interval_seconds:
            continue
        predictions = run_generator(ema.build_averaged_model(), tiles.images, masks, conditioning)
        last_evaluation_time = time.monotonic()
        seconds = last_evaluation_time - start_time
        psnr = compute_hole_psnr(predictions, tiles.images, masks)
        if psnr >= target_psnr or seconds * (1 + EVALUATION_INTERVAL_FRACTION) > timeout_seconds:
            break
    return OverfitResult(seconds, step + 1, psnr, predictions)


def main():
    parser = create_parser(__doc__, "shards", width=0.25, backbone="vgg16", seconds=300.0, out=Path("benchmark-output"))
    parser.add_argument("models", nargs="*", default=MODELS.list_names())
    parser.add_argument("--losses", type=json.loads, default={}, help='loss weights, such as {"adversarial": 0}')
    parser.add_argument("--rate", type=float, help="overrides the model's learning rate")
    options = parser.parse_args()
    tiles = TileSubset(TileDataset(options.shards, "train"))
    mask_mixture = MaskMixture({"irregular": 1}, {})
    masks = np.stack([mask_mixture.sample_mask(create_rng("learning", index)) for index in range(TILE_COUNT)])
    mean_colour_images = [
        np.broadcast_to(image[~mask].mean(0), image.shape) for image, mask in zip(tiles.images, masks, strict=True)
    ]
    baseline_psnr = compute_hole_psnr(mean_colour_images, tiles.images, masks)
    print(f"Mean colour: {baseline_psnr:.2f} dB in the holes\n| Model | Seconds | Steps | Gain, dB |")

    cells = list(paint_holes_white(tiles.images, masks))
    for model in options.models:
        run = RunParams(
            model=model,
            width=options.width,
            crop=TILE_SIZE if MODELS.load(model).HAS_COSTLY_TARGETS else CROP_SIZE,  # whole tiles' targets are cached
            backbone=options.backbone,
            losses=options.losses,
            learning_rate=options.rate,
        )
        result = train_until(run, tiles, masks, baseline_psnr + TARGET_GAIN_DB, options.seconds, options.out / "cache")
        gain = result.psnr - baseline_psnr
        print(f"| `{model}` | {result.seconds:.0f} | {result.step_count} | {gain:.2f} |", flush=True)
        cells.extend(result.predictions)
    write_contact_sheet(cells, TILE_COUNT, SHEET_CELL_SIZE, options.out / "overfit.png")


if __name__ == "__main__":
    main()
