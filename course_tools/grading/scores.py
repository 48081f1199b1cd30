"""Compute scores from verdicts, manual scores and overrides, and log every one that changes."""

from codecs import BOM_UTF8
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from course_utils.checks.registry import get_exercise
from course_utils.checks.result import CheckResult, Status
from course_utils.data.file_io import encode_csv, write_atomically

from .gradebook import Gradebook, StudentRecord
from .manual_scores import ManualScore, compute_answer_id, load_stored_scores
from .overrides import Override

CHANGES_FILE = "score_changes.csv"
CHANGES_COLUMNS = ["time", "student", "exercise", "old_score", "new_score", "reason"]


def format_score(score: float | None) -> str:
    return "" if score is None else f"{round(score, 2):g}"


@dataclass(frozen=True)
class ExerciseScore:
    """One student's standing on one exercise."""

    verdict: CheckResult
    max_points: float
    text: str  # of a written answer
    manual_score: ManualScore | None
    override: Override | None

    @property
    def score_without_override(self) -> float | None:
        if self.verdict.status is Status.TO_MARK:
            fraction = self.manual_score.fraction if self.manual_score else None
            return None if fraction is None else fraction * self.max_points
        if self.verdict.status is Status.UNAVAILABLE:
            return None
        return self.max_points if self.verdict.status is Status.PASSED else 0.0

    @property
    def score(self) -> float | None:
        """None while the exercise awaits a manual score, or could not be checked."""
        return self.override.score if self.override else self.score_without_override

    @property
    def reason(self) -> str:
        if self.override:
            return f"override: {self.override.comment}".removesuffix(": ")
        if self.verdict.status is Status.TO_MARK:
            is_new = self.score is None
            return "the current answer has no manual score" if is_new else "manual score"
        return f"{self.verdict.status.value}, out of {format_score(self.max_points)}"


@dataclass(frozen=True)
class StudentScores:
    student: str
    exercises: dict[str, ExerciseScore]

    @property
    def known_scores(self) -> dict[str, float]:
        return {name: e.score for name, e in self.exercises.items() if e.score is not None}

    @property
    def total(self) -> float:
        return sum(self.known_scores.values())

    @property
    def pending_points(self) -> float:
        return sum(e.max_points for e in self.exercises.values() if e.score is None)


@dataclass(frozen=True)
class ClassTotal:
    """The one `possible` of the class. It leaves written questions out until one is scored."""

    possible: float
    deferred_points: float

    def get_status(self, scores: StudentScores) -> str:
        if self.deferred_points:
            points = format_score(self.deferred_points)
            return f"incomplete: written questions worth {points} are not counted yet"
        if scores.pending_points:
            points = format_score(scores.pending_points)
            return f"incomplete: answers worth {points} are not graded yet"
        return "complete"


def compute_class_total(
    max_points: Mapping[str, float], students: Sequence[StudentScores]
) -> ClassTotal:
    questions = [name for name in max_points if get_exercise(name).kind == "explain"]
    answers = [scores.exercises[name] for scores in students for name in questions]
    answers = [answer for answer in answers if answer.text or answer.override]
    is_deferred = bool(answers) and all(answer.score is None for answer in answers)
    deferred_points = sum(max_points[name] for name in questions if is_deferred)
    return ClassTotal(sum(max_points.values()) - deferred_points, deferred_points)


def compute_scores(
    result: StudentRecord,
    max_points: Mapping[str, float],
    manual_scores: Mapping[str, ManualScore],
    overrides: Mapping[tuple[str, str], Override],
) -> StudentScores:
    exercises = {}
    for name, points in max_points.items():
        mark = result.get_mark(name)
        manual_score = manual_scores.get(compute_answer_id(result.student, name, mark.text))
        override = overrides.get((result.student, name))
        exercises[name] = ExerciseScore(mark.verdict, points, mark.text, manual_score, override)
    return StudentScores(result.student, exercises)


class ScoreChange(NamedTuple):
    student: str
    exercise: str
    old_score: float
    new_score: float | None
    reason: str

    @property
    def is_decrease(self) -> bool:
        return (self.new_score or 0) < self.old_score

    def describe(self) -> str:
        old, new = format_score(self.old_score), format_score(self.new_score) or "no score"
        return f"{self.student}: {self.exercise} went from {old} to {new} ({self.reason})."


def find_score_changes(previous: Mapping[str, float], scores: StudentScores) -> list[ScoreChange]:
    changes = []
    for name, old_score in previous.items():
        current = scores.exercises.get(name)
        new_score = current.score if current else None
        if format_score(new_score) != format_score(old_score):
            reason = current.reason if current else "the exercise no longer counts"
            changes.append(ScoreChange(scores.student, name, old_score, new_score, reason))
    return changes


def record_unreported_scores(gradebook: Gradebook) -> None:
    """Store scores that no run has reported yet, so that this batch cannot lower them silently.

    These are manual scores typed since the last run, and all scores of a format 1 gradebook.
    """
    max_points, manual_scores = gradebook.max_points, load_stored_scores(gradebook)
    for result in gradebook.iterate_results():
        known = compute_scores(result, max_points, manual_scores, {}).known_scores
        reported = gradebook.settings.scores.get(result.student, {})
        gradebook.settings.scores[result.student] = known | reported


def record_scores(gradebook: Gradebook, students: list[StudentScores]) -> list[ScoreChange]:
    """Append each changed score to the log, and then store the new scores. Return the changes."""
    previous, changes = gradebook.settings.scores, []
    for scores in students:
        changes += find_score_changes(previous.get(scores.student, {}), scores)
    for student in sorted(previous.keys() - {scores.student for scores in students}):
        reason = "the student's file in results/ was deleted"
        changes += [ScoreChange(student, *item, None, reason) for item in previous[student].items()]
    if changes:
        path, time = gradebook.directory / CHANGES_FILE, f"{datetime.now():%Y-%m-%d %H:%M}"
        rows = [
            [time, student, exercise, format_score(old_score), format_score(new_score), reason]
            for student, exercise, old_score, new_score, reason in changes
        ]
        logged = path.read_bytes() if path.exists() else BOM_UTF8 + encode_csv([CHANGES_COLUMNS])
        write_atomically(path, logged + encode_csv(rows).removeprefix(BOM_UTF8))
    gradebook.settings.scores = {scores.student: scores.known_scores for scores in students}
    gradebook.save_settings()
    return changes
