"""Migrating a workspace to the installed mogao, without rebuilding its dataset, weights or scores.

Every step writes atomically and can be repeated, and mogao.lock is updated after the steps that it describes. So an
upgrade that is killed finishes when it is run again.
"""

import difflib
from contextlib import chdir
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.version import Version

from mogao.errors import MogaoError
from mogao.params.base import read_params
from mogao.params.project import Project
from mogao.storage.code_hashing import hash_text_file
from mogao.storage.files import read_text, write_file
from mogao.workspace.dvc_access import Logger, open_dvc_repo, read_dvc_lock, write_dvc_lock
from mogao.workspace.fingerprints import CODE_FILE, INPUTS_FILE, compute_checkpoint_name, compute_md5
from mogao.workspace.installation import Installation, describe_installation, read_installation, write_installation
from mogao.workspace.locking import lock_workspace
from mogao.workspace.migrations import from_0_2
from mogao.workspace.paths import WorkspacePaths
from mogao.workspace.preparation import prepare_workspace
from mogao.workspace.template import TEMPLATE

PROPOSAL_SUFFIX = ".new"  # of the new version of a template file that the user edited
REBUILT_STAGE = "report"  # the only stage that an upgrade leaves out of date


@dataclass(frozen=True)
class UpgradePlan:
    """How a workspace differs from the installed mogao. Files are named relative to the workspace."""

    recorded: Installation
    installed: Installation
    replaced_files: list[str] = field(default_factory=list)  # new in the template, and not edited by the user
    edited_files: list[str] = field(default_factory=list)  # changed in the template, and edited by the user
    unmerged_files: list[str] = field(default_factory=list)  # whose `.new` file the user has not deleted yet

    @property
    def is_needed(self) -> bool:
        """Whether an upgrade would change anything."""
        return self.recorded != self.installed or bool(self.unmerged_files)

    @property
    def versions(self) -> str:
        """The change of version, for a message."""
        if self.recorded.mogao == self.installed.mogao:
            return f"to another build of mogao {self.installed.mogao}"
        return f"from mogao {self.recorded.mogao} to {self.installed.mogao}"


def plan_upgrade(paths: WorkspacePaths) -> UpgradePlan:
    """Compare the workspace with the installed mogao, and change nothing."""
    installed = describe_installation()
    recorded = read_installation(paths)
    if recorded is None or from_0_2.has_old_scripts(paths):  # git leaves an untracked mogao.lock beside an old commit
        recorded = from_0_2.describe_installation()
    if Version(recorded.mogao) > Version(installed.mogao):
        raise MogaoError(
            f"This workspace belongs to mogao {recorded.mogao}, but {installed.mogao} is installed. Upgrade mogao."
        )

    plan = UpgradePlan(recorded, installed)
    for name, new_hash in installed.templates.items():
        file = paths.root / name
        actual_hash = hash_text_file(file) if file.exists() else None
        old_hash = recorded.templates.get(name)
        if new_hash not in {old_hash, actual_hash}:
            is_edited = actual_hash not in {old_hash, None}
            (plan.edited_files if is_edited else plan.replaced_files).append(name)
        elif _get_proposal_file(file).exists():
            plan.unmerged_files.append(name)
    return plan


def upgrade_workspace(paths: WorkspacePaths) -> UpgradePlan:
    """Migrate the workspace to the installed mogao, and return what was done.

    If the user edited a template file that has changed, its new version is written beside it as FILE.new, and
    `MogaoError` shows the difference. The upgrade finishes when it is repeated after each FILE.new is deleted.
    """
    with lock_workspace(paths), chdir(paths.root):  # params name files relative to the workspace
        paths = WorkspacePaths()
        plan = plan_upgrade(paths)
        if not plan.is_needed:
            return plan
        project = read_params(Project)
        if plan.recorded.mogao == from_0_2.RELEASE:
            from_0_2.migrate_workspace(paths, project)
            write_installation(paths, plan.recorded)  # after the next step, the scripts no longer show their version

        _update_template_files(paths, plan)
        write_installation(paths, plan.recorded.model_copy(update={"templates": plan.installed.templates}))
        if conflicts := plan.edited_files + plan.unmerged_files:
            raise MogaoError(_describe_conflicts(paths, conflicts))

        if not plan.recorded.has_same_code(plan.installed) and paths.dvc_lock_file.exists():
            prepare_workspace(paths, project)
            _accept_installed_code(paths)
            _rename_checkpoints(paths, project)
        write_installation(paths, plan.installed)
        return plan


def upgrade_if_unedited(paths: WorkspacePaths, log: Logger) -> None:
    """Upgrade the workspace if that needs no decision from the user, so that scheduled runs keep working."""
    plan = plan_upgrade(paths)
    if conflicts := plan.edited_files + plan.unmerged_files:
        raise MogaoError(
            f"This workspace must be upgraded {plan.versions}, and you have edited {', '.join(conflicts)}. "
            "Run `mogao upgrade`, which shows the differences."
        )
    if plan.is_needed:
        upgrade_workspace(paths)
        if plan.replaced_files or paths.dvc_lock_file.exists():  # a fresh checkout has nothing to report
            log(describe_upgrade(plan))


