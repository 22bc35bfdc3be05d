import csv
import io

from mogao.report.items import Label, Number, Table
from mogao.report.table_files import render_csv, render_latex

SPECIAL_CHARACTER_TABLE = Table(
    name="special",
    title="50 % of $",
    note="",
    columns=["-Run", "x"],
    rows=[[Label("=cmd|'/c'"), Number(-1.5, 1)], [r"[\input{a}_#", Number(None, 1)]],
)


def test_csv_escapes_formulas_but_not_negative_numbers():
    text = render_csv(SPECIAL_CHARACTER_TABLE, []).removeprefix("\ufeff")
    assert list(csv.reader(io.StringIO(text))) == [["'-Run", "x"], ["'=cmd|'/c'", "-1.5"], [r"[\input{a}_#", ""]]


def test_latex_escapes_cells_and_caption():
    latex = render_latex(SPECIAL_CHARACTER_TABLE, ["synthetic"])
    assert r"{[}\textbackslash{}input\{a\}\_\# & --" in latex
    assert r"\caption{50 \% of \$ (synthetic).}" in latex
