"""Run a class's notebooks in parallel, saving each student's result as it completes."""

import hashlib
import queue
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager

from tqdm import tqdm

from course_utils.checks.evaluation import get_expected_results
from course_utils.checks.exercise import Exercise, Written
from course_utils.checks.registry import get_exercise, get_lesson_exercises
from course_utils.checks.result import Status

from ..paths import PACKAGE_DIRECTORIES
from .copy_detection import describe_copying
from .gradebook import Gradebook, StudentRecord
from .notebook_grader import PRACTICE_SEED, GradedAnswer, grade_notebook, uses_real_model
from .processes import Worker, get_cpu_count, start_unsandboxed_worker
from .sandbox import Sandbox
from .student_work import LessonWork, compute_digest

MAX_JOBS, MAX_JOBS_WITH_MODELS = 8, 2
WorkerFactory = Callable[[], Worker]


def hash_course_sources() -> str:
    """Changes with any upgrade that could change a verdict."""
    paths = [path for package in PACKAGE_DIRECTORIES for path in sorted(package.rglob("*.py"))]
    sources = b"".join(path.read_bytes() for path in paths)
    return hashlib.sha256(sources).hexdigest()


def rank_marks(marks: dict[str, GradedAnswer]) -> list[int]:
    """A sort key: points passed, then points that a written answer could earn."""
    return [
        sum(
            get_exercise(name).points
            for name, mark in marks.items()
            if mark.verdict.status is status
        )
        for status in (Status.PASSED, Status.TO_MARK)
    ]


def grade_lesson(
    work: LessonWork,
    exercises: Sequence[Exercise | Written],
    start_worker: WorkerFactory,
    seed: int,
) -> tuple[dict[str, GradedAnswer], bool]:
    """Return the marks of the best version, and whether every version could be checked.

    On a tie the later upload counts. Sets `work.notes` and `work.flag`.
    """
    versions = {
        label: grade_notebook(notebook, exercises, start_worker, seed)
        for label, notebook in reversed(work.notebooks.items())
    }
    best = max(versions, key=lambda label: rank_marks(versions[label]))
    work.notes = []
    if work.file_count > 1:
        work.notes.append(
            f"{work.file_count} files answer one lesson. Of the {len(versions)} that were graded, "
            f"{best} counts: it has the highest score, or is the later upload in a tie."
        )
    evidence = describe_copying(work.notebooks[best], exercises, versions[best])
    work.flag = evidence and f"{best}: {evidence}."
    statuses = {mark.verdict.status for marks in versions.values() for mark in marks.values()}
    return versions[best], Status.UNAVAILABLE not in statuses


@contextmanager
def open_worker_pool(
    job_count: int, exercise_names: Sequence[str], sandboxed: bool
) -> Iterator[queue.SimpleQueue[WorkerFactory]]:
    """Yield a queue with one worker factory for each job. Take one, and put it back after use."""
    sandboxes = [Sandbox(exercise_names) for _ in range(job_count)]
    factories: queue.SimpleQueue[WorkerFactory] = queue.SimpleQueue()
    for sandbox in sandboxes:
        factories.put(sandbox.start_worker if sandboxed else start_unsandboxed_worker)
    try:
        yield factories
    finally:
        for sandbox in sandboxes:
            sandbox.close()


def grade_class(
    gradebook: Gradebook,
    students: Collection[str],
    load_result: Callable[[str], StudentRecord],
    jobs: int | None,
    sandboxed: bool,
) -> None:
    """Grade each lesson whose notebooks, exercises, seed or course version changed."""
    names, seed = gradebook.settings.exercises, gradebook.settings.seed
    exercises = [get_exercise(name) for name in names]
    for exercise in exercises:  # A missing model stops the run here, and costs no points.
        if isinstance(exercise, Exercise):
            get_expected_results(exercise, PRACTICE_SEED)
            get_expected_results(exercise, seed)
    version = hash_course_sources()
    max_jobs = MAX_JOBS_WITH_MODELS if any(map(uses_real_model, exercises)) else MAX_JOBS
    job_count = min(jobs or min(max_jobs, get_cpu_count()), len(students))

    def grade_student(student: str) -> None:
        result, start_worker = load_result(student), factories.get()
        try:
            for lesson, work in result.lessons.items():
                assigned = [e for e in get_lesson_exercises(lesson) if e.name in names]
                inputs = [work.content_digest, [e.name for e in assigned], seed, version]
                if assigned and work.fingerprint != compute_digest(inputs):
                    marks, is_final = grade_lesson(work, assigned, start_worker, seed)
                    work.fingerprint = compute_digest(inputs) if is_final else ""
                    result.marks |= marks
        finally:
            factories.put(start_worker)
        gradebook.save_result(result)

    with open_worker_pool(job_count, names, sandboxed) as factories:
        pool = ThreadPoolExecutor(job_count)
        try:
            futures = as_completed([pool.submit(grade_student, student) for student in students])
            interval = 0.1 if sys.stderr.isatty() else 10
            bar = tqdm(futures, "Grading", len(students), unit=" students", mininterval=interval)
            for future in bar:
                future.result()
        finally:  # After Ctrl+C too, the students in progress are finished and saved.
            pool.shutdown(cancel_futures=True)
