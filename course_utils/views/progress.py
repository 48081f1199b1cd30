"""Training progress in a notebook: a progress bar, the remaining time and the loss curve."""

from html import escape
from pathlib import Path
from typing import Any

from IPython import get_ipython
from ipywidgets import HTML

from ..training.loop import Training
from ..training.progress import ConsoleProgress, format_status, render_loss_svg
from .labs import show_widget


class Progress(ConsoleProgress):
    """A callback for `Training.run`. It draws in the notebook, or else on standard error."""

    def __init__(self, title: str = "Training", plot_file: Path | None = None) -> None:
        super().__init__(plot_file)
        self.title = title
        self.view: Any = None
        if hasattr(get_ipython(), "kernel"):
            self.view, self.interval_seconds = HTML(), 0.3
            show_widget(self.view, f"{title}: progress and live loss")

    def draw_progress(self, training: Training) -> None:
        if self.view is None:
            super().draw_progress(training)
            return
        bar = f'<progress value="{training.progress:.3f}"></progress>'
        heading = f"<b>{escape(self.title)}</b> {bar} {format_status(training)}"
        self.view.value = f"{heading}<br>{render_loss_svg(training)}"
