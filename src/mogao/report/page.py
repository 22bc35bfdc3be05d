"""Rendering of index.html from the template page.html. Images are embedded, so the page is one offline file."""

import base64
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from mogao.arrays import Pixels
from mogao.images.codec import encode_jpeg
from mogao.report.caveats import Caveat
from mogao.report.items import Grid, Label, Number, Placeholder, Section, Table

JPEG_QUALITY = 90  # JPEG keeps the page small; the downloadable files are lossless


def render_page(title: str, caveats: list[Caveat], sections: list[Section], chart_svgs: dict[str, bytes]) -> str:
    """Return the report's HTML. `chart_svgs` holds each chart's SVG file by its `Section.get_item_path`."""
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["jpeg_url"] = _encode_jpeg_url
    environment.tests["instance_of"] = isinstance
    environment.globals.update(Grid=Grid, Label=Label, Number=Number, Placeholder=Placeholder, Table=Table)
    chart_urls = {item_path: _encode_data_url(svg, "image/svg+xml") for item_path, svg in chart_svgs.items()}
    template = environment.get_template("page.html")
    return template.render(title=title, caveats=caveats, sections=sections, chart_urls=chart_urls)


def _encode_data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _encode_jpeg_url(pixels: Pixels) -> str:
    return _encode_data_url(encode_jpeg(pixels, JPEG_QUALITY), "image/jpeg")
