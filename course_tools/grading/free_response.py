"""Collect the text of a written answer, with notes for the instructor on how it was read."""

from dataclasses import replace
from functools import cache

from course_utils.checks.evaluation import evaluate_written_answer
from course_utils.checks.exercise import Written
from course_utils.checks.notebook_file import NotebookText, read_notebook
from course_utils.checks.registry import locate_exercise
from course_utils.checks.result import CheckResult
from course_utils.errors import CourseError

from ..paths import get_materials_directory
from .written_answers import MAX_ANSWER_LENGTH, find_surrounding_text, list_cells, locate_question


@cache
def read_original_prompt(question: Written) -> str:
    """Empty if the course's notebooks do not have this question."""
    try:
        notebook = read_notebook(
            get_materials_directory() / "solutions" / f"{locate_exercise(question.name)[0]}.ipynb"
        )
    except CourseError:
        return ""
    return locate_question(list_cells(notebook), question)[0]


def collect_response(
    notebook: NotebookText, question: Written, text: str, is_truncated: bool
) -> tuple[CheckResult, str]:
    """The verdict and the answer. `text` is the value of the question's variable, if any.

    Manual scores are tied to a digest of the answer, so text beside a non-empty `text` goes into
    the verdict's summary and leaves the answer unchanged.
    """
    surrounding = find_surrounding_text(notebook, question, read_original_prompt(question))
    is_truncated |= len(surrounding) > MAX_ANSWER_LENGTH
    surrounding, notes = surrounding[:MAX_ANSWER_LENGTH], []
    if is_truncated:
        notes.append(
            f"It is longer than {MAX_ANSWER_LENGTH:,} characters. Only the first "
            f"{MAX_ANSWER_LENGTH:,} are shown to the instructor; the rest is in the notebook."
        )
    if surrounding and not text:
        text = surrounding
        notes.append("It was read from the Markdown cells and comments under the question.")
    elif surrounding and surrounding not in text:
        notes.append(f"Also written under the question: {surrounding}")
    return replace(evaluate_written_answer(question, text), summary=" ".join(notes)), text
