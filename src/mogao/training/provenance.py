"""Recording the data, params and hardware that produced a run's weights."""

import math
from pathlib import Path

from mogao import __version__
from mogao.dataset.shards.tile_dataset import TileDataset
from mogao.execution.devices import describe_device
from mogao.networks.recipe import BaseRecipe
from mogao.runs.run_directory import (
    IMAGE_IDS_FILE,
    WEIGHTS_FILE,
    InitialWeights,
    RunSettings,
    TrainingRecord,
    read_seen_image_ids,
    write_settings,
)
from mogao.storage.files import write_file
from mogao.storage.hashing import hash_file
from mogao.training.distributed import DistributedContext
from mogao.training.history import History
from mogao.training.job import TrainingJob

RECORDED_PARAMS = {"width", "minutes", "batch", "learning_rate", "losses", "masks", "seed", "keep"}


def write_provenance(
    run_directory: Path,
    job: TrainingJob,
    recipe: BaseRecipe,
    history: History,
    tiles: TileDataset,
    context: DistributedContext,
) -> None:
    """Write the ids of the training images, and then `settings.json`."""
    run = job.run
    image_ids = {record["picture_id"] for record in tiles.records}
    initial_weights = None
    if run.start_from:
        image_ids |= read_seen_image_ids(run.start_from)
        initial_weights = InitialWeights(name=run.start_from.name, sha256=hash_file(run.start_from / WEIGHTS_FILE))
    write_file(run_directory / IMAGE_IDS_FILE, "".join(f"{image_id}\n" for image_id in sorted(image_ids)))

    backbone_name = None if recipe.backbone is None else run.backbone_name
    backbone_path = run.backbone_weights.get(backbone_name) if backbone_name else None
    uses_extractor = run.card.lines == "drawing"
    training = TrainingRecord(
        **run.model_dump(include=RECORDED_PARAMS),
        parameters=sum(parameter.numel() for parameter in recipe.generator.parameters()),
        extractor=job.extractor_name if uses_extractor else None,
        extractor_weights=job.line_params.weights if uses_extractor else None,
        steps=history.step,
        kept_step=history.kept_step,
        validation_psnr=history.kept_psnr if math.isfinite(history.kept_psnr) else None,
        seconds=round(history.seconds, 1),
        crop=run.crop_size,
        backbone=backbone_name,
        backbone_weights=backbone_path.name if backbone_path else None,
        tiles=len(tiles),
        device=describe_device(context.device),
        processes=context.world_size,
        start=initial_weights,
        mogao_version=__version__,
    )
    write_settings(run_directory, RunSettings(model=run.model, track=run.track, training=training))
