"""Reading of users' masks and line drawings."""

import numpy as np
import pytest
from helpers import get_mural, save_image
from PIL import Image

from mogao.errors import MogaoError
from mogao.images.drawings import open_drawing, read_mask
from mogao.images.mask_polarity import MaskUsage, detect_inverted_masks

HEIGHT, WIDTH = 96, 128
ROWS, COLUMNS = np.mgrid[:HEIGHT, :WIDTH]
HOLE = (np.hypot(ROWS - 40, COLUMNS - 50) < 25) | (abs(ROWS - COLUMNS + 30) < 3)
WHITE_ON_BLACK = HOLE.astype(np.uint8) * 255


def read_hole(path):
    mask_file = read_mask(path)
    (is_inverted,) = detect_inverted_masks(
        [mask_file.measure_coverage()], MaskUsage.RESTORATION, holes=None, path=path, setting="--holes"
    )
    return ~mask_file.white if is_inverted else mask_file.white


def build_rgba_image(colour, alpha):
    return Image.fromarray(np.dstack([np.broadcast_to(np.uint8(colour), (HEIGHT, WIDTH, 3)), alpha]))


def build_palette_image(colours, **info):
    image = Image.fromarray(HOLE.astype(np.uint8))
    image.putpalette(colours)
    image.info.update(info)
    return image


MASK_IMAGES = {
    "grey.png": Image.fromarray(WHITE_ON_BLACK),
    "rgb.jpg": Image.fromarray(WHITE_ON_BLACK).convert("RGB"),
    "one-bit.png": Image.fromarray(HOLE),
    "one-bit.tif": Image.fromarray(HOLE),
    "one-bit.bmp": Image.fromarray(HOLE),
    "zero-one.png": Image.fromarray(HOLE.astype(np.uint8)),
    "zero-one-16.png": Image.fromarray(HOLE.astype(np.uint16)),
    "several-classes.png": Image.fromarray(HOLE * (1 + ROWS // 20).astype(np.uint8)),
    "float.tif": Image.fromarray(HOLE.astype(np.float32)),
    "sixteen-bit.png": Image.fromarray(WHITE_ON_BLACK.astype(np.uint16) * 257),
    "labelme-palette.png": build_palette_image([0, 0, 0, 128, 0, 0]),
    "palette.gif": build_palette_image([0, 0, 0, 255, 255, 255]),
    "transparent-palette.png": build_palette_image([9, 9, 9, 255, 0, 0], transparency=0),
    "opaque-rgba.png": Image.fromarray(WHITE_ON_BLACK).convert("RGBA"),
    "transparent-margin.png": build_rgba_image(
        WHITE_ON_BLACK[..., None], np.where(ROWS > 2, np.uint8(255), 0) | WHITE_ON_BLACK
    ),
    "white-brush.png": build_rgba_image(255, WHITE_ON_BLACK),
    "black-brush.png": build_rgba_image(0, WHITE_ON_BLACK),
    "faint-red-brush.png": build_rgba_image((255, 0, 0), WHITE_ON_BLACK // 3),
    "erased-from-black.png": build_rgba_image(0, ~WHITE_ON_BLACK),
    "erased-from-a-photograph.png": build_rgba_image(get_mural(0)[:HEIGHT, :WIDTH], ~WHITE_ON_BLACK),
}


@pytest.mark.parametrize("file_name", MASK_IMAGES)
def test_mask_encodings_give_the_same_hole(tmp_path, file_name):
    MASK_IMAGES[file_name].save(tmp_path / file_name)
    assert np.array_equal(read_hole(tmp_path / file_name), HOLE)


@pytest.mark.parametrize("image", [Image.new("L", (9, 9)), Image.new("RGBA", (9, 9), (255, 255, 255, 0))])
def test_empty_mask_has_no_hole(tmp_path, image):
    image.save(tmp_path / "mask.png")
    assert not read_hole(tmp_path / "mask.png").any()


@pytest.mark.parametrize(
    "layer",
    [build_rgba_image(255, ~WHITE_ON_BLACK), build_rgba_image(0, (ROWS < HEIGHT // 2).astype(np.uint8) * 255)],
    ids=["mostly white", "half black"],
)
def test_layer_with_ambiguous_polarity_is_rejected(tmp_path, layer):
    layer.save(tmp_path / "mask.png")
    with pytest.raises(MogaoError, match="Set --holes to black"):
        read_hole(tmp_path / "mask.png")


def test_light_on_dark_drawing_is_rejected(tmp_path):
    with pytest.raises(MogaoError, match="dark on white"):
        open_drawing(save_image(tmp_path / "lines.png", WHITE_ON_BLACK), WIDTH, HEIGHT)


def test_drawing_of_another_size_is_rejected(tmp_path):
    with pytest.raises(MogaoError, match="128×96 px, but its image is 96×128"):
        open_drawing(save_image(tmp_path / "lines.png", ~WHITE_ON_BLACK), width=HEIGHT, height=WIDTH)
