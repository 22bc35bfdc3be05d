"""The dedupe stage."""

from mogao.dataset.duplicates.collection_search import match_collections
from mogao.params.base import read_names, read_params
from mogao.params.splits import DedupeParams
from mogao.workspace.paths import WorkspacePaths


def main(paths: WorkspacePaths) -> None:
    """Find the images that show the same surface, across all collections."""
    match_collections(
        {paths.get_catalog(name): paths.get_snapshot(name) for name in read_names("collections")},
        read_params(DedupeParams, "dedupe"),
        output_file=paths.matches_file,
        cache_directory=paths.cache,
    )
