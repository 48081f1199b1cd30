"""What `grade` stores in its output directory: the settings, and a result for each student."""

import json
import math
import re
import secrets
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from course_utils.checks.registry import get_exercise
from course_utils.checks.result import CheckResult, Status
from course_utils.data.file_io import write_atomically
from course_utils.errors import CourseError

from .manifest import validate_exercises_installed
from .notebook_grader import GradedAnswer
from .student_work import LessonWork, compute_digest, parse_lesson_work

FORMAT = 2
SETTINGS_FILE = "gradebook.json"
OUTPUT_NAMES = [
    *("grades.csv", "written_marks.csv", "overrides.csv", "score_changes.csv"),
    *("report.html", "written.html", "feedback", "results"),
]


def make_file_stem(student: str) -> str:
    """Valid on every platform, and unique for each student on case-insensitive file systems."""
    words = "_".join(re.findall(r"[^\W_]+", student))[:50]
    return f"{words or 'student'}-{compute_digest(student)[:8]}"


@dataclass
class StudentRecord:
    """One student's record. `marks` keeps exercises that have since left the assignment."""

    student: str
    marks: dict[str, GradedAnswer] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # about files that could not be graded
    lessons: dict[str, LessonWork] = field(default_factory=dict)

    def get_mark(self, exercise: str) -> GradedAnswer:
        absent = CheckResult(exercise, Status.NOT_ATTEMPTED, "No notebook with it was submitted.")
        return self.marks.get(exercise, GradedAnswer(absent))


@dataclass
class Settings:
    seed: int = field(default_factory=lambda: 2 + secrets.randbelow(2**31))
    exercises: list[str] = field(default_factory=list)
    origin: str = "inferred"  # of `exercises`: "inferred", "specified", or "unknown" (format 1)
    points: dict[str, float] = field(default_factory=dict)  # where they differ from the course's
    grades_written: str = ""  # a digest of grades.csv, to detect manual edits
    manual_scores: dict[str, dict[str, str]] = field(default_factory=dict)  # by answer_id
    scores: dict[str, dict[str, float]] = field(default_factory=dict)  # last reported, by student


def read_settings(path: Path) -> Settings:
    try:
        stored = json.loads(path.read_bytes())
        format_number = stored.pop("format")
        if format_number == 1:
            stored["origin"] = "unknown"
        elif format_number > FORMAT:
            raise CourseError(f"{path} is from a later version of the course. Upgrade.")
        elif format_number != FORMAT:
            raise ValueError(f"no version of the course writes format {format_number}")
        return Settings(**stored)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise CourseError(f"{path} is corrupt ({error}). Restore it.") from None


def read_result(path: Path) -> StudentRecord:
    try:
        stored = json.loads(path.read_bytes())
        marks = {}
        for name, mark in stored["marks"].items():
            verdict = mark["verdict"] | {"status": Status[mark["verdict"]["status"]]}
            marks[name] = GradedAnswer(CheckResult(**verdict), mark["text"])
        # Format 1 stored no notebooks, so those students are regraded when they are in a batch.
        lessons = {key: parse_lesson_work(work) for key, work in stored.get("lessons", {}).items()}
        return StudentRecord(stored["student"], marks, stored["notes"], lessons)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise CourseError(
            f"{path} is corrupt ({error}). Restore it, or delete it and grade that student's "
            "files again."
        ) from None


def encode_json_value(value: Any) -> Any:
    return value.name if isinstance(value, Status) else sorted(value)


class Gradebook:
    def __init__(self, directory: Path) -> None:
        self.directory, self.settings = directory, Settings()
        if (directory / SETTINGS_FILE).exists():
            self.settings = read_settings(directory / SETTINGS_FILE)
            validate_exercises_installed(self.settings.exercises, directory / SETTINGS_FILE)
        elif existing := [name for name in OUTPUT_NAMES if (directory / name).exists()]:
            raise CourseError(f"{directory} already has a {existing[0]}. Choose another --out.")

    def save_settings(self) -> None:
        stored = {"format": FORMAT} | asdict(self.settings)
        write_atomically(self.directory / SETTINGS_FILE, json.dumps(stored, indent=2).encode())

    def set_points(self, points: Mapping[str, float]) -> None:
        for name, max_points in points.items():
            if get_exercise(name).name not in self.settings.exercises:
                raise CourseError(f"{name} is not part of this assignment.")
            if not 0 <= max_points < math.inf:
                raise CourseError(f"The points of {name} must be 0 or more, not {max_points}.")
        self.settings.points |= points

    @property
    def max_points(self) -> dict[str, float]:
        """By exercise. One that is dropped, at 0 points, is left out."""
        points = {
            n: self.settings.points.get(n, get_exercise(n).points) for n in self.settings.exercises
        }
        return {name: value for name, value in points.items() if value}

    def get_result_path(self, student: str) -> Path:
        return self.directory / "results" / f"{make_file_stem(student)}.json"

    def load_result(self, student: str) -> StudentRecord:
        path = self.get_result_path(student)
        return read_result(path) if path.exists() else StudentRecord(student)

    def save_result(self, result: StudentRecord) -> None:
        path = self.get_result_path(result.student)
        content = json.dumps(asdict(result), default=encode_json_value).encode()
        if not path.exists() or path.read_bytes() != content:
            path.parent.mkdir(exist_ok=True)
            write_atomically(path, content)

    def iterate_results(self) -> Iterator[StudentRecord]:
        """One at a time, so that the class's notebooks are never in memory together."""
        paths = (self.directory / "results").glob("*.json")
        return map(read_result, sorted(paths, key=lambda path: path.name.casefold()))
