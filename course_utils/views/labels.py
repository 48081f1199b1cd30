"""Format labels so that truncation and rounding are visible."""

import unicodedata
from functools import cache
from html import escape

from matplotlib.font_manager import FontProperties, findfont
from PIL import ImageFont

ELLIPSIS = "…"
UNITS_PER_EM = 1000
FULL_WIDTH_EM = 1.25  # An upper bound for CJK characters and emoji, which use a fallback font.


def format_percent(probability: float) -> str:
    """Format a probability that is positive in theory, even if it has underflowed to 0."""
    return "<0.1%" if probability < 0.001 else f"{probability:.1%}"


def truncate_label(label: str, max_length: int = 16) -> str:
    """Return `label`, shortened to `max_length` characters with an ellipsis if it is longer."""
    return label if len(label) <= max_length else label[: max_length - 1] + ELLIPSIS


def format_html_label(label: str, max_length: int = 16) -> str:
    """Escape `label`. Past `max_length`, it gets an ellipsis and a tooltip with the full text."""
    if len(label) <= max_length:
        return escape(label)
    return f'<span title="{escape(label)}">{escape(truncate_label(label, max_length))}</span>'


@cache
def load_font(bold: bool) -> ImageFont.FreeTypeFont:
    """Load DejaVu Sans, which matplotlib ships and which is wider than the usual system fonts."""
    properties = FontProperties(family=["DejaVu Sans"], weight="bold" if bold else "normal")
    return ImageFont.truetype(str(findfont(properties)), UNITS_PER_EM)


@cache
def measure_character(character: str, bold: bool) -> float:
    """Return the advance width in em."""
    if unicodedata.east_asian_width(character) in ("W", "F"):
        return FULL_WIDTH_EM
    return load_font(bold).getlength(character) / UNITS_PER_EM


def measure_text(text: str, font_size: float, bold: bool = False) -> float:
    """Estimate the rendered width in pixels."""
    return font_size * sum(measure_character(character, bold) for character in text)


def truncate_to_width(
    text: str, max_width: float, font_size: float = 12, bold: bool = False
) -> str:
    """Return `text`, or its longest prefix that fits `max_width` pixels with an ellipsis."""
    # SVG is XML, which does not allow control characters.
    text = "".join(character if character.isprintable() else "�" for character in text)
    if measure_text(text, font_size, bold) <= max_width:
        return text
    length = 0
    while measure_text(text[: length + 1] + ELLIPSIS, font_size, bold) <= max_width:
        length += 1
    return text[:length] + ELLIPSIS
