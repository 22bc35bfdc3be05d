"""The score tables. Each compares the methods of one collection, on one track unless it says otherwise."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import batched, product

from mogao.evaluation.metrics import METRICS
from mogao.masks.bins import format_bin
from mogao.report.comparison import SampleSubset, compare_methods, find_best_index
from mogao.report.items import Cell, Number, Table
from mogao.report.results import Method

MURAL_PAPER_METRICS = ("psnr", "ssim", "mse", "lpips", "fid", "kid")
SILK_PAPER_METRICS = ("l1", "psnr", "ssim", "fid", "uqi", "vif")
SILK_PAPER_VARIANT_METRICS = ("silk_paper_uqi", "silk_paper_vif")
FURTHER_METRICS = ("l1", "uqi", "vif", "hole_l1", "hole_psnr")
PRIMARY_METRICS = ("psnr", "ssim", "lpips")
SQUARE_MASK_TYPE = "square"

# Longer tables start collapsed on the page.
MAX_EXPANDED_ROWS = 40
MAX_EXPANDED_BORDER_ROWS = 20

COST_PSNR_COLUMN = 1  # column indices in the table of `build_cost_table`
COST_TIME_COLUMN = 2
COST_SIZE_COLUMN = 3


def has_extra_square_scores(methods: list[Method], main_mask_type: str) -> bool:
    """Return whether any method has scores with square masks in addition to those with the main mask type."""
    return main_mask_type != SQUARE_MASK_TYPE and any(method.has_scores(SQUARE_MASK_TYPE) for method in methods)


def build_metric_table(
    name: str, title: str, methods: list[Method], mask_type: str, metrics: Sequence[str], *, highlight_best: bool = True
) -> Table:
    """Build a table with one row per method and one column per metric. Metrics that were not computed are omitted."""
    metrics = _filter_computed_metrics(methods[0], mask_type, metrics)
    subset = SampleSubset(mask_type)
    columns = [compare_methods(methods, metric, subset, highlight_best=highlight_best) for metric in metrics]
    rows: list[list[Cell]] = [[method.label, *numbers] for method, *numbers in zip(methods, *columns, strict=True)]
    headings = ["Run", *(METRICS[metric].heading for metric in metrics)]
    return Table(name, title, _describe_samples(methods[0], mask_type, metrics), headings, rows)


def build_bin_tables(methods: list[Method], mask_type: str) -> Iterator[Table]:
    """Yield the scores by mask ratio as in the silk paper, their win counts, and that paper's metric variants."""
    bin_indices = methods[0].first_run.summaries[mask_type].bins
    subsets = {format_bin(bin_index): SampleSubset(mask_type, bin_index) for bin_index in bin_indices}
    subsets["All"] = SampleSubset(mask_type)
    if has_extra_square_scores(methods, mask_type):
        subsets["Square"] = SampleSubset(SQUARE_MASK_TYPE)

    metrics = _filter_computed_metrics(methods[0], mask_type, SILK_PAPER_METRICS)
    note = _describe_samples(methods[0], mask_type, metrics)
    bin_table = _build_subset_table("by-bin", "Scores by mask ratio", note, methods, metrics, subsets)
    yield bin_table
    if len(methods) > 1:
        yield _build_win_table(bin_table, methods, metrics)

    note = (
        "Computed on greyscale images, with the errors that the silk paper’s UQI and VIF appear to have. "
        "Use them only for comparison with its Table 1."
    )
    variant_table = _build_subset_table(
        "silk-paper-variants", "The silk paper’s metric variants", note, methods, SILK_PAPER_VARIANT_METRICS, subsets
    )
    yield replace(variant_table, is_collapsed=True)


def build_damage_table(methods: list[Method], main_mask_type: str, mask_types: list[str]) -> Table:
    """Build the table of scores by mask type.

    If some mask types were evaluated for only some of the methods, the table shows only those methods.
    """
    scored_types = [name for name in mask_types if any(method.has_scores(name) for method in methods)]
    partial_types = [name for name in scored_types if not all(method.has_scores(name) for method in methods)]
    if partial_types:
        methods = [method for method in methods if any(map(method.has_scores, partial_types))]
    metrics = _filter_computed_metrics(methods[0], main_mask_type, ("hole_psnr", *PRIMARY_METRICS))
    subsets = {mask_type: SampleSubset(mask_type) for mask_type in scored_types}
    note = "The damage types differ in mask ratio, so compare them by the error in the hole."
    return _build_subset_table("by-damage", "Scores by damage type", note, methods, metrics, subsets)


def build_border_table(methods: list[Method], mask_type: str) -> Table:
    """Build the table that contrasts holes that are clear of the tile's border with holes that are near it."""
    subsets = {
        "Clear of the border": SampleSubset(mask_type, clear_border=True),
        "Near the border": SampleSubset(mask_type, clear_border=False),
    }
    note = (
        "A hole is clear of the border if it is at least 25 px from the tile’s border. "
        "The two subsets also differ in their tiles and mask ratios."
    )
    metrics = _filter_computed_metrics(methods[0], mask_type, PRIMARY_METRICS)
    table = _build_subset_table("by-border", "Scores by border rule", note, methods, metrics, subsets)
    return replace(table, is_collapsed=len(table.rows) > MAX_EXPANDED_BORDER_ROWS)


