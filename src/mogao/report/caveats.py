"""The limitations that the report states above its first score, such as synthetic data and reduced training."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from mogao.params.project import Project
from mogao.report.results import CollectionResults, RunResults
from mogao.runs.run_directory import TrainingRecord


class Caveat(NamedTuple):
    """One limitation. The page shows its heading in bold before its text."""

    text: str
    heading: str = ""


def list_caveats(project: Project, collections: list[CollectionResults]) -> list[Caveat]:
    """List the limitations of the data, the training and the metrics, in that order."""
    caveats: list[Caveat] = []
    runs_by_name: dict[str, RunResults] = {}  # a run on several collections is mentioned once
    for collection in collections:
        caveats += _iter_data_caveats(collection)
        runs_by_name |= {run.name: run for run in collection.trained_runs}
    runs = list(runs_by_name.values())
    caveats += _iter_budget_caveats(runs)
    caveats += _iter_backbone_caveats(runs)
    if not project.evaluate.perceptual:
        caveats.append(Caveat("LPIPS, FID and KID are off."))
    elif project.evaluate.vgg_weights:
        caveats.append(Caveat(f"LPIPS uses the VGG-16 weights in {project.evaluate.vgg_weights.name}."))
    return caveats


def _iter_data_caveats(collection: CollectionResults) -> Iterator[Caveat]:
    summary = collection.summary
    if summary.synthetic_pictures:
        yield Caveat(
            f"{summary.synthetic_pictures} of the {summary.image_count} images in {collection.name} were generated "
            "by mogao. Their scores say nothing about real objects.",
            heading="Synthetic images.",
        )
    for shortfall in summary.shortfalls:
        yield Caveat(shortfall, heading=f"A source of {collection.name} is incomplete.")


def _iter_budget_caveats(runs: list[RunResults]) -> Iterator[Caveat]:
    """Yield one caveat per distinct budget among the reduced runs."""
    names_by_budget = defaultdict(list)
    for run in runs:
        if run.training and run.is_reduced:
            names_by_budget[_describe_budget(run.training)].append(run.name)
    for budget, names in names_by_budget.items():
        yield Caveat(
            f"{budget}, for {', '.join(names)}. They do not show what these models can do.",
            heading="Short, reduced runs:",
        )


def _describe_budget(training: TrainingRecord) -> str:
    if training.minutes:
        duration = f"{training.minutes:g} min"
    elif training.steps > 1:
        duration = f"{training.steps:,} steps"
    else:
        duration = f"{training.steps} step"
    return f"{duration} in batches of {training.batch}, at {100 * training.width:g} % of the published width"


def _iter_backbone_caveats(runs: list[RunResults]) -> Iterator[Caveat]:
    """Name the runs that were trained without their paper's VGG losses, or with a different VGG."""
    disabled_names = []
    substituted_names = []
    for run in runs:
        published_backbone = run.params.card.backbone
        if published_backbone and run.params.backbone == "none":
            disabled_names.append(run.name)
        if run.training and run.training.backbone not in (None, published_backbone):
            substituted_names.append(run.name)
    if disabled_names:
        yield Caveat(f"VGG losses are off for {', '.join(disabled_names)}.")
    if substituted_names:
        yield Caveat(f"The losses of {', '.join(substituted_names)} use a different VGG than their paper does.")
