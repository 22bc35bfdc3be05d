"""`collections`: the sources that feed each collection."""

import re
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from mogao.params.base import Count, Section, Seed, UserPath, Weight

RESTRICTED_DOMAINS = ("e-dunhuang.com", "dpm.org.cn", "chinasilkmuseum.com")  # their terms grant no bulk access


def _validate_host(url: str) -> str:
    hostname = f".{urlsplit(url).hostname}"
    if any(hostname.endswith(f".{domain}") for domain in RESTRICTED_DOMAINS):
        raise ValueError("this site grants no bulk access. Get its permission, and import the files as a directory")
    return url


def _validate_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return pattern


Url = Annotated[str, Field(pattern=r"^https?://[^/\s]+"), AfterValidator(_validate_host)]
Pattern = Annotated[str, AfterValidator(_validate_pattern)]
Search = dict[str, str | bool | int]


class Rights(Section):
    """The default rights, for images that state none."""

    licence: str = ""
    credit: str = ""


class DirectorySource(Rights):
    """A local directory, which is mirrored."""

    kind: Literal["folder"]
    path: UserPath


class DemoSource(Section):
    """Synthetic images, crawled from a loopback IIIF server."""

    kind: Literal["demo"]
    style: Literal["mural", "silk"]
    count: Count = 24
    seed: Seed = 0


class NetworkSource(Section):
    """The crawl policy that every source on the network has."""

    kind: Any
    delay: Weight | None = None  # seconds between two requests to one host; the service's default if not given
    timeout: Annotated[Weight, Field(gt=0)] = 180  # seconds for one response
    required: bool = True  # whether the run stops if the source is empty or incomplete
    trusted_hosts: list[str] = []  # HOST or HOST:PORT on a private network, besides the source's host


class IiifSource(NetworkSource):
    """A IIIF manifest or collection."""

    kind: Literal["iiif"]
    url: Url  # a manifest or a collection
    group_by_manifest: bool = True  # a manifest shows one object; false suits a book of plates


class UrlListSource(NetworkSource, Rights):
    """A file that lists image URLs."""

    kind: Literal["addresses"]
    path: UserPath  # text, CSV, or a crawl's manifest.jsonl


class GallerySource(NetworkSource, Rights):
    """A website, crawled by following its links."""

    kind: Literal["gallery"]
    url: Url
    links: Pattern = ""  # a page is followed if its URL matches
    pictures: Pattern = ""  # an image is downloaded if its URL matches
    depth: Annotated[Seed, Field(le=20)] = 1


class CommonsSource(NetworkSource):
    """Categories of Wikimedia Commons."""

    kind: Literal["commons"]
    url: Url = "https://commons.wikimedia.org/w/api.php"
    categories: Annotated[list[str], Field(min_length=1)]
    depth: Annotated[Seed, Field(le=20)] = 1  # of subcategories
    open_only: bool = True


class MuseumSource(NetworkSource):
    """A museum's API. A record is kept if it has a word of each non-empty list, and no word of `exclude`."""

    culture: list[str] = []
    medium: list[str] = []  # searched in the medium and the object type, like `exclude`
    exclude: list[str] = []
    open_only: bool = True


class MetSource(MuseumSource):
    """The Metropolitan Museum of Art."""

    kind: Literal["met"]
    url: Url = "https://collectionapi.metmuseum.org/public/collection"
    search: Search


class ClevelandSource(MuseumSource):
    """The Cleveland Museum of Art."""

    kind: Literal["cleveland"]
    url: Url = "https://openaccess-api.clevelandart.org/api/artworks/"
    search: Search


class ArticSource(MuseumSource):
    """The Art Institute of Chicago."""

    kind: Literal["artic"]
    url: Url = "https://api.artic.edu/api/v1/artworks/search"
    search: Search  # words that each field must match


class SmithsonianSource(MuseumSource):
    """The Smithsonian's Open Access collections."""

    kind: Literal["smithsonian"]
    url: Url = "https://api.si.edu/openaccess/api/v1.0/search"
    search: str  # in Lucene's syntax


Source = Annotated[
    DirectorySource
    | DemoSource
    | IiifSource
    | UrlListSource
    | GallerySource
    | CommonsSource
    | MetSource
    | ClevelandSource
    | ArticSource
    | SmithsonianSource,
    Field(discriminator="kind"),
]
Sources = list[Source]
