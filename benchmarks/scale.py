"""Building synthetic datasets of the mural paper's size and of ten times that, and then adding 1 % more images."""

import os
import subprocess
import tempfile
from pathlib import Path

from common import MOGAO_EXECUTABLE, create_parser, create_workspace, generate_image, measure_command, report_row
from joblib import Parallel, delayed

from mogao.execution.seeds import create_rng
from mogao.images.codec import encode_jpeg

IMAGE_SHAPE = (512, 768)  # px
TILES_PER_IMAGE = 6
GROWTH_FACTOR = 1.01
BLOCK_BYTES = 512  # the unit of st_blocks


def write_image(directory, index):
    pixels = generate_image(create_rng("scale", index), IMAGE_SHAPE)
    (directory / f"{index}.jpg").write_bytes(encode_jpeg(pixels))


def build_shards(workspace, image_directory, image_count):
    """Add images until there are `image_count`. Return the seconds and the peak memory in GB of the build."""
    existing_count = len(list(image_directory.iterdir()))
    Parallel(-1)(delayed(write_image)(image_directory, index) for index in range(existing_count, image_count))
    os.sync()  # so that writing the images does not slow the measurement
    command = [MOGAO_EXECUTABLE, "run", "shards"]
    return measure_command(command, cwd=workspace, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def measure_disk_gigabytes(*directories):
    """Return the disk usage, in which hard links to one file count once."""
    statuses = (path.stat() for directory in directories for path in directory.rglob("*"))
    block_counts_by_inode = {status.st_ino: status.st_blocks for status in statuses}
    return BLOCK_BYTES * sum(block_counts_by_inode.values()) / 1e9


def report_dataset(workspace, image_directory, image_count, first_tile_milliseconds):
    """Report one dataset's rows, and return its build time per tile. The first dataset has no reference time."""
    create_workspace(workspace, image_directory)
    seconds, peak_gigabytes = build_shards(workspace, image_directory, image_count)
    tile_count = len((workspace / "data/tiles/murals.jsonl").read_bytes().splitlines()) - 1  # without the header
    tile_milliseconds = 1000 * seconds / tile_count
    measurement = f"{seconds:.0f} s, {peak_gigabytes:.1f} GB; {tile_milliseconds:.1f} ms per tile"
    reference = ratio = ""
    if first_tile_milliseconds:
        reference = f"The smallest: {first_tile_milliseconds:.1f} ms"
        ratio = f"{tile_milliseconds / first_tile_milliseconds:.2f} of it"
    report_row(f"Building {tile_count:,} synthetic tiles", measurement, reference, ratio)

    workspace_gigabytes = measure_disk_gigabytes(workspace)
    data_gigabytes = measure_disk_gigabytes(image_directory, workspace / "data/shards")
    report_row(
        "Its workspace, with all caches",
        f"{workspace_gigabytes:.2f} GB",
        f"Images and shards: {data_gigabytes:.2f} GB",
        f"{workspace_gigabytes / data_gigabytes:.2f} of it",
    )

    update_seconds, _ = build_shards(workspace, image_directory, round(GROWTH_FACTOR * image_count))
    ratio = f"{update_seconds / seconds:.2f} of it"
    report_row("Adding 1 % more images", f"{update_seconds:.0f} s", "The whole build", ratio)
    return tile_milliseconds


def main():
    parser = create_parser(__doc__)
    parser.add_argument("tiles", type=int, nargs="*", default=[3_500, 35_000], help="tile counts, in ascending order")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_name:
        image_directory = Path(temporary_name, "images")
        image_directory.mkdir()
        first_tile_milliseconds = None
        for tile_count in options.tiles:
            workspace = Path(temporary_name, str(tile_count))
            image_count = tile_count // TILES_PER_IMAGE
            tile_milliseconds = report_dataset(workspace, image_directory, image_count, first_tile_milliseconds)
            first_tile_milliseconds = first_tile_milliseconds or tile_milliseconds


if __name__ == "__main__":
    main()
