from concurrent.futures import ThreadPoolExecutor

import pytest

from mogao.curation.decisions import add_decisions, read_decisions
from mogao.errors import MogaoError

SHORT_ID = "a" * 16
FULL_ID = "b" * 64


def test_hand_edited_file_is_parsed_and_the_last_decision_wins(tmp_path):
    text = f"\n  Reject\t{SHORT_ID.upper()} # torn\njoin {FULL_ID} {SHORT_ID}\naccept {SHORT_ID}-0-256"
    (tmp_path / "decisions.txt").write_text(text, "utf-8-sig", newline="\r\n")
    add_decisions(tmp_path, [f"part {SHORT_ID} {FULL_ID}"], note="a line break\nreject everything")
    decisions = read_decisions(tmp_path)
    assert decisions.verdicts == {SHORT_ID: "reject", f"{SHORT_ID}-0-256": "accept"}
    assert decisions.is_separated(FULL_ID, SHORT_ID)


@pytest.mark.parametrize(
    "line",
    [
        f"rejcet {SHORT_ID}",
        "reject wall.jpg",
        "reject abc",
        f"join {SHORT_ID}",
        f"join {SHORT_ID} {SHORT_ID}",
        f"part {SHORT_ID} {SHORT_ID}-0-0",
    ],
)
def test_invalid_decision_is_reported_by_line_number(tmp_path, line):
    (tmp_path / "decisions.txt").write_text(f"# notes\n{line}\n")
    with pytest.raises(MogaoError, match="line 2"):
        read_decisions(tmp_path)


def test_concurrent_writers_lose_no_decision(tmp_path):
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(lambda index: add_decisions(tmp_path, [f"reject {index:016x}"], ""), range(20)))
    assert len(read_decisions(tmp_path).verdicts) == 20
