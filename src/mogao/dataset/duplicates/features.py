"""What the duplicate search keeps of each image: a thumbnail, a perceptual hash and local features."""

from dataclasses import dataclass

import cv2
import imagehash
import numpy as np
from PIL import Image

from mogao.arrays import Array
from mogao.dataset.downsampling import downsample_image
from mogao.dataset.duplicates.local_features import LocalFeatures, extract_local_features
from mogao.images.codec import encode_jpeg
from mogao.images.reader import ImageReader

# Sides are those of a square with the same area. A large wall gets a larger thumbnail, so that small crops are found.
THUMBNAIL_REDUCTION = 3
MIN_THUMBNAIL_SIDE = 272  # px
MAX_THUMBNAIL_SIDE = 1200  # px
THUMBNAIL_QUALITY = 90  # of JPEG's 100
CHROMA_SIDE = 32  # px, the longer side

HASH_BITS = 64
HASH_INPUT_SIDE = 32  # px, at which imagehash computes the hash
MAX_HASH_DISTANCE = 8  # bits, between resized or recompressed copies


@dataclass(frozen=True)
class ImageFeatures:
    """All that is needed to compare an image with others. Sizes are (width, height) in px."""

    image_size: tuple[int, int]
    thumbnail_size: tuple[int, int]
    thumbnail_jpeg: bytes
    chroma: Array  # (height, width, 2) uint8: Cr and Cb at a low resolution
    perceptual_hash: Array  # HASH_BITS bits, packed in uint8
    local_features: LocalFeatures  # of the thumbnail


def extract_features(reader: ImageReader) -> ImageFeatures:
    """Decode an image at the size of its thumbnail, and compute its features."""
    image_side = np.sqrt(reader.width * reader.height)
    thumbnail_side = np.clip(image_side / THUMBNAIL_REDUCTION, MIN_THUMBNAIL_SIDE, MAX_THUMBNAIL_SIDE)
    thumbnail = reader.read_preview(thumbnail_side / image_side * max(reader.width, reader.height))
    grey = cv2.cvtColor(thumbnail, cv2.COLOR_RGB2GRAY)
    ycrcb = cv2.cvtColor(downsample_image(thumbnail, CHROMA_SIDE), cv2.COLOR_RGB2YCrCb)
    return ImageFeatures(
        image_size=(reader.width, reader.height),
        thumbnail_size=(grey.shape[1], grey.shape[0]),
        thumbnail_jpeg=encode_jpeg(thumbnail, THUMBNAIL_QUALITY),
        chroma=ycrcb[..., 1:],
        perceptual_hash=_compute_perceptual_hash(grey),
        local_features=extract_local_features(grey),
    )


def _compute_perceptual_hash(grey: Array) -> Array:
    # OpenCV resizes faster than imagehash does with Pillow.
    square = cv2.resize(downsample_image(grey, 2 * HASH_INPUT_SIDE), (HASH_INPUT_SIDE, HASH_INPUT_SIDE))
    return np.packbits(imagehash.phash(Image.fromarray(square)).hash)
