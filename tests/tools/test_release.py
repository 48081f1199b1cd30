"""`release`, and its nbgrader course directory, tested with nbgrader."""

import ast
import builtins
import csv
import os
import shutil
import subprocess
import sys

import nbformat
import pytest

from course_tools.cli import main
from course_tools.grading.self_check import check_notebook_file
from course_tools.release import build_assignment_notebook
from course_tools.synced_cells import render_answer
from course_utils import hint, solution
from course_utils.checks import learner
from course_utils.checks.dependencies import get_bound_names, get_read_names
from course_utils.checks.registry import LESSONS, get_exercise, get_lesson_exercises
from course_utils.checks.source import get_answer_source, get_starter_code
from course_utils.errors import CourseError

SANDBOX_OPTIONS = [] if shutil.which("bwrap") else ["--no-sandbox"]


def save_with_answers(path, target, **answers):
    notebook = nbformat.read(path, as_version=4)
    for name, source in answers.items():
        (cell,) = [
            cell for cell in notebook.cells if cell.source == get_starter_code(get_exercise(name))
        ]
        cell.source = source
    target.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, target)
    return target


def find_undefined_names(sources):
    tree = ast.parse("\n".join(sources))
    defined = set(dir(builtins)).union(*map(get_bound_names, ast.walk(tree)))
    return get_read_names(tree) - defined


@pytest.mark.parametrize("lesson", LESSONS)
def test_lesson_assignment_contains_every_stub_and_no_answer(lesson):
    exercises = get_lesson_exercises(lesson)
    notebook = build_assignment_notebook(lesson, [e.name for e in exercises], ["hint", "solution"])
    text = "\n".join(cell.source for cell in notebook.cells)
    for exercise in exercises:
        assert get_starter_code(exercise) in text and render_answer(exercise.name) not in text
        assert getattr(exercise, "explanation", "none") not in text or exercise.kind == "explain"
    assert "](../" not in text and 'solution("' not in text
    assert not any(cell.get("outputs") for cell in notebook.cells)


@pytest.mark.parametrize("lesson", LESSONS)
def test_single_exercise_assignment_defines_all_dependencies(lesson):
    for exercise in get_lesson_exercises(lesson):
        cells = build_assignment_notebook(lesson, [exercise.name], []).cells
        sources = [cell.source for cell in cells if cell.cell_type == "code"]
        assert find_undefined_names([*sources, render_answer(exercise.name)]) == set(), (
            exercise.name
        )


def test_check_and_grade_count_only_assigned_exercises(tmp_path):
    assert main(["release", "--out", str(tmp_path / "a"), "--exercises", "MultiHeadAttention"]) == 0
    assert "Multi-head attention" in (tmp_path / "a/README.md").read_text(encoding="utf-8")
    released, correct = (
        tmp_path / "a/04_multi_head_attention.ipynb",
        render_answer("MultiHeadAttention"),
    )
    submitted = save_with_answers(
        released, tmp_path / "in/s/work.ipynb", MultiHeadAttention=correct
    )
    assert check_notebook_file(submitted).endswith("4 of 4 points.")
    assert (
        main(["grade", str(tmp_path / "in"), "--out", str(tmp_path / "out"), *SANDBOX_OPTIONS]) == 0
    )
    rows = list(csv.reader((tmp_path / "out/grades.csv").read_text().splitlines()))
    assert rows == [["student", "MultiHeadAttention", "total", "possible"], ["s", "4", "4", "4"]]


def test_assignment_notebook_disables_helpers(monkeypatch):
    monkeypatch.setattr(learner, "disabled_helpers", set())
    for cell in build_assignment_notebook("00_start_here", ["softmax"], ["solution"]).cells:
        if "turn_off" in cell.source:
            exec(cell.source, {})
    hint("softmax")
    with pytest.raises(CourseError, match="turned solution"):
        solution("softmax")


def test_release_does_not_overwrite_modified_files(tmp_path, capsys):
    command = ["release", "--out", str(tmp_path), "--lessons", "3"]
    assert main(command) == main(command) == 0
    (tmp_path / "03_self_attention.ipynb").write_text("edited")
    assert main(command) == 1 and "exists already" in capsys.readouterr().err
    assert (tmp_path / "03_self_attention.ipynb").read_text() == "edited"


def test_nbgrader_autograde_scores_match_grade(tmp_path, monkeypatch):
    pytest.importorskip("nbgrader")
    # nbgrader runs `alembic` from PATH, and the virtual environment may not be activated.
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    course, lesson = tmp_path / "week1", "00_start_here"

    def run_nbgrader(*arguments):
        command = [sys.executable, "-m", "nbgrader", *arguments]
        result = subprocess.run(command, cwd=course, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr

    assert main(["release", "--out", str(course), "--lessons", "00", "--nbgrader"]) == 0
    run_nbgrader("generate_assignment", "week1")
    released = course / f"release/week1/{lesson}.ipynb"
    assert "seed=" not in released.read_text(encoding="utf-8")
    correct = {e.name: render_answer(e.name) for e in get_lesson_exercises(lesson)}
    softmax = get_exercise("softmax")
    mixed = correct | {"softmax": get_answer_source(softmax.reference, softmax.mistakes[0].edits)}
    del mixed["centre_rows"]
    for student, answers in {"correct": correct, "mixed": mixed}.items():
        save_with_answers(released, course / f"submitted/{student}/week1/{lesson}.ipynb", **answers)
    run_nbgrader("autograde", "week1")
    run_nbgrader("export")
    assert (
        main(["grade", str(course / "submitted"), "--out", str(tmp_path / "out"), *SANDBOX_OPTIONS])
        == 0
    )

    def read_column(path, key, value):
        return {r[key]: float(r[value]) for r in csv.DictReader(path.read_text().splitlines())}

    totals = read_column(tmp_path / "out/grades.csv", "student", "total")
    assert read_column(course / "grades.csv", "student_id", "score") == totals
    assert 0 < totals["mixed"] < totals["correct"]
