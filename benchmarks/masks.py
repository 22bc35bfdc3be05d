"""The irregular masks compared with NVIDIA's: Telea's PSNR on real tiles, hole depth, hole count and time."""

from itertools import batched, product
from pathlib import Path

import cv2
import numpy as np
from common import create_parser, list_corpus_images, report_speedup, time_call, write_contact_sheet
from joblib import Parallel, delayed

from mogao.arrays import TILE_SIZE
from mogao.baselines import telea
from mogao.dataset.screening.tile_screening import screen_image
from mogao.evaluation.pixel_metrics import compute_psnr
from mogao.images.listing import list_images
from mogao.images.reader import ImageReader
from mogao.masks.bins import BINS, find_bin, format_bin
from mogao.masks.sampling import open_mask_type
from mogao.params.images import TileParams
from mogao.params.masks import MaskParams

SAMPLES_PER_BIN = 400  # each of NVIDIA's masks is used about twice
EXAMPLES_PER_SET = 6
SHEET_CELL_SIZE = 128  # px


def read_nvidia_masks(paths):
    size = (TILE_SIZE, TILE_SIZE)
    images = (cv2.imread(path, cv2.IMREAD_GRAYSCALE) for path in paths)
    return [cv2.resize(image, size, interpolation=cv2.INTER_NEAREST) > 127 for image in images]


def generate_masks(mask_type):
    return [mask_type.get_test_mask(bin_index, index) for bin_index, index in product(BINS, range(SAMPLES_PER_BIN))]


def iter_corpus_tiles(corpus):
    """Yield the middle one of each image's tiles that pass the screening."""
    for path in list_corpus_images(corpus):
        reader = ImageReader(path)
        if min(reader.width, reader.height) < TILE_SIZE:
            continue
        corners = [corner for corner, fault in screen_image(reader, TileParams()).faults.items() if not fault]
        if corners:
            yield from reader.iter_tiles([corners[len(corners) // 2]])


def compute_median_depth(masks):
    """Return the median over the masks of the mean distance from a hole pixel to a known one, in px."""
    depths = []
    for mask in masks:
        distances = cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        depths.append(distances[mask].mean())
    return np.median(depths)


def compute_median_hole_count(masks):
    label_counts = [cv2.connectedComponents(mask.view(np.uint8))[0] for mask in masks]
    return np.median(label_counts) - 1  # the known pixels have one label


def compute_telea_psnr(tiles, masks):
    psnrs = []
    for index in range(SAMPLES_PER_BIN):
        tile = tiles[index % len(tiles)]
        mask = masks[index % len(masks)]
        psnrs.append(compute_psnr(telea.fill_holes(tile * ~mask[..., None], mask), tile))
    return np.mean(psnrs)


def select_examples(masks):
    stride = len(masks) // EXAMPLES_PER_SET | 1  # rounded up to an odd number
    return [masks[index * stride % len(masks)] * np.uint8(255) for index in range(EXAMPLES_PER_SET)]


def main():
    options = create_parser(__doc__, "corpus", seed=0, out=Path(".mogao/benchmarks")).parse_args()
    read_seconds, nvidia_masks = time_call(read_nvidia_masks, list_images(options.corpus / "nvidia-masks"))
    mask_type = open_mask_type("irregular", MaskParams(seed=options.seed))
    generate_seconds, generated_masks = time_call(generate_masks, mask_type)
    report_speedup(
        "Generating an irregular mask",
        generate_seconds / len(generated_masks),
        "Reading and resizing NVIDIA's",
        read_seconds / len(nvidia_masks),
    )

    tiles = list(iter_corpus_tiles(options.corpus))
    mask_sets = [  # for each bin, NVIDIA's masks and then the generated ones
        [mask for mask in masks if find_bin(mask) == bin_index]
        for bin_index, masks in product(BINS, (nvidia_masks, generated_masks))
    ]
    psnrs = Parallel(-1)(delayed(compute_telea_psnr)(tiles, masks) for masks in mask_sets)
    print("| Bin | Telea, dB: NVIDIA | mogao | Depth, px: NVIDIA | mogao | Holes: NVIDIA | mogao |")
    psnr_pairs = batched(psnrs, 2, strict=True)
    set_pairs = batched(mask_sets, 2, strict=True)
    for bin_index, psnr_pair, set_pair in zip(BINS, psnr_pairs, set_pairs, strict=True):
        cells = [format_bin(bin_index)]
        cells += [f"{psnr:.2f}" for psnr in psnr_pair]
        cells += [f"{compute_median_depth(masks):.1f}" for masks in set_pair]
        cells += [f"{compute_median_hole_count(masks):g}" for masks in set_pair]
        print(f"| {' | '.join(cells)} |")

    examples = [example for masks in mask_sets for example in select_examples(masks)]
    write_contact_sheet(examples, 2 * EXAMPLES_PER_SET, SHEET_CELL_SIZE, options.out / "nvidia-left-mogao-right.png")


if __name__ == "__main__":
    main()
