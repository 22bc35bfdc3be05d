"""The only module of this directory that imports mogao's internal names. After a rename, edit this file alone.

Each function forwards to mogao and returns plain values. Expected values and comparisons do not belong here.
"""

from pathlib import Path

import torch
from pydantic import TypeAdapter

from mogao.curation import decisions, votes
from mogao.curation import releases as frozen
from mogao.dataset.shards.tile_dataset import TileDataset
from mogao.errors import MogaoError
from mogao.evaluation.perceptual import Inception
from mogao.evaluation.samples import SampleSet
from mogao.evaluation.studies import Study
from mogao.images.codec import decode_mask
from mogao.images.reader import read_image
from mogao.lines.conditioning import ConditioningBuilder
from mogao.lines.extraction import LineExtractor
from mogao.networks.recipe import TensorBatch
from mogao.params.lines import LineParams
from mogao.params.runs import RunParams
from mogao.params.sources import Source
from mogao.registry import MODELS
from mogao.report.results import RunResults
from mogao.runs.restorer import Restorer
from mogao.runs.run_directory import read_seen_image_ids, read_settings
from mogao.sources.journal import Journal
from mogao.sources.manifest import RawFile
from mogao.sources.network import get_journal
from mogao.sources.store import RawStore
from mogao.storage.records import read_records
from mogao.storage.tables import read_rows
from mogao.training.checkpoints import CheckpointFile

USER_ERROR = MogaoError


def build_networks(model, width):
    """Return the generator and the discriminator, which is None for a model without an adversarial loss."""
    recipe = MODELS.load(model)(RunParams(model=model, width=width))
    return recipe.generator, recipe.discriminator


def build_conditioning(model, track, image, mask, stored_lines):
    """Return the third generator input, as training and evaluation build it."""
    builder = ConditioningBuilder.from_run(RunParams(model=model, track=track), LineParams())
    conditioning = builder(image[None], mask[None], stored_lines[None])
    batch = TensorBatch.from_arrays(image[None], mask[None], conditioning, {}, torch.device("cpu"))
    return batch.lines[0].permute(1, 2, 0).numpy()


def extract_lines(image, extractor, weights=None):
    return LineExtractor(LineParams(extractor=extractor, weights=weights, device="cpu"))(image[None])[0]


def load_run_weights(run_directory):
    Restorer.from_name(run_directory, "cpu").load_model()


def load_inception(weights):
    Inception(weights, torch.device("cpu"))


def read_run_settings(run_directory):
    return read_settings(run_directory).model_dump(mode="json")


def read_training_image_ids(run_directory):
    return read_seen_image_ids(run_directory)


def read_checkpoint(path):
    return CheckpointFile(path).read_state()


def read_first_tile(shards_directory, split):
    """Return the image id, the pixels and the lines."""
    dataset = TileDataset(shards_directory, split)
    return dataset.records[0]["picture_id"], *dataset[0]


def read_first_mask(mask_table):
    return decode_mask(next(read_rows(mask_table))["png"])


def list_test_sample_names(shards_directory, mask_table, samples_per_bin):
    samples = SampleSet(shards_directory, mask_table, samples_per_bin)
    return [samples.metadata[sample]["sample"] for sample in samples.ordered_samples]


def list_report_examples(evaluation_directory, mask_type):
    """Return the sample names of the report's comparison grid."""
    run = RunResults("smooth", RunParams(model="smooth"), Path(), evaluation_directory, [mask_type])
    return [row["sample"] for row in run.read_examples(mask_type)]


def list_study_examples(evaluation_directory, mask_type):
    """Return the sample names that a user study shows."""
    return list(Study("murals", "blind", {"smooth": evaluation_directory / mask_type}).images)


def get_journal_path(raw_directory, source):
    """`source` is an entry of a collection in params.yaml."""
    return get_journal(TypeAdapter(Source).validate_python(source), RawStore(raw_directory)).path


def read_journal(path):
    return [entry.model_dump() for entry in Journal(path).read_entries().values()]


def read_crawl_outcome(journal_path):
    return Journal(journal_path).read_last_result().model_dump()


def is_crawl_retryable(journal_path):
    return Journal(journal_path).read_last_result().is_retryable


def read_manifest(path):
    return [entry.model_dump() for entry in read_records(path, RawFile)]


def read_raw_image(raw_directory, name):
    return read_image(RawStore(raw_directory).get_path(name))


def read_release(curation_directory):
    return [entry.model_dump() for entry in frozen.read_release(curation_directory)]


def read_decisions(curation_directory):
    """Return the verdicts by id, and the relations by pair of ids."""
    stored = decisions.read_decisions(curation_directory)
    return stored.verdicts, stored.relations


def read_votes(curation_directory):
    return {code: [vote.model_dump() for vote in rows] for code, rows in votes.read_votes(curation_directory).items()}
