"""Files that released versions wrote (tests/fixtures) open whole."""

import csv
import json
import shutil
from pathlib import Path

import nbformat
import pytest
import torch
from safetensors.torch import load_file

from course_tools.cli import main
from course_tools.synced_cells import render_answer
from course_utils import load_run, train
from course_utils.checks.notebook_execution import load_answers
from course_utils.checks.registry import get_exercise, get_lesson_exercises
from course_utils.checks.result import Status
from course_utils.import_migration import migrate_imports

FIXTURES = Path(__file__).parent / "fixtures"
VERSIONS = ["0.1.0", "0.2.1"]
DATA_FILES = {path.stem: path for path in sorted((FIXTURES / "data").iterdir())}
SANDBOX_FLAGS = [] if shutil.which("bwrap") else ["--no-sandbox"]


def read_csv(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


@pytest.mark.parametrize("version", VERSIONS)
def test_finished_runs_predict_what_the_released_version_predicted(version):
    directory = FIXTURES / version / "training"
    models = {project: load_run(directory / f"{project}-finished") for project in DATA_FILES}
    assert json.loads((directory / "predictions.json").read_bytes()) == {
        "shakespeare": models["shakespeare"].sample("The ", 20, 0),
        "emotions": models["emotions"].classify(["The cat is happy.", "The dog is afraid!"]),
        "translation": models["translation"].translate(["The cat sees the dog."]),
    }


@pytest.mark.parametrize("project", DATA_FILES)
@pytest.mark.parametrize("version", VERSIONS)
def test_finished_run_returns_its_stored_metrics(version, project, tmp_path):
    run = shutil.copytree(FIXTURES / version / f"training/{project}-finished", tmp_path / "run")
    expected = json.loads((run / "metrics.json").read_bytes())
    assert train(project, run, DATA_FILES[project], steps=60, device="cpu") == expected


@pytest.mark.parametrize("project", DATA_FILES)
@pytest.mark.parametrize("version", VERSIONS)
def test_interrupted_run_resumes_to_the_weights_of_the_finished_run(version, project, tmp_path):
    directory = FIXTURES / version / "training"
    run = shutil.copytree(directory / f"{project}-interrupted", tmp_path / "run")
    steps = []
    train(project, run, DATA_FILES[project], device="cpu", watch=lambda t: steps.append(t.step))
    assert steps == [56, 57, 58, 59, 60]
    expected = load_file(directory / f"{project}-finished/checkpoint.safetensors")
    actual = load_file(run / "checkpoint.safetensors")
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-3)  # Rounding varies by CPU.


@pytest.mark.parametrize(
    "path",
    sorted(FIXTURES.glob("*/workspace/exercises/*.ipynb")),
    ids=lambda path: f"{path.parts[-4]}-{path.stem}",
)
def test_every_answer_in_a_solved_notebook_passes(path):
    exercises = get_lesson_exercises(path.stem)
    saved = load_answers(path, {exercise.name for exercise in exercises})
    assert {e.name: saved.get_result(e).status for e in exercises} == {
        e.name: Status.TO_MARK if e.kind == "explain" else Status.PASSED for e in exercises
    }


def test_released_assignment_is_graded(tmp_path):
    names = []
    for path in sorted((FIXTURES / "0.2.1/assignment").glob("*.ipynb")):
        notebook = nbformat.read(path, as_version=4)
        for name in notebook.metadata.course_exercises:
            names.append(name)
            starts = (f"def {name}(", f"{name} = ")
            (cell,) = [cell for cell in notebook.cells if cell.source.startswith(starts)]
            cell.source = render_answer(name)
        (tmp_path / "in/s1").mkdir(parents=True, exist_ok=True)
        nbformat.write(notebook, tmp_path / "in/s1" / path.name)
    assert (
        main(["grade", str(tmp_path / "in"), "--out", str(tmp_path / "out"), *SANDBOX_FLAGS]) == 0
    )
    (row,) = read_csv(tmp_path / "out/grades.csv")
    assert [name for name in row if name in names] == names
    assert row["total"] == str(
        sum(get_exercise(n).points for n in names if get_exercise(n).kind != "explain")
    )


@pytest.mark.parametrize("students", [["s1"], ["s1", "s2", "s3"]], ids=["one", "all"])
def test_gradebook_keeps_every_score_when_students_are_regraded(students, tmp_path):
    released = FIXTURES / "0.2.1"
    gradebook = shutil.copytree(released / "gradebook", tmp_path / "out")
    for student in students:
        shutil.copytree(released / "submissions" / student, tmp_path / "in" / student)
    assert main(["grade", str(tmp_path / "in"), "--out", str(gradebook), *SANDBOX_FLAGS]) == 0
    columns = ["student", "centre_rows", "softmax", "what_the_network_learned", "total"]
    assert [[row[name] for name in columns] for row in read_csv(gradebook / "grades.csv")] == [
        ["s1", "1", "4", "2.5", "7.5"],
        ["s2", "1", "0", "1", "2"],
        ["s3", "0", "4", "", "4"],
    ]
    assert "Name the hidden layer." in next(gradebook.glob("feedback/s1-*")).read_text("utf-8")
    assert json.loads((gradebook / "gradebook.json").read_bytes())["seed"] == 12345


@pytest.mark.parametrize("version", VERSIONS)
def test_imports_of_released_exercise_notebooks_resolve(version):
    source = (FIXTURES / version / "imports.txt").read_text(encoding="utf-8")
    namespace = {}
    exec(migrate_imports(source), namespace)
    assert {line.split()[-1] for line in source.splitlines()} <= namespace.keys()
