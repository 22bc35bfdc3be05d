"""The records that the dataset's stages store for each other. Their field names are part of the stored formats."""

from mogao.curation.decisions import shorten_image_id
from mogao.params.splits import Split
from mogao.sources.manifest import RawFile
from mogao.storage.records import Record

type Corner = tuple[int, int]  # x and y of a tile's top left pixel, in the scaled image
type Outline = list[tuple[float, float]]  # a convex polygon, in fractions of an image's width and height

TILE_ID_SCALE_FACTOR = 10_000  # a tile's id holds its scale to four decimal places


class CatalogImage(RawFile):
    """A readable raw file, or one page of an album."""

    FORMAT = "pictures"
    picture_id: str  # the file's SHA-256; for a page of an album, the SHA-256 of "<that>#page=<number>"
    page: int  # from 0
    width: int  # px
    height: int  # px
    file_bytes: int  # for a page of an album, the mean per page
    other_object_numbers: list[str] = []  # those of files with the same bytes


class TileCandidate(Record):
    """A possible tile, at (x, y) px in the scaled image."""

    x: int
    y: int
    fault: str  # the reason to drop it, or ""


class ScreeningRecord(Record):
    """An image's candidate tiles, and the measures of quality that decide between its copies."""

    FORMAT = "screened"
    picture_id: str
    scale: float  # in (0, 1]; the image is resized by this factor before it is tiled
    sharpness: float  # fine detail over coarse detail, on the object
    is_grey: bool
    spots: list[TileCandidate]


class Match(Record):
    """Two images that show the same surface."""

    FORMAT = "matches"
    pictures: tuple[str, str]  # their ids
    agreement: float  # the fraction of the compared cells that agree
    zoom: float  # px of the second image per px of the first
    outlines: tuple[Outline, Outline]  # the shared area in each image


class Tile(RawFile):
    """A tile of the dataset, at (x, y) px in its scaled image, with that image's provenance."""

    FORMAT = "tiles"
    tile_id: str
    picture_id: str
    group_id: str
    split: Split
    page: int
    x: int
    y: int
    scale: float


class SplitAssignment(Record):
    """An image's group, split and tiles."""

    FORMAT = "placements"
    picture_id: str
    group_id: str
    split: Split | None  # None if the image bridges two released splits, or its group has no tiles
    dropped: str  # the reason why it has no tiles, or ""
    tiles: dict[str, str]  # by the id of each candidate tile: the reason to drop it, or ""
    scale: float
    corners: list[Corner]  # of the tiles that are in the dataset


def format_tile_id(picture_id: str, x: int, y: int, scale: float) -> str:
    """Return "IMAGE-X-Y", with "-sSCALE" unless `scale` is 1. It has no dot, so that it can be a file's stem."""
    scale_suffix = "" if scale == 1 else f"-s{round(scale * TILE_ID_SCALE_FACTOR)}"
    return f"{shorten_image_id(picture_id)}-{x}-{y}{scale_suffix}"
