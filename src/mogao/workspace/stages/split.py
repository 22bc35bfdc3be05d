"""The split stage."""

from mogao.dataset.splitting.split import split_collections
from mogao.params.base import read_names, read_params
from mogao.params.images import TileParams
from mogao.params.splits import SplitParams
from mogao.workspace.paths import WorkspacePaths


def main(paths: WorkspacePaths) -> None:
    """Group the images, select their tiles, and assign whole groups to the splits."""
    split_collections(
        {name: paths.get_catalog(name) for name in sorted(read_names("collections"))},
        paths.matches_file,
        paths.curation,
        read_params(SplitParams, "split"),
        read_params(TileParams, "tiles").cap,
        output_directory=paths.splits,
    )
