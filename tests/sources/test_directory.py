import hashlib
import os

import pytest
from helpers import get_mural, read_files, save_image

from mogao.errors import MogaoError
from mogao.params.sources import DirectorySource
from mogao.sources.crawl import crawl_collection
from mogao.sources.directory import hash_directory_files, import_directory
from mogao.sources.manifest import RawFile
from mogao.storage.records import read_records

PLAIN_CSV = 'file,title,licence,object_number\n飞天.JPG,"Apsaras, flying",CC0,0012\nnorth/wall.png,=1+1,,0012\n'
HAND_EDITED_CSV = (
    "sep=;\nCave 320;;\n\n File Name ; Title ;Notes;License;Object No.;\n"
    "飞天.jpg;Apsaras, flying ;x;CC0;0012\n.\\North\\wall.PNG;=1+1;;;0012\n"
)
CSV_DIALECTS = {
    "plain": PLAIN_CSV.encode(),
    "excel": b"\xef\xbb\xbf" + PLAIN_CSV.replace("\n", "\r\n").encode() + b",,,\r\n",
    "classic-mac": PLAIN_CSV.replace("\n", "\r").encode(),
    "utf-16-tabs": PLAIN_CSV.replace(",", "\t").replace("\t flying", ", flying").encode("utf-16"),
    "hand-edited": HAND_EDITED_CSV.encode(),
}


@pytest.fixture
def directory(tmp_path):
    for index, name in enumerate(["飞天.JPG", "north/wall.png", "south/wall.png"]):
        save_image(tmp_path / "input" / name, get_mural(0)[index : index + 20, :20])
    return tmp_path / "input"


@pytest.fixture
def source(directory):
    return DirectorySource(kind="folder", path=directory)


def test_images_are_copied_and_other_files_are_dropped(directory, source, store):
    for name in ("Thumbs.db", ".DS_Store", "._飞天.JPG", "notes.txt"):
        (directory / name).write_text("x")
    (directory / "empty.jpg").touch()
    (directory / "loop").symlink_to(directory)
    original_files = read_files(directory)

    source_files = import_directory(source, store, None)

    assert [raw_file.origin for raw_file in source_files.files] == ["north/wall.png", "south/wall.png", "飞天.JPG"]
    reasons = {drop.origin: drop.reason for drop in source_files.dropped}
    assert reasons == {"notes.txt": "not a picture", "empty.jpg": "empty file"}
    for raw_file in source_files.files:
        expected_content = original_files[raw_file.origin]
        assert store.get_path(raw_file.file).read_bytes() == expected_content
        assert raw_file.sha256 == hashlib.sha256(expected_content).hexdigest()
        assert (directory / raw_file.origin).stat().st_nlink == 1
    assert read_files(directory) == original_files


def test_snapshot_mirrors_the_directory_and_the_store_keeps_every_version(directory, source, store, tmp_path):
    snapshot_directory = tmp_path / "snapshot"
    crawl_collection([source], store, snapshot_directory)
    (directory / "north/wall.png").unlink()
    save_image(directory / "south/wall.png", get_mural(1)[:20, :20])

    crawl_collection([source], store, snapshot_directory)

    manifest = read_records(snapshot_directory / "manifest.jsonl", RawFile)
    assert [raw_file.origin for raw_file in manifest] == ["south/wall.png", "飞天.JPG"]
    assert sorted(read_files(snapshot_directory / "pictures")) == sorted(raw_file.file for raw_file in manifest)
    assert len(read_files(store.root / "pictures")) == 4


def test_directory_hashes_depend_on_content_and_not_on_modification_time(directory, tmp_path):
    path = directory / "north/wall.png"
    cache_directory = tmp_path / "cache"
    original_hashes = hash_directory_files(directory, cache_directory)
    os.utime(path, (1, 1))
    assert hash_directory_files(directory, cache_directory) == original_hashes

    path.write_bytes(path.read_bytes()[:-1] + b"!")
    os.utime(path, (1, 1))
    assert hash_directory_files(directory, cache_directory) != original_hashes


def test_empty_directory_raises_an_error(store, tmp_path):
    with pytest.raises(MogaoError, match="contains no readable images"):
        crawl_collection([DirectorySource(kind="folder", path=tmp_path)], store, tmp_path / "snapshot")


@pytest.mark.parametrize("dialect", CSV_DIALECTS)
def test_csv_dialects_give_the_same_metadata(directory, source, store, dialect):
    (directory / "Images.CSV").write_bytes(CSV_DIALECTS[dialect])
    source_files = import_directory(source, store, None)
    actual = [(raw_file.title, raw_file.licence, raw_file.object_number) for raw_file in source_files.files]
    assert actual == [("=1+1", "", "0012"), ("wall", "", ""), ("Apsaras, flying", "CC0", "0012")]
    assert source_files.dropped == []


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"file,title\nwall.png,A", "line 2: 'wall.png' matches north/wall.png and south/wall.png"),
        (PLAIN_CSV.encode("gbk"), "line 2: .*UTF-8"),
        (b"file,title\nnorth/wall.png,A, flying", "line 2: the row has 3 cells, but the header has 2"),
        (b"file,title\nnorth/wall.png,A\nnorth/wall.png,B", "line 3: north/wall.png already has title='A', not 'B'"),
        (b"file,path,title\n", "line 1: more than one column has the field 'file'"),
        (b'file,title\nnorth/wall.png,"A\nsouth/wall.png,B\n', "line 2: a quote is not closed"),
    ],
)
def test_invalid_csv_is_reported_with_its_line_and_cause(directory, source, store, content, expected_message):
    (directory / "a.csv").write_bytes(content)
    with pytest.raises(MogaoError, match=expected_message):
        import_directory(source, store, None)


def test_unused_csv_rows_and_files_are_dropped(directory, source, store):
    (directory / "a.csv").write_text("file,title\nmissing.png,A\n")
    (directory / "b.csv").write_text("price,weight\n1,2\n")
    drops = import_directory(source, store, None).dropped
    assert [drop.reason for drop in drops] == ["CSV row names no picture", "CSV not used"]
