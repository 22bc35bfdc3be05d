"""Migrating a workspace of mogao 0.2.0, whose fingerprints hashed the raw bytes of code and user files together.

dvc.lock keeps only the MD5 of such a fingerprint. So each one is computed again as 0.2.0 would compute it today, from
that release's file hashes and imports in from_0_2.json. A stage whose MD5 matches was up to date, and stays so.
"""

import json
from functools import cache
from pathlib import Path
from typing import Any

from mogao.curation.decisions import get_decisions_path
from mogao.curation.releases import get_active_release, get_release_path, list_held_out_files
from mogao.params.masks import MaskParams
from mogao.params.project import Project
from mogao.params.runs import RunParams
from mogao.params.sources import DirectorySource, Source, UrlListSource
from mogao.registry import BASELINES, EXTRACTORS, MASK_TYPES, MODELS, SPIDERS, Registry
from mogao.sources.directory import hash_directory_files
from mogao.storage.code_hashing import (
    find_code_files,
    get_import_path,
    hash_text_file,
    is_package_file,
    list_imported_names,
)
from mogao.storage.hashing import hash_path, hash_value
from mogao.workspace.dvc_access import read_dvc_lock, write_dvc_lock
from mogao.workspace.fingerprints import INPUTS_FILE, compute_checkpoint_name, compute_md5
from mogao.workspace.installation import Installation
from mogao.workspace.paths import WorkspacePaths
from mogao.workspace.preparation import prepare_workspace

type OldFingerprint = dict[str, object]

RELEASE = "0.2.0"
CHECKPOINT_DIGEST_LENGTH = 32  # hexadecimal digits

# The directories and field names of 0.2.0. They are data here, and must not follow a rename.
REGISTRY_DIRECTORIES = {
    BASELINES: "mogao/restoration/baselines",
    EXTRACTORS: "mogao/lines/extractors",
    MASK_TYPES: "mogao/masks/types",
    MODELS: "mogao/networks/models",
    SPIDERS: "mogao/sources/spiders",
}
RAW_FILE_FIELDS = ("origin", "title", "object_number", "date", "licence", "credit", "synthetic", "file")
MASK_FIELDS = {"function", "bins", "holes", "labels", "train_share"}
RUN_FIELDS = {
    *("steps", "minutes", "batch", "crop", "width", "masks", "backbone", "backbone_weights", "learning_rate"),
    *("losses", "validations", "validation_tiles", "keep", "seed", "processes", "precision", "model", "track"),
    *("extractor", "start_from", "outputs"),
}


def describe_installation() -> Installation:
    """Return what mogao.lock would have held in 0.2.0."""
    return Installation(mogao=RELEASE, build="", templates=_load_release()["templates"])


def has_old_scripts(paths: WorkspacePaths) -> bool:
    """Return whether the workspace's first stage script is that of 0.2.0."""
    script = paths.get_stage_script("fingerprint")
    return script.exists() and hash_text_file(script) == _load_release()["templates"]["stages/fingerprint.py"]


def is_old_fingerprint(paths: WorkspacePaths, file: Path) -> bool:
    """Return whether `file` is a fingerprint of 0.2.0 whose stage still exists."""
    return file.is_relative_to(paths.fingerprints) and _get_inputs_file(file).exists()


def migrate_workspace(paths: WorkspacePaths, project: Project) -> None:
    """Give the up-to-date stages their new inputs fingerprint in dvc.lock, and rename the checkpoints."""
    if not paths.dvc_lock_file.exists():
        return
    old = _OldFingerprinter(paths, project)
    prepare_workspace(paths, project)
    _rename_checkpoints(paths, project, old)
    lock = read_dvc_lock(paths)
    for entry in lock["stages"].values():
        for dependency in list(entry.get("deps", [])):
            file = paths.root / dependency["path"]
            if not is_old_fingerprint(paths, file):
                continue
            entry["deps"].remove(dependency)
            name = file.relative_to(paths.fingerprints).with_suffix("").as_posix()
            if dependency["md5"] in old.compute_md5s(name):
                entry["deps"].append(_describe_dependency(paths, _get_inputs_file(file)))
    write_dvc_lock(paths, lock)


def _get_inputs_file(old_fingerprint: Path) -> Path:
    return old_fingerprint.with_suffix("") / INPUTS_FILE


