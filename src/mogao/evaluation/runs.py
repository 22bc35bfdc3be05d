"""Evaluation of one run on one collection. Results are cached by mask type, so a new type recomputes no other."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from mogao.dataset.records import SplitAssignment
from mogao.dataset.shards.tile_dataset import TileDataset
from mogao.errors import MogaoError
from mogao.evaluation.external_predictions import ExternalPredictions
from mogao.evaluation.methods import Method, RestorerMethod, evaluate_method
from mogao.evaluation.metrics import METRICS, PIXEL_METRICS
from mogao.evaluation.real_damage import restore_real_damage
from mogao.evaluation.results import REAL_DAMAGE_FILE, read_evaluation_summary
from mogao.evaluation.samples import SampleSet
from mogao.evaluation.scorer import Scorer
from mogao.execution.parallel import compute_with_cache
from mogao.lines.conditioning import ConditioningBuilder
from mogao.params.lines import LineParams
from mogao.params.results import DamagedParams, EvaluateParams
from mogao.params.runs import RunParams
from mogao.runs.restorer import Restorer
from mogao.runs.run_directory import read_seen_image_ids, read_settings
from mogao.storage.code_hashing import compute_code_version
from mogao.storage.directories import get_relative_name, list_files, require_path
from mogao.storage.files import write_directory_atomically, write_file, write_json
from mogao.storage.hashing import hash_path, hash_value
from mogao.storage.records import read_records

HEADLINE_METRICS = ("psnr", "ssim", "lpips")  # for `dvc metrics show`
HEADLINE_DIGITS = 4
SHORT_ID_LENGTH = 12  # hexadecimal digits of an image id in a message


class _Output(NamedTuple):
    """A file or subdirectory of the results that is cached as a unit."""

    name: str
    input_paths: list[Path]  # in addition to those that all outputs share
    write: Callable[[Path], None]


@dataclass
class RunEvaluation:
    """The inputs for evaluating one run on the test split of one collection."""

    run: RunParams
    run_directory: Path
    line_params: LineParams
    shards_directory: Path
    params: EvaluateParams
    cache_directory: Path | None = None
    method_digest: str = ""  # of the code and files that determine the run's predictions, for the cache keys

    def write_results(
        self, mask_tables: dict[str, Path], damaged: DamagedParams | None, output_directory: Path
    ) -> None:
        """Replace `output_directory` with the results, and write the headline means to `<output_directory>.json`.

        Args:
            mask_tables: The test masks by mask type. Each type gets a subdirectory.
            damaged: Images with real damage, which are restored if the run is blind and not external.
            output_directory: The directory for this run and collection.
        """
        outputs = [
            _Output(mask_type, [mask_table], partial(self._evaluate_mask_type, mask_table))
            for mask_type, mask_table in mask_tables.items()
        ]
        if damaged and self.run.track == "blind" and not self.run.outputs:
            input_paths = [damaged.pictures, damaged.masks]
            outputs.append(_Output(REAL_DAMAGE_FILE, input_paths, partial(self._restore_real_damage, damaged)))

        cache_keys = [self._compute_cache_key(output) for output in outputs]
        with write_directory_atomically(output_directory) as directory:
            for contents in compute_with_cache(_compute_outputs, outputs, cache_keys, self.cache_directory):
                for relative_path, content in contents.items():
                    write_file(directory / relative_path, content)

        means = {mask_type: _read_headline_means(output_directory / mask_type) for mask_type in mask_tables}
        headline_path = output_directory.with_name(f"{output_directory.name}.json")
        write_json(headline_path, {self.run.track: means} if means else {})

    def check_test_leakage(self, assignment_files: list[Path]) -> None:
        """Raise `MogaoError` if the run's weights were trained on a test image.

        `assignment_files` add the images that have no test tiles themselves, but share a group with one that has.
        """
        test_tiles = TileDataset(self.shards_directory, "test").records
        test_group_ids = {tile["group_id"] for tile in test_tiles}
        test_image_ids = {tile["picture_id"] for tile in test_tiles}
        for file in assignment_files:
            for assignment in read_records(file, SplitAssignment):
                if assignment.group_id in test_group_ids:
                    test_image_ids.add(assignment.picture_id)

        if leaked_ids := read_seen_image_ids(self.run_directory) & test_image_ids:
            raise MogaoError(
                f"{self.run_directory} was trained on {len(leaked_ids)} of the test images, "
                f"such as {min(leaked_ids)[:SHORT_ID_LENGTH]}. "
                "Train it again on this dataset, or start it from other weights."
            )

    @cached_property
    def _restorer(self) -> Restorer:
        return Restorer(read_settings(self.run_directory), self.run_directory, self.params.device, "evaluate.device")

    @cached_property
    def _scorer(self) -> Scorer:
        metric_names = list(METRICS) if self.params.perceptual else PIXEL_METRICS
        return Scorer(metric_names, self.params, self.cache_directory)

    @cached_property
    def _shared_cache_key(self) -> list[object]:
        """Everything that all outputs depend on."""
        if self.run.outputs:
            require_path(self.run.outputs, f"runs.{self.run_directory.name}.outputs")
        file_hashes = self._hash_paths(
            self.run_directory,
            self.shards_directory,
            self.run.outputs,
            self.params.vgg_weights,
            self.params.inception_weights,
        )
        settings = self.params.model_dump_json(exclude={"damaged"})
        return [compute_code_version(__file__), self.method_digest, file_hashes, self.run.track, settings]

    def _compute_cache_key(self, output: _Output) -> str:
        return hash_value([self._shared_cache_key, output.name, self._hash_paths(*output.input_paths)])

    def _hash_paths(self, *paths: Path | None) -> list[str | None]:
        return [hash_path(path, "evaluate", self.cache_directory) for path in paths]

    def _evaluate_mask_type(self, mask_table: Path, output_directory: Path) -> None:
        samples = SampleSet(self.shards_directory, mask_table, self.params.samples_per_bin)
        evaluate_method(self._create_method(samples), samples, self._scorer, self.params.examples, output_directory)

    def _restore_real_damage(self, damaged: DamagedParams, output_file: Path) -> None:
        restore_real_damage(self._restorer, damaged, output_file)

    def _create_method(self, samples: SampleSet) -> Method:
        if self.run.outputs:
            return ExternalPredictions(self.run.outputs, samples)
        return RestorerMethod(self._restorer, ConditioningBuilder.from_run(self.run, self.line_params))


def _compute_outputs(outputs: Sequence[_Output]) -> Iterator[dict[str, bytes]]:
    """Yield the content of each output's files by relative path, which is the form that the cache stores."""
    for output in outputs:
        with tempfile.TemporaryDirectory() as temporary_directory:
            root = Path(temporary_directory)
            output.write(root / output.name)
            contents = {get_relative_name(file, root): file.read_bytes() for file in list_files(root)}
        yield contents


def _read_headline_means(directory: Path) -> dict[str, float]:
    scores = read_evaluation_summary(directory).overall
    means = {name: scores.get(name) for name in HEADLINE_METRICS}
    return {name: round(mean, HEADLINE_DIGITS) for name, mean in means.items() if mean is not None}
