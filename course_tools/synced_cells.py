"""The text of synced cells. A cell's metadata, such as {"sync": "answer softmax"}, selects it."""

import pkgutil
import textwrap

from course_utils.checks.exercise import Exercise, Written
from course_utils.checks.questions import render_quiz_markdown
from course_utils.checks.registry import get_exercise, get_quiz
from course_utils.checks.source import get_annotated_source, get_answer_source


def render_heading(name: str) -> str:
    exercise = get_exercise(name)
    stars = "★" * exercise.difficulty + "☆" * (3 - exercise.difficulty)
    points = f"{exercise.points} point{'s' * (exercise.points != 1)}"
    details = f"*{exercise.kind}* · {stars} · about {exercise.minutes} minutes · {points}"
    return f"## {exercise.title}\n\n{details}"


def render_answer(name: str) -> str:
    exercise = get_exercise(name)
    if isinstance(exercise, Written):
        return f'{name} = """\n{wrap_text(exercise.model_answer)}\n"""'
    return get_answer_source(exercise.reference)


def wrap_text(text: str) -> str:
    return "\n".join(textwrap.fill(line, 96) for line in text.strip().splitlines())


def render_explanation(name: str) -> str:
    exercise = get_exercise(name)
    assert isinstance(exercise, Exercise), f"{name} is a written question and has no explanation."
    return f"**Why this works.** {exercise.explanation}"


def render_source(qualified_name: str) -> str:
    """A listing of a name such as `parts.attention`, collapsed if it is an answer."""
    if not qualified_name.startswith("course_lessons."):
        qualified_name = f"course_utils.{qualified_name}"
    reference = pkgutil.resolve_name("{}:{}".format(*qualified_name.rsplit(".", 1)))
    code = f"```python\n{get_answer_source(reference)}\n```"
    if "# BEGIN ANSWER" not in get_annotated_source(reference):
        return code
    summary = f"The course's <code>{reference.__name__}</code> (it gives an exercise away)"
    return f"<details><summary>{summary}</summary>\n\n{code}\n\n</details>"


def render_quiz(lesson: str) -> str:
    return render_quiz_markdown(get_quiz(lesson))


CELL_RENDERERS = {
    "heading": render_heading,
    "answer": render_answer,
    "explanation": render_explanation,
    "source": render_source,
    "quiz": render_quiz,
}
