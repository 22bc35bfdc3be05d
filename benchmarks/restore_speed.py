"""The time of `repeat` compared with OpenCV's fast FSR, and of loom compared with LaMa, both with random weights."""

import cv2
import numpy as np
from common import create_parser, load_masked_tiles, measure_min_seconds, report_speedup, time_call

from mogao.execution.devices import choose_device
from mogao.lines.conditioning import ConditioningBuilder
from mogao.networks.layers import freeze_module
from mogao.params.lines import LineParams
from mogao.params.runs import RunParams
from mogao.registry import MODELS
from mogao.runs.inference import run_generator
from mogao.runs.restorer import Restorer

TILE_COUNT = 6


def time_fsr(tiles, masks):
    """Return the seconds per tile."""
    total_seconds = 0
    for tile, mask in zip(tiles, masks, strict=True):
        known_mask = (~mask).view(np.uint8)
        output = np.zeros_like(tile)
        total_seconds += time_call(cv2.xphoto.inpaint, tile, known_mask, output, cv2.xphoto.INPAINT_FSR_FAST)[0]
    return total_seconds / len(tiles)


def create_conditioning_builder(model):
    return ConditioningBuilder.from_run(RunParams(model=model, extractor="ink"), LineParams())


def time_generator(model, tiles, masks, device):
    """Return the seconds per tile, without building the conditioning."""
    generator = freeze_module(MODELS.load(model).GENERATOR(1.0)).to(device)
    conditioning = create_conditioning_builder(model)(tiles, masks)
    return measure_min_seconds(run_generator, generator, tiles, masks, conditioning) / len(tiles)


def main():
    options = create_parser(__doc__, "corpus", "shards").parse_args()
    device = choose_device("cpu", "")
    tiles, masks = load_masked_tiles(options.corpus, options.shards, "test", TILE_COUNT)
    if hasattr(cv2, "xphoto"):  # only in OpenCV's contrib build
        repeat_seconds = measure_min_seconds(Restorer.from_name("repeat"), tiles, masks) / TILE_COUNT
        report_speedup("`repeat`, a tile", repeat_seconds, "OpenCV's fast FSR", time_fsr(tiles, masks))

    loom_seconds = time_generator("loom", tiles, masks, device)
    lama_seconds = time_generator("lama", tiles, masks, device)
    search_seconds = measure_min_seconds(create_conditioning_builder("loom"), tiles, masks) / TILE_COUNT
    report_speedup("loom's network, a tile", loom_seconds, "LaMa's", lama_seconds)
    report_speedup("The same with its search for repeats", loom_seconds + search_seconds, "LaMa's", lama_seconds)


if __name__ == "__main__":
    main()
