"""The tiles stage."""

from mogao.dataset.shards.tiles import write_tile_list
from mogao.workspace.paths import WorkspacePaths


def main(paths: WorkspacePaths, collection: str) -> None:
    """List a collection's tiles, each with its position, group, split and credits."""
    write_tile_list(
        paths.get_catalog(collection), paths.get_split(collection), output_file=paths.get_tiles_file(collection)
    )
