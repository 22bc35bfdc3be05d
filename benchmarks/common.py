"""Timing, reporting and test data for the benchmarks. docs/benchmarks.md describes the corpus directory."""

import argparse
import os
import subprocess
import sys
import time
from contextlib import suppress
from itertools import batched
from pathlib import Path

import cv2
import numpy as np
import psutil

from mogao.arrays import TILE_SIZE
from mogao.dataset.shards.tile_dataset import TileDataset
from mogao.images.drawings import read_mask
from mogao.images.listing import list_images
from mogao.masks.shapes import generate_noise

MOGAO_EXECUTABLE = Path(sys.executable).with_name("mogao")
ROWS_FILE_VARIABLE = "MOGAO_BENCHMARK_ROWS"  # names the file in which run.py collects the table's rows
MEMORY_POLL_SECONDS = 0.1
POLYGON_COUNT = 60  # in a synthetic image
CELL_BORDER_COLOUR = (160, 0, 160)


def report_row(workload, measurement, reference="", ratio=""):
    """Print a row of the table in docs/benchmarks.md, and pass it to run.py."""
    line = " | ".join([workload, measurement, reference, ratio])
    print(line, flush=True)
    with Path(os.environ.get(ROWS_FILE_VARIABLE, os.devnull)).open("a", encoding="utf-8") as file:
        print(line, file=file)


def report_speedup(workload, seconds, reference_name, reference_seconds):
    reference = f"{reference_name}: {format_duration(reference_seconds)}"
    report_row(workload, format_duration(seconds), reference, f"{reference_seconds / seconds:.1f} times as fast")


def format_duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{1000 * seconds:.2g} ms"


def create_parser(description, *positional_names, **option_defaults):
    """Return a parser with a path argument for each name, and an option of the same type as each default."""
    help_texts = {"corpus": "see docs/benchmarks.md", "shards": "such as data/shards/murals"}
    parser = argparse.ArgumentParser(description=description)
    for name in positional_names:
        parser.add_argument(name, type=Path, help=help_texts[name])
    for name, default in option_defaults.items():
        parser.add_argument(f"--{name}", type=type(default), default=default, help="default: %(default)s")
    return parser


def time_call(function, *arguments):
    """Return the wall time in seconds, and the function's result."""
    start_time = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start_time, result


def measure_min_seconds(function, *arguments):
    """Return the shorter wall time of two calls."""
    return min(time_call(function, *arguments)[0] for _ in range(2))


def measure_command(command, **popen_options):
    """Return the wall time in seconds, and the peak resident memory in GB of the command with its workers."""
    start_time = time.perf_counter()
    peak_bytes = 0
    with psutil.Popen(list(map(str, command)), **popen_options) as process:
        while process.poll() is None:
            with suppress(psutil.Error):  # a worker may exit at any time
                processes = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in processes))
            time.sleep(MEMORY_POLL_SECONDS)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start_time, peak_bytes / 1e9


def create_workspace(workspace, image_directory):
    """Initialize a workspace whose only collection, murals, is `image_directory`."""
    subprocess.run([MOGAO_EXECUTABLE, "init", workspace, "--collection", f"murals={image_directory}"], check=True)


def list_corpus_images(corpus, *collections):
    """List the images of the given collections, by default of murals and silk."""
    return [path for collection in collections or ("murals", "silk") for path in list_images(corpus / collection)]


def select_indices(length, count):
    """Return `count` evenly spaced indices from 0 to `length - 1`."""
    return np.linspace(0, length - 1, count).astype(int).tolist()


def load_masked_tiles(corpus, shards, split, count):
    """Return (N, H, W, 3) tiles spread over the split, and (N, H, W) NVIDIA masks spread over their bins."""
    tiles = TileDataset(shards, split)
    mask_paths = list_images(corpus / "nvidia-masks")
    mask_indices = np.random.default_rng(0).permutation(select_indices(len(mask_paths), count))
    images = [tiles.read_image(index) for index in select_indices(len(tiles), count)]
    masks = [_read_tile_mask(mask_paths[index]) for index in mask_indices]
    return np.stack(images), np.stack(masks)


def _read_tile_mask(path):
    mask = read_mask(path).white.view(np.uint8)
    return cv2.resize(mask, (TILE_SIZE, TILE_SIZE), interpolation=cv2.INTER_NEAREST_EXACT).view(bool)


def generate_image(rng, shape):
    """Return outlined polygons on smooth noise, as (H, W, 3) uint8. It is much faster than the demo's generator."""
    colour_noise = np.dstack([generate_noise(rng, 60, shape) for _ in range(3)])
    texture = 0.5 * generate_noise(rng, 7, shape)
    pixels = cv2.convertScaleAbs(colour_noise + texture[..., None], alpha=28, beta=130)
    centres = rng.uniform(0, shape[::-1], (POLYGON_COUNT, 1, 2))
    polygons = (centres + rng.normal(0, 25, (POLYGON_COUNT, 4, 2))).astype(np.int32)
    for polygon in polygons:
        cv2.fillPoly(pixels, [polygon], rng.integers(30, 230, 3).tolist())
        cv2.polylines(pixels, [polygon], True, (30, 30, 40), 1, cv2.LINE_AA)
    return pixels


def paint_holes_white(images, masks):
    return np.where(masks[..., None], np.uint8(255), images)


def write_contact_sheet(images, column_count, cell_size, path):
    """Write a grid of square RGB or greyscale images, each resized to `cell_size` px."""
    cells = [cv2.resize(image, (cell_size, cell_size), interpolation=cv2.INTER_AREA) for image in images]
    cells += [np.zeros_like(cells[0])] * (-len(cells) % column_count)
    cells = [cv2.copyMakeBorder(cell, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=CELL_BORDER_COLOUR) for cell in cells]
    sheet = np.vstack([np.hstack(row) for row in batched(cells, column_count, strict=True)])
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(path, cv2.cvtColor(sheet, cv2.COLOR_RGB2BGR) if sheet.ndim == 3 else sheet)
    print(f"Wrote {path}")
