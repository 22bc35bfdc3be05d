import os
import time

from mogao.execution.parallel import cached_map, parallel_map


def test_slow_items_run_in_workers_and_keep_their_order(monkeypatch):
    def get_process_id(index):
        time.sleep(0.25 - index / 100)  # later items finish sooner
        return index, os.getpid()

    monkeypatch.setenv("MOGAO_WORKERS", "2")
    indices, process_ids = zip(*parallel_map(get_process_id, range(14), "Test"), strict=True)
    assert indices == tuple(range(14))
    assert set(process_ids) > {os.getpid()}


def test_cached_map_computes_a_key_only_once(tmp_path):
    assert list(cached_map(str.upper, "ab", "Test", keys="12", cache=tmp_path)) == ["A", "B"]
    assert list(cached_map(str.upper, "xyz", "Test", keys="231", cache=tmp_path)) == ["B", "Y", "A"]
