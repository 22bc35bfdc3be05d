"""Writing of the reports/ directory."""

from pathlib import Path

from mogao.execution.parallel import parallel_map
from mogao.report.caveats import list_caveats
from mogao.report.figure_files import render_chart, render_grid
from mogao.report.items import Chart, Grid, ReportItem, Section, Table
from mogao.report.metric_files import write_metrics_json, write_plot_data
from mogao.report.outline import ReportOutline
from mogao.report.page import render_page
from mogao.report.table_files import render_csv, render_latex
from mogao.storage.files import write_directory_atomically, write_file, write_json


def write_report(outline: ReportOutline, output_directory: Path) -> None:
    """Replace `output_directory` with index.html, the files of each table and figure, the metrics and the params."""
    project = outline.project
    sections = outline.build_sections()
    caveats = list_caveats(project, outline.collections)
    with write_directory_atomically(output_directory) as directory:
        chart_svgs = _write_item_files(sections, directory)
        write_file(directory / "index.html", render_page(project.report.title, caveats, sections, chart_svgs))
        write_json(directory / "params.json", project.model_dump(mode="json"))
        write_metrics_json(outline.collections, directory)
        write_plot_data(outline.collections, directory)


def _write_item_files(sections: list[Section], output_directory: Path) -> dict[str, bytes]:
    """Render all items in parallel and write their files. Return the charts' SVGs, for the page, by item path."""
    tasks = {}  # by item path
    for top_section in sections:
        for section, item in top_section.iter_items():
            tasks[section.get_item_path(item)] = (item, section.tags)

    chart_svgs = {}
    results = parallel_map(_render_item, list(tasks.values()), "Rendering")
    for item_path, files in zip(tasks, results, strict=True):
        if "svg" in files:
            chart_svgs[item_path] = files.pop("svg")
        for suffix, content in files.items():
            write_file(output_directory / f"{item_path}.{suffix}", content)
    return chart_svgs


def _render_item(task: tuple[ReportItem, list[str]]) -> dict[str, bytes]:
    """Return the files of an item, labelled with its section's tags, by suffix. A placeholder has none."""
    item, tags = task
    match item:
        case Table():
            return {"csv": render_csv(item, tags).encode(), "tex": render_latex(item, tags).encode()}
        case Grid():
            return render_grid(item, tags)
        case Chart():
            return render_chart(item, tags)
        case _:
            return {}
