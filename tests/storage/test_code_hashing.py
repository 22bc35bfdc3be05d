import pytest

from mogao.storage import code_hashing
from mogao.storage.code_hashing import hash_code

SOURCE = 'from sibling import RATE\n\n\ndef scale(value):\n    return value * RATE, "a"\n\n\nclass Empty:\n    pass\n'


def hash_script(directory, source=SOURCE, sibling_source="RATE = 2\n"):
    directory.mkdir()
    (directory / "script.py").write_text(source, newline="")
    (directory / "sibling.py").write_text(sibling_source)
    return hash_code(directory / "script.py")


@pytest.mark.parametrize(
    "source",
    [
        f'"""A docstring."""\n# A comment.\n{SOURCE}',
        SOURCE.replace("(value):\n", '(\n    value,\n):\n    """A docstring."""\n'),
        SOURCE.replace("pass", '"""A docstring."""'),
        SOURCE.replace('"a"', "'a'").replace("value * RATE", "(value*RATE)").replace("    ", "\t"),
        "\ufeff" + SOURCE.replace("\n", "\r\n"),
    ],
)
def test_comments_docstrings_and_formatting_keep_the_hash(tmp_path, source):
    assert hash_script(tmp_path / "edited", source) == hash_script(tmp_path / "original")


@pytest.mark.parametrize(
    ("edit", "expected_file"),
    [
        ({"source": SOURCE.replace("*", "+")}, "script.py"),
        ({"source": SOURCE.replace('"a"', '"b"')}, "script.py"),
        ({"sibling_source": "RATE = 2.0\n"}, "sibling.py"),
        ({"sibling_source": "RATE = = 2\n"}, "sibling.py"),
    ],
)
def test_code_change_changes_the_hash_of_its_file(tmp_path, edit, expected_file):
    original, edited = hash_script(tmp_path / "original"), hash_script(tmp_path / "edited", **edit)
    assert [name for name in original if original[name] != edited[name]] == [expected_file]


def test_parse_cache_gives_the_same_hashes_without_parsing(tmp_path, monkeypatch):
    expected = hash_script(tmp_path / "first")
    code_hashing.save_parse_cache(tmp_path)
    monkeypatch.setattr(code_hashing, "_parsed_sources", {})
    monkeypatch.delattr(code_hashing, "_analyze_tree")
    code_hashing.load_parse_cache(tmp_path)
    assert hash_script(tmp_path / "second") == expected
