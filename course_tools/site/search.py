"""A Sphinx extension that gives search results their excerpts when the site is opened as files.

Sphinx's search fetches each matching page, and browsers block `fetch` on file:// URLs. Scripts do
load there, so the search page gets every page's text as a script, which answers those requests.
"""

import json
import re
from typing import Any

from sphinx.application import Sphinx

SCRIPT_NAME = "search_excerpts.js"
SCRIPT_TEMPLATE = """const PAGE_TEXTS = %s;
window.fetch = async (url) => new Response(PAGE_TEXTS[url.replace("./", "")]);

// Sphinx centers an excerpt on a stemmed term, and "rotari" does not occur in "rotary".
document.addEventListener("DOMContentLoaded", () => {
  const queryWords = splitQuery(new URLSearchParams(location.search).get("q") ?? "");
  const makeSummary = Search.makeSearchSummary;
  Search.makeSearchSummary = (html, stems, anchor) =>
    makeSummary(html, [...stems, ...queryWords], anchor);
});
"""
NON_TEXT_ELEMENT = re.compile(
    r'<(iframe|script|style)\b.*?</\1>|<a class="headerlink".*?</a>', re.DOTALL
)
NON_SECTION_TAG = re.compile(r"<(?!/?section\b)[^>]*>")  # A result may link to a section's id.


def setup(app: Sphinx) -> None:
    page_texts = {}

    def collect_page_text(_: Sphinx, page_name: str, __: str, context: Any, doctree: Any) -> None:
        if page_name == "search":
            app.add_js_file(SCRIPT_NAME)
        elif doctree is not None:
            text = NON_SECTION_TAG.sub("", NON_TEXT_ELEMENT.sub("", context["body"]))
            page_texts[f"{page_name}.html"] = f'<div role="main">{text}</div>'

    def write_script(_: Sphinx, error: Exception | None) -> None:
        if error is None:
            script = SCRIPT_TEMPLATE % json.dumps(page_texts)
            (app.outdir / "_static" / SCRIPT_NAME).write_text(script, encoding="utf-8")

    app.connect("html-page-context", collect_page_text)
    app.connect("build-finished", write_script)