def build_track_table(blind_methods: list[Method], oracle_methods: list[Method], mask_type: str) -> Table | None:
    """Build the table that pairs each model's blind and oracle methods. Return None if no model has both.

    No score is highlighted, because the two tracks have different inputs.
    """
    pairs = [
        [blind, oracle]
        for oracle, blind in product(oracle_methods, blind_methods)
        if blind.params.model == oracle.params.model
    ]
    if not pairs:
        return None
    metrics = _filter_computed_metrics(pairs[0][0], mask_type, PRIMARY_METRICS)
    headings = ["Blind run", "Oracle run"]
    for metric in metrics:
        headings += [f"{METRICS[metric].title}, blind", f"{METRICS[metric].title}, oracle"]
    rows = []
    for pair in pairs:
        row: list[Cell] = [method.label for method in pair]
        for metric in metrics:
            row += compare_methods(pair, metric, SampleSubset(mask_type), highlight_best=False)
        rows.append(row)
    note = (
        "The difference is what a model gains from the intact image’s lines. "
        "For real damage, a person would have to draw them."
    )
    return Table("blind-and-oracle", "Blind versus oracle", note, headings, rows)


def build_cost_table(methods: list[Method], mask_type: str) -> Table:
    """Build the table of each method's PSNR, inference time, parameter count and training time."""
    rows: list[list[Cell]] = []
    devices = set()
    for method, psnr in zip(methods, compare_methods(methods, "psnr", SampleSubset(mask_type)), strict=True):
        summary = method.first_run.summaries[mask_type]
        training = method.first_run.training
        tile_milliseconds = None if summary.seconds is None else 1000 * summary.seconds
        million_parameters = training.parameters / 1e6 if training else None
        training_minutes = training.seconds / 60 if training else None
        costs = [Number(tile_milliseconds), Number(million_parameters, 2), Number(training_minutes, 1)]
        rows.append([method.label, psnr, *costs])
        if summary.device:
            devices.add(summary.device)
    headings = ["Run", METRICS["psnr"].heading, "ms per tile", "Million parameters", "Minutes trained"]
    note = f"Inference was timed on {'; '.join(sorted(devices)) or 'no device'}."
    return Table("costs", "Quality, time and size", note, headings, rows)


def _filter_computed_metrics(method: Method, mask_type: str, metrics: Sequence[str]) -> list[str]:
    """Drop the metrics that evaluation did not compute, as with `evaluate.perceptual: false`."""
    return [metric for metric in metrics if metric in method.get_summary(mask_type).overall]


def _describe_samples(method: Method, mask_type: str, metrics: Sequence[str]) -> str:
    """Return a table's note on its test samples, and on the FID network if `metrics` includes FID."""
    tile_ids = method.get_sample_column(mask_type, "tile_id")
    group_count = len(set(method.get_sample_column(mask_type, "group_id")))
    note = f"{len(tile_ids):,} samples of {len(set(tile_ids)):,} tiles in {group_count} groups, with {mask_type} masks."
    if "fid" in metrics:
        network = method.get_summary(mask_type).network
        note += f" FID uses {network}, and is comparable only between equal sample counts."
    return note


def _build_subset_table(
    name: str, title: str, note: str, methods: list[Method], metrics: Sequence[str], subsets: dict[str, SampleSubset]
) -> Table:
    """Build a table with one row per metric and method, one column per subset, and a last row of sample counts."""
    rows: list[list[Cell]] = []
    for metric in metrics:
        columns = [compare_methods(methods, metric, subset) for subset in subsets.values()]
        for method, *numbers in zip(methods, *columns, strict=True):
            rows.append([METRICS[metric].heading, method.label, *numbers])

    count_row: list[Cell] = ["Samples", ""]
    for subset in subsets.values():
        scored_methods = [method for method in methods if method.has_scores(subset.mask_type)]
        count_row.append(Number(max(map(subset.count_samples, scored_methods))))
    rows.append(count_row)

    headings = ["Metric", "Run", *subsets]
    return Table(name, title, note, headings, rows, is_grouped=True, is_collapsed=len(rows) > MAX_EXPANDED_ROWS)


def _build_win_table(subset_table: Table, methods: list[Method], metrics: Sequence[str]) -> Table:
    """Count how often each method has the best value in a column of one metric's rows of `subset_table`."""
    wins = Counter[int]()  # by method index
    significant_wins = Counter[int]()
    comparison_count = 0
    *score_rows, _count_row = subset_table.rows
    for metric, metric_rows in zip(metrics, batched(score_rows, len(methods), strict=True), strict=True):
        numbers_by_method = [[cell for cell in row if isinstance(cell, Number)] for row in metric_rows]
        for numbers in zip(*numbers_by_method, strict=True):
            comparison_count += 1
            best_index = find_best_index(list(numbers), metric)
            if best_index is None:
                continue
            wins[best_index] += 1
            if numbers[best_index].is_best:
                significant_wins[best_index] += 1

    rows: list[list[Cell]] = [
        [methods[index].label, Number(win_count), Number(significant_wins[index])]
        for index, win_count in wins.most_common()
    ]
    note = f"Counted over the {comparison_count} comparisons in the table above. Runs without a win are not listed."
    return Table("wins", "Wins", note, ["Run", "Wins", "Significant wins"], rows)
