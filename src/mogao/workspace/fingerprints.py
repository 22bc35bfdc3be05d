"""Stage fingerprints: small files through which DVC tracks installed code and files outside the workspace.

A fingerprint has two files. `code.json` covers mogao's code and the stage script, and an upgrade accepts a change in
it without rerunning the stage. `inputs.json` covers the user's files and code, so a change in it always reruns the
stage. Neither contains an absolute path, so dvc.lock is the same wherever mogao is installed.
"""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

from mogao import __version__
from mogao.curation.decisions import get_decisions_path, read_decisions
from mogao.curation.releases import get_active_release, get_release_path, list_held_out_files
from mogao.curation.votes import get_votes_directory
from mogao.errors import MogaoError
from mogao.params.lines import LineParams
from mogao.params.masks import MaskParams
from mogao.params.project import Project
from mogao.params.runs import RunParams
from mogao.params.sources import DirectorySource, Source, UrlListSource
from mogao.registry import BASELINES, EXTRACTORS, MASK_TYPES, MODELS, SPIDERS
from mogao.sources.directory import hash_directory_files
from mogao.sources.url_lists import read_url_list
from mogao.storage.code_hashing import (
    find_code_files,
    get_import_path,
    hash_source_file,
    is_package_file,
    load_parse_cache,
    save_parse_cache,
)
from mogao.storage.directories import require_path
from mogao.storage.files import write_directory_atomically, write_file, write_json
from mogao.storage.hashing import hash_path, hash_value
from mogao.workspace.paths import WorkspacePaths

CODE_FILE = "code.json"
INPUTS_FILE = "inputs.json"
STAGE_MODULES = Path(__file__).with_name("stages")
DIGEST_LENGTH = 16  # hexadecimal digits, in a checkpoint's name

# Raise this when a change makes new scores incomparable with stored ones. An upgrade then evaluates every run again.
SCORING_VERSION = 1

# A checkpoint stays valid when these change, so that a run can resume on another machine.
PORTABLE_RUN_PARAMS = {"device", "compile", "collections"}


@dataclass(frozen=True)
class Fingerprint:
    """What a result depends on besides its params. Keys name a source file or a param, for `mogao status`."""

    code: dict[str, str] = field(default_factory=dict)
    inputs: dict[str, object] = field(default_factory=dict)

    def __or__(self, other: Fingerprint) -> Fingerprint:
        return Fingerprint(self.code | other.code, self.inputs | other.inputs)


def write_fingerprints(paths: WorkspacePaths, project: Project) -> None:
    """Write every stage's fingerprint, and keep each version of it by MD5 so that a change can be explained."""
    load_parse_cache(paths.cache)
    fingerprints = compute_fingerprints(paths, project)
    save_parse_cache(paths.cache)
    with write_directory_atomically(paths.fingerprints) as directory:
        for name, fingerprint in fingerprints.items():
            for file_name, values in ((CODE_FILE, fingerprint.code), (INPUTS_FILE, fingerprint.inputs)):
                file = directory / name / file_name
                write_json(file, dict(sorted(values.items())))
                history_file = get_history_file(paths, compute_md5(file.read_bytes()))
                if not history_file.exists():
                    write_file(history_file, file.read_bytes())


def get_history_file(paths: WorkspacePaths, md5: str) -> Path:
    """Return the path of the fingerprint file that dvc.lock records as `md5`."""
    return paths.fingerprint_history / f"{md5}.json"


def compute_md5(content: bytes) -> str:
    """Return the hash by which DVC identifies a file."""
    return hashlib.md5(content, usedforsecurity=False).hexdigest()


def compute_fingerprints(paths: WorkspacePaths, project: Project) -> dict[str, Fingerprint]:
    """Return the fingerprints by their directory in data/fingerprint, such as "split" or "train/stma"."""
    release = get_active_release(paths.curation)
    collections = Fingerprint(inputs={"collections": sorted(project.collections)})
    fingerprints = {
        "catalog": Fingerprint(),
        "dedupe": collections,
        "split": collections | _compute_curation_fingerprint(paths, release),
        "tiles": Fingerprint(),
        "lines": _compute_lines_fingerprint(paths, project.lines),
        "shards": Fingerprint(inputs={"release": release}),
        "report": _compute_report_fingerprint(paths, project, release),
    }
    for name, sources in project.collections.items():
        fingerprints[f"crawl/{name}"] = _compute_collection_fingerprint(paths, name, sources)
    for name, entry in project.masks.items():
        fingerprints[f"masks/{name}"] = _compute_mask_type_fingerprint(paths, name, entry)
    for name, run in project.resolved_runs.items():
        fingerprints[f"train/{name}"] = _compute_training_fingerprint(paths, run, project.lines, project.masks)
        fingerprints[f"evaluate/{name}"] = _compute_evaluation_fingerprint(paths, project, name)
    return {
        name: value | _compute_stage_fingerprint(paths, name.partition("/")[0]) for name, value in fingerprints.items()
    }


