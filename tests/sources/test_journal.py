import json

import pytest

from mogao.sources.journal import CrawlResult, FailureCause, Journal, JournalEntry


@pytest.fixture
def journal(tmp_path):
    return Journal(tmp_path / "journal.jsonl")


def test_incomplete_last_line_is_discarded_before_appending(journal):
    first, second = (JournalEntry(origin=f"http://h/{index}", file=f"{index}.jpg") for index in range(2))
    journal.prepare_append()
    journal.append_entry(first)
    with journal.path.open("a") as file:
        file.write('{"origin": "http://h/trunc')
    journal.prepare_append()
    journal.append_entry(second)
    assert list(journal.read_entries().values()) == [first, second]


@pytest.mark.parametrize(
    ("message", "cause", "expected"),
    [("HTTP 503, no answer", FailureCause.PERMANENT, False), ("any text", FailureCause.SERVER_ERROR, True)],
)
def test_retry_depends_on_the_cause_and_not_on_the_message(journal, message, cause, expected):
    journal.write_result(CrawlResult(shortfalls=[message], shortfall_causes=[cause]))
    assert journal.read_last_result().is_retryable == expected


def test_causes_are_inferred_for_a_result_of_version_0_2(journal):
    messages = ["http://h/a: HTTP 502", "http://h/b: HTTP 404", "h was left alone, as 24 requests in a row failed"]
    journal.result_path.write_text(json.dumps({"shortfalls": messages}))
    expected = [FailureCause.SERVER_ERROR, FailureCause.PERMANENT, FailureCause.CONSECUTIVE_FAILURES]
    assert journal.read_last_result().shortfall_causes == expected
