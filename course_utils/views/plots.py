"""Heatmaps, bar charts and line charts. Each function returns its axes, for `show`."""

import unicodedata
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.ticker import MaxNLocator

from .style import BLUE, GREY, INK, ORANGE, figure

MAX_ANNOTATED_CELLS = 150


def to_numpy(values: Any) -> np.ndarray:
    if hasattr(values, "detach"):
        return values.detach().cpu().double().numpy()
    if isinstance(values, list | tuple):
        return np.array([to_numpy(value) for value in values])
    return np.asarray(values, dtype=float)


@cache
def get_font_characters(family: str) -> frozenset[str]:
    return frozenset(map(chr, get_font(findfont(FontProperties(family=[family]))).get_charmap()))


def replace_missing_glyphs(text: str) -> str:
    """Replace characters that no font has by a name or code point: [robot face], [U+732B]."""

    def replace_character(character: str) -> str:
        if character == "\n" or any(
            character in get_font_characters(f) for f in rcParams["font.family"]
        ):
            return character
        is_symbol = unicodedata.category(character) == "So"
        name = unicodedata.name(character, "").lower() if is_symbol else ""
        return f"[{name or f'U+{ord(character):04X}'}]"

    return "".join(map(replace_character, text))


def escape_labels(labels: Sequence[Any]) -> list[str]:
    """Replace missing glyphs, and escape $ so that matplotlib does not parse it as mathtext."""
    return [replace_missing_glyphs(str(label)).replace("$", r"\$") for label in labels]


def set_axis_labels(ax: Axes, xlabel: str, ylabel: str, title: str) -> None:
    xlabel, ylabel, title = escape_labels([xlabel, ylabel, title])
    ax.set(xlabel=xlabel, ylabel=ylabel, title=title)


def plot_heatmap(
    matrix: Any,
    rows: Sequence[Any] | None = None,
    columns: Sequence[Any] | None = None,
    *,
    xlabel: str,
    ylabel: str,
    title: str = "",
    color_label: str = "",
    limits: tuple[float, float] | None = None,
    numbers: str | None = "{:.2f}",
    ax: Axes | None = None,
) -> Axes:
    """Plot a 2-D `matrix` with tick labels `rows` and `columns`: positive blue, negative red.

    `limits` is (vmin, vmax). `numbers` formats the cell annotations of a small matrix, and
    `color_label` adds a color bar.
    """
    values = to_numpy(matrix)
    if values.ndim != 2:
        raise ValueError(f"matrix must have shape (rows, columns), not {values.shape}.")
    height, width = values.shape
    if ax is None:
        _, ax = figure(size=(min(9, 2.6 + 0.55 * width), min(5.5, 1.6 + 0.4 * height)))
    max_magnitude = float(np.abs(values[np.isfinite(values)]).max(initial=1e-12))
    low, high = limits or (-max_magnitude if (values < 0).any() else 0, max_magnitude)
    colormap = "RdBu" if low < 0 else "Blues"
    image = ax.imshow(values, colormap, vmin=low, vmax=high, aspect="auto", interpolation="nearest")
    set_axis_labels(ax, xlabel, ylabel, title)
    for axis in (ax.xaxis, ax.yaxis):
        if isinstance(locator := axis.get_major_locator(), MaxNLocator):
            locator.set_params(integer=True)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    if rows is not None:
        ax.set_yticks(range(height), escape_labels(rows))
    if columns is not None:
        ax.set_xticks(range(width), escape_labels(columns))
        if max(len(str(label)) for label in columns) > 5 or width > 12:
            for label in ax.get_xticklabels():
                label.set(rotation=45, ha="right", rotation_mode="anchor")
    if color_label:
        ax.figure.colorbar(image, ax=ax, label=color_label)
    if numbers and values.size <= MAX_ANNOTATED_CELLS:
        for (row, column), value in np.ndenumerate(values):
            is_dark = sum(image.cmap(image.norm(value))[:3]) < 1.6
            style: Any = {"ha": "center", "va": "center", "size": 9 if width < 10 else 7}
            ax.text(column, row, numbers.format(value), color="w" if is_dark else INK, **style)
    return ax


def bars(
    labels: Sequence[Any],
    values: Any,
    *,
    xlabel: str,
    ylabel: str,
    title: str = "",
    highlight: Sequence[Any] = (),
    dim: Sequence[Any] = (),
    numbers: str = "{:.2f}",
    ax: Axes | None = None,
) -> Axes:
    """Plot a horizontal bar chart of `values`, shape (len(labels),), from top to bottom.

    Labels in `highlight` are orange and those in `dim` gray. `numbers` formats the annotations.
    """
    if ax is None:
        _, ax = figure(size=(6.2, 1.1 + 0.3 * len(labels)))
    colors = [ORANGE if x in highlight else GREY if x in dim else BLUE for x in labels]
    container = ax.barh(range(len(labels)), to_numpy(values), color=colors)
    ax.bar_label(container, fmt=numbers, padding=3, size=9)
    ax.set_yticks(range(len(labels)), escape_labels(labels))
    set_axis_labels(ax, xlabel, ylabel, title)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.margins(x=0.15)
    return ax


def lines(
    series: Mapping[str, Any],
    x: Any = None,
    *,
    xlabel: str,
    ylabel: str,
    title: str = "",
    levels: Mapping[str, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each 1-D entry of `series` against `x`, and a horizontal line at each of `levels`."""
    if ax is None:
        _, ax = figure()
    for index, (name, values) in enumerate(series.items()):
        y = to_numpy(values)
        style = ["-", "--", "-.", ":"][index % 4]  # distinguishable without color
        marker = "osD^"[index % 4] if len(y) <= 20 else ""
        x_values = range(len(y)) if x is None else to_numpy(x)
        ax.plot(x_values, y, style + marker, markersize=4, label=escape_labels([name])[0])
    for index, (name, level) in enumerate((levels or {}).items()):
        style = (":", "--", "-.")[index % 3]
        ax.axhline(level, color=GREY, lw=1, ls=style, label=escape_labels([name])[0])
    set_axis_labels(ax, xlabel, ylabel, title)
    if x is None:
        ax.locator_params(axis="x", integer=True)
    if len(series) > 1 or levels:
        ax.legend()
    return ax
