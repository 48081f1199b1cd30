"""Draw token sequences as rows of boxes, in matplotlib or in HTML."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from itertools import cycle

from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from course_utils.views.plots import escape_labels, replace_missing_glyphs, set_axis_labels
from course_utils.views.style import GREY, INK, figure
from course_utils.views.tokens import escape_whitespace

FILL_COLORS = ["#bfe0f5", "#f8d998"]
FONTS = ["monospace", "sans-serif"]  # sans-serif is the fallback for missing glyphs.
INCHES_PER_CHARACTER = 0.088
PADDING, GAP = 0.8, 0.35  # in characters


def make_byte_labels(tokens: Iterable[bytes]) -> list[str]:
    """Decode each token for display. An incomplete UTF-8 sequence is escaped, as in \\xc3."""
    return [escape_whitespace(token.decode(errors="backslashreplace")) for token in tokens]


def plot_token_rows(rows: Mapping[str, Sequence[str]], *, ylabel: str, title: str = "") -> Axes:
    """Plot `rows`, a mapping from row name to token labels, with each row's token count."""
    rows = {
        name: [replace_missing_glyphs(label) for label in labels] for name, labels in rows.items()
    }
    max_row_width = max(sum(len(label) + PADDING + GAP for label in row) for row in rows.values())
    margin = 0.7 + 0.08 * max(map(len, rows))
    _, ax = figure(
        size=(margin + INCHES_PER_CHARACTER * (max_row_width + 5), 0.9 + 0.38 * len(rows))
    )
    for y, labels in enumerate(rows.values()):
        x = 0.0
        for label, text, fill in zip(labels, escape_labels(labels), cycle(FILL_COLORS)):
            width = len(label) + PADDING
            ax.add_patch(Rectangle((x, y - 0.36), width, 0.72, fc=fill, ec=GREY, lw=0.6))
            ax.text(x + width / 2, y, text, ha="center", va="center", family=FONTS, size=10)
            x += width + GAP
        ax.text(max_row_width + 4, y, str(len(labels)), ha="right", va="center")
    ax.set(xlim=(-0.5, max_row_width + 4.5), ylim=(len(rows) - 0.5, -0.5), xticks=[])
    set_axis_labels(ax, "the tokens, and how many there are", ylabel, title)
    ax.set_yticks(range(len(rows)), escape_labels(list(rows)))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax


def render_token_boxes(name: str, labels: Sequence[str], ids: Sequence[int] | None = None) -> str:
    """Render `labels` as an HTML row titled `name`, with `ids` as optional captions."""
    captions = [f"<br><small>{i}</small>" for i in ids] if ids else [""] * len(labels)
    boxes = "".join(
        f'<span style="display:inline-block;margin:1px;padding:2px 4px;text-align:center;'
        f"font-family:monospace;line-height:1.3;border:1px solid {GREY};color:{INK};"
        f'background:{fill}">{escape(label)}{caption}</span>'
        for label, caption, fill in zip(labels, captions, cycle(FILL_COLORS))
    )
    count = f"{len(labels)} token{'' if len(labels) == 1 else 's'}"
    return f'<div style="margin:0.4em 0"><b>{escape(name)}</b> ({count})<br>{boxes}</div>'
