"""Notebooks from earlier releases: migrated imports, and duplicates of their starter code."""

import ast
import re
import subprocess
import sys

import pytest

from course_tools.paths import get_checkout_root
from course_utils.checks import Exercise
from course_utils.checks.evaluation import evaluate_answer
from course_utils.checks.notebook_execution import SavedCode, is_starter_code
from course_utils.checks.notebook_file import read_notebook
from course_utils.checks.registry import get_exercise, iterate_exercises
from course_utils.checks.result import Status
from course_utils.checks.source import (
    compile_definition,
    compute_fingerprint,
    get_answer_source,
    get_starter_code,
)
from course_utils.import_migration import migrate_imports

FIXTURES = get_checkout_root() / "tests/fixtures"
OLD_MODULE = "course_utils.checks.lessons.lesson_12_t5"
NEW_MODULE = "course_lessons.lesson_12_t5.exercises"
EXERCISES = [exercise for _, exercise in iterate_exercises() if isinstance(exercise, Exercise)]
STUB = '''def top_k(logits: Tensor, k: int) -> Tensor:
    """A docstring."""
    count = k
    if count < 1:
        raise ValueError(f"k is {k}.")
    raise NotImplementedError'''


@pytest.mark.parametrize(
    "template",
    [
        "from {} import teacher_forcing",
        "# Comment.\r\nfrom {} import (\r\n    teacher_forcing,\r\n)",
        "%%time\nif True:\n    from {0} import a\nfrom {0} import b\nnot Python!",
    ],
)
def test_migrate_imports_replaces_only_the_module_path(template):
    expected = template.format(NEW_MODULE)
    assert migrate_imports(template.format(OLD_MODULE)) == expected == migrate_imports(expected)


@pytest.mark.parametrize(
    "source", ["from course_utils.checks import Draw", f'text = "from {OLD_MODULE} import a"']
)
def test_migrate_imports_preserves_other_code(source):
    assert migrate_imports(source) == source


def test_import_migration_does_not_import_torch():
    program = "import sys, course_utils.import_migration; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_supplied_imports_of_a_released_assignment_resolve():
    notebook = read_notebook(FIXTURES / "0.2.1/assignment/15_three_families.ipynb")
    namespace = {}
    exec(next(cell for cell in notebook.code if cell.startswith("# Supplied")), namespace)
    assert namespace["fact_sheet"] is get_exercise("fact_sheet").reference


def count_definitions(*cells):
    return len(SavedCode(cells).statements)


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("*/assignment/*.ipynb")), ids=lambda path: path.stem
)
def test_duplicate_of_released_starter_code_is_ignored(path):
    notebook = read_notebook(path)
    exercises = [exercise for exercise in EXERCISES if exercise.name in notebook.assigned]
    assert exercises
    for exercise in exercises:
        pattern = rf"^(def|class) {exercise.name}\b"
        (starter,) = (cell for cell in notebook.code if re.search(pattern, cell, re.MULTILINE))
        assert count_definitions(get_answer_source(exercise.reference), starter) == 1


@pytest.mark.parametrize("exercise", EXERCISES, ids=lambda exercise: exercise.name)
def test_only_the_starter_code_is_classified_as_starter_code(exercise):
    starter = get_starter_code(exercise)
    assert is_starter_code(ast.parse(starter).body[0], exercise.name)
    for edits in [{}, *(mistake.edits for mistake in exercise.mistakes)]:
        source = get_answer_source(exercise.reference, edits)
        assert is_starter_code(ast.parse(source).body[0], exercise.name) == (source == starter)


@pytest.mark.parametrize(
    ("old", "new", "is_equal"),
    [
        ("A docstring.", "Other words.", True),
        ('"""A docstring."""', "# A comment.", True),
        ("count", "kept_count", True),
        ("k is {k}.", "k must be at least 1, not {k}.", True),
        (": Tensor", "", True),
        ("count < 1", "k < 1", False),
        ("count < 1", "count < 1.0", False),
        ("ValueError", "TypeError", False),
        ("    raise NotImplementedError", "        raise NotImplementedError", False),
    ],
)
def test_fingerprint_ignores_wording_but_not_behavior(old, new, is_equal):
    original, edited = (ast.parse(source).body[0] for source in (STUB, STUB.replace(old, new)))
    assert (compute_fingerprint(original) == compute_fingerprint(edited)) == is_equal


def test_stub_with_fewer_supplied_statements_is_starter_code():
    stub = "def bleu(hypotheses, references):\n    check_pairing(hypotheses, references)\n"
    last_line = "    raise NotImplementedError"
    assert count_definitions("def bleu(): pass", stub + last_line) == 1
    assert count_definitions("def bleu(): pass", f"{stub}    return 0\n{last_line}") == 2


def test_stub_with_a_longer_error_message_is_not_attempted():
    exercise = get_exercise("top_k")
    source = STUB.replace("    count = k\n", "").replace("count", "k").replace("{k}", "{k} " * 9)
    result = evaluate_answer(exercise, compile_definition(source, exercise.reference))
    assert result.status is Status.NOT_ATTEMPTED