def _describe_dependency(paths: WorkspacePaths, file: Path) -> dict[str, object]:
    content = file.read_bytes()
    path = file.relative_to(paths.root).as_posix()
    return {"path": path, "hash": "md5", "md5": compute_md5(content), "size": len(content)}


def _rename_checkpoints(paths: WorkspacePaths, project: Project, old: _OldFingerprinter) -> None:
    for collection in project.collections:
        for run_name, run in project.resolved_runs.items():
            for checkpoint in paths.get_checkpoints(collection, run_name).glob("[0-9a-f]*-*.pt"):
                old_name, _, world_size = checkpoint.stem.rpartition("-")
                if old_name == old.compute_checkpoint_name(collection, run):
                    name = compute_checkpoint_name(paths, collection, run, project.lines, project.masks)
                    checkpoint.replace(checkpoint.with_stem(f"{name}-{world_size}"))


@cache
def _load_release() -> dict[str, Any]:
    return json.loads(Path(__file__).with_suffix(".json").read_bytes())


def _hash_code(*entries: str | Path) -> dict[str, str]:
    """Return 0.2.0's hashes of `entries` and their imports. A string is a file of 0.2.0, a path is a user's file."""
    modules = _load_release()["modules"]
    pending = [entry for entry in entries if isinstance(entry, str)]
    hashes = {}
    for file in find_code_files(*(entry for entry in entries if isinstance(entry, Path))):
        if not is_package_file(file):
            hashes[get_import_path(file)] = hash_text_file(file)
            pending += _list_imported_modules(file)
    while pending:
        name = pending.pop()
        if name in modules and name not in hashes:
            hashes[name] = modules[name]["sha256"]
            pending += modules[name]["imports"]
    return dict(sorted(hashes.items()))


def _list_imported_modules(file: Path) -> list[str]:
    """List the files of mogao that a user's file may import, whether or not 0.2.0 had them."""
    candidates = []
    for _level, dotted_name in list_imported_names(file):
        components = dotted_name.split(".")
        for depth in range(1, len(components) + 1) if components[0] == "mogao" else []:
            stem = "/".join(components[:depth])
            candidates += [f"{stem}.py", f"{stem}/__init__.py"]
    return candidates


def _locate_entry(registry: Registry, name: str) -> str | Path:
    module = f"{REGISTRY_DIRECTORIES[registry]}/{name.replace('-', '_')}.py"
    return module if module in _load_release()["modules"] else registry.get_file(name)


