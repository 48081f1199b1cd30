"""overrides.csv, where the instructor replaces a student's score for an exercise."""

import difflib
import math
import unicodedata
from collections.abc import Collection
from typing import NamedTuple

from course_utils.data.file_io import encode_csv, unescape_cell, write_atomically
from course_utils.data.table_io import read_table
from course_utils.errors import CourseError

from .gradebook import Gradebook
from .manual_scores import parse_score

OVERRIDES_FILE = "overrides.csv"
COLUMNS = ["student", "exercise", "score", "comment"]


class Override(NamedTuple):
    score: float
    comment: str


def normalize_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def match_name(typed: str, names: Collection[str], column: str) -> str:
    """Letter case matters only where two of `names` differ in nothing else."""
    if typed in names:
        return typed
    matches = [name for name in names if normalize_name(name) == normalize_name(typed)]
    if len(matches) == 1:
        return matches[0]
    similar = [name for name in names if normalize_name(typed) in normalize_name(name)]
    similar = similar or difflib.get_close_matches(typed, names, 1)
    suggestion = f" Did you mean {similar[0]!r}?" if similar else ""
    raise CourseError(f"grades.csv has no {column} {typed!r}.{suggestion}")


def read_overrides(
    gradebook: Gradebook, students: Collection[str]
) -> dict[tuple[str, str], Override]:
    """Return the overrides by (student, exercise). Those of a dropped exercise have no effect."""
    path, overrides = gradebook.directory / OVERRIDES_FILE, dict[tuple[str, str], Override]()
    if not path.exists():
        return overrides
    for line_number, cells in read_table(path, COLUMNS, optional=["comment"]).items():
        student, exercise, score, comment = map(unescape_cell, cells)
        try:
            student = match_name(student, students, "student")
            exercise = match_name(exercise, gradebook.settings.exercises, "exercise")
        except CourseError as error:
            raise CourseError(f"{path}, line {line_number}: {error}") from None
        max_points = gradebook.max_points.get(exercise, math.inf)
        try:
            override = Override(parse_score(score, max_points), comment)
        except ValueError:
            raise CourseError(
                f"{path}, line {line_number}: score must be a number from 0 to {max_points:g}, "
                f"not {score!r}."
            ) from None
        if overrides.setdefault((student, exercise), override) != override:
            raise CourseError(
                f"{path}, line {line_number}: {student} already has an override for {exercise}."
            )
    return overrides


def create_overrides_file(gradebook: Gradebook) -> None:
    """The file is the instructor's: once it exists, `grade` never writes to it."""
    if not (gradebook.directory / OVERRIDES_FILE).exists():
        write_atomically(gradebook.directory / OVERRIDES_FILE, encode_csv([COLUMNS]))
