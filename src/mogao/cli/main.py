"""The commands. Each imports what it needs only when it runs, so that `--help` is quick."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from mogao.cli import formatting
from mogao.errors import MogaoError
from mogao.execution.console import escape_control_characters, format_list, log_message, run_program

MAX_MASK_COUNT = 1_000_000
MAX_PORT = 65535
PREFECT_PORT = 4200

app = typer.Typer(
    help="Leak-free inpainting datasets, restorers and reports for murals and ancient silk.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

AsJson = Annotated[bool, Option("--json", help="Print only the result, as JSON.")]
Device = Annotated[Literal["auto", "cpu", "cuda", "mps"], Option(help="The device that a network runs on.")]
Holes = Annotated[Literal["white", "black"] | None, Option(help="The colour of the damage in a mask. Default: white.")]
OutputDirectory = Annotated[Path, Option("--out", help="A new or empty directory.")]
Stages = Annotated[
    list[str] | None, Argument(help="Stage names, or `dataset` for all up to shards and masks. Default: all stages.")
]


@app.command()
def init(
    directory: Annotated[Path, Argument(metavar="DIR")],
    profile: Annotated[str, Option(help="demo, cpu or paper.")] = "demo",
    collection: Annotated[
        list[str] | None,
        Option(metavar="NAME=DIRECTORY_OR_IIIF_URL", help="Replaces the profile's collections. May be repeated."),
    ] = None,
    setting: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="A param, as in train.steps=500. May be repeated.")
    ] = None,
) -> None:
    """Create a workspace."""
    from mogao.workspace.create import create_workspace

    create_workspace(directory, profile, collection or [], setting or [])
    log_message(f"Created the workspace {directory}, with its settings in params.yaml. Run `mogao run` in it.")


@app.command()
def run(
    stages: Stages = None,
    refresh: Annotated[bool, Option("--refresh", help="Crawl the network sources for new images.")] = False,
    force: Annotated[bool, Option("--force", help="Rerun the named stages even if they are up to date.")] = False,
    workers: Annotated[int | None, Option(min=1, help="Processes for per-image work. Default: all cores.")] = None,
    cluster: Annotated[str | None, Option(metavar="URL", help="Send per-image work to this Dask scheduler.")] = None,
) -> None:
    """Rebuild the stages that are out of date."""
    from mogao.workspace.paths import require_workspace
    from mogao.workspace.pipeline import run_pipeline

    if workers:
        os.environ["MOGAO_WORKERS"] = str(workers)
    if cluster:
        os.environ["MOGAO_CLUSTER"] = cluster
    paths = require_workspace()
    run_pipeline(paths, stages or [], refresh=refresh, force=force)
    if not stages:
        log_message(f"The report is {paths.report_file}")


@app.command()
def status(stages: Stages = None, as_json: AsJson = False) -> None:
    """List what `mogao run` would rebuild, and why."""
    from mogao.workspace.paths import require_workspace
    from mogao.workspace.pipeline import get_status

    workspace_status = get_status(require_workspace(), stages or [])
    _print_result(formatting.serialize_status(workspace_status), formatting.format_status(workspace_status), as_json)


@app.command()
def upgrade() -> None:
    """Migrate the workspace to the installed version of mogao, without retraining."""
    from mogao.workspace.paths import require_workspace
    from mogao.workspace.upgrade import describe_upgrade, upgrade_workspace

    plan = upgrade_workspace(require_workspace())
    if plan.is_needed:
        log_message(describe_upgrade(plan))
    else:
        log_message(f"The workspace is up to date with mogao {plan.installed.mogao}.")


@app.command()
def restore(
    images: Annotated[Path, Argument(metavar="FILE_OR_DIR")],
    output_path: Annotated[Path, Option("--out", help="A PNG or TIFF file, or a directory.")],
    mask: Annotated[
        Path | None,
        Option(
            help="A mask, white on black, or LabelMe outlines; or a directory of them. Default: transparent pixels."
        ),
    ] = None,
    model: Annotated[str, Option(help="repeat, smooth, telea, or a run's directory.")] = "repeat",
    lines: Annotated[Path | None, Option(help="A line drawing, dark on white, or a directory of them.")] = None,
    holes: Holes = None,
    grow: Annotated[int, Option(help="Dilate the mask by this many pixels.")] = 0,
    overlay: Annotated[bool, Option("--overlay", help="Also write an image of the fill and its confidence.")] = False,
    device: Device = "auto",
) -> None:
    """Inpaint the damaged regions of a scan, or of a directory of scans."""
    from mogao.restoration import scans

    result = scans.restore(
        images,
        mask,
        output_path,
        model=model,
        lines=lines,
        holes=holes,
        grow=grow,
        overlay=overlay,
        device=device,
        tell=lambda path: log_message(f"Wrote {path}"),
    )
    if result.problems:
        raise MogaoError(f"{len(result.written)} restored, but:{format_list(result.problems, len(result.problems))}")


@app.command()
def dedupe(directory: Annotated[Path, Argument(metavar="DIR")], as_json: AsJson = False) -> None:
    """Group the images in a directory that show the same surface."""
    from mogao.dataset.duplicates.directory_search import dedupe_directory

    result = dedupe_directory(directory)
    for name, reason in result.unreadable.items():
        log_message(f"Skipped {name}: {reason}")
    duplicate_groups = [group for group in result.groups if len(group) > 1]
    _print_result({"groups": result.groups}, "\n\n".join(map("\n".join, duplicate_groups)), as_json)
    image_count = sum(map(len, result.groups))
    log_message(f"{image_count} images in {len(result.groups)} groups; {len(duplicate_groups)} have more than one.")


@app.command()
def masks(
    mask_type: Annotated[
        str,
        Argument(metavar="TYPE", help="A type's name, FILE.py:FUNCTION, a directory of masks, or a file of outlines."),
    ],
    count: Annotated[int, Option(min=1, max=MAX_MASK_COUNT, help="The number of masks.")],
    output_directory: OutputDirectory,
    seed: Annotated[int | None, Option(min=0)] = None,
    holes: Holes = None,
) -> None:
    """Write 256 px masks, spread evenly over the bins."""
    from mogao.masks.writer import write_mask_directory
    from mogao.workspace.mask_types import resolve_mask_type

    write_mask_directory(mask_type, resolve_mask_type(mask_type, seed=seed, holes=holes), count, output_directory)
    log_message(f"Wrote {count} masks to {output_directory}")


@app.command()
def models(as_json: AsJson = False) -> None:
    """List the models, with the parameter counts of their generators at published size."""
    from mogao.networks.listing import list_models

    model_infos = list_models()
    _print_result(list(map(asdict, model_infos)), formatting.format_models(model_infos), as_json)


@app.command()
def score(
    restored: Path,
    originals: Path,
    masks: Annotated[Path, Option(help="A directory with a mask for each image.")],
    metrics: Annotated[str, Option(help="As in psnr,ssim, or `all`. Default: all but lpips, fid and kid.")] = "",
    holes: Holes = None,
    vgg_weights: Annotated[Path | None, Option(help="VGG-16 weights for LPIPS. Default: from the hub.")] = None,
    inception_weights: Annotated[Path | None, Option(help="Weights for FID and KID. Default: from the hub.")] = None,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Score a directory of any model's predictions. Files are matched by stem."""
    from mogao.evaluation.folders import score_folders
    from mogao.evaluation.metrics import METRICS, PIXEL_METRICS
    from mogao.params.results import ScoringParams

    metric_names = metrics.lower().replace(",", " ").split() or list(PIXEL_METRICS)
    if "all" in metric_names:
        metric_names = list(METRICS)
    params = ScoringParams(vgg_weights=vgg_weights, inception_weights=inception_weights, device=device)
    scores = score_folders(restored, originals, masks, metric_names, holes, params)
    _print_result(asdict(scores), formatting.format_scores(scores), as_json)


