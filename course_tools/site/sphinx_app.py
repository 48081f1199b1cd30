"""The site's Sphinx configuration, and an extension that renders formulas offline."""

import io
import os
import re
from pathlib import Path
from typing import Any

from docutils import nodes
from latex2mathml.converter import convert
from sphinx.addnodes import pending_xref
from sphinx.application import Sphinx
from sphinx.util import logging
from sphinx.util.console import strip_escape_sequences
from sphinx.util.docutils import docutils_namespace, patch_docutils

from . import search

SPHINX_CONFIG = {
    "project": "transformer-course",
    "extensions": ["myst_parser", "sphinx.ext.githubpages", __name__, search.__name__],
    "myst_enable_extensions": ["dollarmath", "html_image", "strikethrough"],
    "myst_dmath_double_inline": True,
    "myst_fence_as_directive": ["math"],  # GitHub renders these too.
    "myst_heading_anchors": 4,
    "smartquotes": False,  # Tokens and options are quoted exactly.
    "highlight_language": "text",
    "html_theme": "furo",
    "html_title": "transformer-course",
    "html_math_renderer": "mathml",
    "html_static_path": [os.fspath(Path(__file__).with_name(n)) for n in ("site.css", "site.js")],
    "html_css_files": ["site.css"],
    "html_js_files": ["site.js"],
    "html_copy_source": False,
    "html_show_copyright": False,
    "html_use_index": False,
}
ROW_GAP = re.compile(r"\\\\\[[\d.]+\w\w\]")  # such as \\[4pt], which the converter would print
FUNCTION_NAME_PATTERN = "sin|cos|tan|tanh|exp|log|ln"


def convert_to_mathml(latex: str, display: str) -> str:
    """Convert `latex` to MathML with TeX's spacing. Browsers render MathML without a script."""
    latex = ROW_GAP.sub(r"\\\\", latex)
    markup = convert(latex, display=display)
    if re.search(r"<mi>\\\w", markup):
        raise ValueError(f"Unknown LaTeX command in {latex!r}.")

    def add_operator_spacing(name: re.Match[str]) -> str:
        return f'<mo lspace="0.17em" rspace="{"0" if name[2] else "0.17em"}">{name[1]}</mo>'

    markup = re.sub(
        rf"<mi>({FUNCTION_NAME_PATTERN})</mi>(?=(<mo[^>]*>&#x00028;)?)",
        add_operator_spacing,
        markup,
    )
    return markup.replace("<mo>&#x0002F;</mo>", '<mo lspace="0" rspace="0">/</mo>')


def visit_math_node(writer: Any, node: nodes.Element) -> None:
    is_block = isinstance(node, nodes.math_block)
    try:
        markup = convert_to_mathml(node.astext(), "block" if is_block else "inline")
    except Exception:  # The converter's errors have no common base class.
        logging.getLogger(__name__).warning("invalid formula: %s", node.astext(), location=node)
        markup = f"<code>{writer.encode(node.astext())}</code>"
    writer.body.append(f'<div class="formula">{markup}</div>' if is_block else markup)
    raise nodes.SkipNode


def unlink_repository_files(_: Sphinx, page: nodes.document) -> None:
    """A link to LICENSE or to source code becomes plain text: the site holds only pages."""
    for link in list(page.findall(pending_xref)):
        target = link["reftarget"].partition("#")[0]
        if link.get("refdomain") != "doc" and target and not target.endswith(".md"):
            link.replace_self(link.children)


def setup(app: Sphinx) -> None:
    app.add_html_math_renderer("mathml", (visit_math_node, None), (visit_math_node, None))
    app.connect("doctree-read", unlink_repository_files)


def run_sphinx(source_directory: Path, build_directory: Path, cache_directory: Path) -> str:
    """Build the HTML, and return Sphinx's warnings."""
    warnings = io.StringIO()
    with patch_docutils(), docutils_namespace():
        Sphinx(
            source_directory,
            None,
            build_directory,
            cache_directory,
            "html",
            dict(SPHINX_CONFIG),
            None,
            warnings,
        ).build()
    return strip_escape_sequences(warnings.getvalue()).replace(
        f"{source_directory.resolve()}{os.sep}", ""
    )
