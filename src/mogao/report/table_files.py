"""Rendering of a table as CSV and as LaTeX. Both formats include its section's tags, such as "synthetic"."""

import csv
import io
import re

from mogao.report.items import Cell, Label, Number, Table

BYTE_ORDER_MARK = "\ufeff"  # Excel needs it to recognize UTF-8
FORMULA_START = re.compile(r"\s*[=+\-@]|[\t\r]")
EXTRA_CSV_DECIMALS = 3  # more than the page shows
# The fields of `Number` that get their own CSV column, with the suffix of that column's heading.
CSV_HEADING_SUFFIXES = {"margin": "± (95 %)", "seed_deviation": "seed deviation", "is_best": "is best"}

LATEX_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "|": r"\textbar{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "`": r"\textasciigrave{}",
        # At the start of a row, "[" and "*" would be parsed as arguments of the previous row's "\\".
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
        "\n": " ",
        "↑": r"$\uparrow$",
        "↓": r"$\downarrow$",
        "×": r"$\times$",
        "–": "--",
        "’": "'",
        "“": "``",
        "”": "''",
    }
)

type CsvColumn = tuple[str, list[object]]  # a heading and one value per row


def render_csv(table: Table, tags: list[str]) -> str:
    """Return the table as CSV.

    A column of estimates is followed by columns for their margins, seed deviations and `is_best` flags, where any
    cell has one. The last columns repeat `tags` and the table's note in every row.
    """
    columns: list[CsvColumn] = []
    for column_index, heading in enumerate(table.columns):
        columns += _expand_csv_column(heading, [row[column_index] for row in table.rows])
    for heading, text in (("Labels", ", ".join(tags)), ("Note", table.note)):
        if text:
            columns.append((heading, [_escape_formula(text) for _ in table.rows]))

    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(_escape_formula(heading) for heading, _ in columns)
    writer.writerows(zip(*(values for _, values in columns), strict=True))
    return BYTE_ORDER_MARK + buffer.getvalue()


def render_latex(table: Table, tags: list[str]) -> str:
    """Return the table as a LaTeX `table` environment, which requires the packages booktabs and adjustbox."""
    alignments = ["r" if table.is_numeric_column(index) else "l" for index in range(len(table.columns))]
    lines = [rf"\begin{{tabular}}{{{''.join(alignments)}}}", r"\toprule", _format_latex_row(list(table.columns))]
    for row_index, row in enumerate(table.rows):
        if table.is_group_continuation(row_index):
            lines.append(_format_latex_row(["", *row[1:]]))
            continue
        if row_index == 0 or table.is_grouped:
            lines.append(r"\midrule")
        lines.append(_format_latex_row(row))
    lines += [r"\bottomrule", r"\end{tabular}"]

    tabular = "\n".join(lines)
    caption = f"{Label(table.title, tags)}. {table.note}".strip().translate(LATEX_ESCAPES)
    scaled_tabular = rf"\adjustbox{{max width=\linewidth, max totalheight=0.9\textheight}}{{{tabular}}}"
    return "\n".join([r"\begin{table}", r"\centering", rf"\caption{{{caption}}}", scaled_tabular, r"\end{table}", ""])


def _escape_formula(text: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would execute as a formula."""
    return f"'{text}" if FORMULA_START.match(text) else text


def _expand_csv_column(heading: str, cells: list[Cell]) -> list[CsvColumn]:
    """Return the column of values, and one column per other field of `Number` that is set in any cell."""
    values = [
        _get_csv_field(cell, "value") if isinstance(cell, Number) else _escape_formula(str(cell)) for cell in cells
    ]
    columns = [(heading, values)]
    numbers = [cell for cell in cells if isinstance(cell, Number)]
    for field_name, suffix in CSV_HEADING_SUFFIXES.items():
        if any(getattr(number, field_name) for number in numbers):
            field_values = [_get_csv_field(cell, field_name) if isinstance(cell, Number) else "" for cell in cells]
            columns.append((f"{heading} {suffix}", field_values))
    return columns


def _get_csv_field(number: Number, field_name: str) -> object:
    value = getattr(number, field_name)
    return round(value, number.decimals + EXTRA_CSV_DECIMALS) if isinstance(value, float) else value


def _format_latex_row(cells: list[Cell]) -> str:
    return " & ".join(map(_format_latex_cell, cells)) + r" \\"


def _format_latex_cell(cell: Cell) -> str:
    if not isinstance(cell, Number):
        return str(cell).translate(LATEX_ESCAPES)
    text = cell.format_value(cell.value).translate(LATEX_ESCAPES)
    if cell.is_best:
        text = rf"\textbf{{{text}}}"
    if cell.margin is not None:
        text += rf" {{\scriptsize $\pm${cell.format_value(cell.margin)}}}"
    if cell.seed_deviation is not None:
        text += rf" {{\scriptsize (seeds {cell.format_value(cell.seed_deviation)})}}"
    return text
