"""An interactive widget for a lesson's quiz, with a score."""

from functools import partial
from html import escape
from typing import Any

import ipywidgets as widgets

from ..checks.questions import Choice, Question
from ..checks.registry import get_quiz, resolve_lesson_name
from .labs import show_widget

# ipywidgets gives each choice a fixed height of one line, so wrapped choices would overlap.
QUIZ_STYLE = """<style>
.course-quiz .widget-html-content { line-height: 1.4; }
.course-quiz .widget-radio-box label {
  display: flex; height: auto; padding: 3px 0; line-height: 1.4; overflow-wrap: anywhere;
}
.course-quiz .widget-radio-box input { order: -1; flex: none; height: 1.4em; font-size: inherit; }
.course-quiz .widget-html:has(+ .widget-radio) { margin-top: 1em; }
</style>"""


def make_quiz_widget(questions: list[Question]) -> widgets.VBox:
    first_attempts: dict[int, bool] = {}
    score = widgets.HTML()

    def handle_choice(number: int, feedback: widgets.HTML, change: Any) -> None:
        choice: Choice = change.new
        feedback.value = f"{'✓' if choice.is_right else '✗'} {escape(choice.feedback)}"
        first_attempts.setdefault(number, choice.is_right)
        correct_count = sum(first_attempts.values())
        score.value = f"<b>Right at the first try: {correct_count} of {len(first_attempts)}.</b>"

    rows = []
    for number, question in enumerate(questions, 1):
        options = [(choice.text, choice) for choice in question.get_choices()]
        buttons = widgets.RadioButtons(options=options, value=None, layout={"width": "auto"})
        feedback = widgets.HTML()
        buttons.observe(partial(handle_choice, number, feedback), "value")
        rows += [widgets.HTML(f"<b>{number}. {escape(question.text)}</b>"), buttons, feedback]
    rows[0].value += QUIZ_STYLE
    return widgets.VBox([*rows, score]).add_class("course-quiz")


def quiz(lesson: str | int) -> None:
    """Display the quiz of `lesson`: `quiz(3)` or `quiz("03_self_attention")`."""
    show_widget(make_quiz_widget(get_quiz(lesson)), f"Quiz for {resolve_lesson_name(lesson)}")
