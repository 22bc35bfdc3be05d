"""The time of `mogao restore` on a large scan with three small holes, compared with only reading and writing it."""

import json
import sys
import tempfile
from pathlib import Path

import pyvips
from common import MOGAO_EXECUTABLE, create_parser, list_corpus_images, measure_command, report_speedup

from mogao.images.reader import ImageReader

COPY_PROGRAM = """
import json, sys, pyvips
input_path, output_path, options = sys.argv[1:]
pyvips.Image.new_from_file(input_path).write_to_file(output_path, **json.loads(options))
"""
SAVE_OPTIONS = {".tif": {"compression": "deflate", "level": 1}, ".png": {"compression": 2}}  # the same as mogao's
CELL_SIZE = 1000  # px
MOSAIC_COLUMN_COUNT = 12
HOLES = [(0.2, 20), (0.5, 40), (0.8, 60)]  # the position as a fraction of the diagonal, and the radius in px


def build_scan(image_paths, width, height):
    """Return a mosaic of the images, repeated to the given size."""
    images = [pyvips.Image.new_from_array(ImageReader(path).read_preview(CELL_SIZE)) for path in image_paths]
    cells = [image.embed(0, 0, CELL_SIZE, CELL_SIZE, extend="mirror") for image in images]
    mosaic = pyvips.Image.arrayjoin(cells, across=MOSAIC_COLUMN_COUNT)
    return mosaic.embed(0, 0, width, height, extend="repeat").copy(interpretation="srgb")


def build_mask(width, height):
    mask = pyvips.Image.black(width, height)
    for fraction, radius in HOLES:
        diameter = 2 * radius + 1
        hole = pyvips.Image.black(diameter, diameter).draw_circle(255, radius, radius, radius, fill=True)
        mask = mask.insert(hole, int(fraction * width), int(fraction * height))
    return mask


def main():
    options = create_parser(__doc__, "corpus", width=12_000, height=8_000, suffixes=".tif .png").parse_args()
    scan = build_scan(list_corpus_images(options.corpus, "murals"), options.width, options.height)
    with tempfile.TemporaryDirectory() as temporary_name:
        directory = Path(temporary_name)
        mask_path = directory / "mask.png"
        build_mask(options.width, options.height).write_to_file(mask_path)
        for suffix in options.suffixes.split():
            scan_path, copy_path, output_path = (directory / f"{stem}{suffix}" for stem in ("scan", "copy", "output"))
            scan.write_to_file(scan_path, **SAVE_OPTIONS[suffix])
            copy_command = [sys.executable, "-c", COPY_PROGRAM, scan_path, copy_path, json.dumps(SAVE_OPTIONS[suffix])]
            copy_seconds, _ = measure_command(copy_command)
            restore_command = [MOGAO_EXECUTABLE, "restore", scan_path, "--mask", mask_path, "--out", output_path]
            seconds, peak_gigabytes = measure_command(restore_command)
            size = f"{options.width:,}×{options.height:,} px"
            workload = f"Three holes in a {suffix} of {size}, in {peak_gigabytes:.1f} GB"
            report_speedup(workload, seconds, "Only reading and writing it", copy_seconds)


if __name__ == "__main__":
    main()
