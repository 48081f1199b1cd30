"""Carry the manual scores of a format 1 gradebook into format 2."""

import ast
import warnings

from course_utils.checks.result import Status

from .gradebook import Gradebook
from .manual_scores import compute_answer_id


def evaluate_escapes(text: str) -> str:
    """Return the value of a Python string literal with this content."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return str(ast.literal_eval(f'""" {text}\n"""')).strip()
    except (SyntaxError, ValueError):
        return text


def migrate_answer_ids(gradebook: Gradebook) -> None:
    """Format 1 hashed an answer with its backslash escapes evaluated, and format 2 as typed."""
    stored = gradebook.settings.manual_scores
    for result in gradebook.iterate_results() if stored else ():
        for name, mark in result.marks.items():
            if mark.verdict.status is Status.TO_MARK and "\\" in mark.text:
                old_id = compute_answer_id(result.student, name, evaluate_escapes(mark.text))
                new_id = compute_answer_id(result.student, name, mark.text)
                if old_id in stored and new_id not in stored:
                    stored[new_id] = stored.pop(old_id) | {"answer_id": new_id}
    gradebook.save_settings()
