"""What users stored must open in every later release. The samples are synthetic."""

import os
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from compatibility import adapter
from compatibility.snapshots import SAMPLES, read_jsonl, select_keys

JOURNAL = "raw/journals/iiif-0123456789abcdef.jsonl"
BANNER = np.array([[(200, 80, 40), (30, 90, 160)]], np.uint8).repeat(256, 0).repeat(128, 1)
BANNER_ID = "c77d485bb156286b77b91a0137059fd2074ca53067e6d29743ec2ec1f6630860"


def test_stored_raw_store_opens():
    (entry,), (stored_entry,) = adapter.read_journal(SAMPLES / JOURNAL), read_jsonl(SAMPLES / JOURNAL)
    assert select_keys(entry, stored_entry) == stored_entry
    assert (entry["title"], entry["etag"]) == ("Banner 幡", '"1"')
    assert adapter.read_crawl_outcome(SAMPLES / JOURNAL)["new"] == 1
    (entry,) = adapter.read_manifest(SAMPLES / "manifest.jsonl")
    (stored_entry,) = read_jsonl(SAMPLES / "manifest.jsonl")
    assert select_keys(entry, stored_entry) == stored_entry
    assert np.array_equal(adapter.read_raw_image(SAMPLES / "raw", entry["file"]), BANNER)


def test_stored_curation_opens():
    (entry,) = adapter.read_release(SAMPLES / "curation")
    assert (entry["file"], entry["split"], entry["tiles"]) == (f"{BANNER_ID}.png", "test", [(0, 0)])
    verdicts, relations = adapter.read_decisions(SAMPLES / "curation")
    assert verdicts == {BANNER_ID[:16]: "accept", f"{BANNER_ID[:16]}-0-0": "reject"}
    assert relations == {frozenset((BANNER_ID[:16], "0123456789abcdef")): "join"}
    votes = adapter.read_votes(SAMPLES / "curation")["0123456789"]
    assert [(vote["chosen"], vote["look"]) for vote in votes] == [("loom", None), (None, 4)]


def test_stored_shards_run_and_checkpoint_open():
    image_id, image, lines = adapter.read_first_tile(SAMPLES / "shards", "train")
    assert np.array_equal(image, BANNER) and np.array_equal(lines, np.eye(256))
    assert adapter.read_training_image_ids(SAMPLES / "run") == {image_id} == {BANNER_ID}
    assert adapter.read_run_settings(SAMPLES / "run")["training"]["kept_step"] == 2
    state = adapter.read_checkpoint(SAMPLES / "checkpoint.pt")
    assert state["history"]["step"] == 1 and len(state["stepper"]) == 2


def test_stored_mask_table_opens():
    assert adapter.read_first_mask(SAMPLES / "masks.parquet").sum() == 128 * 128


READERS = {
    "curation/releases/v1.jsonl": lambda path: adapter.read_release(path.parents[1]),
    "curation/decisions.txt": lambda path: adapter.read_decisions(path.parent),
    "curation/votes/0123456789.jsonl": lambda path: adapter.read_votes(path.parents[1]),
    JOURNAL: adapter.read_journal,
    "manifest.jsonl": adapter.read_manifest,
    "run/settings.json": lambda path: adapter.read_run_settings(path.parent),
    "shards/train-00000.parquet": lambda path: adapter.read_first_tile(path.parent, "train"),
    "checkpoint.pt": adapter.read_checkpoint,
}


@pytest.mark.parametrize("name", READERS)
def test_newer_format_version_is_refused_by_file_name(tmp_path, name):
    shutil.copytree(SAMPLES, tmp_path / "newer", ignore=shutil.ignore_patterns("models", "training", "workspace*"))
    path = tmp_path / "newer" / name
    if path.suffix == ".parquet":
        pq.write_table(pa.table({"x": [1]}, metadata={"mogao.format_version": "99"}), path)
    elif path.suffix == ".pt":
        torch.save({"version": 99}, path)
    else:
        text = path.read_text("utf-8").replace('"version": 1', '"version": 99')
        path.write_text(text.replace("decisions 1", "decisions 99"), "utf-8")
    with pytest.raises(adapter.USER_ERROR, match=f"{path.name}.* version 99"):
        READERS[name](path)


def test_loading_weights_runs_no_code_from_their_file(tmp_path):
    class DirectoryCreator:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "created"),)

    run_directory = shutil.copytree(SAMPLES / "run", tmp_path / "run")
    torch.save({"weight": DirectoryCreator()}, path := tmp_path / "weights.pt")
    shutil.copy(path, run_directory / "weights.safetensors")
    loaders = (
        lambda: adapter.load_run_weights(run_directory),
        lambda: adapter.read_checkpoint(path),
        lambda: adapter.load_inception(path),
        lambda: adapter.extract_lines(BANNER, "dexined", path),
    )
    for load in loaders:
        with pytest.raises(adapter.USER_ERROR, match="weights"):
            load()
    assert not (tmp_path / "created").exists()
