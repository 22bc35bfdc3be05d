"""The training loader compared with Hugging Face `datasets`, with the same shards, augmentation and masks."""

import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import datasets
import numpy as np
from common import create_parser, format_duration, report_speedup, time_call

from mogao.arrays import TILE_SIZE
from mogao.dataset.shards.listing import list_shard_files
from mogao.dataset.shards.loader import TrainingBatches
from mogao.dataset.shards.tile_dataset import TileDataset
from mogao.lines.conditioning import ConditioningBuilder
from mogao.masks.sampling import MaskMixture
from mogao.params.lines import LineParams
from mogao.params.runs import RunParams

BATCH_SIZE = 8
MASK_TYPES = ("irregular", "square")
COLUMNS_BY_MODEL = {"stma": ["image", "lines"], "lama": ["image"]}


def load_reference_batch(dataset, augment, mask_mixture, step):
    """Build a batch from a Hugging Face dataset."""
    rows = dataset[step * BATCH_SIZE : (step + 1) * BATCH_SIZE]
    rng = np.random.default_rng(step)
    samples = [{"image": np.asarray(image)} for image in rows["image"]]
    for sample, lines in zip(samples, rows.get("lines", []), strict=False):
        sample["mask"] = 1 - np.asarray(lines) / np.float32(255)  # albumentations crops and flips a "mask" too
    samples = [augment(**sample) | {"hole": mask_mixture.sample_mask(rng)} for sample in samples]
    return [np.stack([sample[name] for sample in samples]) for name in samples[0]]


def time_epoch(load_batch, step_count):
    """Return the seconds per sample."""

    def run_epoch():
        for step in range(step_count):
            load_batch(step)

    return time_call(run_epoch)[0] / (step_count * BATCH_SIZE)


def compare_loaders(shards, reference_dataset, model, mask_type, cache_directory):
    columns = COLUMNS_BY_MODEL[model]
    tiles = TileDataset(shards, "train", cache_directory)
    mask_mixture = MaskMixture({mask_type: 1}, {})
    run = RunParams(model=model, track="oracle" if "lines" in columns else "blind")
    conditioning_builder = ConditioningBuilder.from_run(run, LineParams())
    batches = TrainingBatches(
        tiles, mask_mixture, conditioning_builder, batch_size=BATCH_SIZE, crop_size=TILE_SIZE, seed=0
    )
    dataset = reference_dataset.select_columns(columns)

    step_count = len(tiles) // BATCH_SIZE
    cold_seconds = time_epoch(batches.__getitem__, step_count)  # decodes the tiles into the cache
    warm_seconds = time_epoch(batches.__getitem__, step_count)
    reference_seconds = time_epoch(partial(load_reference_batch, dataset, batches.augment, mask_mixture), step_count)
    workload = (
        f"A sample with {' and '.join(columns)}, {mask_type} masks (first epoch: {format_duration(cold_seconds)})"
    )
    report_speedup(workload, warm_seconds, "`datasets`", reference_seconds)


def main():
    shards = create_parser(__doc__, "shards").parse_args().shards
    shard_paths = [str(path) for path in list_shard_files(shards, "train")]
    with tempfile.TemporaryDirectory() as cache_name:
        dataset = datasets.load_dataset("parquet", data_files=shard_paths, split="train", cache_dir=cache_name)
        dataset = dataset.shuffle(0)
        for mask_type, model in product(MASK_TYPES, COLUMNS_BY_MODEL):
            compare_loaders(shards, dataset, model, mask_type, Path(cache_name, f"{model}-{mask_type}"))


if __name__ == "__main__":
    main()