def compute_method_digest(paths: WorkspacePaths, run: RunParams, lines: LineParams) -> str:
    """Return one hash of what decides a run's predictions, besides its weights."""
    fingerprint = _compute_method_fingerprint(paths, run, lines)
    return hash_value([sorted(fingerprint.code.items()), sorted(fingerprint.inputs.items())])


def compute_checkpoint_name(
    paths: WorkspacePaths, collection: str, run: RunParams, lines: LineParams, masks: dict[str, MaskParams]
) -> str:
    """Return "INPUTS-CODE": a hash of a training's params, data and user code, and a hash of mogao's code."""
    fingerprint = _compute_training_fingerprint(paths, run, lines, masks) | _compute_code_fingerprint(
        STAGE_MODULES / "train.py"
    )
    params = run.model_dump_json(exclude=PORTABLE_RUN_PARAMS, exclude_defaults=True)
    shards = paths.get_shards(collection)
    shards_digest = hash_path(shards, "shards", paths.cache) if shards.exists() else None
    inputs_digest = hash_value([params, sorted(fingerprint.inputs.items()), shards_digest])
    code_digest = hash_value(sorted(fingerprint.code.items()))
    return f"{inputs_digest[:DIGEST_LENGTH]}-{code_digest[:DIGEST_LENGTH]}"


def _compute_code_fingerprint(*entry_files: Path) -> Fingerprint:
    fingerprint = Fingerprint()
    for file in find_code_files(*entry_files):
        if is_package_file(file):
            fingerprint.code[get_import_path(file)] = hash_source_file(file)
        else:
            fingerprint.inputs[_get_user_code_key(file)] = True
    return fingerprint


def _get_user_code_key(file: Path) -> str:
    """Return "IMPORT_PATH#HASH". Scripts in different directories may have the same import path."""
    return f"{get_import_path(file)}#{hash_source_file(file)}"


def _compute_files_fingerprint(paths: WorkspacePaths, path: Path | None, setting: str) -> Fingerprint:
    """Fingerprint the file or directory that `setting` names, if it names one."""
    return Fingerprint(inputs={setting: hash_path(path, setting, paths.cache)} if path else {})


def _compute_stage_fingerprint(paths: WorkspacePaths, stage: str) -> Fingerprint:
    """Fingerprint a stage's module and script. The script is part of the template, so it counts as mogao's code."""
    script = paths.get_stage_script(stage).resolve()
    fingerprint = _compute_code_fingerprint(STAGE_MODULES / f"{stage}.py", script)
    del fingerprint.inputs[_get_user_code_key(script)]
    return fingerprint | Fingerprint(code={f"stages/{script.name}": hash_source_file(script)})


def _compute_collection_fingerprint(paths: WorkspacePaths, name: str, sources: list[Source]) -> Fingerprint:
    held_out = [file.model_dump(exclude_defaults=True) for file in list_held_out_files(paths.curation, name)]
    fingerprint = Fingerprint(inputs={"held-out images": hash_value(held_out)})
    for index, source in enumerate(sources):
        fingerprint |= _compute_source_fingerprint(paths, source, f"collections.{name}.{index}")
    return fingerprint


def _compute_source_fingerprint(paths: WorkspacePaths, source: Source, setting: str) -> Fingerprint:
    if isinstance(source, DirectorySource):
        require_path(source.path, setting)
        if source.path.samefile(paths.root):
            raise MogaoError(f"params.yaml: {setting}: the workspace would import its outputs. Name a subdirectory.")
        return Fingerprint(inputs={setting: hash_value(hash_directory_files(source.path, paths.cache))})
    fingerprint = _compute_code_fingerprint(SPIDERS.get_file("iiif" if source.kind == "demo" else source.kind))
    if isinstance(source, UrlListSource):
        fingerprint |= _compute_files_fingerprint(paths, source.path, setting)
        read_url_list(source)  # an invalid line should stop the run before any stage starts
    return fingerprint


def _compute_curation_fingerprint(paths: WorkspacePaths, release: str | None) -> Fingerprint:
    read_decisions(paths.curation)  # an invalid line should stop the run before the crawl
    files = {"decisions": get_decisions_path(paths.curation)}
    if release:
        files["release"] = get_release_path(paths.curation, release)
    fingerprint = Fingerprint()
    for name, file in files.items():
        if file.exists():
            fingerprint |= _compute_files_fingerprint(paths, file, name)
    return fingerprint


