"""The shards stage."""

from mogao.curation.releases import get_active_release
from mogao.dataset.shards.card import render_dataset_card
from mogao.dataset.shards.writer import write_shards
from mogao.dataset.splitting.summary import read_dataset_summary
from mogao.params.base import read_params
from mogao.params.lines import LineParams
from mogao.params.splits import ShardParams
from mogao.storage.files import write_file
from mogao.workspace.paths import WorkspacePaths


def main(paths: WorkspacePaths, collection: str) -> None:
    """Write a collection's shards and its dataset card."""
    write_shards(
        paths.get_tiles_file(collection),
        paths.get_snapshot(collection),
        paths.get_lines_file(collection),
        read_params(ShardParams, "shards"),
        output_directory=paths.get_shards(collection),
        cache_directory=paths.cache,
        previous_shards=paths.get_previous_shards(collection),
    )
    lines = read_params(LineParams, "lines")
    lines_origin = "ready-made" if lines.drawings else lines.extractor
    summary = read_dataset_summary(paths.get_split(collection))
    card = render_dataset_card(collection, summary, lines_origin, get_active_release(paths.curation))
    write_file(paths.get_card_file(collection), card)