class _OldFingerprinter:
    """Computes fingerprints as 0.2.0 did. The order of their keys decides their MD5."""

    def __init__(self, paths: WorkspacePaths, project: Project) -> None:
        self._paths = paths
        self._project = project

    def compute_md5s(self, name: str) -> set[str]:
        """Return the MD5s that the fingerprint `name` has with the released and with the workspace's stage script."""
        stage, _, key = name.partition("/")
        if stage == "report":
            return set()
        inputs = self._compute_inputs_fingerprint(stage, key)
        md5s = set()
        for script in (f"{stage}.py", self._paths.get_stage_script(stage)):
            text = json.dumps({"code": _hash_code(script)} | inputs, indent=1, ensure_ascii=False) + "\n"
            md5s.add(compute_md5(text.encode()))
        return md5s

    def compute_checkpoint_name(self, collection: str, run: RunParams) -> str:
        """Return the name that 0.2.0 gave the run's checkpoint."""
        shards = self._paths.get_shards(collection)
        identity = [
            run.model_dump_json(include=RUN_FIELDS),
            _hash_code("mogao/training/runs.py"),
            (self._compute_method_fingerprint(run), self._compute_training_fingerprint(run)),
            self._hash_files(shards if shards.exists() else None),
        ]
        return hash_value(identity)[:CHECKPOINT_DIGEST_LENGTH]

    def _compute_inputs_fingerprint(self, stage: str, key: str) -> OldFingerprint:
        project, curation = self._project, self._paths.curation
        release = get_active_release(curation)
        match stage:
            case "crawl":
                sources = [self._compute_source_fingerprint(source) for source in project.collections[key]]
                return {"sources": sources, "held out": self._hash_held_out_files(key)}
            case "dedupe":
                return {"collections": sorted(project.collections)}
            case "split":
                files = [get_decisions_path(curation), *([get_release_path(curation, release)] if release else [])]
                digests = [self._hash_files(file) for file in files if file.exists()]
                return {"collections": sorted(project.collections), "curation": digests}
            case "lines" if project.lines.drawings:
                return {"drawings": self._hash_files(project.lines.drawings)}
            case "lines":
                return self._compute_extractor_fingerprint(project.lines.extractor)
            case "masks":
                return self._compute_mask_type_fingerprint(key, project.masks[key])
            case "shards":
                return {"release": release}
            case "train":
                run = project.resolved_runs[key]
                return self._compute_method_fingerprint(run) | self._compute_training_fingerprint(run)
            case "evaluate":
                return self._compute_evaluation_fingerprint(key)
        return {}

    def _hash_files(self, path: Path | None) -> str | None:
        return hash_path(path, "upgrade", self._paths.cache)

    def _hash_held_out_files(self, collection: str) -> str:
        """Hash the `repr` of a list of 0.2.0's `RawFile`s."""
        reprs = []
        for file in list_held_out_files(self._paths.curation, collection):
            values = file.model_dump()
            reprs.append(_Repr(f"RawFile({', '.join(f'{field}={values[field]!r}' for field in RAW_FILE_FIELDS)})"))
        return hash_value(reprs)

    def _compute_source_fingerprint(self, source: Source) -> object:
        if isinstance(source, DirectorySource):
            return hash_value(hash_directory_files(source.path, self._paths.cache))
        spider = _hash_code(_locate_entry(SPIDERS, "iiif" if source.kind == "demo" else source.kind))
        return [spider, self._hash_files(source.path)] if isinstance(source, UrlListSource) else spider

    def _compute_extractor_fingerprint(self, name: str) -> OldFingerprint:
        lines = self._project.lines
        code = _hash_code(_locate_entry(EXTRACTORS, name))
        return {"extractor": [name, code, self._hash_files(lines.weights), bool(lines.drawings)]}

    def _compute_mask_type_fingerprint(self, name: str, entry: MaskParams) -> OldFingerprint:
        files_digest = self._hash_files(entry.files)
        return {f"masks {name}": files_digest or _hash_code(_locate_entry(MASK_TYPES, entry.function or name))}

    def _compute_method_fingerprint(self, run: RunParams) -> OldFingerprint:
        if run.outputs:
            return {}
        if not run.has_weights:
            return {"method": _hash_code(_locate_entry(BASELINES, run.model))}
        models = [_locate_entry(MODELS, name) for name in (run.model, run.card.variant_of) if name]
        fingerprint: OldFingerprint = {"method": _hash_code(*models)}
        if run.card.lines == "drawing":
            fingerprint |= self._compute_extractor_fingerprint(run.extractor or self._project.lines.extractor)
        return fingerprint

    def _compute_training_fingerprint(self, run: RunParams) -> OldFingerprint:
        if not run.has_weights:
            return {}
        backbone_file = run.backbone_weights.get(run.backbone_name) if run.backbone_name else None
        fingerprint: OldFingerprint = {"backbone": self._hash_files(backbone_file)}
        if run.start_from:
            fingerprint["start"] = self._hash_files(run.start_from if run.start_from.exists() else None)
        for name in sorted(run.training_mask_types):
            entry = self._project.masks.get(name, MaskParams())
            fingerprint |= self._compute_mask_type_fingerprint(name, entry)
            fields = MASK_FIELDS | {"seed"} if entry.files else MASK_FIELDS
            fingerprint[f"settings {name}"] = entry.model_dump(include=fields)
        return fingerprint

    def _compute_evaluation_fingerprint(self, run_name: str) -> OldFingerprint:
        project = self._project
        run, params = project.resolved_runs[run_name], project.evaluate
        files = {"vgg_weights": params.vgg_weights, "inception_weights": params.inception_weights}
        for name, damaged in params.damaged.items():
            files |= {f"damaged.{name}.pictures": damaged.pictures, f"damaged.{name}.masks": damaged.masks}
        fingerprint: OldFingerprint = {key: self._hash_files(path) for key, path in files.items()}
        fingerprint |= self._compute_method_fingerprint(run)
        fingerprint["masks"] = [project.list_scored_masks(collection, run_name) for collection in project.collections]
        fingerprint["outputs"] = self._hash_files(run.outputs if run.outputs and run.outputs.exists() else None)
        return fingerprint


class _Repr(str):
    """A string whose `repr` has no quotes."""

    def __repr__(self) -> str:
        return str(self)
