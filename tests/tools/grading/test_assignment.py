"""Which exercises `grade` counts: the manifest's, or those that most of the class submitted."""

import errno
import json
import os
from pathlib import Path

import pytest

from course_tools.cli import main
from course_tools.grading.manifest import read_assignment
from course_tools.paths import get_materials_directory
from course_utils.checks.registry import LESSONS, get_lesson_exercises

pytestmark = pytest.mark.usefixtures("graded_notebooks")
FIXTURES = Path(__file__).parents[2] / "fixtures"


def read_exercise_columns(gradebook):
    columns = list(gradebook.read_rows("grades.csv")[0])
    return columns[1 : columns.index("total")]


@pytest.fixture
def make_class(make_notebook):
    """Every student submits lesson 03, and the first `second_lesson_count` also lesson 07."""

    def make_class(student_count, second_lesson_count=0):
        files = {f"s{i}/a.ipynb": make_notebook(attention=True) for i in range(student_count)}
        second = make_notebook(causal_mask=True)
        return files | {f"s{i}/b.ipynb": second for i in range(second_lesson_count)}

    return make_class


@pytest.mark.parametrize("options", [[], ["--nbgrader"]])
def test_manifest_sets_the_exercises_and_is_remembered(gradebook, make_class, tmp_path, options):
    assignment = str(tmp_path / "week3")
    main(["release", "--out", assignment, "--exercises", "causal_mask", "attention", *options])
    assert gradebook.grade(make_class(2), "--assignment", assignment) == gradebook.regrade() == 0
    assert gradebook.read_column("possible") == {"s0": "6", "s1": "6"}


def test_assignment_without_a_manifest_is_read_from_its_notebooks():
    assert read_assignment(FIXTURES / "0.2.1/assignment") == [
        *("attention", "why_three_vectors", "translation_surprise"),
        *("measure_masking", "loss_if_rounded"),
    ]


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (None, "lists no exercises"),
        ("{", "corrupt"),
        ('{"format": 7}', "format 7"),
        ('{"format": 1, "exercises": ["row_means"]}', "'row_means', which this installation"),
    ],
)
def test_invalid_manifest_is_named(gradebook, make_class, tmp_path, manifest, message):
    if manifest:
        (tmp_path / "assignment.json").write_text(manifest)
    assert gradebook.grade(make_class(1), "--assignment", str(tmp_path)) == 1
    assert message in gradebook.output


def test_inference_is_redone_when_the_rest_of_the_class_submits(gradebook, make_class):
    assert gradebook.grade(make_class(1)) == gradebook.grade(make_class(3, 3)) == 0
    assert set(gradebook.read_column("total").values()) == {"6"}
    assert "now includes causal_mask" in gradebook.output


def test_newly_inferred_lesson_is_graded_for_students_of_earlier_batches(gradebook, make_class):
    assert gradebook.grade(make_class(3, 1)) == 0
    assert read_exercise_columns(gradebook) == ["attention"]
    later = {name: text for name, text in make_class(3, 3).items() if not name.startswith("s0")}
    assert gradebook.grade(later) == 0
    assert gradebook.read_column("causal_mask") == {"s0": "2", "s1": "2", "s2": "2"}


def test_first_submitters_wrong_file_does_not_set_the_assignment(
    gradebook, make_class, make_notebook
):
    assert gradebook.grade({"early/a.ipynb": make_notebook(causal_mask=True)}) == 0
    assert gradebook.grade(make_class(3)) == 0
    assert read_exercise_columns(gradebook) == ["attention"]
    assert "early: causal_mask went from 2 to no score" in gradebook.output


@pytest.mark.parametrize(("count", "expected"), [(1, "4"), (2, "4"), (5, "6"), (9, "6")])
def test_lesson_counts_if_half_the_class_submitted_it(gradebook, make_class, count, expected):
    assert gradebook.grade(make_class(10, count)) == 0
    assert set(gradebook.read_column("possible").values()) == {expected}