def _compute_lines_fingerprint(paths: WorkspacePaths, lines: LineParams) -> Fingerprint:
    if lines.drawings:
        return _compute_files_fingerprint(paths, lines.drawings, "lines.drawings")
    return _compute_extractor_fingerprint(paths, lines, lines.extractor)


def _compute_extractor_fingerprint(paths: WorkspacePaths, lines: LineParams, extractor: str) -> Fingerprint:
    settings = Fingerprint(inputs={"lines.extractor": extractor, "lines.drawings": bool(lines.drawings)})
    weights = _compute_files_fingerprint(paths, lines.weights, "lines.weights")
    return settings | weights | _compute_code_fingerprint(EXTRACTORS.get_file(extractor))


def _compute_mask_type_fingerprint(paths: WorkspacePaths, name: str, entry: MaskParams) -> Fingerprint:
    if entry.files:
        return _compute_files_fingerprint(paths, entry.files, f"masks.{name}")
    return _compute_code_fingerprint(MASK_TYPES.get_file(entry.function or name))


def _compute_method_fingerprint(paths: WorkspacePaths, run: RunParams, lines: LineParams) -> Fingerprint:
    if run.outputs:
        return Fingerprint()
    if not run.has_weights:
        return _compute_code_fingerprint(BASELINES.get_file(run.model))
    model_files = [MODELS.get_file(name) for name in (run.model, run.card.variant_of) if name]
    fingerprint = _compute_code_fingerprint(*model_files)
    if run.card.lines == "drawing":
        fingerprint |= _compute_extractor_fingerprint(paths, lines, run.extractor or lines.extractor)
    return fingerprint


def _compute_training_fingerprint(
    paths: WorkspacePaths, run: RunParams, lines: LineParams, masks: dict[str, MaskParams]
) -> Fingerprint:
    fingerprint = _compute_method_fingerprint(paths, run, lines)
    if not run.has_weights:
        return fingerprint
    if backbone := run.backbone_name:
        setting = f"train.backbone_weights.{backbone}"
        fingerprint |= _compute_files_fingerprint(paths, run.backbone_weights.get(backbone), setting)
    if run.start_from and run.start_from.exists():  # it may be a run of this workspace that is not trained yet
        fingerprint |= _compute_files_fingerprint(paths, run.start_from, "start_from")

    # Only the types in the run's mix count, so that a type added for evaluation retrains nothing.
    for name in run.training_mask_types:
        entry = masks.get(name, MaskParams())
        ignored_params = {"per_bin", "folder", "annotations", "runs"}
        if not entry.files:
            ignored_params.add("seed")  # it only chooses which files are for training
        settings = entry.model_dump(exclude=ignored_params, exclude_defaults=True)
        fingerprint |= _compute_mask_type_fingerprint(paths, name, entry)
        fingerprint |= Fingerprint(inputs={f"masks.{name} settings": settings})
    return fingerprint


def _compute_evaluation_fingerprint(paths: WorkspacePaths, project: Project, run_name: str) -> Fingerprint:
    run, params = project.resolved_runs[run_name], project.evaluate
    mask_types = [project.list_scored_masks(collection, run_name) for collection in project.collections]
    fingerprint = Fingerprint(inputs={"mask types": mask_types, "scoring version": SCORING_VERSION})
    fingerprint |= _compute_method_fingerprint(paths, run, project.lines)
    fingerprint |= _compute_files_fingerprint(paths, params.vgg_weights, "evaluate.vgg_weights")
    fingerprint |= _compute_files_fingerprint(paths, params.inception_weights, "evaluate.inception_weights")
    for collection, damaged in params.damaged.items():
        fingerprint |= _compute_files_fingerprint(paths, damaged.pictures, f"evaluate.damaged.{collection}.pictures")
        fingerprint |= _compute_files_fingerprint(paths, damaged.masks, f"evaluate.damaged.{collection}.masks")
    if run.outputs and run.outputs.exists():  # the external model may be waiting for the dataset's export
        fingerprint |= _compute_files_fingerprint(paths, run.outputs, f"runs.{run_name}.outputs")
    return fingerprint


def _compute_report_fingerprint(paths: WorkspacePaths, project: Project, release: str | None) -> Fingerprint:
    params = hash_value(project.model_dump_json(exclude={"schedules"}))
    fingerprint = Fingerprint({"version": __version__}, {"params.yaml": params, "release": release})
    votes = get_votes_directory(paths.curation)
    return fingerprint | _compute_files_fingerprint(paths, votes if votes.exists() else None, "votes")
