"""Sandboxed `grade` against `nbgrader autograde`, on the same submissions and CPUs."""

import csv
import random
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat
from measure import COURSE_COMMAND, format_median_and_range, measure_seconds, run_command

from course_tools.grading.processes import get_cpu_count
from course_tools.synced_cells import render_answer
from course_utils.checks.exercise import Written
from course_utils.checks.registry import get_lesson_exercises
from course_utils.checks.source import get_answer_source, get_starter_code

LESSON = "03_self_attention"
NBGRADER = [sys.executable, "-m", "nbgrader"]


def write_submissions(course_directory: Path, directory_name: str, student_count: int) -> None:
    """Each answer is correct with probability 0.7, a known mistake with 0.2, and else a stub."""
    rng = random.Random(0)
    released = (course_directory / f"release/{course_directory.name}/{LESSON}.ipynb").read_text(
        encoding="utf-8"
    )
    for student in range(student_count):
        notebook = nbformat.reads(released, as_version=4)
        for exercise in get_lesson_exercises(LESSON):
            (cell,) = [c for c in notebook.cells if c.source == get_starter_code(exercise)]
            if (uniform_sample := rng.random()) < 0.7:
                cell.source = render_answer(exercise.name)
            elif uniform_sample < 0.9 and not isinstance(exercise, Written):
                edits = rng.choice(exercise.mistakes).edits
                cell.source = get_answer_source(exercise.reference, edits)
        path = (
            course_directory
            / f"{directory_name}/s{student:04}/{course_directory.name}/{LESSON}.ipynb"
        )
        path.parent.mkdir(parents=True)
        nbformat.write(notebook, path)


def read_totals(path: Path, student_column: str, total_column: str) -> dict[str, float]:
    rows = csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines())
    return {row[student_column]: float(row[total_column]) for row in rows}


def grade_with_nbgrader(course_directory: Path) -> tuple[float, dict[str, float]]:
    """nbgrader is sequential, so run one copy per CPU, each on a shard of the students."""
    copies = [
        shutil.copytree(course_directory, course_directory.with_name(f"copy{n}"))
        for n in range(get_cpu_count())
    ]
    for copy_index, copy in enumerate(copies):
        for student_index, student in enumerate(sorted((copy / "submitted").iterdir())):
            if student_index % len(copies) != copy_index:
                shutil.rmtree(student)

    def run_autograde(copy: Path) -> None:
        # More than one thread each would oversubscribe the CPUs.
        run_command(*NBGRADER, "autograde", course_directory.name, cwd=copy, OMP_NUM_THREADS="1")

    start_time = time.perf_counter()
    with ThreadPoolExecutor(len(copies)) as pool:
        list(pool.map(run_autograde, copies))
    seconds, scores = time.perf_counter() - start_time, {}
    for copy in copies:
        run_command(*NBGRADER, "export", cwd=copy)
        scores |= read_totals(copy / "grades.csv", "student_id", "score")
    return seconds, scores


def compare_grading() -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        course_directory, peak_gigabytes = Path(temporary_directory, "week1"), []

        def time_grade_command(directory_name: str) -> float:
            output_directory = Path(temporary_directory, f"gradebook{len(peak_gigabytes)}")
            command = [
                *COURSE_COMMAND,
                "grade",
                course_directory / directory_name,
                "--out",
                output_directory,
            ]
            return measure_seconds(lambda: peak_gigabytes.append(run_command(*command)))

        run_command(
            *COURSE_COMMAND, "release", "--out", course_directory, "--lessons", LESSON, "--nbgrader"
        )
        run_command(*NBGRADER, "generate_assignment", course_directory.name, cwd=course_directory)
        write_submissions(course_directory, "submitted", 100)
        course_times = [time_grade_command("submitted") for _ in range(2)]
        print(f"  100 submissions: grade {format_median_and_range(course_times)} s", end=", ")
        print(f"{peak_gigabytes[0]:.2f} GB", flush=True)
        seconds, scores = grade_with_nbgrader(course_directory)
        if scores != read_totals(
            Path(temporary_directory, "gradebook0/grades.csv"), "student", "total"
        ):
            raise SystemExit("The scores from grade and from nbgrader differ.")
        ratios = [seconds / course_seconds for course_seconds in course_times]
        print(f"  nbgrader: {seconds:.0f} s, same scores", end="; ")
        print(f"speedup {format_median_and_range(ratios)}", flush=True)
        write_submissions(course_directory, "large", 1000)
        seconds = time_grade_command("large")
        print(
            f"  1,000 submissions: grade {seconds:.0f} s, {peak_gigabytes[-1]:.2f} GB", flush=True
        )
