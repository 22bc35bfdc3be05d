"""The agreement of the classical line extractors with published line drawings, on 256 px tiles."""

import cv2
import numpy as np
from common import create_parser, select_indices, time_call
from skimage.morphology import skeletonize

from mogao.arrays import TILE_SIZE
from mogao.images.drawings import convert_to_lines
from mogao.images.listing import list_images
from mogao.images.reader import read_image
from mogao.registry import EXTRACTORS

TOLERANCE = 2  # px
TILES_PER_AXIS = 3


def crop_tiles(pixels):
    tops, lefts = (select_indices(side - TILE_SIZE + 1, TILES_PER_AXIS) for side in pixels.shape[:2])
    tiles = [pixels[top : top + TILE_SIZE, left : left + TILE_SIZE] for top in tops for left in lefts]
    return [np.ascontiguousarray(tile) for tile in tiles]


def extract_drawings(extract, tiles):
    return [extract(tile) > 0 for tile in tiles]


def compute_matched_fraction(drawings, references):
    """Return the fraction of the skeleton pixels of `drawings` within `TOLERANCE` of a line of `references`."""
    distances = np.stack([cv2.distanceTransform((~lines).view(np.uint8), cv2.DIST_L2, 5) for lines in references])
    skeletons = np.stack([skeletonize(lines) for lines in drawings])
    return np.mean(distances[skeletons] <= TOLERANCE)


def describe_drawings(drawings):
    mean_width = np.sum(drawings) / sum(skeletonize(lines).sum() for lines in drawings)
    return f"{np.mean(drawings):.1%} of pixels, {mean_width:.1f} px wide"


def main():
    corpus = create_parser(__doc__, "corpus").parse_args().corpus
    published_drawings = []
    tiles = []
    for path in list_images(corpus / "line-drawings"):
        published_drawings += crop_tiles(convert_to_lines(read_image(path)) > 0.5)
        tiles += crop_tiles(read_image(corpus / "murals/dhmurals" / path.name))
    print(f"published: {describe_drawings(published_drawings)}")
    for name in ("strokes", "ink", "canny"):
        seconds, drawings = time_call(extract_drawings, EXTRACTORS.load(name), tiles)
        precision = compute_matched_fraction(drawings, published_drawings)
        recall = compute_matched_fraction(published_drawings, drawings)
        f_score = 2 / (1 / precision + 1 / recall)
        agreement = f"precision {precision:.2f}, recall {recall:.2f}, F {f_score:.2f}"
        print(f"{name}: {describe_drawings(drawings)}, {agreement}, {1000 * seconds / len(tiles):.1f} ms per tile")


if __name__ == "__main__":
    main()
