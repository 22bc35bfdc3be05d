"""The figures that matplotlib draws: bar charts, scatter plots and training curves."""

import math
from functools import partial

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from mogao.report.figure_files import SERIES_COLOURS
from mogao.report.items import Chart, Number, Table
from mogao.report.results import VALIDATION_CURVE, RunResults
from mogao.report.score_tables import COST_PSNR_COLUMN, COST_SIZE_COLUMN, COST_TIME_COLUMN

MARKERS = "osD^v"
BAR_THICKNESS = 0.65  # as a fraction of the distance between bars
BAR_LABEL_MARGIN = 0.45  # as a fraction of the data range; leaves space for the value at the end of each bar
MAX_LOSS_PANEL_COLUMNS = 3

# Sizes in inches.
RUN_LABEL_WIDTH = 2
BAR_PANEL_WIDTH = 1.45
BAR_ROW_HEIGHT = 0.35
BAR_AXIS_HEIGHT = 0.8
LEGEND_ROW_HEIGHT = 0.2
COST_CHART_WIDTH = 10
MIN_COST_CHART_HEIGHT = 3
VALIDATION_CHART_WIDTH = 9
MIN_VALIDATION_CHART_HEIGHT = 2.8
LOSS_PANEL_WIDTH = 3.4
LOSS_PANEL_HEIGHT = 2.4


def build_bar_chart(name: str, title: str, table: Table) -> Chart:
    """Plot a table whose first column names its rows, with one panel per other column and one bar per row."""
    panel_count = len(table.columns) - 1
    width = RUN_LABEL_WIDTH + BAR_PANEL_WIDTH * panel_count
    height = BAR_AXIS_HEIGHT + BAR_ROW_HEIGHT * len(table.rows)
    note = f"Error bars are 95 % confidence intervals. {table.note}"
    return Chart(name, title, note, (width, height), partial(_draw_bars, table))


def build_cost_chart(cost_table: Table) -> Chart:
    """Plot PSNR against inference time and against parameter count, from the table of `build_cost_table`."""
    size = (COST_CHART_WIDTH, max(MIN_COST_CHART_HEIGHT, LEGEND_ROW_HEIGHT * len(cost_table.rows)))
    return Chart("quality-against-cost", "Quality against time and size", "", size, partial(_draw_costs, cost_table))


def build_loss_chart(runs: list[RunResults]) -> Chart:
    """Plot each loss term against the training step, with one panel per run."""
    column_count = min(MAX_LOSS_PANEL_COLUMNS, len(runs))
    row_count = math.ceil(len(runs) / column_count)
    size = (LOSS_PANEL_WIDTH * column_count, LOSS_PANEL_HEIGHT * row_count)
    note = "The absolute value of each weighted loss term, by step."
    draw = partial(_draw_losses, runs, row_count, column_count)
    return Chart("losses", "Training losses", note, size, draw, is_collapsed=row_count > 1)


def build_validation_chart(runs: list[RunResults]) -> Chart:
    """Plot each run's validation PSNR against the percentage of its steps."""
    size = (VALIDATION_CHART_WIDTH, max(MIN_VALIDATION_CHART_HEIGHT, LEGEND_ROW_HEIGHT * len(runs)))
    return Chart("validation", "Validation PSNR during training", "", size, partial(_draw_validation, runs))


def _get_column_values(table: Table, column_index: int) -> dict[int, float]:
    """Return a column's values by row index, without the cells that have none."""
    values = {}
    for row_index, row in enumerate(table.rows):
        cell = row[column_index]
        if isinstance(cell, Number) and cell.value is not None:
            values[row_index] = cell.value
    return values


def _get_marker(series_index: int) -> str:
    """Return a marker that changes each time the colours repeat, so that series stay distinguishable."""
    colour_cycle_index = series_index // len(SERIES_COLOURS)
    return MARKERS[colour_cycle_index % len(MARKERS)]


def _draw_bars(table: Table, figure: Figure) -> None:
    panels = figure.subplots(1, len(table.columns) - 1, sharey=True, squeeze=False)[0]
    for column_index, panel in enumerate(panels, start=1):
        for row_index, row in enumerate(table.rows):
            cell = row[column_index]
            if not isinstance(cell, Number) or cell.value is None:
                continue
            bar = panel.barh(
                row_index,
                cell.value,
                BAR_THICKNESS,
                xerr=cell.margin or None,
                color=f"C{row_index}",
                error_kw={"linewidth": 0.8},
            )
            panel.bar_label(bar, [cell.format_value(cell.value)], padding=2, fontsize=8)
        panel.set_title(table.columns[column_index], fontsize=9)
        panel.margins(x=BAR_LABEL_MARGIN)
        panel.locator_params(axis="x", nbins=2)
    panels[0].set_yticks(range(len(table.rows)), [str(row[0]) for row in table.rows])
    panels[0].invert_yaxis()


def _draw_costs(cost_table: Table, figure: Figure) -> None:
    time_panel, size_panel = figure.subplots(1, 2, sharey=True)
    _draw_cost_panel(time_panel, cost_table, COST_TIME_COLUMN)
    _draw_cost_panel(size_panel, cost_table, COST_SIZE_COLUMN)
    time_panel.set_ylabel("PSNR, dB")
    figure.legend(*time_panel.get_legend_handles_labels(), loc="outside right upper", fontsize=8)


def _draw_cost_panel(panel: Axes, cost_table: Table, cost_column: int) -> None:
    psnrs = _get_column_values(cost_table, COST_PSNR_COLUMN)
    costs = _get_column_values(cost_table, cost_column)
    for row_index, cost in costs.items():
        label = str(cost_table.rows[row_index][0])
        marker = _get_marker(row_index)
        panel.plot(cost, psnrs[row_index], label=label, color=f"C{row_index}", marker=marker, linestyle="")
    panel.set_xlabel(cost_table.columns[cost_column])
    if any(cost > 0 for cost in costs.values()):  # a log scale needs a positive value
        panel.set_xscale("log")
        panel.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter="")


def _draw_losses(runs: list[RunResults], row_count: int, column_count: int, figure: Figure) -> None:
    for panel_number, run in enumerate(runs, start=1):
        panel = figure.add_subplot(row_count, column_count, panel_number)
        for term, points in run.curves.items():
            if term == VALIDATION_CURVE:
                continue
            steps, values = zip(*points, strict=True)
            magnitudes = [abs(value) for value in values]  # a term can be negative, and the scale is logarithmic
            panel.plot(steps, magnitudes, label=term, linewidth=1)
        panel.set_yscale("log")
        panel.minorticks_off()
        panel.set_title(str(run.label), fontsize=9)
        panel.legend(
            fontsize=6, ncols=3, loc="upper center", bbox_to_anchor=(0.5, -0.14), columnspacing=0.8, handlelength=1
        )


def _draw_validation(runs: list[RunResults], figure: Figure) -> None:
    panel = figure.subplots()
    for run_index, run in enumerate(runs):
        points = run.curves.get(VALIDATION_CURVE, [(1, math.nan)])  # a run without validation keeps its legend entry
        steps, psnrs = zip(*points, strict=True)
        percentages = [100 * step / steps[-1] for step in steps]
        panel.plot(percentages, psnrs, marker=_get_marker(run_index), markersize=4, label=str(run.label))
    panel.set(xlabel="% of the run’s steps", ylabel="validation PSNR, dB", xlim=(0, 103))
    figure.legend(loc="outside right upper", fontsize=8)
