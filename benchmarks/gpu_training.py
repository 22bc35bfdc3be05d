"""Train one run with mogao's training loop, then compare it on test tiles with Telea and the mean-colour fill."""

import json
from pathlib import Path

import numpy as np
from common import create_parser, paint_holes_white, time_call, write_contact_sheet

from mogao.dataset.shards.tile_dataset import TileDataset
from mogao.evaluation.pixel_metrics import compute_psnr
from mogao.evaluation.statistics import estimate_mean
from mogao.lines.conditioning import ConditioningBuilder
from mogao.masks.bins import BINS
from mogao.masks.sampling import open_mask_type
from mogao.params.lines import LineParams
from mogao.params.masks import MaskParams
from mogao.params.runs import RunParams
from mogao.runs.restorer import Restorer
from mogao.training.job import TrainingJob
from mogao.training.runs import train_run

BATCH_SIZE = 12  # tiles restored at once
SHEET_COLUMN_COUNT = 6
SHEET_CELL_SIZE = 256  # px


def load_test_samples(shards, sample_count):
    """Return images, masks, stored lines and group ids. Tiles span the split, and masks cycle through the bins."""
    tiles = TileDataset(shards, "test")
    mask_type = open_mask_type("irregular", MaskParams())
    row_indices = [index * len(tiles) // sample_count for index in range(sample_count)]
    images, lines = map(np.stack, zip(*(tiles[index] for index in row_indices), strict=True))
    masks = [mask_type.get_test_mask(BINS[index % len(BINS)], index // len(BINS)) for index in range(sample_count)]
    group_ids = [tiles.records[index]["group_id"] for index in row_indices]
    return images, np.stack(masks), lines, np.array(group_ids)


def fill_with_mean_colour(images, masks):
    colours = [image[~mask].mean(0).round() for image, mask in zip(images, masks, strict=True)]
    return np.where(masks[..., None], np.array(colours, np.uint8)[:, None, None], images)


def restore_images(restorer, conditioning_builder, images, masks, stored_lines):
    outputs = []
    for start in range(0, len(images), BATCH_SIZE):
        rows = slice(start, start + BATCH_SIZE)
        conditioning = conditioning_builder(images[rows], masks[rows], stored_lines[rows])
        outputs.append(restorer(images[rows], masks[rows], conditioning))
    return np.concatenate(outputs)


def compute_psnrs(restored_images, images):
    return np.array([compute_psnr(restored, image) for restored, image in zip(restored_images, images, strict=True)])


def score_run(run, run_directory, shards, sample_count, sheet_path):
    """Return the mean PSNRs in dB, and the model's paired gain over each baseline with its 95 % margin."""
    images, masks, stored_lines, group_ids = load_test_samples(shards, sample_count)
    conditioning_builder = ConditioningBuilder.from_run(run, LineParams())
    outputs = {
        "mean_colour": fill_with_mean_colour(images, masks),
        "telea": Restorer.from_name("telea")(images, masks),
        "model": restore_images(Restorer.from_name(run_directory), conditioning_builder, images, masks, stored_lines),
    }
    psnrs = {name: compute_psnrs(restored, images) for name, restored in outputs.items()}
    scores = {name: values.mean() for name, values in psnrs.items()}
    for baseline in ("mean_colour", "telea"):
        gain = estimate_mean((psnrs["model"] - psnrs[baseline])[None], group_ids)
        scores[f"gain_over_{baseline}"] = {"mean": gain.mean, "margin": gain.margin}

    # One sample from each bin, spread over the split.
    stride = sample_count // SHEET_COLUMN_COUNT // len(BINS) * len(BINS) + 1
    columns = range(0, SHEET_COLUMN_COUNT * stride, stride)
    rows = images, paint_holes_white(images, masks), outputs["telea"], outputs["model"]
    cells = [row[column] for row in rows for column in columns]
    write_contact_sheet(cells, SHEET_COLUMN_COUNT, SHEET_CELL_SIZE, sheet_path)
    return scores


def main():
    parser = create_parser(__doc__, "shards", out=Path("benchmark-output"))
    parser.add_argument("run", type=json.loads, help='the run\'s params, such as {"model": "lisk", "minutes": 1}')
    parser.add_argument("--sample-count", type=int, default=288, help="pairs of a test tile and a mask")
    options = parser.parse_args()
    run = RunParams(**options.run)
    name = f"{options.shards.name}-{run.model}-{run.track}"
    run_directory = options.out / name
    checkpoint_directory = options.out / "checkpoints" / name
    job = TrainingJob(run, LineParams(), {}, options.shards, run_directory, checkpoint_directory, options.out / "cache")
    wall_seconds, _ = time_call(train_run, job)

    training = Restorer.from_name(run_directory).settings.training
    result = {"name": name, "wall_seconds": wall_seconds, "samples": training.steps * training.batch}
    result |= training.model_dump(include={"device", "batch", "width", "backbone", "kept_step", "validation_psnr"})
    result |= score_run(run, run_directory, options.shards, options.sample_count, options.out / f"{name}.png")
    result_json = json.dumps(result)
    print(result_json, flush=True)
    (options.out / f"{name}.json").write_text(result_json)


if __name__ == "__main__":
    main()