def test_ambiguous_assignment_stops_with_the_choices(gradebook, make_class, graded_notebooks):
    assert gradebook.grade(make_class(10, 4)) == 1 and graded_notebooks == []
    assert "`--lessons 03_self_attention` or `--lessons 03_self_attention 07_" in gradebook.output
    assert gradebook.regrade("--exercises", "attention") == 0


def test_class_split_between_two_lessons_is_ambiguous(gradebook, make_class, make_notebook):
    assert gradebook.grade(make_class(1) | {"s1/b.ipynb": make_notebook(causal_mask=True)}) == 1
    assert "ambiguous" in gradebook.output


@pytest.mark.parametrize("student_count", [1, 2, 10])
def test_zipped_workspace_adds_no_lesson(gradebook, make_class, student_count):
    workspace = {
        f"s0/my-course/exercises/{name}.ipynb": (
            get_materials_directory() / f"exercises/{name}.ipynb"
        )
        for name in LESSONS
    }
    files = {name: path.read_text("utf-8") for name, path in workspace.items()}
    del files["s0/my-course/exercises/03_self_attention.ipynb"]
    assert gradebook.grade(make_class(student_count) | files) == 0
    assert read_exercise_columns(gradebook) == ["attention"]
    assert set(gradebook.read_column("total").values()) == {"4"}


def test_exercises_are_inferred_without_metadata(gradebook, make_notebook):
    notebook = make_notebook(keep_metadata=False, MultiHeadAttention=True)  # imports two others
    assert gradebook.grade({"s0.ipynb": notebook, "s1.ipynb": notebook}) == 0
    assert read_exercise_columns(gradebook) == ["MultiHeadAttention"]


def test_exercise_added_to_a_released_notebook_counts(gradebook, make_notebook):
    notebook = json.loads(make_notebook(one_query_blend=True, attention=True))
    notebook["metadata"]["course_exercises"] = ["attention"]
    assert gradebook.grade({"s0.ipynb": json.dumps(notebook)}) == 0
    assert gradebook.read_column("total") == {"s0": "5"}


def test_exercise_that_is_not_installed_stops_the_run(gradebook, make_notebook):
    notebook = make_notebook("def row_means(x): pass", 'check("row_means")', attention=True)
    assert gradebook.grade({"s0.ipynb": notebook, "s1.ipynb": notebook}) == 1
    assert "'row_means'" in gradebook.output and "installation that released" in gradebook.output


@pytest.mark.parametrize("options", [[], ["--exercises", "attention"]])
def test_next_weeks_batch_is_refused_and_not_stored(gradebook, make_class, make_notebook, options):
    assert gradebook.grade(make_class(2), *options) == 0
    stored = {path: path.read_bytes() for path in gradebook.path.rglob("*.json")}
    files = {f"s{i}/b.ipynb": make_notebook(causal_mask=True) for i in range(2)}
    assert gradebook.grade(files) == 1 and "another assignment" in gradebook.output
    assert {path: path.read_bytes() for path in gradebook.path.rglob("*.json")} == stored


@pytest.mark.parametrize(
    ("options", "is_disabled"), [([], True), (["--no-solutions"], True), (["--solutions"], False)]
)
def test_release_disables_solutions_by_default(tmp_path, options, is_disabled):
    assert main(["release", "--out", str(tmp_path), "--lessons", "03", *options]) == 0
    cells = json.loads((tmp_path / "03_self_attention.ipynb").read_bytes())["cells"]
    text = "".join("".join(cell["source"]) for cell in cells)
    assert ('turn_off("solution")' in text) == is_disabled
    assert get_lesson_exercises("03")[-1].rubric[0] not in text


@pytest.mark.parametrize("options", [[], ["--nbgrader"]])
def test_release_on_a_full_disk_leaves_no_file(tmp_path, monkeypatch, capsys, options):
    command = ["release", "--out", str(tmp_path), "--lessons", "03", "07", *options]
    results = iter([None])

    def fail_after_first_call(_):
        if next(results, "full"):
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fail_after_first_call)
        assert main(command) == 1 and "No space left" in capsys.readouterr().err
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []
    assert main(command) == 0
