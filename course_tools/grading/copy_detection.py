"""Detect notebooks that contain the published solutions. This flags; it changes no score."""

from collections.abc import Mapping, Sequence

from course_utils.checks.exercise import Exercise, Written
from course_utils.checks.notebook_file import NotebookText
from course_utils.checks.source import get_answer_source

from .notebook_grader import GradedAnswer

MIN_IDENTICAL_ANSWERS = 3  # Fewer short answers can match the reference by coincidence.
SOLUTIONS_BANNER = "This copy has the answers"


def describe_copying(
    notebook: NotebookText,
    exercises: Sequence[Exercise | Written],
    marks: Mapping[str, GradedAnswer],
) -> str:
    """Return the evidence that `notebook` is a copy of the solutions, or "" if there is none."""
    if any(SOLUTIONS_BANNER in cell for _, cell in notebook.markdown):
        return "it is the published solutions notebook"
    for question in (e for e in exercises if isinstance(e, Written)):
        if marks[question.name].text.split() == question.model_answer.split():
            return f"{question.name} is the published model answer, word for word"
    # A correct fix of a debug exercise is expected to equal the reference.
    built = [e for e in exercises if isinstance(e, Exercise) and not e.planted]
    cells = {cell.strip() for cell in notebook.code}
    is_identical = all(get_answer_source(exercise.reference) in cells for exercise in built)
    if is_identical and len(built) >= MIN_IDENTICAL_ANSWERS:
        return f"all {len(built)} of its answers equal the published solutions, comments included"
    return ""
