import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image
from ruamel.yaml import YAML

from mogao.curation.releases import list_held_out_files
from mogao.dataset.duplicates.collection_search import match_collections
from mogao.dataset.screening.catalog import build_catalog
from mogao.dataset.shards.line_drawings import extract_lines
from mogao.dataset.shards.tiles import write_tile_list
from mogao.dataset.shards.writer import write_shards
from mogao.dataset.splitting.split import split_collections
from mogao.execution.seeds import create_rng
from mogao.params.images import CatalogParams, TileParams
from mogao.params.lines import LineParams
from mogao.params.sources import DirectorySource
from mogao.params.splits import DedupeParams, ShardParams, SplitParams
from mogao.sources.crawl import crawl_collection
from mogao.sources.demo.mural import paint_mural
from mogao.sources.demo.silk import paint_silk
from mogao.sources.store import RawStore
from mogao.workspace.paths import WorkspacePaths

CHECKOUT = Path(__file__).resolve().parents[1]
MOGAO_EXECUTABLE = str(Path(sys.executable).with_name("mogao"))
ACTIVATED_ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
SAMPLES = CHECKOUT / "tests/samples/v1"  # written by earlier releases, and never regenerated


@cache
def get_mural(seed):
    """Return a synthetic 512×768 mural. Tests share it, so copy it before changing it."""
    return paint_mural(create_rng("test", seed))


@cache
def get_silk(seed):
    return paint_silk(create_rng("test", seed))


def save_image(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.ascontiguousarray(pixels)).save(path, **options)
    return path


def compute_mean_error(first, second):
    assert first.shape == second.shape
    return np.abs(first.astype(float) - second).mean()


def build_dataset(root, **source_directories):
    """Run the dataset stages in this process, with a collection for each keyword. Return the data directory."""
    paths, cache = WorkspacePaths(root), root / "cache"
    for name, directory in source_directories.items():
        crawl_collection(
            [DirectorySource(kind="folder", path=directory)],
            RawStore(paths.raw_store),
            paths.get_snapshot(name),
            released_files=list_held_out_files(paths.curation, name),
            cache_directory=cache,
        )
        build_catalog(paths.get_snapshot(name), CatalogParams(), TileParams(), paths.get_catalog(name), cache)

    catalogs = {name: paths.get_catalog(name) for name in source_directories}
    snapshots = {catalog: paths.get_snapshot(name) for name, catalog in catalogs.items()}
    match_collections(snapshots, DedupeParams(), paths.matches_file, cache)
    split_params = SplitParams(validation=0.15, test=0.25)
    split_collections(catalogs, paths.matches_file, paths.curation, split_params, TileParams().cap, paths.splits)

    for name, catalog in catalogs.items():
        snapshot, tiles_file, lines_file = snapshots[catalog], paths.get_tiles_file(name), paths.get_lines_file(name)
        write_tile_list(catalog, paths.get_split(name), tiles_file)
        extract_lines(tiles_file, snapshot, LineParams(), lines_file, cache)
        write_shards(tiles_file, snapshot, lines_file, ShardParams(rows=9), paths.get_shards(name), cache)
    return paths.data


def run_command(*arguments, fails=False, **options):
    """Run a program, check its exit status, and return its standard output and error."""
    result = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, check=False, **options)
    output = result.stdout + result.stderr
    assert bool(result.returncode) == fails, output
    assert "Traceback" not in output, output
    return output


def run_mogao(*arguments, **options):
    return run_command(MOGAO_EXECUTABLE, *arguments, **options)


@contextmanager
def serve_web(directory, **options):
    """Start `mogao web` in `directory`, and yield its URL."""
    with subprocess.Popen(
        [MOGAO_EXECUTABLE, "web"], cwd=directory, stderr=subprocess.PIPE, text=True, **options
    ) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline())[0]
        finally:
            server.send_signal(signal.SIGINT)
        assert "Traceback" not in server.communicate(timeout=20)[1]


def parse_executed_stages(output):
    """Return the stages that DVC ran, except the fingerprint stage, which always runs."""
    return set(re.findall(r"Running stage '(.+)':", output)) - {"fingerprint"}


def edit_params(workspace, edit):
    yaml = YAML()
    params = yaml.load(workspace / "params.yaml")
    edit(params)
    yaml.dump(params, workspace / "params.yaml")


def read_dvc_lock(workspace):
    """Parse dvc.lock, whose stages DVC writes in no fixed order."""
    return YAML(typ="safe").load(workspace / "dvc.lock")


def read_files(directory, pattern="**/*"):
    return {
        str(file.relative_to(directory)): file.read_bytes()
        for file in sorted(directory.glob(pattern))
        if file.is_file()
    }
