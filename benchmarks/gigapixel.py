"""Time and memory of building a dataset that includes a synthetic one-gigapixel TIFF."""

import subprocess
import tempfile
from pathlib import Path

import pyvips
from common import MOGAO_EXECUTABLE, create_workspace, measure_command, report_row

from mogao.execution.seeds import create_rng
from mogao.sources.demo.mural import paint_mural

WALL_SIDE = 32_000  # px
SMALL_IMAGE_COUNT = 3


def generate_mural(seed):
    return pyvips.Image.new_from_array(paint_mural(create_rng(seed)), interpretation="srgb")


def main():
    with tempfile.TemporaryDirectory() as temporary_name:
        image_directory = Path(temporary_name, "images")
        image_directory.mkdir()
        wall = generate_mural(0).embed(0, 0, WALL_SIDE, WALL_SIDE, extend="mirror")
        wall.tiffsave(image_directory / "wall.tif", tile=True, compression="jpeg", Q=90, bigtiff=True)
        for index in range(SMALL_IMAGE_COUNT):
            generate_mural(index + 1).pngsave(image_directory / f"{index}.png")

        workspace = Path(temporary_name, "workspace")
        create_workspace(workspace, image_directory)
        command = [MOGAO_EXECUTABLE, "run", "shards"]
        seconds, peak_gigabytes = measure_command(command, cwd=workspace, stdout=subprocess.DEVNULL)
    workload = f"A dataset from a synthetic TIFF of {WALL_SIDE:,}×{WALL_SIDE:,} px"
    report_row(workload, f"{seconds:.0f} s, {peak_gigabytes:.2f} GB")


if __name__ == "__main__":
    main()
