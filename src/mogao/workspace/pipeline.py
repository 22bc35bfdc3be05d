"""Running the pipeline. The graph is in dvc.yaml and nowhere else."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from mogao.errors import MogaoError
from mogao.execution.console import log_message
from mogao.params.base import PARAMS_FILE, format_choices, parse_yaml
from mogao.params.project import Project
from mogao.sources.store import RawStore
from mogao.storage.files import read_text
from mogao.workspace.dvc_access import Logger, run_dvc
from mogao.workspace.locking import lock_workspace
from mogao.workspace.paths import WorkspacePaths
from mogao.workspace.project import read_project
from mogao.workspace.status import StaleStage, WorkspaceStatus, find_stale_stages
from mogao.workspace.upgrade import plan_upgrade, upgrade_if_unedited
from mogao.workspace.weight_backups import describe_recovery, list_finished_runs

DATASET = "dataset"  # the target that stands for the stages below
DATASET_STAGES = ("crawl", "catalog", "dedupe", "split", "tiles", "lines", "shards", "masks")
LAST_DATASET_STAGES = ("shards", "masks")  # they depend on the others, and DVC takes time for each target
STAGES_AFTER_DATASET = {"train", "evaluate", "report"}


def run_pipeline(
    paths: WorkspacePaths,
    stages: Sequence[str] = (),
    *,
    refresh: bool = False,
    resnapshot: bool = False,
    force: bool = False,
    log: Logger | None = None,
) -> None:
    """Rebuild what is out of date: all stages, or `stages` and their dependencies.

    `refresh` crawls the network sources again. `resnapshot` only takes in what has been fetched since the last crawl.
    `force` reruns `stages` even if they are up to date. `log` receives each line of output.
    """
    project = read_project(paths)  # DVC's error for a misspelt section names no cause
    targets = _resolve_targets(paths, stages, DATASET_STAGES if force else LAST_DATASET_STAGES)
    may_train = not targets or any(target.partition("@")[0] in STAGES_AFTER_DATASET for target in targets)

    def run_repro(*arguments: str) -> None:
        run_dvc(paths, "repro", *arguments, log=log)

    with lock_workspace(paths):
        upgrade_if_unedited(paths, log or log_message)
        if refresh:
            RawStore(paths.raw_store).request_refresh()
        if refresh or resnapshot:
            run_repro("fingerprint")
            run_repro("--force", "--single-item", "crawl")
        if force or (may_train and list_finished_runs(paths)):
            stale_stages = find_stale_stages(paths, project, targets, force=force)
            if not stale_stages:
                (log or log_message)("Every stage is up to date.")
                return
            _report_replaced_weights(stale_stages, log or log_message)
            if force:
                for stage in stale_stages:  # one at a time, as --force would also rerun a stage's dependencies
                    run_repro(*(["--force"] if stage.is_forced else []), "--single-item", stage.name)
        for parent in _list_parent_stages(paths, project) if may_train else []:
            run_repro(parent)
        run_repro(*targets)


def get_status(paths: WorkspacePaths, stages: Sequence[str] = ()) -> WorkspaceStatus:
    """Return the stages that `run_pipeline` would rebuild, and why."""
    project = read_project(paths)
    targets = _resolve_targets(paths, stages, LAST_DATASET_STAGES)
    with lock_workspace(paths, wait=False):
        plan = plan_upgrade(paths)
        if plan.is_needed and paths.dvc_lock_file.exists():
            return WorkspaceStatus([], plan.versions)
        upgrade_if_unedited(paths, log_message)  # nothing is built yet, so this changes no result
        return WorkspaceStatus(find_stale_stages(paths, project, targets))


def _resolve_targets(paths: WorkspacePaths, stages: Sequence[str], dataset_stages: Sequence[str]) -> list[str]:
    """Validate the names in `stages`, and replace "dataset" with `dataset_stages`."""
    known_stages = [DATASET, *parse_yaml(read_text(paths.dvc_file), paths.dvc_file.name)["stages"]]
    targets: list[str] = []
    for stage in stages:
        if stage.partition("@")[0] not in known_stages:
            raise MogaoError(f"There is no stage {stage!r}. {format_choices(stage, known_stages)}")
        targets += dataset_stages if stage == DATASET else [stage]
    return targets


def _report_replaced_weights(stale_stages: list[StaleStage], log: Logger) -> None:
    for stage in stale_stages:
        if stage.weights_backup:
            verb = "will" if stage.is_certain else "may"
            reasons = "; ".join(stage.reasons)
            log(f"{stage.name} {verb} replace finished weights: {reasons}. {describe_recovery(stage.weights_backup)}")


def _list_parent_stages(paths: WorkspacePaths, project: Project) -> list[str]:
    """List the trainings whose weights other runs start from, parents first. DVC's matrix cannot express this."""
    runs = project.resolved_runs
    runs_by_directory = {
        paths.get_run(collection, run_name).resolve(): (collection, run_name)
        for collection in project.collections
        for run_name in runs
    }
    parents = {
        run_name: runs_by_directory.get((paths.root / run.start_from).resolve())
        for run_name, run in runs.items()
        if run.start_from
    }
    sorter = TopologicalSorter({parent: [parents.get(parent[1])] for parent in parents.values() if parent})
    try:
        return [f"train@{'-'.join(parent)}" for parent in sorter.static_order() if parent]
    except CycleError as error:
        _collection, run_name = error.args[1][0]
        raise MogaoError(f"{PARAMS_FILE}: runs.{run_name}.start_from leads back to that run itself.") from None
