"""Save a figure or a BertViz view to a file."""

import base64
import io
from html import escape
from pathlib import Path
from typing import Any

import matplotlib

from .style import write_figure

PRINT_DPI = 300
HTML_TEMPLATE = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><title>{alt}</title></head>
<body><img alt="{alt}" style="max-width: 100%" src="data:image/svg+xml;base64,{data}"></body></html>
"""


def encode_image(figure: Any, file_format: str) -> bytes:
    file = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "course"}):  # for reproducible SVG ids
        write_figure(figure, file, format=file_format, dpi=PRINT_DPI, metadata={"Date": None})
    return file.getvalue()


def save(picture: Any, path: str | Path, alt: str = "A figure") -> None:
    """Write `picture` (a figure, axes or a BertViz view) to a self-contained file at `path`.

    The suffix selects SVG, PNG or HTML. In HTML a view stays interactive, and a figure gets `alt`.
    """
    path = Path(path).expanduser()
    file_format = path.suffix.lower()[1:]
    if file_format not in ("svg", "png", "html", "htm"):
        raise ValueError(f"path must end in .svg, .png or .html, but it is {path.name!r}.")
    if not hasattr(picture, "page") and not hasattr(picture, "figure"):
        raise TypeError(f"picture must be a figure, axes or a view, not {type(picture)}.")
    if file_format in ("svg", "png"):
        content = encode_image(picture, file_format)
    elif hasattr(picture, "page"):
        content = picture.page.encode()
    else:
        data = base64.b64encode(encode_image(picture, "svg")).decode()
        content = HTML_TEMPLATE.format(alt=escape(alt), data=data).encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
