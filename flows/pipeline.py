"""The Prefect flows. `mogao serve` runs this file, with the schedules in params.yaml.

DVC knows the graph, so a flow only decides when to run it.
"""

from prefect import flow

from mogao.workspace.flow_tasks import rebuild_stages, refresh_dataset, serve_flows


@flow
def refresh() -> None:
    """Crawl every source for new images, then rebuild the dataset if there are any."""
    refresh_dataset()


@flow
def dataset() -> None:
    """Rebuild the dataset from the directories, the decisions and the images already crawled."""
    rebuild_stages("dataset")


@flow
def train() -> None:
    """Train, evaluate and report whatever is out of date."""
    rebuild_stages()


if __name__ == "__main__":
    serve_flows(refresh, dataset, train)
