"""Training progress outside a notebook: a tqdm bar on standard error, and a loss curve file."""

import math
import sys
import time
from pathlib import Path

import numpy as np
from tqdm import tqdm

from .loop import Training

BAR_FORMAT = "{percentage:3.0f}% |{bar:16}| {desc}"
CURVE_COLOR = "#0072B2"


def downsample_losses(losses: list[float], points: int = 100) -> np.ndarray:
    """The mean loss over each of up to `points` equal intervals of training."""
    return np.array([part.mean() for part in np.array_split(losses, min(points, len(losses)))])


def format_status(training: Training) -> str:
    seconds_left = math.ceil(training.seconds * (1 - training.progress) / training.progress)
    loss = np.mean(training.losses[-20:])
    return (
        f"step {training.step}, loss {loss:.3f}, {seconds_left // 60}:{seconds_left % 60:02} left"
    )


def render_loss_svg(training: Training) -> str:
    curve = downsample_losses(training.losses)
    low, high = curve.min(), curve.max()
    xs = np.linspace(60, 60 + 420 * training.progress, len(curve))
    ys = 160 - 140 * (curve - low) / (high - low + 1e-9)
    points = " ".join(f"{x:.0f},{y:.1f}" for x, y in zip(xs, ys))
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" width="500" height="205" role="img" '
        'font-family="sans-serif" font-size="12" style="background:white" text-anchor="end">'
        "<title>The training loss so far</title>"
        '<path d="M60 12V168H480" fill="none" stroke="grey"/>'
        f'<polyline points="{points}" fill="none" stroke="{CURVE_COLOR}" stroke-width="2"/>'
        f'<text x="54" y="24">{high:.2f}</text><text x="54" y="94">loss</text>'
        f'<text x="54" y="164">{low:.2f}</text><text x="66" y="183">0</text>'
        '<text x="490" y="183">100%</text><text x="330" y="197">fraction of the budget</text></svg>'
    )


class ConsoleProgress:
    """A callback for `Training.run` that prints progress, and redraws `plot_file` if given."""

    def __init__(self, plot_file: Path | None = None) -> None:
        self.plot_file, self.last_draw_time = plot_file, -math.inf
        self.interval_seconds = 0.3 if sys.stderr.isatty() else 5
        self.bar: tqdm | None = None

    def __call__(self, training: Training) -> None:
        if time.monotonic() - self.last_draw_time < self.interval_seconds and training.progress < 1:
            return
        self.last_draw_time = time.monotonic()
        if self.plot_file:
            self.plot_file.write_text(render_loss_svg(training))
        self.draw_progress(training)

    def draw_progress(self, training: Training) -> None:
        if self.bar is None:  # leave=False, or an interrupted run's bar is redrawn at exit.
            self.bar = tqdm(total=1, bar_format=BAR_FORMAT, leave=False, position=0)
        self.bar.n = training.progress
        # tqdm's own time estimate would ignore the steps before a resume.
        self.bar.set_description_str(format_status(training))
        if training.progress == 1:
            self.bar.leave = True
            self.bar.close()
            self.bar = None
