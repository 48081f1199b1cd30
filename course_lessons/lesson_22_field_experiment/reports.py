"""The output directory of lesson 22, and the display of a report in the notebook."""

import os
from html import escape
from pathlib import Path

from IPython.display import display


def get_experiments_directory() -> Path:
    """Return the directory for the lesson's sheets and reports."""
    return Path(os.environ.get("COURSE_RUNS", "runs"), "experiments")


def show_report(path: Path) -> None:
    """Display the HTML report at `path` in a sandboxed iframe."""
    page = escape(path.read_text(encoding="utf-8"))
    frame = (
        f'<iframe sandbox title="The report" srcdoc="{page}" '
        'style="width:100%; height:36em; border:1px solid #bbb"></iframe>'
    )
    display({"text/html": frame, "text/plain": "The report, as a page that scrolls."}, raw=True)
