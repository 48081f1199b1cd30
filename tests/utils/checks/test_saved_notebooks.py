"""`check FILE`, and loading answers from saved notebooks that contain other code and errors."""

import json

import pytest

from course_tools.cli import main
from course_tools.grading.notebook_grader import grade_notebook
from course_tools.grading.processes import start_unsandboxed_worker
from course_tools.grading.self_check import check_notebook_file
from course_tools.paths import get_checkout_root
from course_utils.checks import Exercise
from course_utils.checks.evaluation import evaluate_answer
from course_utils.checks.notebook_execution import SavedCode, load_answers
from course_utils.checks.notebook_file import read_notebook
from course_utils.checks.registry import LESSONS, get_lesson_exercises
from course_utils.checks.result import Status
from course_utils.checks.source import get_answer_source, get_starter_code
from course_utils.errors import CourseError

CORRECT = "def last_vectors(x):\n    return x[:, -1]"


@pytest.mark.parametrize("lesson", LESSONS)
def test_each_solution_passes_with_only_its_dependencies(lesson):
    code = SavedCode(read_notebook(get_checkout_root() / f"solutions/{lesson}.ipynb").code)
    for exercise in get_lesson_exercises(lesson):
        result = code.run(exercise, next(code.iterate_versions(exercise))).evaluate(exercise)
        assert result.status in (Status.PASSED, Status.TO_MARK), result


@pytest.mark.parametrize("lesson", ["03_self_attention", "20_scaling"])
def test_solutions_score_max_points_and_starter_code_scores_zero(lesson):
    points = sum(e.points for e in get_lesson_exercises(lesson) if isinstance(e, Exercise))
    assert f"\n{points} of {points} points." in check_notebook_file(
        get_checkout_root() / f"solutions/{lesson}.ipynb"
    )
    assert check_notebook_file(get_checkout_root() / f"exercises/{lesson}.ipynb").endswith(
        f"\n0 of {points} points."
    )


@pytest.mark.parametrize("lesson", LESSONS)
def test_each_exercise_passes_when_the_others_are_stubs(lesson):
    exercises = [e for e in get_lesson_exercises(lesson) if isinstance(e, Exercise)]
    saved = load_answers(
        get_checkout_root() / f"solutions/{lesson}.ipynb", {e.name for e in exercises}
    )
    namespace = {}
    for answer in saved.answers.values():
        namespace |= answer.namespace
    for exercise in exercises:
        for other in exercises:
            source = (
                get_answer_source(other.reference) if other is exercise else get_starter_code(other)
            )
            exec(compile(source, "<cell>", "exec"), namespace)
        stubs = dict(namespace)
        result = evaluate_answer(exercise, namespace[exercise.name])
        assert result.status is Status.PASSED, result
        assert namespace == stubs


def test_only_the_dependencies_of_an_answer_are_executed(save_notebook, tmp_path):
    path = save_notebook(
        "renamed (2)",
        "%pip install something\n!echo hello\nimport torch",
        f"x = open({str(tmp_path / 'ran')!r}, 'w')\nwhile True: pass",
        "this is not Python",
        "LAST = 0\nLAST -= 1\ndef helper(x):\n    return x[:, LAST]",
        "def last_vectors(x):\n    return x",
        "%%time\ndef last_vectors(x):\n    return helper(x)\n1 / 0",
    )
    assert "last_vectors: passed" in check_notebook_file(path)
    assert not (tmp_path / "ran").exists()


def test_only_loops_that_mutate_a_dependency_are_executed(save_notebook, tmp_path):
    path = save_notebook(
        "00",
        "import torch\nINDICES = [i for i in (0,)]\nfor i in (-1,):\n    INDICES.append(i)",
        "def last_vectors(x):\n    return torch.clone(x[:, INDICES[1]])",
        f"for i in range(1):\n    open({str(tmp_path / 'ran')!r}, 'w')",
        f"if True:\n    import torch\n    torch.save(1, {str(tmp_path / 'ran')!r})",
    )
    assert "last_vectors: passed" in check_notebook_file(path)
    assert not (tmp_path / "ran").exists()


def test_syntax_error_in_a_cell_is_reported(save_notebook):
    text = check_notebook_file(save_notebook("00", CORRECT, "def softmax(x)\n    return x"))
    assert "last_vectors: passed" in text
    assert "softmax: not right yet. Its cell does not run." in text and "SyntaxError" in text


def test_byte_order_mark_and_crlf_do_not_change_the_report(save_notebook):
    path = save_notebook("mes réponses", "# é\n" + CORRECT)
    expected = check_notebook_file(path)
    text = path.read_text(encoding="utf-8").replace("\\n", "\\r\\n")
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert check_notebook_file(path) == expected


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (None, "Cannot read"),
        ('{"cells": [', "corrupt"),
        ("[1, 2]", "not a Jupyter notebook"),
        (json.dumps({"cells": []}), "defines no answer"),
    ],
)
def test_invalid_file_is_reported_and_other_files_are_graded(
    save_notebook, capsys, content, reason
):
    valid_path = save_notebook("good", CORRECT)
    invalid_path = valid_path.with_name("bad.ipynb")
    if content is not None:
        invalid_path.write_text(content)
    assert main(["check", str(invalid_path), str(valid_path)]) == 1
    output = capsys.readouterr()
    assert reason in output.err and "last_vectors: passed" in output.out


def test_worker_restart_failure_raises_instead_of_scoring(save_notebook):
    starts = [start_unsandboxed_worker]

    def start_worker_once():
        if not starts:
            raise CourseError("The sandbox failed")
        return starts.pop()()

    second_name = get_lesson_exercises("00_start_here")[1].name
    path = save_notebook("00", CORRECT, f"import os\ndef {second_name}(*_):\n    os._exit(0)")
    notebook, exercises = read_notebook(path), get_lesson_exercises("00_start_here")[:2]
    with pytest.raises(CourseError, match="The sandbox failed"):
        grade_notebook(notebook, exercises, start_worker_once, 1)
