"""The results of commands, as text for a terminal or as JSON values."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # a command imports only the packages that it needs
    from mogao.evaluation.folders import DirectoryScores
    from mogao.networks.listing import ModelInfo
    from mogao.workspace.release_diff import Change
    from mogao.workspace.status import StaleStage, WorkspaceStatus

METRIC_COLUMN_WIDTH = 20
SCORE_COLUMN_WIDTH = 13
MODEL_COLUMN_WIDTH = 24
SIZE_COLUMN_WIDTH = 12
CHANGE_COLUMN_WIDTH = 8


def format_scores(scores: DirectoryScores) -> str:
    """Return a table with a row for each metric and a column for each bin."""
    from mogao.evaluation.metrics import METRICS

    rows = [["Mask ratio", *scores.bins, "All", "± (95 %)"]]
    for name in scores.all:
        metric = METRICS[name]
        values = [*(means[name] for means in scores.bins.values()), scores.all[name], scores.margins.get(name)]
        rows.append([metric.heading, *("–" if value is None else f"{value:.{metric.digits}f}" for value in values)])
    rows.append(["Samples", *(str(scores.samples[label]) for label in (*scores.bins, "all"))])

    lines = [
        heading.ljust(METRIC_COLUMN_WIDTH) + "".join(cell.rjust(SCORE_COLUMN_WIDTH) for cell in cells)
        for heading, *cells in rows
    ]
    if scores.network:
        lines.append(f"FID and KID use {scores.network}. Compare FID only between equal numbers of samples.")
    return "\n".join(lines)


def format_models(models: list[ModelInfo]) -> str:
    """Return a line for each model, with its parameter count and title."""
    lines = []
    for model in models:
        size = f"{model.parameters:,}" if model.parameters else "untrained"
        title = model.title if model.parameters else ""
        lines.append(f"{model.name:{MODEL_COLUMN_WIDTH}}{size:>{SIZE_COLUMN_WIDTH}}  {title}".rstrip())
    return "\n".join(lines)


def format_changes(changes: list[Change]) -> str:
    """Return a line for each changed image, and the count of each kind of change."""
    from mogao.workspace.release_diff import ChangeKind

    lines = []
    for change in changes:
        versions = (change.before, change.tiles_before), (change.after, change.tiles_after)
        transition = " → ".join(f"{split} ({tile_count} tiles)" for split, tile_count in versions if split)
        lines.append(f"{change.kind:{CHANGE_COLUMN_WIDTH}}{change.collection}/{change.origin}: {transition}")
    kinds = [change.kind for change in changes]
    lines.append(", ".join(f"{kinds.count(kind)} {kind}" for kind in ChangeKind))
    return "\n".join(lines)


def format_status(status: WorkspaceStatus) -> str:
    """Return a line for each stage that would be rebuilt, and a summary."""
    if status.pending_upgrade:
        return (
            f"The workspace must be upgraded {status.pending_upgrade}, which retrains nothing. "
            "Run `mogao upgrade`, then `mogao status` again."
        )
    stages = status.stale_stages
    if not stages:
        return "Every stage is up to date."
    name_width = max(len(stage.name) for stage in stages)
    lines = [f"{stage.name:{name_width}}  {_format_marker(stage)}{'; '.join(stage.reasons)}" for stage in stages]
    training_count = sum(stage.is_training for stage in stages)
    lines += ["", f"Stages to rebuild: {len(stages)}. Trainings among them: {training_count}."]
    if not all(stage.is_certain for stage in stages):
        lines.append("A stage that only follows another is skipped if that one's output does not change.")
    return "\n".join(lines)


def serialize_status(status: WorkspaceStatus) -> dict[str, object]:
    """Return the output of `mogao status --json`."""
    stages = [
        {
            "stage": stage.name,
            "reasons": stage.reasons,
            "certain": stage.is_certain,
            "training": stage.is_training,
            "replaces_weights": stage.weights_backup is not None,
        }
        for stage in status.stale_stages
    ]
    return {"upgrade": status.pending_upgrade, "stages": stages}


def _format_marker(stage: StaleStage) -> str:
    labels = ["TRAINING"] if stage.is_training else []
    if stage.weights_backup:
        labels.append("replaces finished weights")
    return f"[{', '.join(labels)}] " if labels else ""
