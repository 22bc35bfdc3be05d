"""The files of the split stage: reading catalogs, matches and curation, and writing each image's assignment."""

from pathlib import Path

from mogao.curation.decisions import Decisions, read_decisions
from mogao.curation.releases import read_release
from mogao.dataset.records import Match, ScreeningRecord, SplitAssignment
from mogao.dataset.splitting.planning import SplitPlan, plan_splits
from mogao.dataset.splitting.release_constraints import BRIDGES_SPLITS, LINKED_AFTER_RELEASE
from mogao.dataset.splitting.summary import summarize_collection
from mogao.dataset.splitting.tile_selection import CollectionSelections, TileSelection, select_tiles
from mogao.dataset.stage_files import ASSIGNMENTS_FILE, DROPPED_FILE, SCREENING_FILE, SUMMARY_FILE, read_catalog_images
from mogao.errors import MogaoError
from mogao.execution.console import log_message
from mogao.params.splits import SplitParams
from mogao.storage.files import write_directory_atomically, write_json
from mogao.storage.records import Drop, read_records, write_records


def split_collections(
    catalog_directories: dict[str, Path],
    matches_file: Path,
    curation_directory: Path,
    params: SplitParams,
    cap: int,
    output_directory: Path,
) -> None:
    """Write `placements.jsonl`, `dropped.jsonl` and `summary.json` to a subdirectory per collection.

    Args:
        catalog_directories: The catalog of each collection, by its name.
        matches_file: The matches among the images of all collections.
        curation_directory: The decisions and the active release, if there are any.
        params: The sizes of the splits, and the seed.
        cap: The maximum number of tiles per image.
        output_directory: The directory to create or replace.
    """
    decisions = read_decisions(curation_directory)
    selections = {
        collection: _select_catalog_tiles(catalog_directory, decisions, cap)
        for collection, catalog_directory in catalog_directories.items()
    }
    matches = read_records(matches_file, Match)
    plan = plan_splits(selections, matches, decisions, read_release(curation_directory), params)
    with write_directory_atomically(output_directory) as directory:
        for collection, catalog_directory in catalog_directories.items():
            _log_release_exclusions(plan.selections[collection])
            catalog_drops = read_records(catalog_directory / DROPPED_FILE, Drop)
            _write_collection(collection, plan, catalog_drops, directory / collection)


def _select_catalog_tiles(catalog_directory: Path, decisions: Decisions, cap: int) -> CollectionSelections:
    images = read_catalog_images(catalog_directory)
    return {
        screening.picture_id: select_tiles(images[screening.picture_id], screening, decisions, cap)
        for screening in read_records(catalog_directory / SCREENING_FILE, ScreeningRecord)
    }


def _log_release_exclusions(selections: CollectionSelections) -> None:
    for selection in selections.values():
        if selection.dropped in {BRIDGES_SPLITS, LINKED_AFTER_RELEASE}:
            log_message(f"Excluded an image that {selection.dropped}: {selection.image.origin}")


def _write_collection(collection: str, plan: SplitPlan, catalog_drops: list[Drop], output_directory: Path) -> None:
    selections = plan.selections[collection].values()
    assignments = [_build_assignment(selection, plan) for selection in selections]
    drops = catalog_drops + [
        Drop(origin=selection.image.origin, reason=selection.dropped, detail=selection.drop_detail)
        for selection in selections
        if selection.dropped
    ]
    summary = summarize_collection([selection.image for selection in selections], assignments, drops)
    if not summary.splits["train"].tiles:
        raise MogaoError(f"Collection {collection} has no training tiles left.")

    write_records(output_directory / ASSIGNMENTS_FILE, SplitAssignment, assignments)
    write_records(output_directory / DROPPED_FILE, Drop, drops)
    write_json(output_directory / SUMMARY_FILE, summary.model_dump())
    split_sizes = [f"{split} {size.tiles} tiles in {size.groups} groups" for split, size in summary.splits.items()]
    log_message(f"{collection}: {', '.join(split_sizes)}")


def _build_assignment(selection: TileSelection, plan: SplitPlan) -> SplitAssignment:
    picture_id = selection.image.picture_id
    return SplitAssignment(
        picture_id=picture_id,
        group_id=plan.group_ids[picture_id],
        split=plan.splits.get(picture_id),
        dropped=selection.dropped,
        tiles={selection.get_tile_id(corner): fault for corner, fault in selection.faults.items()},
        scale=selection.scale,
        corners=selection.corners,
    )
