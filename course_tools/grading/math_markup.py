"""A written answer as HTML: the text escaped, and its LaTeX formulas as MathML."""

import html
import re
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element
from markupsafe import Markup, escape

MAX_FORMULA_LENGTH = 1000
FORMULA = re.compile(
    rf"""\$\$ ([^$]{{1,{MAX_FORMULA_LENGTH}}}) \$\$
    | \\\[ (.{{1,{MAX_FORMULA_LENGTH}}}?) \\\]
    | \\\( (.{{1,{MAX_FORMULA_LENGTH}}}?) \\\)
    # No space inside the delimiters and no digit after them, unlike "$5 and $10".
    | (?<!\\) \$ (?!\s) ([^$\n]{{1,{MAX_FORMULA_LENGTH}}}) (?<!\s) \$ (?!\d)""",
    re.DOTALL | re.VERBOSE,
)
MACRO_DEFINITION = re.compile(r"\\(def|let|\w*command|\w*environment|Declare\w*)\b")  # can recurse
# No attribute that could link, restyle the page or hide text.
ALLOWED_ATTRIBUTES = {"display", "mathvariant", "stretchy", "fence", "accent", "linethickness"}


def serialize_element(element: Element) -> str:
    """latex2mathml's own serializer unescapes text, which would let a student write HTML."""
    attributes = "".join(
        f' {name}="{escape(value)}"'
        for name, value in element.attrib.items()
        if name in ALLOWED_ATTRIBUTES
    )
    content = str(escape(html.unescape(element.text or "")))
    content += "".join(map(serialize_element, element))
    return f"<{element.tag}{attributes}>{content}</{element.tag}>"


def render_formula(match: re.Match[str]) -> str:
    latex = next(group for group in match.groups() if group)
    if not MACRO_DEFINITION.search(latex):
        try:
            display = "block" if match[1] or match[2] else "inline"
            return serialize_element(convert_to_element(latex, display=display))
        except Exception:  # The parser's errors share no base class. Invalid LaTeX stays as typed.
            pass
    return str(escape(match[0]))


def render_answer(text: str) -> Markup:
    """The rendered answer, followed by its source if it has a formula."""
    pieces, end = [], 0
    for match in FORMULA.finditer(text):
        pieces += [str(escape(text[end : match.start()])), render_formula(match)]
        end = match.end()
    rendered = Markup("".join(pieces)) + text[end:]
    source = Markup("<details><summary>As typed</summary>{}</details>").format(text)
    return Markup('<div class="answer">{}{}</div>').format(rendered, source if pieces else "")
