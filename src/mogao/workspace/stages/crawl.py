"""The crawl stage."""

from mogao.curation.releases import list_held_out_files
from mogao.params.base import read_params
from mogao.params.sources import Sources
from mogao.sources.crawl import crawl_collection
from mogao.sources.store import RawStore
from mogao.workspace.paths import WorkspacePaths


def main(paths: WorkspacePaths, collection: str) -> None:
    """Add a collection's sources to the raw store, and write a snapshot of them."""
    crawl_collection(
        read_params(Sources, "collections", collection),
        RawStore(paths.raw_store),
        output_directory=paths.get_snapshot(collection),
        released_files=list_held_out_files(paths.curation, collection),
        cache_directory=paths.cache,
    )
