"""The report's structure: which sections, tables and figures the workspace's results produce, and in what order."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from mogao.curation.votes import Vote
from mogao.evaluation.studies import Study
from mogao.params.project import Project
from mogao.params.runs import Track
from mogao.report.charts import build_bar_chart, build_cost_chart, build_loss_chart, build_validation_chart
from mogao.report.dataset_grids import build_dataset_grids, build_mask_bin_grid, build_mask_type_grid
from mogao.report.dataset_tables import build_funnel_table, build_split_table
from mogao.report.items import Placeholder, ReportItem, Section
from mogao.report.provenance import build_provenance_tables
from mogao.report.published_scores import build_published_table
from mogao.report.result_grids import (
    REAL_DAMAGE_TITLE,
    build_detail_grid,
    build_example_grid,
    build_real_damage_grids,
    build_worst_case_grid,
)
from mogao.report.results import CollectionResults, Method
from mogao.report.score_tables import (
    FURTHER_METRICS,
    MURAL_PAPER_METRICS,
    SQUARE_MASK_TYPE,
    build_bin_tables,
    build_border_table,
    build_cost_table,
    build_damage_table,
    build_metric_table,
    build_track_table,
    has_extra_square_scores,
)
from mogao.report.study_tables import build_study_tables

TRACK_NOTES = {
    "blind": "The methods receive no information from under the hole.",
    "oracle": (
        "The models receive the intact image’s lines, as in the mural paper, "
        "so these scores are not comparable with blind scores."
    ),
}


@dataclass
class ReportOutline:
    """All inputs of the report, and the rules that turn them into sections."""

    project: Project
    collections: list[CollectionResults]
    mask_tables: dict[str, Path]  # the Parquet file of test masks, by mask type
    studies: list[Study]
    votes: dict[str, list[Vote]]  # by participant code
    release: str | None  # the name of the active release

    def build_sections(self) -> list[Section]:
        """Build one section per collection, followed by those on masks, published scores and provenance."""
        mask_type = self.project.main_mask_type
        mask_grids: list[ReportItem] = [
            build_mask_bin_grid(mask_type, self.mask_tables[mask_type]),
            build_mask_type_grid(self.mask_tables),
        ]
        provenance_tables = build_provenance_tables(self.project, self.collections, self.release)
        return [
            *map(self._build_collection_section, self.collections),
            Section("Masks", "masks", items=mask_grids),
            Section("Published scores", "published", ["published, on other data"], items=[build_published_table()]),
            Section("Provenance", "provenance", items=list(provenance_tables)),
        ]

    def _build_collection_section(self, collection: CollectionResults) -> Section:
        mask_type = self.project.main_mask_type
        directory = f"collections/{collection.name}"
        tags = [collection.name]
        if collection.summary.synthetic_pictures:
            tags.append("synthetic")

        subsections = []
        for track in collection.methods_by_track:
            title = f"{track.capitalize()} track"
            items = list(self._iter_track_items(collection, track))
            subsections.append(Section(title, f"{directory}/{track}", [*tags, track], TRACK_NOTES[track], items))

        blind_methods = collection.methods_by_track.get("blind", [])
        oracle_methods = collection.methods_by_track.get("oracle", [])
        if track_table := build_track_table(blind_methods, oracle_methods, mask_type):
            subsections.append(Section("Both tracks", f"{directory}/both", tags, items=[track_table]))

        data_items: list[ReportItem] = [
            *build_dataset_grids(collection.shards_directory, self.mask_tables[mask_type]),
            build_funnel_table(collection.summary),
            build_split_table(collection.summary),
        ]
        subsections.append(Section("Data", f"{directory}/data", tags, items=data_items))
        return Section(collection.name, directory, tags, subsections=subsections)

    def _iter_track_items(self, collection: CollectionResults, track: Track) -> Iterator[ReportItem]:
        mask_type = self.project.main_mask_type
        all_methods = collection.methods_by_track[track]
        # Ablations have their own tables. They enter the main comparison only if the track has nothing else.
        main_methods = [method for method in all_methods if not method.params.card.ablation] or all_methods

        yield from _iter_comparison_items(main_methods, mask_type)
        yield from build_bin_tables(main_methods, mask_type)
        yield build_damage_table(all_methods, mask_type, list(self.project.masks))
        yield build_border_table(main_methods, mask_type)
        yield from _iter_ablation_items(all_methods, mask_type)
        yield build_worst_case_grid(_find_best_method(main_methods, mask_type), mask_type)
        if track == "blind":  # real damage has no intact image to take oracle lines from
            yield from _iter_real_damage_items(main_methods, collection.name)
        yield from _iter_cost_and_training_items(all_methods, mask_type)

        run_labels = {run.name: run.label for run in collection.runs}
        for study in self.studies:
            if study.collection == collection.name and study.track == track:
                yield from build_study_tables(study, self.votes, run_labels)


def _iter_comparison_items(methods: list[Method], mask_type: str) -> Iterator[ReportItem]:
    yield build_metric_table("comparison", "Comparison", methods, mask_type, MURAL_PAPER_METRICS)
    further_table = build_metric_table("further-metrics", "Further metrics", methods, mask_type, FURTHER_METRICS)
    yield replace(further_table, is_collapsed=True)
    example_grid = build_example_grid("examples", f"Examples with {mask_type} masks", methods, mask_type)
    yield replace(example_grid, has_sliders=True)
    detail_grid = build_detail_grid("details", "Examples with enlarged details", methods, mask_type)
    yield replace(detail_grid, is_collapsed=True)
    if has_extra_square_scores(methods, mask_type):
        square_grid = build_example_grid("examples-square", "Examples with square masks", methods, SQUARE_MASK_TYPE)
        yield replace(square_grid, is_collapsed=True)


def _iter_ablation_items(methods: list[Method], mask_type: str) -> Iterator[ReportItem]:
    """Yield a table and a figure per base model and kind of ablation, which compare the model with those variants."""
    variants_by_ablation = defaultdict(list)
    for method in methods:
        card = method.params.card
        if card.ablation:
            variants_by_ablation[card.variant_of, card.ablation].append(method)

    for (base_model, kind), variants in variants_by_ablation.items():
        base_methods = [method for method in methods if method.params.model == base_model]
        compared_methods = base_methods + variants
        name = re.sub(r"\W+", "-", f"{kind} ablation {base_model}")
        title = f"{kind} ablation of {base_model}".capitalize()
        has_multiple_seeds = all(len(method.runs) > 1 for method in compared_methods)
        table = build_metric_table(
            name, title, compared_methods, mask_type, MURAL_PAPER_METRICS, highlight_best=has_multiple_seeds
        )
        if not has_multiple_seeds:
            table.note += " No score is marked best, because that requires at least two seeds of each variant."
        yield table
        if kind == "block":
            grid = build_detail_grid(f"{name}-examples", f"{title}: examples", compared_methods, mask_type)
            yield replace(grid, is_collapsed=True)
        else:
            yield build_bar_chart(f"{name}-bars", f"{title}: bar chart", table)


def _find_best_method(methods: list[Method], mask_type: str) -> Method:
    """Return the trained method with the highest mean PSNR, or the best of all methods if none is trained."""
    trained_methods = [method for method in methods if method.first_run.training]
    return max(trained_methods or methods, key=lambda method: method.get_scores(mask_type, "psnr").mean())


def _iter_real_damage_items(methods: list[Method], collection_name: str) -> Iterator[ReportItem]:
    grids = build_real_damage_grids(methods)
    yield from grids
    if not grids:
        note = f"To show restorations of such images, set `evaluate.damaged.{collection_name}` in params.yaml."
        yield Placeholder("damaged-pieces", REAL_DAMAGE_TITLE, note)


def _iter_cost_and_training_items(methods: list[Method], mask_type: str) -> Iterator[ReportItem]:
    cost_table = build_cost_table(methods, mask_type)
    yield cost_table
    yield build_cost_chart(cost_table)
    trained_runs = [run for method in methods for run in method.runs if run.training]
    if trained_runs:
        yield build_validation_chart(trained_runs)
        yield build_loss_chart(trained_runs)
