"""A field experiment's results as a figure, and as a self-contained HTML report."""

import textwrap
import unicodedata
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path

from matplotlib.figure import Figure

from course_utils.data.file_io import write_new_file
from course_utils.views.labs import render_html
from course_utils.views.plots import escape_labels, plot_heatmap, replace_missing_glyphs
from course_utils.views.style import BLUE, ORANGE, figure

from .trial_stats import Comparison, compare, compute_wilson_interval
from .trials import Trial, pair_trials

MAX_LABEL_WIDTH = 22
MAX_LABEL_LINES = 3
FALLBACK_LABELS = ["first condition", "second condition"]
CONTENT_SECURITY_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
STYLE = """
body { font: 18px/1.5 system-ui, sans-serif; color: #222; background: white;
       max-width: 54em; margin: 1.5em auto; padding: 0 1em; overflow-wrap: anywhere }
h1 { line-height: 1.2 }  h2 { margin-bottom: 0; font-size: 1.2em }
p, td { white-space: pre-wrap }  p { margin-top: 0.3em }  img { max-width: 100% }
table { border-collapse: collapse; width: 100%; table-layout: fixed; font-size: 0.8em }
th, td { border-top: 1px solid #bbb; padding: 0.5em; text-align: left; vertical-align: top }
th:first-child { width: 6em }  .wrong { background: #fdf0dc }  tr { break-inside: avoid }
"""
METHOD_NOTE = (
    "Intervals are Wilson's. The test is McNemar's, exact and two-sided. Both treat the problems "
    "as independent draws from one kind of problem, and say nothing about other kinds."
)


def make_labels(names: Sequence[str]) -> list[str]:
    """Wrap the condition names, or return FALLBACK_LABELS if matplotlib cannot render them."""
    labels = [textwrap.fill(" ".join(name.split()), MAX_LABEL_WIDTH) for name in names]
    for label in labels:
        is_right_to_left = any(unicodedata.bidirectional(c) in ("R", "AL") for c in label)
        if (
            label.count("\n") >= MAX_LABEL_LINES
            or replace_missing_glyphs(label) != label
            or is_right_to_left
        ):
            return FALLBACK_LABELS
    return labels


def plot_comparison(result: Comparison) -> Figure:
    """Plot each condition's accuracy and confidence interval, and the contingency table."""
    fig, (left, right) = figure(1, 2, size=(8.6, 3.2), width_ratios=[1.35, 1])
    control, test = labels = make_labels(result.names)
    for x, (count, color) in enumerate(zip(result.right, (BLUE, ORANGE))):
        interval = compute_wilson_interval(count, result.problems)
        left.plot([x, x], interval, "_-", color=color, markersize=12)
        left.plot(x, count / result.problems, "os"[x], color=color, markersize=9)
        left.text(x + 0.09, count / result.problems, f"{count} of {result.problems}", va="center")
    left.set_xticks([0, 1], escape_labels(labels))
    left.yaxis.set_major_formatter("{x:.0%}")
    left.set(xlim=(-0.5, 1.7), ylim=(-0.05, 1.06), xlabel="condition", ylabel="accuracy")
    left.set_title("Accuracy, with 95% intervals")
    counts = [[result.both, result.only_control], [result.only_test, result.neither]]
    outcomes = ["right", "wrong"]
    plot_heatmap(
        counts, outcomes, outcomes, xlabel=test, ylabel=control, numbers="{:.0f}", ax=right
    )
    right.set_title("Problems, by their two scores")
    for number in right.texts:
        number.set_fontsize(14)
    return fig


def render_trial(trial: Trial) -> str:
    outcome, symbol = ("right", "✓") if trial.correct else ("wrong", "✗")
    parts = {"Prompt": trial.prompt, "Expected": trial.expected, "Reply": trial.reply}
    lines = [f"<b>{name}:</b> {escape(text)}" for name, text in parts.items() if text]
    return f'<td class="{outcome}">' + "<br>".join([f"<b>{symbol} {outcome}</b>", *lines]) + "</td>"


def render_report(trials: Sequence[Trial], title: str, notes: Mapping[str, str]) -> str:
    """Render the statistics, a section for each heading in `notes`, and a table of the trials."""
    result = compare(trials)
    summary = str(result)
    if make_labels(result.names) == FALLBACK_LABELS:
        legend = [f"The {label}: {name}" for label, name in zip(FALLBACK_LABELS, result.names)]
        summary = "\n".join([*legend, "", summary])
    if missing_reply_count := sum(not trial.reply for trial in trials):
        summary += f"\nNo reply is recorded for {missing_reply_count} of the {len(trials)} trials."
    sections = "".join(
        f"<h2>{escape(heading)}</h2><p>{escape(text)}</p>" for heading, text in notes.items()
    )
    header = "".join(f"<th>{escape(name)}</th>" for name in ("problem", *result.names))
    rows = "\n".join(
        f"<tr><th>{escape(control.problem)}</th>{render_trial(control)}{render_trial(test)}</tr>"
        for control, test in pair_trials(trials)
    )
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{CONTENT_SECURITY_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(title)}</title><style>{STYLE}</style></head><body>
<h1>{escape(title)}</h1>
{render_html(plot_comparison(result), str(result))}
<p>{escape(summary)}</p>
{sections}
<h2>Every trial</h2><p>{METHOD_NOTE}</p>
<table><thead><tr>{header}</tr></thead><tbody>{rows}</tbody></table>
</body></html>
"""


def write_report(
    path: str | Path, trials: Sequence[Trial], title: str, notes: Mapping[str, str] | None = None
) -> Path:
    """Write the HTML report, with a numeric suffix if `path` exists. Returns the path used."""
    html = render_report(trials, title, notes or {})
    return write_new_file(Path(path).expanduser(), html.encode())
