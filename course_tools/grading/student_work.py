"""A student's notebooks by lesson, and how a later batch is merged into them."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from typing import Any

from course_utils.checks.exercise import Exercise
from course_utils.checks.notebook_file import NotebookText, find_defined_names
from course_utils.checks.registry import get_lesson_exercises, infer_lesson, iterate_exercises
from course_utils.checks.source import get_starter_code

from .submissions import Submission

MAX_VERSIONS = 3  # of one lesson, from one student, in one batch
CHECK_CALL = re.compile(r"""^check\(["'](\w+)["']\)""", re.MULTILINE)


def compute_digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, default=sorted).encode()).hexdigest()


@dataclass
class LessonWork:
    """The notebooks that one batch had for one lesson, from the earliest upload to the latest."""

    notebooks: dict[str, NotebookText]
    batch_id: str  # a digest of the path given to `grade`
    file_count: int  # before the limit of MAX_VERSIONS
    is_primary: bool  # False if the notebooks are mainly about another lesson
    upload_order: list[int] = field(default_factory=list)  # empty if the platform gives none
    superseded: list[str] = field(default_factory=list)  # digests of the work that this replaced
    fingerprint: str = ""  # of everything that the stored verdicts depend on
    notes: list[str] = field(default_factory=list)
    flag: str = ""  # evidence of copying, for the instructor only

    @property
    def content_digest(self) -> str:
        return compute_digest([asdict(notebook) for notebook in self.notebooks.values()])

    @property
    def defined_names(self) -> set[str]:
        return set[str]().union(*(notebook.names for notebook in self.notebooks.values()))


def parse_lesson_work(stored: dict[str, Any]) -> LessonWork:
    """The inverse of `asdict`, after a round trip through JSON."""
    notebooks = {
        label: NotebookText(
            fields["code"],
            set(fields["markdown_names"]),
            tuple(fields["assigned"]),
            fields["modules"],
            tuple(map(tuple, fields["markdown"])),
        )
        for label, fields in stored["notebooks"].items()
    }
    return replace(LessonWork(**stored), notebooks=notebooks)


@cache
def map_exercises_to_lessons() -> dict[str, str]:
    return {exercise.name: lesson for lesson, exercise in iterate_exercises()}


def get_exercise_names(lesson: str) -> set[str]:
    return {exercise.name for exercise in get_lesson_exercises(lesson)}


def find_declared_exercises(notebook: NotebookText) -> set[str]:
    """The exercises in the notebook's metadata, and those that it both defines and checks."""
    checked = {name for cell in notebook.code for name in CHECK_CALL.findall(cell)}
    return {*notebook.assigned, *(checked & (notebook.names | notebook.markdown_names))}


def is_attempted(notebook: NotebookText, lesson: str) -> bool:
    """False if every answer cell still has its starter code, as in most of a zipped workspace."""
    exercises = {exercise.name: exercise for exercise in get_lesson_exercises(lesson)}
    cells = [(cell, find_defined_names(cell) & exercises.keys()) for cell in notebook.code]
    answers = [(cell, exercises[name]) for cell, names in cells for name in names]
    # The starter code of a debug exercise differs between versions, and has no stub to detect.
    stubbed = [(cell, e) for cell, e in answers if not (isinstance(e, Exercise) and e.planted)]
    return any(
        get_starter_code(exercise) not in cell and not ends_with_stub(cell)
        for cell, exercise in stubbed or answers
    )


def ends_with_stub(cell: str) -> bool:
    return "raise NotImplementedError" in cell and not re.search(r"^ +return\b", cell, re.MULTILINE)


def group_by_lesson(submission: Submission, batch_id: str) -> dict[str, LessonWork]:
    """A notebook belongs to its main lesson, and to any other that has no notebook of its own."""
    lesson_by_exercise = map_exercises_to_lessons()
    primary: dict[str, list[str]] = {}
    secondary: dict[str, list[str]] = {}
    for label, notebook in submission.notebooks.items():
        names = (notebook.names | notebook.markdown_names) & lesson_by_exercise.keys()
        main_lesson = infer_lesson(find_declared_exercises(notebook) & names or names, label)
        for lesson in sorted({lesson_by_exercise[name] for name in names}):
            (primary if lesson == main_lesson else secondary).setdefault(lesson, []).append(label)

    work = {}
    for lesson, labels in (secondary | primary).items():
        attempted = {x for x in labels if is_attempted(submission.notebooks[x], lesson)}
        if not attempted:  # The answers may be in another lesson's notebook.
            labels = list(dict.fromkeys([*labels, *secondary.get(lesson, [])]))
        selected = sorted(labels, key=attempted.__contains__)[-MAX_VERSIONS:]
        notebooks = {label: submission.notebooks[label] for label in labels if label in selected}
        upload_order = list(submission.upload_order.get(labels[-1], ()))
        work[lesson] = LessonWork(notebooks, batch_id, len(labels), lesson in primary, upload_order)
    return work


def has_attempt(work: LessonWork, lesson: str) -> bool:
    return any(is_attempted(notebook, lesson) for notebook in work.notebooks.values())


def explain_rejection(stored: LessonWork, incoming: LessonWork, lesson: str) -> str:
    """Return why `incoming` must not replace `stored`, or "" if it should."""
    expected_names = stored.defined_names & get_exercise_names(lesson)
    if stored.is_primary and not incoming.is_primary and expected_names - incoming.defined_names:
        return "it is a notebook for another lesson"
    if incoming.upload_order and stored.upload_order:
        is_older = incoming.upload_order < stored.upload_order
    else:
        is_older = incoming.content_digest in stored.superseded
    # Files edited or restored under the same path are current, whatever their history.
    if is_older and incoming.batch_id != stored.batch_id:
        return "an earlier run graded a later upload"
    if has_attempt(stored, lesson) and not has_attempt(incoming, lesson):
        return "it has no attempted exercise"
    return ""


def merge_lessons(stored: dict[str, LessonWork], incoming: dict[str, LessonWork]) -> list[str]:
    """Update `stored` with the lessons in `incoming`. Return a note for each rejected notebook."""
    notes = []
    for lesson, work in incoming.items():
        previous = stored.get(lesson)
        if previous is None:
            stored[lesson] = work
        elif previous.content_digest == work.content_digest:
            previous.batch_id = work.batch_id
        elif reason := explain_rejection(previous, work, lesson):
            if work.is_primary:
                label, kept_label = list(work.notebooks)[-1], list(previous.notebooks)[-1]
                notes.append(f"{label} does not replace {kept_label}: {reason}.")
        else:
            work.superseded = [*previous.superseded, previous.content_digest]
            stored[lesson] = work
    return notes
