"""The one parallel map that every per-image and per-shard job runs through."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import diskcache
import joblib
from joblib.externals.loky import BrokenProcessPool

from mogao.errors import MogaoError
from mogao.execution.console import show_progress
from mogao.execution.workers import get_worker_count, initialize_worker

CALIBRATION_SECONDS = 0.1  # of work in this process, to measure the cost of an item
MIN_POOL_SECONDS = 1.5  # less remaining work does not repay starting the workers
MAX_CACHE_BYTES = 16 * 2**30


def parallel_map[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    label: str,
    *,
    is_multithreaded: bool = False,
    allow_remote: bool = False,
) -> Iterator[Result]:
    """Yield `function(item)` in the order of `items`, using every core, with a progress bar named `label`.

    An `is_multithreaded` function, such as a network, fills the cores or the GPU itself, and runs in this process.
    `allow_remote` sends the work to the cluster in MOGAO_CLUSTER, if there is one.
    """
    scheduler_url = os.environ.get("MOGAO_CLUSTER")
    if allow_remote and items and scheduler_url:
        from mogao.execution.cluster import map_on_cluster

        results = map_on_cluster(scheduler_url, function, items)
    else:
        results = _map_locally(function, items, 1 if is_multithreaded else get_worker_count())
    try:
        yield from show_progress(results, label, len(items))
    except BrokenProcessPool:
        raise MogaoError(f"{label}: a worker was killed, perhaps for lack of memory. Try fewer --workers.") from None


def cached_map[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    label: str,
    *,
    keys: Sequence[str],
    cache: Path | None,
    allow_remote: bool = False,
) -> Iterator[Result]:
    """Run `parallel_map` on the items whose key is not cached. A key must cover the item, the params and the code."""

    def compute_results(new_items: Sequence[Item]) -> Iterator[Result]:
        return parallel_map(function, new_items, label, allow_remote=allow_remote)

    return compute_with_cache(compute_results, items, keys, cache)


def compute_with_cache[Item, Result](
    compute_results: Callable[[Sequence[Item]], Iterator[Result]],
    items: Sequence[Item],
    keys: Sequence[str],
    cache_directory: Path | None,
) -> Iterator[Result]:
    """Yield a result for each item. `compute_results` gets the uncached items, and yields their results in order."""
    if cache_directory is None:
        yield from compute_results(items)
        return
    # Eviction waits until the end, so that an entry that was present at the start is still there when it is read.
    with diskcache.Cache(cache_directory, size_limit=MAX_CACHE_BYTES, cull_limit=0) as cache:
        hits = [key in cache for key in keys]
        new_results = compute_results([item for item, is_hit in zip(items, hits, strict=True) if not is_hit])
        for key, is_hit in zip(keys, hits, strict=True):
            if is_hit:
                yield cache[key]
                continue
            result = next(new_results)
            if not isinstance(result, Exception):  # its cause may be transient, such as a full disk
                cache[key] = result
            yield result
        next(new_results, None)  # lets the progress bar and the pool finish
        cache.cull()


def _map_locally[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], worker_count: int
) -> Iterator[Result]:
    """Work in this process until the remaining items are known to repay starting a pool."""
    elapsed_seconds = 0.0
    for done_count, item in enumerate(items):
        remaining_count = len(items) - done_count
        is_calibrated = elapsed_seconds > CALIBRATION_SECONDS
        if worker_count > 1 and remaining_count > 1 and is_calibrated:
            remaining_seconds = elapsed_seconds / done_count * remaining_count
            if remaining_seconds > MIN_POOL_SECONDS:
                pool = joblib.Parallel(
                    worker_count, return_as="generator", max_nbytes=None, initializer=initialize_worker
                )
                yield from pool(map(joblib.delayed(function), items[done_count:]))
                return
        start_time = time.perf_counter()
        result = function(item)
        elapsed_seconds += time.perf_counter() - start_time
        yield result
