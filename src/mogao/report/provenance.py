"""The tables that identify the code, params, data and weights behind the report."""

import importlib.metadata
import shutil
import subprocess
from collections.abc import Iterator

from mogao import __version__
from mogao.params.project import Project
from mogao.params.runs import RunParams
from mogao.report.items import Cell, Number, Table
from mogao.report.results import FULL_BUDGET_SAMPLES, CollectionResults, RunResults
from mogao.runs.run_directory import WEIGHTS_FILE, TrainingRecord
from mogao.storage.hashing import hash_file, hash_path, hash_value

HASH_LENGTH = 12  # hexadecimal digits
REPORTED_PACKAGES = ("torch", "numpy", "opencv-python-headless")


def build_provenance_tables(
    project: Project, collections: list[CollectionResults], release: str | None
) -> Iterator[Table]:
    """Yield the table of this build's hashes and versions, and the table of trained runs if there are any."""
    yield _build_version_table(project, collections, release)

    records = [describe_run(collection.name, run) for collection in collections for run in collection.trained_runs]
    if records:
        rows = [list(record.values()) for record in records]
        note = f"The full budget is the mural paper’s {FULL_BUDGET_SAMPLES:,} samples."
        yield Table("runs", "Trained runs", note, list(records[0]), rows, is_grouped=True)


def _build_version_table(project: Project, collections: list[CollectionResults], release: str | None) -> Table:
    rows: list[list[Cell]] = [
        ["Commit when built", _describe_git_commit()],
        ["Params", hash_value(project.model_dump_json())[:HASH_LENGTH]],
        ["Release of the splits", release or "none"],
    ]
    for collection in collections:
        shards_hash = hash_path(collection.shards_directory, "shards", None) or ""
        rows.append([f"Shards of {collection.name}", shards_hash[:HASH_LENGTH]])
    rows.append(["mogao", __version__])
    for package in REPORTED_PACKAGES:
        rows.append([package, importlib.metadata.version(package)])
    note = f"Hashes are the first {HASH_LENGTH} digits of a SHA-256. The params are in params.json, beside this page."
    return Table("build", "This build", note, ["", "Value"], rows)


def _describe_git_commit() -> str:
    """Describe the working directory's commit. Return "none" outside a repository, or if git is not installed."""
    if not shutil.which("git"):
        return "none"
    command = ["git", "describe", "--always", f"--abbrev={HASH_LENGTH}", "--dirty=, with uncommitted changes"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    return result.stdout.strip() or "none"


def describe_run(collection_name: str, run: RunResults) -> dict[str, Cell]:
    """Return a trained run's cells by column heading."""
    training = run.training
    assert training is not None
    backbone: str = training.backbone or "none"
    if training.backbone_weights:
        backbone += f" from {training.backbone_weights}"
    hardware = training.device
    if training.processes > 1:
        hardware += f" × {training.processes} processes"
    return {
        "Collection": collection_name,
        "Run": run.name,
        "Model": run.params.model,
        "Track": run.params.track,
        "Width": Number(training.width, 3),
        "Steps": Number(training.steps),
        "Kept step": Number(training.kept_step),
        "Batch": Number(training.batch),
        "Crop": Number(training.crop),
        "Seed": Number(training.seed),
        "% of full budget": Number(100 * training.steps * training.batch / FULL_BUDGET_SAMPLES, 2),
        "Backbone": backbone,
        "Lines": training.extractor or "",
        "Hardware": hardware,
        "mogao": training.mogao_version or "before 0.3.0",
        "Weights": hash_file(run.run_directory / WEIGHTS_FILE)[:HASH_LENGTH],
        "Changes": "; ".join(_list_recipe_changes(training, run.params)),
    }


def _list_recipe_changes(training: TrainingRecord, params: RunParams) -> list[str]:
    """List how the training differed from the model's default recipe."""
    changes = [f"{term} loss × {weight:g}" for term, weight in training.losses.items()]
    if training.learning_rate:
        changes.append(f"learning rate {training.learning_rate:g}")
    if training.start:
        changes.append(f"initialized from {training.start.name} {training.start.sha256[:HASH_LENGTH]}")
    if params.start_from and not params.has_budget:
        changes.append(f"weights reused from {params.start_from.name}")
    return changes
