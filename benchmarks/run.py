"""Run all timed benchmarks, or the named ones, and write their rows to the table in docs/benchmarks.md."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from common import MOGAO_EXECUTABLE, ROWS_FILE_VARIABLE, create_parser, create_workspace

from mogao.execution.devices import describe_device

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
PAGE_PATH = BENCHMARK_DIRECTORY.parent / "docs" / "benchmarks.md"
TABLE_HEADER = "| Script | Workload | mogao | Reference | Ratio |\n| --- | --- | --- | --- | --- |\n"
TABLE_PATTERN = re.compile(r"(?<=<!-- run.py -->\n).*?(?=<!-- end -->)", re.DOTALL)
ARGUMENTS_BY_SCRIPT = {  # in the order of the table
    "dedupe": ["{corpus}"],
    "tiles": ["{corpus}"],
    "gigapixel": [],
    "masks": ["{corpus}"],
    "scale": [],
    "loader": ["{shards}"],
    "models": ["--backbone", "vgg16"],
    "metrics": ["{corpus}", "--shards", "{shards}"],
    "restore_speed": ["{corpus}", "{shards}"],
    "large_scan": ["{corpus}"],
    "commands": ["{corpus}", "{workspace}"],
}


def run_script(script, corpus, directory):
    """Run one benchmark and return its rows. The murals' dataset is built in `directory` when first needed."""
    workspace = directory / "workspace"
    templates = ARGUMENTS_BY_SCRIPT[script]
    needs_workspace = "{shards}" in templates or "{workspace}" in templates
    if needs_workspace and not workspace.exists():
        create_workspace(workspace, corpus / "murals")
        subprocess.run([MOGAO_EXECUTABLE, "run", "dataset"], cwd=workspace, check=True, capture_output=True)

    paths = {"corpus": corpus, "workspace": workspace, "shards": workspace / "data/shards/murals"}
    arguments = [template.format(**paths) for template in templates]
    rows_path = directory / "rows.txt"
    rows_path.write_text("")
    environment = os.environ | {ROWS_FILE_VARIABLE: str(rows_path)}
    subprocess.run([sys.executable, BENCHMARK_DIRECTORY / f"{script}.py", *arguments], env=environment, check=True)
    return rows_path.read_text("utf-8").splitlines()


def replace_rows(script, rows):
    """Replace the script's rows in the page's table, and keep those of the other scripts."""
    page = PAGE_PATH.read_text("utf-8")
    existing_lines = [line for line in TABLE_PATTERN.search(page)[0].splitlines() if line.startswith("| `")]
    lines = [line for line in existing_lines if get_script_name(line) != script]
    lines += [f"| `{script}` | {row} |" for row in rows]
    lines.sort(key=lambda line: list(ARGUMENTS_BY_SCRIPT).index(get_script_name(line)))
    table = TABLE_HEADER + "\n".join(lines) + f"\n\nOn {describe_device()}.\n"
    PAGE_PATH.write_text(TABLE_PATTERN.sub(lambda _: table, page), "utf-8")


def get_script_name(table_line):
    return table_line.split("`")[1]


def main():
    parser = create_parser(__doc__, "corpus")
    parser.add_argument("scripts", nargs="*", default=list(ARGUMENTS_BY_SCRIPT), help=", ".join(ARGUMENTS_BY_SCRIPT))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_name:
        for script in options.scripts:
            replace_rows(script, run_script(script, options.corpus.resolve(), Path(temporary_name)))


if __name__ == "__main__":
    main()
