import pytest

from mogao.params.sources import UrlListSource
from mogao.sources.store import RawStore


@pytest.fixture
def store(tmp_path):
    return RawStore(tmp_path / "raw")


@pytest.fixture
def create_url_source(tmp_path):
    """A function that writes `lines` to a list file and returns its source, by default without a delay."""

    def create_source(lines, **params):
        path = tmp_path / "list.txt"
        path.write_text("\n".join(lines))
        return UrlListSource(kind="addresses", path=path, **{"delay": 0} | params)

    return create_source
