"""`grade`: merge a batch of submissions into a gradebook, grade what changed, and report."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from course_utils.errors import CourseError

from .class_grader import grade_class
from .gradebook import Gradebook, StudentRecord
from .inference import (
    Submitted,
    list_lessons,
    list_submitted_exercises,
    make_mismatch_error,
    resolve_exercises,
)
from .manual_scores import store_typed_scores
from .migration import migrate_answer_ids
from .overrides import read_overrides
from .reports import format_summary, write_reports
from .sandbox import require_sandbox
from .scores import record_unreported_scores
from .student_work import compute_digest, group_by_lesson, map_exercises_to_lessons, merge_lessons
from .submissions import File, group_files_by_student, open_submission


@dataclass
class MergedResult:
    result: StudentRecord
    submitted: Submitted  # in this batch alone
    notices: list[str]
    replaced_lessons: set[str]


@dataclass
class Batch:
    """The files of one run. Merging is in memory: a run that is refused stores none of them."""

    gradebook: Gradebook
    files: Mapping[str, list[File]]
    batch_id: str

    def merge_student(self, student: str) -> MergedResult:
        result = self.gradebook.load_result(student)
        if student not in self.files:
            return MergedResult(result, {}, [], set())
        submission = open_submission(self.files[student])
        incoming = group_by_lesson(submission, self.batch_id)
        previous = dict(result.lessons)
        notices = [f"{student}: {note}" for note in merge_lessons(result.lessons, incoming)]
        replaced = {name for name, work in previous.items() if result.lessons[name] is not work}

        exercise_names = map_exercises_to_lessons().keys()
        unrecognized = [
            f"{label} answers nothing in this assignment."
            for label, notebook in submission.notebooks.items()
            if exercise_names.isdisjoint(notebook.names | notebook.markdown_names)
        ]
        # An earlier note may be the only explanation of a lesson that is still missing.
        is_complete = list_lessons(self.gradebook.settings.exercises) <= result.lessons.keys()
        earlier_notes = [] if is_complete else result.notes
        result.notes = list(dict.fromkeys([*earlier_notes, *submission.problems, *unrecognized]))
        return MergedResult(result, list_submitted_exercises(incoming), notices, replaced)


def list_class_exercises(result: StudentRecord) -> Submitted:
    """What a student has submitted in all batches. Format 1 stored their marks, not their work."""
    submitted: Submitted = {}
    for name in result.marks:
        lesson = map_exercises_to_lessons().get(name)
        if lesson and lesson not in result.lessons:
            submitted.setdefault(lesson, set()).add(name)
    return submitted | list_submitted_exercises(result.lessons)


def set_assignment(
    gradebook: Gradebook,
    specified: Sequence[str],
    batch: Sequence[Submitted],
    whole_class: Sequence[Submitted],
) -> list[str]:
    """Set the gradebook's exercises. Return a notice if inference changed them."""
    settings, previous = gradebook.settings, gradebook.settings.exercises
    if specified:
        if previous and not list_lessons(previous) & list_lessons(specified):
            raise make_mismatch_error(list_lessons(previous), list_lessons(specified))
        settings.exercises, settings.origin = list(specified), "specified"
        return []
    settings.exercises = resolve_exercises(previous, settings.origin, batch, whole_class)
    if not settings.exercises:
        raise CourseError(
            "No submitted notebook answers an exercise. To give each student a row and a reason "
            "all the same, pass --assignment DIR or --lessons."
        )
    added = [name for name in settings.exercises if previous and name not in previous]
    removed = [name for name in previous if name not in settings.exercises]
    return [
        f"The assignment, inferred from the whole class, {verb} {', '.join(names)}."
        for verb, names in [("now includes", added), ("no longer includes", removed)]
        if names
    ]


def update_gradebook(
    gradebook: Gradebook,
    submissions: Path,
    exercises: Sequence[str],
    points: Mapping[str, float],
    jobs: int | None,
    sandboxed: bool,
) -> None:
    known_students = [result.student for result in gradebook.iterate_results()]
    files = group_files_by_student(submissions, gradebook.directory, known_students)
    batch = Batch(gradebook, files, compute_digest(os.fspath(submissions.resolve())))
    students = dict.fromkeys([*files, *known_students])

    # Everything that can be refused is validated before any student's code runs.
    notices = store_typed_scores(gradebook)
    record_unreported_scores(gradebook)
    batch_exercises, class_exercises, replaced = [], [], set()
    for student in students:
        merged = batch.merge_student(student)
        batch_exercises.append(merged.submitted)
        class_exercises.append(list_class_exercises(merged.result))
        notices += merged.notices
        replaced |= {(student, lesson) for lesson in merged.replaced_lessons}
    notices += set_assignment(gradebook, exercises, batch_exercises, class_exercises)
    gradebook.set_points(points)
    overrides = read_overrides(gradebook, students)
    notices += [
        f"{student}: the override for {name} still applies, though the notebook was replaced."
        for student, name in overrides
        if (student, map_exercises_to_lessons()[name]) in replaced
    ]
    gradebook.save_settings()

    lessons = ", ".join(sorted(list_lessons(gradebook.settings.exercises)))
    print(f"Students: {len(files)}. Exercises: {len(gradebook.max_points)}, from {lessons}.")
    if len(students) > len(files):
        print(f"Students kept from earlier runs: {len(students) - len(files)}.")
    try:
        grade_class(gradebook, students, lambda s: batch.merge_student(s).result, jobs, sandboxed)
    except KeyboardInterrupt:
        print("Stopped. Completed results are saved; the same command resumes.")
        raise
    migrate_answer_ids(gradebook)
    print(format_summary(write_reports(gradebook, overrides, notices), gradebook.directory))


def grade_submissions(
    submissions: Path,
    output_directory: Path,
    *,
    exercises: Sequence[str] = (),
    points: Mapping[str, float] | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    sandboxed: bool = True,
) -> None:
    """Write or update the gradebook in `output_directory`. Omitted options keep their values."""
    if seed is not None and not 2 <= seed < 2**32:
        raise CourseError(f"--seed must be from 2 to {2**32 - 1}, not {seed}.")
    if jobs is not None and jobs < 1:
        raise CourseError(f"--jobs must be at least 1, not {jobs}.")
    if not submissions.exists():
        raise CourseError(f"There is no directory or file {submissions}.")
    if submissions.resolve() == output_directory.resolve():
        raise CourseError("--out must not be the directory of submissions itself.")
    if sandboxed:
        require_sandbox(submissions, output_directory)
    torch.set_num_threads(1)  # The cores are for the workers.
    output_directory.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(output_directory / ".lock", timeout=0):
            gradebook = Gradebook(output_directory)
            gradebook.settings.seed = seed or gradebook.settings.seed
            update_gradebook(gradebook, submissions, exercises, points or {}, jobs, sandboxed)
    except Timeout:
        raise CourseError(f"Another `grade` is running in {output_directory}.") from None
