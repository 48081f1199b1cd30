"""The functions that learners call from a notebook: check, passed, hint and solution."""

import os
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any
from unittest.mock import patch

from IPython.display import display

from ..errors import CourseError
from .evaluation import evaluate_answer
from .exercise import Exercise, Written
from .registry import get_exercise
from .result import CheckResult, Status
from .source import get_answer_source

shown_hint_counts: Counter[str] = Counter()
disabled_helpers: set[str] = set()


@dataclass(repr=False)
class MarkdownText:
    """Rendered as Markdown in a notebook, and as plain text in a terminal."""

    text: str

    def __repr__(self) -> str:
        return self.text

    def _repr_markdown_(self) -> str:
        return self.text


def resolve_exercise(name_or_answer: Any) -> Exercise | Written:
    """Accepts an exercise's name, or a function or class with that name."""
    return get_exercise(getattr(name_or_answer, "__name__", str(name_or_answer)))


@contextmanager
def merge_stderr_into_stdout() -> Iterator[None]:
    """nbgrader gives 0 to a test cell that has any output on stderr.

    Rebinding `sys.stderr` is not enough: logging handlers keep the stream object that they were
    created with, and native code writes to descriptor 2.
    """
    saved_descriptor = os.dup(2)
    try:
        os.dup2(1, 2)
        with patch.object(sys.stderr, "write", sys.stdout.write):
            yield
    finally:
        if sys.__stderr__:
            sys.__stderr__.flush()
        os.dup2(saved_descriptor, 2)
        os.close(saved_descriptor)


def evaluate_caller_answer(name_or_answer: Any, answer: Any, seed: int = 0) -> CheckResult:
    exercise = resolve_exercise(name_or_answer)
    if answer is None and isinstance(name_or_answer, str):
        caller = sys._getframe(2)
        answer = caller.f_locals.get(name_or_answer, caller.f_globals.get(name_or_answer))
    elif answer is None:
        answer = name_or_answer
    with merge_stderr_into_stdout():
        result = evaluate_answer(exercise, answer, seed)
    if result.status is Status.TO_MARK and "solution" in disabled_helpers:
        return replace(result, advice="")  # The advice is the rubric.
    return result


def check(exercise: Any, answer: Any = None) -> None:
    """Evaluate an answer and display the result.

    `exercise` is a name, or a function or class with that name. `answer` defaults to the object
    of that name in the calling scope: `check("softmax")`, or `check("softmax", my_softmax)`.
    """
    display(evaluate_caller_answer(exercise, answer))


def passed(exercise: Any, answer: Any = None, seed: int = 0) -> bool:
    """Like `check`, but return whether the answer passes. `seed` seeds the random inputs."""
    return evaluate_caller_answer(exercise, answer, seed).status is Status.PASSED


def turn_off(*helpers: str) -> None:
    """Disable `helpers` ("hint", "solution" or both), as an assignment's first cell may do."""
    disabled_helpers.update(helpers)


def require_enabled(helper: str) -> None:
    if helper in disabled_helpers:
        raise CourseError(f"Your instructor has turned {helper}() off for this assignment.")


def hint(exercise: Any) -> None:
    """Display the hints for `exercise` (a name, function or class), one more on each call."""
    require_enabled("hint")
    resolved = resolve_exercise(exercise)
    shown_hint_counts[resolved.name] += 1
    hints = resolved.hints[: shown_hint_counts[resolved.name]]
    lines = [f"**Hint {n} of {len(resolved.hints)}.** {text}" for n, text in enumerate(hints, 1)]
    if len(hints) == len(resolved.hints) and "solution" not in disabled_helpers:
        lines.append(f'That was the last. `solution("{resolved.name}")` explains the answer.')
    display(MarkdownText("\n\n".join(lines)))


def solution(exercise: Any) -> None:
    """Display the reference solution of `exercise` and its explanation."""
    require_enabled("solution")
    resolved = resolve_exercise(exercise)
    if isinstance(resolved, Written):
        display(MarkdownText(resolved.model_answer))
    else:
        source = get_answer_source(resolved.reference)
        display(MarkdownText(f"```python\n{source}\n```\n\n{resolved.explanation}"))
