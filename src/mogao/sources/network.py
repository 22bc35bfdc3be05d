"""Network sources: running a spider when necessary, and reading the files that it has downloaded."""

import hashlib
import subprocess
import sys

from mogao.errors import MogaoError
from mogao.execution.console import log_message
from mogao.params.sources import NetworkSource, UrlListSource
from mogao.sources.journal import CrawlResult, Journal
from mogao.sources.manifest import INCOMPLETE_SOURCE_REASON, SourceFiles
from mogao.sources.store import RawStore
from mogao.storage.hashing import hash_file
from mogao.storage.records import Drop

# The params that change how a source is requested, but not which images it selects.
REQUEST_POLICY_FIELDS = set(NetworkSource.model_fields) - {"kind"}
JOURNAL_HASH_LENGTH = 16  # hexadecimal digits


def format_source_name(source: NetworkSource) -> str:
    """Return the source's kind and its query, URL or path, for messages."""
    params = source.model_dump()
    selector = params.get("search") or params.get("categories") or params.get("url") or params["path"]
    return f"{source.kind} {selector}"


def get_journal(source: NetworkSource, store: RawStore) -> Journal:
    """Return the journal that is named by a hash of the source's selection params.

    A changed query or URL list has a new journal, so that the images that it no longer selects leave the dataset. Any
    change to this hash makes every existing workspace crawl again.
    """
    identity = source.model_dump_json(exclude=REQUEST_POLICY_FIELDS | {"path"}, exclude_defaults=True)
    if isinstance(source, UrlListSource):
        identity += hash_file(source.path)
    identity_hash = hashlib.sha256(identity.encode()).hexdigest()[:JOURNAL_HASH_LENGTH]
    return Journal(store.journal_directory / f"{source.kind}-{identity_hash}.jsonl")


def crawl_source(
    source: NetworkSource, store: RawStore, journal: Journal | None = None, *, refresh: bool = False
) -> CrawlResult:
    """Return the result of the source's last crawl.

    The source is crawled first if no crawl has finished, if a downloaded file is missing from `store`, or if `refresh`
    is set. `journal` defaults to the source's journal in `store`.
    """
    journal = journal or get_journal(source, store)
    if refresh or not all(store.has_file(entry.file) for entry in journal.read_entries().values()):
        journal.result_path.unlink(missing_ok=True)
    if not journal.result_path.exists():
        _run_spider_process(source, store, journal)
    result = journal.read_last_result()
    if result is None:
        raise MogaoError(f"The crawl of {format_source_name(source)} was interrupted. Run again to resume it.")
    return result


def collect_network_files(source: NetworkSource, store: RawStore, journal: Journal | None = None) -> SourceFiles:
    """Crawl if necessary, and return every file that the source has ever provided, except those now refused.

    Raises:
        MogaoError: The crawl is incomplete and the source is required.
    """
    journal = journal or get_journal(source, store)
    result = crawl_source(source, store, journal)
    name = format_source_name(source)
    refused_urls = {drop.origin for drop in result.refused}
    raw_files = [
        entry.to_raw_file()
        for url, entry in sorted(journal.read_entries().items())
        if url not in refused_urls and store.has_file(entry.file)
    ]
    if result.shortfalls and source.required:
        journal.result_path.unlink()  # so that the next run crawls again
        shortfall_lines = "".join(f"\n  {message}" for message in result.shortfalls)
        raise MogaoError(
            f"The crawl of {name} is incomplete, with {len(raw_files)} images:{shortfall_lines}\n"
            "Run again to retry. To continue with these images, set `required: false` on the source in params.yaml."
        )

    counts = ", ".join(f"{count} {category}" for category, count in result.get_counts().items())
    changed_lines = "".join(f"\n  changed: {url}" for url in result.changed)
    log_message(f"{name}, last crawl: {counts}{changed_lines}")

    kept_urls = {raw_file.origin for raw_file in raw_files}  # a failed refresh keeps the earlier download
    drops = [Drop(origin=name, reason=INCOMPLETE_SOURCE_REASON, detail=message) for message in result.shortfalls]
    drops += [drop for drop in result.failed + result.refused if drop.origin not in kept_urls]
    return SourceFiles(raw_files, drops)


def _run_spider_process(source: NetworkSource, store: RawStore, journal: Journal) -> None:
    from mogao.sources.crawling import process  # Scrapy is slow to import, and directory sources do not need it

    arguments = [source.model_dump_json(), str(store.root), str(journal.path)]
    subprocess.run([sys.executable, "-m", process.__name__, *arguments], check=False)
