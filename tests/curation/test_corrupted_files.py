"""Fuzzing the readers of the text files that users edit or merge, with one corrupted span in a valid file."""

import pytest
from helpers import SAMPLES
from hypothesis import given
from hypothesis import strategies as st

from mogao.curation.decisions import read_decisions
from mogao.curation.releases import read_release
from mogao.curation.votes import read_votes
from mogao.errors import MogaoError
from mogao.runs.run_directory import read_settings
from mogao.sources.csv_metadata import read_csv_metadata

READERS = {
    "curation/decisions.txt": lambda root: read_decisions(root / "curation"),
    "curation/releases/v1.jsonl": lambda root: read_release(root / "curation", "v1"),
    "curation/votes/0123456789.jsonl": lambda root: read_votes(root / "curation"),
    "run/settings.json": lambda root: read_settings(root / "run"),
    "list.csv": lambda root: read_csv_metadata(root / "list.csv"),
}
SPECIAL_INSERTIONS = [b'"', b"\r", b"\n", b"\0", b"[" * 3000, b"9" * 5000, b"\xff\xfe"]


@pytest.fixture(scope="module")
def root_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("corrupted")  # Hypothesis does not allow a function-scoped fixture


@pytest.mark.parametrize("name", READERS)
@given(
    relative_position=st.floats(0, 1),
    deletion_length=st.integers(0, 40),
    insertion=st.binary(max_size=3) | st.sampled_from(SPECIAL_INSERTIONS),
)
def test_corrupted_file_is_read_or_reported_by_name(
    root_directory, name, relative_position, deletion_length, insertion
):
    valid_content = (SAMPLES / name).read_bytes()
    start = int(relative_position * len(valid_content))
    path = root_directory / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(valid_content[:start] + insertion + valid_content[start + deletion_length :])
    try:
        READERS[name](root_directory)
    except MogaoError as error:
        assert path.name in str(error)
