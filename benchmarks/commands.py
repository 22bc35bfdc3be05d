"""The wall time of each command, including its start-up, on a small and a large input."""

import os
import shutil
import subprocess
import tempfile
from functools import partial
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np
from common import MOGAO_EXECUTABLE, create_parser, format_duration, list_corpus_images, report_row, time_call

from mogao.images.reader import ImageReader

TILE_COUNTS = (6, 600)
SCAN_REPEAT_COUNTS = (1, 3)  # along each axis


def report_command(workload, *command, cwd=None):
    environment = os.environ | {"PATH": f"{MOGAO_EXECUTABLE.parent}{os.pathsep}{os.environ['PATH']}"}
    run_command = partial(subprocess.run, cwd=cwd, env=environment, check=True, capture_output=True)
    seconds, _ = time_call(run_command, list(map(str, command)))
    report_row(workload, format_duration(seconds))


def time_tile_commands(tile_paths, count, directory):
    """Generate `count` masks, then restore and score as many tiles. Return the directory of the masks."""
    masks, tiles, restored = (directory / f"{name}-{count}" for name in ("masks", "tiles", "restored"))
    report_command(f"`mogao masks cracks`, {count}", "mogao", "masks", "cracks", "--count", count, "--out", masks)
    tiles.mkdir()
    for mask_path, tile_path in zip(masks.iterdir(), cycle(tile_paths)):
        shutil.copy(tile_path, tiles / mask_path.name)
    report_command(f"`mogao restore`, {count} tiles", "mogao", "restore", tiles, "--mask", masks, "--out", restored)
    report_command(f"`mogao score`, {count} tiles", "mogao", "score", restored, tiles, "--masks", masks)
    return masks


def time_scan_restoration(reader, tile_mask_path, directory):
    """Restore an image, and a mosaic of it, with a tile's mask enlarged to the image's size."""
    tile_mask = cv2.imread(tile_mask_path, cv2.IMREAD_GRAYSCALE)
    mask = cv2.resize(tile_mask, reader.get_scaled_size(1), interpolation=cv2.INTER_NEAREST)
    scan_path = directory / "scan.png"
    mask_path = directory / "mask.png"
    for repeat_count in SCAN_REPEAT_COUNTS:
        cv2.imwrite(scan_path, np.tile(cv2.imread(reader.path), (repeat_count, repeat_count, 1)))
        cv2.imwrite(mask_path, np.tile(mask, (repeat_count, repeat_count)))
        size = f"{repeat_count * reader.width:,}×{repeat_count * reader.height:,} px"
        workload = f"`mogao restore`, {size}, {np.mean(mask > 0):.0%} cracks"
        output_path = directory / f"restored-{repeat_count}.png"
        report_command(workload, "mogao", "restore", scan_path, "--mask", mask_path, "--out", output_path)


def main():
    parser = create_parser(__doc__, "corpus")
    parser.add_argument("workspace", type=Path, help="a workspace in which the collection murals is built")
    options = parser.parse_args()
    workspace = options.workspace
    report_command("`mogao --help`", "mogao", "--help")
    report_command("`mogao models`", "mogao", "models")
    report_command("`dvc repro shards masks`, up to date", "dvc", "repro", "shards", "masks", cwd=workspace)
    with tempfile.TemporaryDirectory() as temporary_name:
        directory = Path(temporary_name)
        export_directory = directory / "export"
        report_command("`mogao export murals`", "mogao", "export", "murals", "--out", export_directory, cwd=workspace)
        tile_paths = (export_directory / "train_images.flist").read_text().splitlines()
        for count in TILE_COUNTS:
            mask_directory = time_tile_commands(tile_paths, count, directory)
        readers = map(ImageReader, list_corpus_images(options.corpus, "silk"))
        largest_reader = max(readers, key=lambda reader: reader.width * reader.height)
        time_scan_restoration(largest_reader, min(mask_directory.iterdir()), directory)


if __name__ == "__main__":
    main()
