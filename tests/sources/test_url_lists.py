import pytest

from mogao.errors import MogaoError
from mogao.sources.url_lists import read_url_list


@pytest.mark.parametrize(
    "lines",
    [
        ["# walls", "", " http://h/a,b/1.jpg ", "http://h/2"],
        ["url", '"http://h/a,b/1.jpg"', "http://h/2"],
        ["Title;Image URL", "One;http://h/a,b/1.jpg", ";http://h/2", ";"],
        ["url;notes", "http://h/a,b/1.jpg;x", "http://h/2;y"],
    ],
)
def test_text_and_csv_lists_give_the_same_urls(create_url_source, lines):
    images = read_url_list(create_url_source(lines))
    assert [image.provenance.origin for image in images] == ["http://h/a,b/1.jpg", "http://h/2"]


def test_csv_columns_override_the_source_defaults(create_url_source):
    source = create_url_source(["url,file,licence,SHA-256", "http://h/1,a.jpg,CC0,AB12"], licence="any", credit="Lab")
    [(provenance, expected_sha256)] = read_url_list(source)
    assert (provenance.licence, provenance.credit, expected_sha256) == ("CC0", "Lab", "ab12")


@pytest.mark.parametrize("line", ["www.example.org/1.jpg", "file:///1.jpg", "http://h/1.jpg,A title"])
def test_invalid_line_is_reported_by_number(create_url_source, line):
    with pytest.raises(MogaoError, match="line 2"):
        read_url_list(create_url_source(["http://h/0.jpg", line]))
