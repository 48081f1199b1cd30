"""Package a BertViz view as a self-contained HTML page with a static figure as fallback.

BertViz loads d3 and jQuery from a CDN. Here they are read from two installed packages and inlined
in the page, which a notebook displays in an iframe.
"""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from html import escape
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from course_utils.views.saving import save
from course_utils.views.style import render_image_tag

LIBRARY_PATHS = {
    "mpld3": "mpld3/js/d3.v5.min.js",
    "XStatic-jQuery": "xstatic/pkg/jquery/data/jquery.min.js",
}
PAGE_TEMPLATE = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><title>{title}</title><style>
body {{ margin: 8px; background: white; color: #222; font: 14px Helvetica, Arial, sans-serif; }}
p {{ margin: 0 0 6px; }}
#vis {{ margin: 8px {margin}px 0; }}
svg {{ display: block; overflow: visible; }}
svg :focus-visible {{ outline: 2px solid #222; }}
</style></head><body>
{notes}
{libraries}
{view}
<script>{page_script}</script>
</body></html>
"""
REQUIREJS_SHIM = "var require = {config() {}}, requirejs = (_, draw) => draw(jQuery, d3);"


@dataclass(frozen=True, repr=False)
class View:
    """A rendered view. Display it as a cell's result, `show` its static figure, or `save` it."""

    page: str
    title: str
    height: int
    notices: tuple[str, ...]  # descriptions of any truncation
    plot_static_figure: Callable[[], Figure]

    @cached_property
    def figure(self) -> Figure:
        """The view's initial state as a matplotlib figure."""
        fig = self.plot_static_figure()
        if self.notices:
            fig.suptitle(" ".join(self.notices), size=9, weight="bold", wrap=True)
        return fig

    def save(self, path: str | Path) -> None:
        """Write the interactive page (.html) or the static figure (.svg or .png) to `path`."""
        save(self, path)

    def __repr__(self) -> str:
        return " ".join([f"{self.title} (interactive: run this cell).", *self.notices])

    def _repr_html_(self) -> str:
        # Browsers ignore iframe children. Untrusted notebooks strip the iframe and show the image.
        fallback_image = render_image_tag(
            self.figure, f"A still picture of the {self.title}", pixel_ratio=0.8
        )
        return (
            f'<iframe title="{self.title}" sandbox="allow-scripts" srcdoc="{escape(self.page)}" '
            f'style="width: 100%; height: {self.height}px; border: 0">{fallback_image}</iframe>'
        )


@cache
def load_library_scripts() -> str:
    """Return <script> tags for d3, jQuery and a require.js shim, without importing the packages."""
    files = [distribution(package).locate_file(file) for package, file in LIBRARY_PATHS.items()]
    scripts = [*(Path(str(file)).read_text(encoding="utf-8") for file in files), REQUIREJS_SHIM]
    return "\n".join(f"<script>{script}</script>" for script in scripts)


def serialize_for_script(data: Any) -> str:
    """Serialize `data` as JSON with "<" escaped, so that it cannot close a <script> element."""
    return json.dumps(data, separators=(",", ":")).replace("<", r"\u003c")


def build_view(
    title: str,
    html: str,
    instructions: str,
    notices: list[str],
    height: float,
    margin: int,
    plot_static_figure: Callable[[], Figure],
) -> View:
    notes = "".join(
        [f"<p>{instructions}</p>", *(f"<p><b>{escape(note)}</b></p>" for note in notices)]
    )
    page_script = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
    page = PAGE_TEMPLATE.format(
        title=title,
        margin=margin,
        notes=notes,
        libraries=load_library_scripts(),
        view=html,
        page_script=page_script,
    )
    text_height = 54 + 40 * (1 + len(notices))  # menus and margins, plus two lines per note
    return View(page, title, math.ceil(height) + text_height, tuple(notices), plot_static_figure)
