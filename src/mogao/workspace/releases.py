"""Freezing the splits under a name, and tagging the workspace."""

from itertools import chain
from pathlib import Path

from mogao.curation.releases import ReleaseEntry, get_active_release, get_release_path, read_release, write_release
from mogao.dataset.records import CatalogImage, SplitAssignment
from mogao.errors import MogaoError
from mogao.params.project import Project
from mogao.params.sources import UrlListSource
from mogao.registry import MODELS
from mogao.storage.code_hashing import find_code_files, is_package_file
from mogao.storage.records import read_records
from mogao.workspace.git import has_git_repository, query_git, run_git
from mogao.workspace.paths import WorkspacePaths
from mogao.workspace.pipeline import DATASET, run_pipeline
from mogao.workspace.project import read_project
from mogao.workspace.template import TEMPLATE_DIRECTORIES, TEMPLATE_FILES

CURRENT_VERSION = "workspace"  # the reserved name of the splits as last built


def create_release(paths: WorkspacePaths, name: str) -> bool:
    """Build the dataset and freeze its splits. Return whether there was a git repository to commit and tag."""
    if name == CURRENT_VERSION or get_release_path(paths.curation, name).exists():
        raise MogaoError(f"The name {name} is taken. A release never changes, so choose another.")
    has_git = has_git_repository(paths.root)
    if has_git:
        _check_tag_name(paths, name)

    run_pipeline(paths, [DATASET])
    entries = read_current_splits(paths)
    write_release(paths.curation, name, entries + _list_removed_entries(paths, entries))
    run_pipeline(paths, [DATASET])  # so that the tagged dvc.lock is that of the frozen dataset
    if has_git:
        files = _list_versioned_files(paths)
        run_git(paths.root, "add", "--", *files)
        run_git(paths.root, "commit", "--quiet", "--message", f"Release {name}", "--", *files)
        run_git(paths.root, "tag", "--annotate", "--message", f"Release {name}", name)
    return has_git


def read_current_splits(paths: WorkspacePaths) -> list[ReleaseEntry]:
    """Return the splits as last built, in the form of a release."""
    entries = []
    for collection in read_project(paths).collections:
        if not paths.get_split(collection).is_dir():
            raise MogaoError("The dataset is not built yet. Run `mogao run dataset`.")
        assignments = read_records(paths.get_assignments_file(collection), SplitAssignment)
        assignments_by_id = {assignment.picture_id: assignment for assignment in assignments}
        for image in read_records(paths.get_catalog_images_file(collection), CatalogImage):
            assignment = assignments_by_id.get(image.picture_id)
            if assignment and assignment.split:
                entries.append(_build_entry(collection, image, assignment))
    return entries


def is_release_checked_out(paths: WorkspacePaths) -> bool:
    """Return whether git is detached at the active release's tag, with no versioned file modified."""
    name = get_active_release(paths.curation)
    tags = query_git(paths.root, "tag", "--points-at", "HEAD") or ""
    is_on_branch = query_git(paths.root, "symbolic-ref", "--quiet", "HEAD") is not None
    if is_on_branch or name not in tags.split():
        return False
    return query_git(paths.root, "diff", "--quiet", "HEAD", "--", *_list_versioned_files(paths)) is not None


def _check_tag_name(paths: WorkspacePaths, name: str) -> None:
    """Fail before the splits are frozen if git could not create the commit and the tag."""
    run_git(paths.root, "check-ref-format", f"refs/tags/{name}")
    run_git(paths.root, "var", "GIT_COMMITTER_IDENT")
    if run_git(paths.root, "tag", "--list", name):
        raise MogaoError(f"git already has a tag {name}. Choose another name.")


def _build_entry(collection: str, image: CatalogImage, assignment: SplitAssignment) -> ReleaseEntry:
    fields = set(ReleaseEntry.model_fields)
    values = image.model_dump(include=fields) | assignment.model_dump(include=fields)
    scale = assignment.scale if assignment.corners else 1
    return ReleaseEntry.model_validate(values | {"collection": collection, "scale": scale, "tiles": assignment.corners})


def _list_removed_entries(paths: WorkspacePaths, current_entries: list[ReleaseEntry]) -> list[ReleaseEntry]:
    """List the active release's images that have been removed. Each keeps its split, in case it is added again."""
    current_keys = {(entry.collection, entry.picture_id) for entry in current_entries}
    return [
        entry if entry.has_held_out_tiles else entry.model_copy(update={"tiles": []})
        for entry in read_release(paths.curation)
        if (entry.collection, entry.picture_id) not in current_keys
    ]


def _list_versioned_files(paths: WorkspacePaths) -> list[str]:
    """List what a release commits, relative to the workspace."""
    state_files = paths.params_file, paths.dvc_lock_file, paths.version_file, paths.curation
    names = [*TEMPLATE_FILES, *TEMPLATE_DIRECTORIES, *(file.name for file in state_files)]
    names = [name for name in names if (paths.root / name).exists()]

    root = paths.root.resolve()
    for file in sorted(_find_referenced_files(root, read_project(paths))):
        is_user_file = file.is_relative_to(root) and not is_package_file(file)  # mogao may be installed inside
        if is_user_file and query_git(root, "check-ignore", "--", str(file)) is None:
            names.append(str(file.relative_to(root)))
    return names


def _find_referenced_files(root: Path, project: Project) -> set[Path]:
    """Return the URL lists and scripts that the params name, and all that those scripts import."""
    component_names = [project.lines.extractor, *(entry.function for entry in project.masks.values())]
    for run in project.resolved_runs.values():
        component_names += [run.model, run.extractor]
    scripts = [root / name.rpartition(":")[0] for name in component_names if name and MODELS.is_script(name)]
    sources = chain.from_iterable(project.collections.values())
    url_lists = {(root / source.path).resolve() for source in sources if isinstance(source, UrlListSource)}
    return find_code_files(*scripts) | url_lists
