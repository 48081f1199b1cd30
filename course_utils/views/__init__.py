"""Plotting and widget helpers that several lessons share."""

from .labs import lab
from .plots import bars, lines, plot_heatmap
from .saving import save
from .style import BLUE, GREEN, GREY, ORANGE, PINK, RED, SKY, figure, show
from .tokens import escape_whitespace, token_labels

__all__ = [
    "BLUE",
    "GREEN",
    "GREY",
    "ORANGE",
    "PINK",
    "RED",
    "SKY",
    "bars",
    "escape_whitespace",
    "figure",
    "lab",
    "lines",
    "plot_heatmap",
    "save",
    "show",
    "token_labels",
]
