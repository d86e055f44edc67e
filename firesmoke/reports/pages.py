"""Self-contained HTML pages."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from firesmoke.boxes import Array
from firesmoke.files import write_file
from firesmoke.reports.drawing import to_jpeg
from firesmoke.reports.text import place_text


@dataclass(frozen=True)
class Gallery:
    title: str
    note: str
    pictures: Sequence[tuple[Array, str]]  # RGB pixels and a caption


def _data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def write_page(path: Path, template: str, **values: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("firesmoke.reports"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["svg"] = lambda content: _data_url(content, "svg+xml")
    environment.filters["jpeg"] = lambda pixels: _data_url(to_jpeg(pixels, 80), "jpeg")
    environment.filters["place"] = place_text
    write_file(path, environment.get_template(template).render(values))