@app.command()
def release(name: str) -> None:
    """Freeze the splits under a name, then commit and tag the workspace."""
    from mogao.workspace.paths import require_workspace
    from mogao.workspace.releases import create_release

    if create_release(require_workspace(), name):
        log_message(f"Released {name}, and tagged it in git.")
    else:
        log_message(f"Released {name}. There is no git repository to tag.")


@app.command()
def diff(
    old_name: Annotated[str, Argument(metavar="A", help="A release.")],
    new_name: Annotated[str, Argument(metavar="B", help="A release, or `workspace` for the last build.")] = "workspace",
    as_json: AsJson = False,
) -> None:
    """List the images that were added, removed, moved or retiled between two releases."""
    from mogao.workspace.paths import require_workspace
    from mogao.workspace.release_diff import diff_releases

    changes = diff_releases(require_workspace(), old_name, new_name)
    _print_result({"changes": list(map(asdict, changes))}, formatting.format_changes(changes), as_json)


@app.command()
def export(
    collection: str,
    output_directory: OutputDirectory,
    samples: Annotated[bool, Option("--samples", help="Export the masked test tiles, for an external model.")] = False,
) -> None:
    """Write a collection as PNG directories and file lists, for other inpainting code."""
    from mogao.workspace.export import export_collection
    from mogao.workspace.paths import require_workspace

    count = export_collection(require_workspace(), collection, output_directory, samples=samples)
    log_message(f"Wrote {count} {'samples' if samples else 'tiles'} to {output_directory}")


@app.command()
def web(port: Annotated[int, Option(min=0, max=MAX_PORT, help="Default: any free port.")] = 0) -> None:
    """Restore a scan with a brush, screen images, or run user studies, in a browser."""
    from mogao.web.server import serve_pages
    from mogao.workspace.paths import find_enclosing_workspace

    paths = find_enclosing_workspace()
    if paths:
        os.chdir(paths.root)  # params name files relative to the workspace
    serve_pages(paths, port)


@app.command()
def serve(port: Annotated[int, Option(min=1, max=MAX_PORT)] = PREFECT_PORT) -> None:
    """Start Prefect's UI, and run the flows on their schedules."""
    from mogao.workspace.paths import require_workspace
    from mogao.workspace.serving import serve_prefect

    serve_prefect(require_workspace(), port)


def _print_result(json_value: object, text: str, as_json: bool) -> None:
    if as_json:
        print(json.dumps(json_value))
    elif text:
        print(escape_control_characters(text))


def main() -> None:
    """Run the `mogao` command."""
    run_program(app)
