"""A stored notebook as a page of MyST Markdown, for the site."""

import base64
import json
import re
from html import escape
from pathlib import Path
from typing import Any

from course_utils.errors import CourseError

WIDGET_FALLBACK_SUFFIX = " (interactive: run this cell)"  # ends a lab's text/plain output
ANSI_COLOR_CODES = re.compile(r"\x1b\[[\d;]*m")

Json = dict[str, Any]


def make_code_fence(text: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def make_html_block(text: str, css_class: str) -> str:
    return make_code_fence(f'<div class="{css_class}">{text}</div>', "{raw} html")


def render_text_output(text: str) -> str:
    return make_html_block(
        f'<pre tabindex="0">\n{escape(ANSI_COLOR_CODES.sub("", text))}</pre>', "printed"
    )


def render_image(data: Json, metadata: Json, path: Path) -> str:
    path.write_bytes(base64.b64decode(data["image/png"]))
    alt = " ".join((metadata.get("alt") or data.get("text/plain", "")).split())
    lines = [f":alt: {json.dumps(alt, ensure_ascii=False)}", ":class: figure"]
    if "width" in metadata:
        lines.append(f":width: {metadata['width']}px")
    return make_code_fence("\n".join(lines), f"{{image}} {path.name}")


def render_output(output: Json, image_path: Path) -> list[str]:
    if "data" not in output:
        return [
            render_text_output(
                "".join(output.get("text", "")) or "\n".join(output.get("traceback", []))
            )
        ]
    data = {kind: "".join(lines) for kind, lines in output["data"].items()}
    text, blocks = data.get("text/plain", ""), []
    if "image/png" in data:
        blocks.append(render_image(data, output["metadata"].get("image/png", {}), image_path))
    elif markup := data.get("text/html", data.get("image/svg+xml")):
        blocks.append(make_html_block(markup, "shown"))
    elif "text/markdown" in data:
        blocks.append(f'<div class="shown">\n\n{data["text/markdown"]}\n\n</div>')
    if text.endswith(WIDGET_FALLBACK_SUFFIX):
        title = escape(text.removesuffix(WIDGET_FALLBACK_SUFFIX))
        blocks.append(
            make_html_block(f"<b>{title}</b><br>This is live in JupyterLab: run the cell.", "aside")
        )
    return blocks or [render_text_output(text)]


def rewrite_links(markdown: str, include_answers: bool) -> str:
    """Redirect links from notebooks to their generated pages."""
    if not include_answers:
        markdown = re.sub(r"\]\((\.\./|)solutions/[^)\s]*", r"](\1answers.md", markdown)
    markdown = re.sub(r"\]\((\.\./|)README\.md", r"](\1index.md", markdown)
    return re.sub(r"(\]\([\w./-]+)\.ipynb(?=[)#])", r"\1.md", markdown)


def render_markdown_cell(cell: Json, include_answers: bool) -> str:
    text = "".join(cell["source"])
    kind, _, subject = cell["metadata"].get("sync", "").partition(" ")
    # An allowlist: only a bare code fence is known to contain no answer.
    if kind == "source" and not include_answers and not text.startswith("```"):
        name = escape(subject.rpartition(".")[2])
        reason = "answers an exercise, so this site omits it. The lesson's notebook has it."
        return make_html_block(f"The course's <code>{name}</code> {reason}", "aside")
    if kind == "quiz":
        text = text.replace("<blockquote>Right.", '<blockquote class="right">Right.')
        return text.replace("<details>", '<details class="choice">')
    return rewrite_links(text, include_answers)


def write_page(notebook: Path, page: Path, include_answers: bool) -> str:
    """Save the notebook's images beside `page`, and return the page's Markdown."""
    try:
        cells = json.loads(notebook.read_text(encoding="utf-8"))["cells"]
    except (ValueError, KeyError):
        raise CourseError(f"{notebook} is corrupt. Restore it, or reinstall the course.") from None
    page.parent.mkdir(parents=True, exist_ok=True)
    blocks = []
    for cell_index, cell in enumerate(cells):
        if cell["cell_type"] == "markdown":
            blocks.append(render_markdown_cell(cell, include_answers))
        elif cell["cell_type"] == "code":
            blocks.append(make_code_fence("".join(cell["source"]), "python"))
            for output_index, output in enumerate(cell["outputs"]):
                name = f"{page.parent.name}-{page.name}-{cell_index}-{output_index}.png"
                blocks += render_output(output, page.with_name(name))
    return "\n\n".join(blocks)