def describe_upgrade(plan: UpgradePlan) -> str:
    """Return the message that follows an upgrade."""
    return (
        f"Upgraded the workspace {plan.versions}. Its dataset, weights and scores are kept; "
        "`mogao run --force STAGE` rebuilds a stage with the new code."
    )


def check_installation(paths: WorkspacePaths) -> None:
    """Stop a plain `dvc repro` if a new installation would rerun stages. The fingerprints must be current.

    DVC has read dvc.lock before its first stage starts, so that stage cannot upgrade it.
    """
    plan = plan_upgrade(paths)
    if not plan.is_needed:
        return
    has_outdated_files = plan.replaced_files or plan.edited_files or plan.unmerged_files
    has_new_code = not plan.recorded.has_same_code(plan.installed) and _has_changed_code(paths)
    if has_outdated_files or has_new_code:
        raise MogaoError(f"This workspace must be upgraded {plan.versions}. Run `mogao upgrade`.")
    write_installation(paths, plan.installed)


def _has_changed_code(paths: WorkspacePaths) -> bool:
    """Return whether a stage in dvc.lock was built with other code of mogao than its fingerprint now lists."""
    for name, entry in read_dvc_lock(paths)["stages"].items():
        for dependency in entry.get("deps", []) if name != REBUILT_STAGE else []:
            file = paths.root / dependency["path"]
            if from_0_2.is_old_fingerprint(paths, file):
                return True
            if file.name == CODE_FILE and file.exists() and compute_md5(file.read_bytes()) != dependency["md5"]:
                return True
    return False


def _get_proposal_file(file: Path) -> Path:
    return file.with_name(file.name + PROPOSAL_SUFFIX)


def _update_template_files(paths: WorkspacePaths, plan: UpgradePlan) -> None:
    for name in plan.replaced_files:
        write_file(paths.root / name, (TEMPLATE / name).read_bytes())
    for name in plan.edited_files:
        write_file(_get_proposal_file(paths.root / name), (TEMPLATE / name).read_bytes())


def _describe_conflicts(paths: WorkspacePaths, names: list[str]) -> str:
    lines = ["The upgrade is not finished, because you have edited template files that are new in this version."]
    for name in names:
        edited_lines = read_text(paths.root / name).splitlines()
        template_lines = read_text(TEMPLATE / name).splitlines()
        lines += ["", *difflib.unified_diff(edited_lines, template_lines, name, name + PROPOSAL_SUFFIX, lineterm="")]
    lines += [
        "",
        f"Your files are unchanged. Copy the edits that you still need into each {PROPOSAL_SUFFIX} file, "
        "move it over your file, and run `mogao upgrade` again.",
    ]
    return "\n".join(lines)


def _accept_installed_code(paths: WorkspacePaths) -> None:
    """Record in dvc.lock that the built stages are valid for the installed code.

    A stage's params, inputs and outputs stay as recorded, so a stage that was out of date still is.
    """
    lock = read_dvc_lock(paths)
    with open_dvc_repo(paths) as repo:
        for stage in _list_kept_stages(repo):
            if entry := lock["stages"].get(stage.addressing):
                entry["deps"] = _update_dependencies(stage, entry.get("deps", []))
        write_dvc_lock(paths, lock)
    with open_dvc_repo(paths) as repo:
        for stage in _list_kept_stages(repo):
            if not stage.changed():
                repo.stage_cache.save(stage)  # reverting a later change then restores the outputs


def _list_kept_stages(repo: Any) -> list[Any]:
    """List the DVC stages that an upgrade keeps up to date. A stage that the user added has no code fingerprint."""
    return [
        stage
        for stage in repo.index.stages
        if stage.addressing != REBUILT_STAGE
        and any(Path(dependency.def_path).name == CODE_FILE for dependency in stage.deps)
    ]


def _update_dependencies(stage: Any, recorded_dependencies: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return a stage's `deps` for dvc.lock, with the current hash of its code and of newly declared paths."""
    by_path = {dependency["path"]: dependency for dependency in recorded_dependencies}
    for dependency in stage.deps:
        file_name = Path(dependency.def_path).name
        is_params = hasattr(dependency, "params")
        is_newly_declared = dependency.def_path not in by_path and not is_params and file_name != INPUTS_FILE
        if (file_name == CODE_FILE or is_newly_declared) and dependency.exists:
            dependency.save()
            hashes = dependency.dumpd()
            by_path[dependency.def_path] = {"path": dependency.def_path, "hash": "md5"} | {
                key: hashes[key] for key in ("md5", "size", "nfiles") if key in hashes
            }
    return [by_path[path] for path in sorted(by_path)]


def _rename_checkpoints(paths: WorkspacePaths, project: Project) -> None:
    """Give each unfinished training's checkpoint the installed code's hash, so that the training resumes."""
    for collection in project.collections:
        for run_name, run in project.resolved_runs.items():
            for checkpoint in paths.get_checkpoints(collection, run_name).glob("[0-9a-f]*-*-*.pt"):
                inputs_digest, _old_code_digest, world_size = checkpoint.stem.split("-")
                name = compute_checkpoint_name(paths, collection, run, project.lines, project.masks)
                if name.startswith(inputs_digest):
                    checkpoint.replace(checkpoint.with_stem(f"{name}-{world_size}"))
