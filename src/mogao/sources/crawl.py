"""Collecting a collection's sources in the raw store, and writing a snapshot of them."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from mogao.errors import MogaoError
from mogao.execution.console import log_message
from mogao.params.sources import DirectorySource, NetworkSource, Source, Sources
from mogao.sources.directory import import_directory
from mogao.sources.manifest import RawFile, SourceFiles
from mogao.sources.network import collect_network_files, crawl_source, format_source_name
from mogao.sources.store import RawStore
from mogao.storage.files import link_or_copy, write_directory_atomically
from mogao.storage.records import Drop, write_records

MAX_LOGGED_DROPS = 5  # per source


def crawl_collection(
    sources: Sources,
    store: RawStore,
    output_directory: Path,
    *,
    released_files: Iterable[RawFile] = (),
    cache_directory: Path | None = None,
) -> None:
    """Add the images of `sources` to `store`, and write a snapshot of them.

    Args:
        sources: The collection's sources.
        store: The raw store.
        output_directory: Replaced by the snapshot: `manifest.jsonl`, `dropped.jsonl` and `pictures/`.
        released_files: The files with a release's held-out tiles. They stay in the snapshot even if their source no
            longer has them.
        cache_directory: Where to cache the hashes of directory sources' files.
    """
    _crawl_network_sources(sources, store)
    collected = [_collect_files(source, store, cache_directory) for source in sources]
    raw_files = [raw_file for source_files in collected for raw_file in source_files.files]
    drops = [drop for source_files in collected for drop in source_files.dropped]

    file_names = {raw_file.file for raw_file in raw_files}
    for raw_file in released_files:
        if not store.has_file(raw_file.file):
            raise MogaoError(f"The release holds out {raw_file.origin}, which is not in {store.root}. Run `dvc pull`.")
        if raw_file.file not in file_names:
            file_names.add(raw_file.file)
            raw_files.append(raw_file)
    if not raw_files:
        raise MogaoError("No source of this collection provided an image. The causes are listed above.")

    with write_directory_atomically(output_directory) as snapshot_directory:
        image_directory = snapshot_directory / "pictures"
        image_directory.mkdir()
        for name in file_names:
            link_or_copy(store.get_path(name), image_directory / name)
        write_records(snapshot_directory / "manifest.jsonl", RawFile, raw_files)
        write_records(snapshot_directory / "dropped.jsonl", Drop, drops)


def _crawl_network_sources(sources: Sources, store: RawStore) -> None:
    """Crawl concurrently. Each thread only waits for its spider's process."""
    network_sources = [source for source in sources if isinstance(source, NetworkSource)]
    with ThreadPoolExecutor(len(network_sources) or 1) as executor:
        list(executor.map(partial(crawl_source, store=store), network_sources))


def _collect_files(source: Source, store: RawStore, cache_directory: Path | None) -> SourceFiles:
    if isinstance(source, DirectorySource):
        name = str(source.path)
        source_files = import_directory(source, store, cache_directory)
    elif isinstance(source, NetworkSource):
        name = format_source_name(source)
        source_files = collect_network_files(source, store)
    else:
        from mogao.sources.demo.server import crawl_demo  # imports OpenCV, which other sources do not need

        name = f"demo {source.style}"
        source_files = crawl_demo(source, store)

    logged_drops = source_files.dropped[:MAX_LOGGED_DROPS]
    drop_lines = "".join(f"\n  {drop.origin}: {drop.reason}. {drop.detail}" for drop in logged_drops)
    if not source_files.files and isinstance(source, DirectorySource):
        raise MogaoError(f"{name} contains no readable images. Check `collections` in params.yaml.{drop_lines}")
    log_message(f"{name}: {len(source_files.files)} files, {len(source_files.dropped)} dropped{drop_lines}")
    return source_files
