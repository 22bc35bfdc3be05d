import pytest

from mogao.storage.files import write_atomically, write_directory_atomically


def test_failed_write_keeps_the_previous_output(tmp_path):
    output_directory = tmp_path / "output"
    output_directory.mkdir()
    (output_directory / "file").write_text("old")
    with (
        pytest.raises(OSError, match="No space"),
        write_directory_atomically(output_directory) as directory,
        write_atomically(directory / "file") as file,
    ):
        file.write_text("ne")
        raise OSError("No space left on device")
    assert [path.name for path in tmp_path.rglob("*")] == ["output", "file"]
    assert (output_directory / "file").read_text() == "old"
