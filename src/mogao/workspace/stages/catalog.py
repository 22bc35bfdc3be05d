"""The catalog stage."""

from mogao.dataset.screening.catalog import build_catalog
from mogao.params.base import read_params
from mogao.params.images import CatalogParams, TileParams
from mogao.workspace.paths import WorkspacePaths


def main(paths: WorkspacePaths, collection: str) -> None:
    """Read a collection's images, and screen their candidate tiles."""
    build_catalog(
        paths.get_snapshot(collection),
        read_params(CatalogParams, "catalog"),
        read_params(TileParams, "tiles"),
        output_directory=paths.get_catalog(collection),
        cache_directory=paths.cache,
    )
