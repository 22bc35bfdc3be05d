"""What the Prefect flows in a workspace's flows/ do. These three public functions are all that they import."""

from typing import Any

from prefect import Flow, State, get_run_logger, serve, task
from prefect.artifacts import create_table_artifact
from prefect.schedules import Cron

from mogao.dataset.splitting.summary import read_dataset_summary
from mogao.errors import MogaoError
from mogao.execution.console import run_program
from mogao.params.base import read_params
from mogao.params.project import Project
from mogao.params.sources import NetworkSource
from mogao.sources.network import crawl_source, format_source_name, get_journal
from mogao.sources.store import RawStore
from mogao.workspace.locking import lock_workspace
from mogao.workspace.paths import WorkspacePaths
from mogao.workspace.pipeline import run_pipeline

PATHS = WorkspacePaths()  # `mogao serve` starts the flows in the workspace
RETRY_DELAYS = [30.0, 300.0]  # seconds
POLL_INTERVAL = 2  # seconds between queries for scheduled runs


class PermanentCrawlError(MogaoError):
    """A crawl is incomplete for a reason that a retry would not change."""


def refresh_dataset() -> None:
    """Crawl every network source concurrently, then rebuild the dataset. Call it inside a flow."""
    with lock_workspace(PATHS):
        project = read_params(Project)
        futures = [_fetch_source.submit(source) for _, source in _list_network_sources(project)]
        for future in futures:
            future.wait()  # a failed source is in the table, and stops the rebuild if it is required
        _publish_source_table(project)
        run_pipeline(PATHS, ["dataset"], resnapshot=True, log=get_run_logger().info)
        _publish_dataset_table(project)


def rebuild_stages(*stages: str) -> None:
    """Rebuild `stages`, or all stages, where they are out of date. Call it inside a flow."""
    with lock_workspace(PATHS):
        run_pipeline(PATHS, stages, log=get_run_logger().info)
        project = read_params(Project)
        _publish_source_table(project)
        _publish_dataset_table(project)


def serve_flows(*flows: Flow[Any, Any]) -> None:
    """Serve `flows` until interrupted, each on the schedule that params.yaml gives under its name."""
    run_program(lambda: _serve_deployments(flows))


def _serve_deployments(flows: tuple[Flow[Any, Any], ...]) -> None:
    schedules = read_params(Project).schedules
    deployments: list[Any] = []
    for flow in flows:
        cron = getattr(schedules, flow.name, None)
        schedule = Cron(cron, timezone=str(schedules.timezone)) if cron else None
        deployments.append(flow.to_deployment("mogao", schedule=schedule))
    serve(*deployments, limit=1, query_seconds=POLL_INTERVAL, print_starting_message=False)


def _should_retry(task: object, task_run: object, state: State) -> bool:
    return not isinstance(state.data, PermanentCrawlError)


@task(
    name="fetch_source",
    task_run_name="{source.kind}",
    retries=len(RETRY_DELAYS),
    retry_delay_seconds=RETRY_DELAYS,
    retry_condition_fn=_should_retry,
)
def _fetch_source(source: NetworkSource) -> None:
    result = crawl_source(source, RawStore(PATHS.raw_store), refresh=True)
    get_run_logger().info("%s: %s", format_source_name(source), result.get_counts())
    if result.shortfalls:
        error_type = MogaoError if result.is_retryable else PermanentCrawlError
        raise error_type("; ".join(result.shortfalls))


def _list_network_sources(project: Project) -> list[tuple[str, NetworkSource]]:
    return [
        (collection, source)
        for collection, sources in project.collections.items()
        for source in sources
        if isinstance(source, NetworkSource)
    ]


def _publish_source_table(project: Project) -> None:
    rows = []
    for collection, source in _list_network_sources(project):
        result = get_journal(source, RawStore(PATHS.raw_store)).read_last_result()
        cause = "; ".join(result.shortfalls) if result else "its crawl did not finish"
        counts = result.get_counts() if result else {}
        row = {"collection": collection, "source": format_source_name(source), "whole": "no" if cause else "yes"}
        rows.append({**row, **counts, "cause": cause})
    create_table_artifact(rows, key="sources", description="Each network source, as of its last crawl")


def _publish_dataset_table(project: Project) -> None:
    rows = []
    for collection in project.collections:
        summary = read_dataset_summary(PATHS.get_split(collection))
        dropped_count = sum(summary.dropped_pictures.values())
        tile_counts = {f"{split} tiles": size.tiles for split, size in summary.splits.items()}
        rows.append(
            {"collection": collection, "pictures": summary.image_count, "left out": dropped_count, **tile_counts}
        )
    create_table_artifact(rows, key="dataset")
