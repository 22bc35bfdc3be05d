"""What must happen before DVC deletes the outputs of a stage that it reruns."""

import os
from contextlib import suppress

from mogao.params.project import Project
from mogao.sources.store import RawStore
from mogao.storage.files import remove_stale_temp_files, write_directory_atomically
from mogao.workspace.fingerprints import write_fingerprints
from mogao.workspace.paths import WorkspacePaths
from mogao.workspace.weight_backups import back_up_finished_runs


def prepare_workspace(paths: WorkspacePaths, project: Project) -> None:
    """Remove what killed runs left, preserve images, shards and weights, and write the fingerprints."""
    directories = paths.data, paths.models, paths.curation, paths.shard_cache, paths.checkpoints, paths.weight_backups
    remove_stale_temp_files(paths.root, *directories)
    remove_stale_temp_files(paths.cache, paths.fingerprint_history)
    for collection in project.collections:
        RawStore(paths.raw_store).import_snapshot(paths.get_snapshot_images(collection))
        _link_previous_shards(paths, collection)
    back_up_finished_runs(paths)
    write_fingerprints(paths, project)


def _link_previous_shards(paths: WorkspacePaths, collection: str) -> None:
    """Keep the shards, so that a rebuild with other libraries can reuse those whose content is unchanged."""
    if shards := list(paths.get_shards(collection).glob("*.parquet")):
        # Some file systems have no hard links, and copying every shard on every run would be too slow.
        with suppress(OSError), write_directory_atomically(paths.get_previous_shards(collection)) as directory:
            for shard in shards:
                os.link(shard, directory / shard.name)
