"""The lines stage."""

from mogao.dataset.shards.line_drawings import crop_drawings, extract_lines
from mogao.params.base import read_params
from mogao.params.lines import LineParams
from mogao.workspace.paths import WorkspacePaths


def main(paths: WorkspacePaths, collection: str) -> None:
    """Write a line drawing for each of a collection's tiles."""
    params = read_params(LineParams, "lines")
    tiles_file = paths.get_tiles_file(collection)
    lines_file = paths.get_lines_file(collection)
    if params.drawings:
        crop_drawings(tiles_file, paths.get_catalog(collection), params.drawings, lines_file)
    else:
        extract_lines(tiles_file, paths.get_snapshot(collection), params, lines_file, cache_directory=paths.cache)
