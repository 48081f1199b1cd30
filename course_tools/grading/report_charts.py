"""The two charts of the class report, as HTML. Each is "" if it would be empty."""

from collections import Counter
from collections.abc import Mapping

from course_utils.checks.result import Status
from course_utils.views.labs import render_html
from course_utils.views.plots import bars
from course_utils.views.style import figure


def draw_pass_rates(status_counts: Mapping[str, Counter[Status]]) -> str:
    rates = {name: 100 * n[Status.PASSED] / n.total() for name, n in status_counts.items()}
    if not rates:
        return ""
    ax = bars(
        list(rates),
        list(rates.values()),
        highlight=[name for name, rate in rates.items() if rate < 50],
        numbers="{:.0f}%",
        xlabel="students who passed (%)",
        ylabel="exercise",
    )
    ax.set(xlim=(0, 112), xticks=range(0, 101, 25))
    return render_html(ax, "Pass rate by exercise, as in the table below.")


def draw_mistake_counts(counts: Mapping[tuple[str, str], int]) -> str:
    """`counts` is keyed by (exercise name, mistake name)."""
    if not counts:
        return ""
    labels = [f"{exercise}: {mistake}" for exercise, mistake in counts]
    _, ax = figure(size=(9, 1.1 + 0.3 * len(labels)))
    bars(labels, [*counts.values()], xlabel="students", ylabel="mistake", numbers="{:.0f}", ax=ax)
    ax.locator_params(axis="x", integer=True)
    return render_html(ax, "The most common mistakes, as in the list below.")
