"""Finding the stages that a run would rebuild, and why."""

import json
from collections.abc import Iterator, Sequence
from contextlib import chdir
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from mogao.params.project import Project
from mogao.params.runs import RunParams
from mogao.workspace.dvc_access import open_dvc_repo
from mogao.workspace.fingerprints import CODE_FILE, INPUTS_FILE, get_history_file
from mogao.workspace.paths import WorkspacePaths
from mogao.workspace.preparation import prepare_workspace
from mogao.workspace.weight_backups import find_latest_backup, list_finished_runs

MAX_LISTED_NAMES = 3  # in one reason


@dataclass(frozen=True)
class StaleStage:
    """A stage that a run would rebuild."""

    name: str
    reasons: list[str]
    is_certain: bool  # False if it reruns only in case an earlier stage's output changes
    is_forced: bool
    is_training: bool
    weights_backup: Path | None  # the copy of the finished weights that it would replace


@dataclass(frozen=True)
class WorkspaceStatus:
    """What `mogao run` would do."""

    stale_stages: list[StaleStage]  # in the order of the graph; unknown, and empty, while an upgrade is pending
    pending_upgrade: str | None = None  # the change of version


@dataclass(frozen=True)
class _TrainStage:
    collection: str
    run_name: str
    run: RunParams


def find_stale_stages(
    paths: WorkspacePaths, project: Project, targets: Sequence[str], *, force: bool = False
) -> list[StaleStage]:
    """Return the out-of-date stages among `targets` and their dependencies, in the order of the graph.

    Empty `targets` mean all stages. With `force`, the targets count as out of date. The workspace must be locked.
    """
    with chdir(paths.root):  # params name files relative to the workspace
        prepare_workspace(WorkspacePaths(), project)
    train_stages = {
        f"train@{collection}-{run_name}": _TrainStage(collection, run_name, run)
        for collection in project.collections
        for run_name, run in project.resolved_runs.items()
    }
    finished_runs = list_finished_runs(paths)

    stale_stages: dict[str, StaleStage] = {}
    with open_dvc_repo(paths) as repo:
        stages = {stage.addressing: stage for stage in repo.index.stages if stage.addressing != "fingerprint"}
        dependencies = _get_dependencies(paths, repo, stages, train_stages)
        selected = [stage.addressing for target in targets for stage in repo.stage.collect(target)] or list(stages)
        for name in _sort_with_dependencies(selected, dependencies):
            is_forced = force and name in selected
            reasons = ["it is forced"] if is_forced else list(_describe_changes(paths, stages[name]))
            stale_dependencies = [dependency for dependency in dependencies[name] if dependency in stale_stages]
            if not reasons and not stale_dependencies:
                continue
            is_training, backup = False, None
            if train := train_stages.get(name):
                is_training = (
                    train.run.has_weights and train.run.has_budget and train.run.uses_collection(train.collection)
                )
                if paths.get_run(train.collection, train.run_name) in finished_runs:
                    backup = find_latest_backup(paths, train.collection, train.run_name)
            stale_stages[name] = StaleStage(
                name,
                reasons or [f"it follows {_join_names(stale_dependencies)}"],
                is_certain=bool(reasons),
                is_forced=is_forced,
                is_training=is_training,
                weights_backup=backup,
            )
    return list(stale_stages.values())


def _get_dependencies(
    paths: WorkspacePaths, repo: Any, stages: dict[str, Any], train_stages: dict[str, _TrainStage]
) -> dict[str, list[str]]:
    """Return the stages that each stage reads from, including the training that its `start_from` names."""
    dependencies = {
        name: [other.addressing for other in repo.index.graph.successors(stage) if other.addressing in stages]
        for name, stage in stages.items()
    }
    names_by_directory = {
        paths.get_run(train.collection, train.run_name).resolve(): name for name, train in train_stages.items()
    }
    for name, train in train_stages.items():
        start = train.run.start_from
        parent = start and names_by_directory.get((paths.root / start).resolve())
        if parent and parent != name and name in dependencies:
            dependencies[name].append(parent)
    return dependencies


def _sort_with_dependencies(selected: list[str], dependencies: dict[str, list[str]]) -> list[str]:
    graph = {}
    pending = [name for name in selected if name in dependencies]
    while pending:
        name = pending.pop(0)
        if name not in graph:
            graph[name] = dependencies[name]
            pending += dependencies[name]
    return list(TopologicalSorter(graph).static_order())


def _describe_changes(paths: WorkspacePaths, stage: Any) -> Iterator[str]:
    """Yield what differs between a DVC stage and its entry in dvc.lock."""
    if not stage.changed():
        return
    if stage.outs and not any(output.hash_info for output in stage.outs):
        yield "it has not been built"
        return
    if stage.always_changed or stage.is_callback:
        yield "it always runs"
    if stage.changed_stage():
        yield "its command changed"
    for dependency in [] if stage.frozen else stage.deps:
        for path, change in dependency.status().items():
            if isinstance(change, dict):
                yield f"params changed: {_join_names(list(change))}"
            elif Path(path).name in {CODE_FILE, INPUTS_FILE}:
                yield _describe_fingerprint_change(paths, Path(path), dependency.hash_info.value)
            else:
                yield f"{path} {'is missing' if change == 'deleted' else 'changed'}"
    for output in stage.outs:
        for path, change in output.status().items():
            yield f"its output {path} {'was modified' if change == 'modified' else 'is missing'}"


def _describe_fingerprint_change(paths: WorkspacePaths, file: Path, recorded_md5: str | None) -> str:
    subject = "mogao's code changed" if file.name == CODE_FILE else "inputs changed"
    history_file = get_history_file(paths, recorded_md5 or "")
    if not history_file.exists():  # the stage last ran on another machine
        return subject
    recorded = json.loads(history_file.read_bytes())
    current = json.loads((paths.root / file).read_bytes())
    changed_keys = [key for key in recorded | current if recorded.get(key) != current.get(key)]
    names = sorted({key.partition("#")[0] for key in changed_keys})
    return f"{subject}: {_join_names(names)}"


def _join_names(names: list[str]) -> str:
    listed = ", ".join(names[:MAX_LISTED_NAMES])
    return listed if len(names) <= MAX_LISTED_NAMES else f"{listed} and {len(names) - MAX_LISTED_NAMES} more"
