"""written_marks.csv, where the instructor scores written answers.

The gradebook keeps a copy of every typed score, so that a stale or edited file loses none.
"""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from course_utils.checks.registry import get_exercise
from course_utils.checks.result import Status
from course_utils.data.file_io import encode_csv, unescape_cell, write_atomically, write_new_file
from course_utils.data.table_io import read_table
from course_utils.errors import CourseError

from .gradebook import Gradebook, StudentRecord
from .student_work import compute_digest

MANUAL_SCORES_FILE = "written_marks.csv"
CLEAR_KEYWORD = "clear"  # An empty cell cannot delete a score, since stale copies have those too.


def parse_score(text: str, max_points: float) -> float:
    """Accepts a decimal comma. Raises ValueError unless the score is from 0 to `max_points`."""
    score = float(text.replace(",", "."))
    if not (0 <= score <= max_points and math.isfinite(score)):
        raise ValueError(text)
    return score


class ManualScore(NamedTuple):
    """A row of the file. The field names are its column names."""

    question: str
    student: str
    mark: str
    out_of: str
    comment: str
    answer_id: str

    @property
    def fraction(self) -> float | None:
        """Of the question's points; None until a score is typed."""
        out_of = parse_score(self.out_of, math.inf)
        return parse_score(self.mark, out_of) / out_of if self.mark else None

    def describe(self) -> str:
        return f"{self.student}: the score for {self.question}, {self.mark} of {self.out_of},"


def compute_answer_id(student: str, question: str, text: str) -> str:
    """A score belongs to the text that earned it. The x stops spreadsheets reading a number."""
    return "x" + compute_digest(student, question, text)[:12]


def read_manual_scores(path: Path) -> dict[str, ManualScore]:
    rows: dict[str, ManualScore] = {}
    if not path.exists():
        return rows
    optional = ["out_of", "comment"]
    table = read_table(path, ManualScore._fields, may_be_empty=["mark"], optional=optional)
    for line_number, cells in table.items():
        row, location = ManualScore(*map(unescape_cell, cells)), f"{path}, line {line_number}"
        try:
            default_points = get_exercise(row.question).points
        except CourseError as error:
            raise CourseError(f"{location}: {error}") from None
        row = row._replace(out_of=row.out_of or str(default_points))
        row = row._replace(answer_id=row.answer_id.lower())
        try:
            if row.mark.lower() != CLEAR_KEYWORD:
                _ = row.fraction
        except (ValueError, ZeroDivisionError):
            raise CourseError(
                f"{location}: mark must be a number from 0 to out_of, and out_of a number above "
                f"0; found mark {row.mark!r} and out_of {row.out_of!r}."
            ) from None
        if rows.setdefault(row.answer_id, row) != row:
            raise CourseError(f"{location}: answer_id {row.answer_id} already has another row.")
    return rows


def load_stored_scores(gradebook: Gradebook) -> dict[str, ManualScore]:
    return {key: ManualScore(**row) for key, row in gradebook.settings.manual_scores.items()}


def list_answers(results: Iterable[StudentRecord]) -> dict[str, ManualScore]:
    """An unscored row for each current written answer, by answer_id."""
    rows = {}
    for result in results:
        for name, mark in result.marks.items():
            if mark.verdict.status is Status.TO_MARK:
                key = compute_answer_id(result.student, name, mark.text)
                rows[key] = ManualScore(
                    name, result.student, "", str(get_exercise(name).points), "", key
                )
    return rows


def store_typed_scores(gradebook: Gradebook) -> list[str]:
    """Copy the file's scores into the gradebook's settings. Return notices for the instructor."""
    typed = read_manual_scores(gradebook.directory / MANUAL_SCORES_FILE)
    stored, answers = load_stored_scores(gradebook), list_answers(gradebook.iterate_results())
    notices = []
    for key in typed | stored:
        row, previous = typed.get(key), stored.get(key)
        if row and row.mark.lower() == CLEAR_KEYWORD:
            gradebook.settings.manual_scores.pop(key, None)
        elif previous and previous.mark and not (row and row.mark):
            if key in answers and previous.question in gradebook.settings.exercises:
                notices.append(
                    f"{previous.describe()} was missing from {MANUAL_SCORES_FILE} and is restored. "
                    f'To delete a score, type "{CLEAR_KEYWORD}".'
                )
        elif row and row != previous and (row.mark or row.comment or previous):
            notices += describe_typed_score(row, previous, answers.get(key))
            gradebook.settings.manual_scores[key] = row._asdict()
    return notices


def describe_typed_score(
    row: ManualScore, previous: ManualScore | None, answer: ManualScore | None
) -> list[str]:
    """Notices about a new or edited row whose effect the instructor may not expect."""
    if not row.mark:
        return []
    if answer is None or answer.student != row.student or answer.question != row.question:
        owner = f"{answer.student}'s {answer.question}" if answer else "no current answer"
        return [f"{row.describe()} has the answer_id {row.answer_id}, which identifies {owner}."]
    notices = []
    if previous and previous.mark and previous.fraction != row.fraction:
        notices.append(f"{row.describe()} replaces {previous.mark} of {previous.out_of}.")
    if parse_score(row.out_of, math.inf) != float(answer.out_of):
        notices.append(
            f"{row.describe()} counts as {row.fraction:.0%} of the question's points. To change "
            "the points, use --points."
        )
    return notices


def write_manual_scores(gradebook: Gradebook) -> dict[str, ManualScore]:
    """Give each current answer one row, with its stored score. Return the rows by answer_id."""
    path, stored = gradebook.directory / MANUAL_SCORES_FILE, load_stored_scores(gradebook)
    typed, rows = read_manual_scores(path), {}
    for key, answer in list_answers(gradebook.iterate_results()).items():
        if answer.question in gradebook.settings.exercises:
            row = stored.get(key) or typed.get(key, answer)._replace(mark="")
            rows[key] = row._replace(question=answer.question, student=answer.student)
    if rows != typed:
        if path.exists():  # It may have columns or formulas of the instructor's own.
            write_new_file(gradebook.directory / "earlier" / MANUAL_SCORES_FILE, path.read_bytes())
        ordered = sorted(rows.values(), key=lambda row: (row.question, row.student.casefold()))
        write_atomically(path, encode_csv([ManualScore._fields, *ordered]))
    return rows
