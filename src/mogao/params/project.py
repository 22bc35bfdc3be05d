"""All of params.yaml, validated as a whole before any work starts."""

from collections import Counter
from collections.abc import Collection, Iterable
from functools import cached_property
from itertools import product
from typing import Annotated, Self

from pydantic import Field, model_validator

from mogao.params.base import Name, Section, format_choices
from mogao.params.images import CatalogParams, TileParams
from mogao.params.lines import LineParams
from mogao.params.masks import MaskParams
from mogao.params.results import EvaluateParams, ReportParams, StudyParams
from mogao.params.runs import RunEntry, RunParams, TrainParams, resolve_run
from mogao.params.schedules import ScheduleParams
from mogao.params.sources import Sources
from mogao.params.splits import DedupeParams, ShardParams, SplitParams
from mogao.registry import MASK_TYPES

NOT_EMPTY = Field(min_length=1)
PREFERRED_MAIN_MASK_TYPE = "irregular"


class Project(Section):
    """The top level of params.yaml."""

    collections: Annotated[dict[Name, Annotated[Sources, NOT_EMPTY]], NOT_EMPTY]
    catalog: CatalogParams
    dedupe: DedupeParams
    split: SplitParams
    tiles: TileParams
    lines: LineParams
    masks: Annotated[dict[Name, MaskParams], NOT_EMPTY]
    shards: ShardParams
    train: TrainParams
    runs: Annotated[dict[Name, RunEntry], NOT_EMPTY]
    evaluate: EvaluateParams
    studies: StudyParams = StudyParams()
    report: ReportParams
    schedules: ScheduleParams = ScheduleParams()

    @cached_property
    def resolved_runs(self) -> dict[str, RunParams]:
        """Each run's params, merged over the `train` section."""
        return {name: resolve_run(name, entry, self.train) for name, entry in self.runs.items()}

    @property
    def main_mask_type(self) -> str:
        """The mask type that the report's comparison uses. Every run is scored with it."""
        common_types = [name for name, entry in self.masks.items() if entry.runs is None]
        return PREFERRED_MAIN_MASK_TYPE if PREFERRED_MAIN_MASK_TYPE in common_types else common_types[0]

    def list_scored_masks(self, collection: str, run_name: str) -> list[str]:
        """Return the mask types that the run is scored with on `collection`."""
        if not self.resolved_runs[run_name].uses_collection(collection):
            return []
        return [name for name, entry in self.masks.items() if entry.runs is None or run_name in entry.runs]

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        _check_names("studies.runs", self.studies.runs, self.runs)
        _check_names("studies.masks", [self.studies.masks] if self.studies.masks else [], self.masks)
        _check_names("evaluate.damaged", self.evaluate.damaged, self.collections)
        for name, entry in self.masks.items():
            _check_names(f"masks.{name}.runs", entry.runs, self.runs)
        for name, run in self.resolved_runs.items():
            _check_names(f"runs.{name}.collections", run.collections, self.collections)
        if all(entry.runs is not None for entry in self.masks.values()):
            raise ValueError("masks: at least one type must be for all runs. Remove its `runs`.")
        return self

    @model_validator(mode="after")
    def _check_mask_types(self) -> Self:
        installed_types = MASK_TYPES.list_names()
        for name, entry in self.masks.items():
            if not (entry.function or entry.files or name in installed_types):
                raise ValueError(
                    f"masks.{name}: there is no such mask type. {format_choices(name, installed_types)} "
                    "Or set its function, folder or annotations."
                )
        known_types = sorted({*installed_types, *self.masks})
        for run_name, run in self.resolved_runs.items():
            for name in run.training_mask_types:
                if name not in known_types:
                    choices = format_choices(name, known_types)
                    raise ValueError(f"run {run_name} trains on unknown masks {name!r}. {choices}")
                if name in self.masks and self.masks[name].files and not self.masks[name].train_share:
                    raise ValueError(f"run {run_name} trains on {name!r}: set masks.{name}.train_share above 0")
        return self

    @model_validator(mode="after")
    def _check_stage_names(self) -> Self:
        stage_counts = Counter("-".join(names).lower() for names in product(self.collections, self.runs))
        name, count = stage_counts.most_common(1)[0]
        if count > 1:
            raise ValueError(f"two stages would be called train@{name}. Rename a collection or a run.")
        return self


def _check_names(key: str, names: Iterable[str] | None, known_names: Collection[str]) -> None:
    for name in names or []:
        if name not in known_names:
            raise ValueError(f"{key}: there is no {name!r}. {format_choices(name, known_names)}")
