"""An assignment in the form that nbgrader assigns and autogrades."""

from typing import Any

from nbformat import NotebookNode
from nbformat.v4 import new_code_cell

from course_utils.checks.exercise import Exercise, Written
from course_utils.checks.registry import get_exercise

from .build import parse_sync_metadata

NBGRADER_CONFIG = """\
c = get_config()  # noqa: F821

c.CourseDirectory.course_id = "transformer-course"
c.Execute.timeout = 300  # Some checks run pretrained models.
"""
# nbgrader gives a test cell full points unless it raises or writes to stderr, which `check` and
# `passed` never do.
TEST_CELL_TEMPLATE = """\
from course_utils import check, passed

check("{name}")
assert passed("{name}"), "Not passed yet."
### BEGIN HIDDEN TESTS
assert passed("{name}", seed={seed}), "Not passed on fresh inputs."
### END HIDDEN TESTS"""


def make_cell_metadata(exercise: Exercise | Written, role: str) -> dict[str, Any]:
    roles = {"grade": False, "solution": False, "task": False, "locked": True, role: True}
    fields = {"schema_version": 3, "grade_id": exercise.name, "points": exercise.points}
    return {"nbgrader": roles | fields}


def convert_to_nbgrader_source(notebook: NotebookNode, seed: int) -> NotebookNode:
    """Answers are not nbgrader solution cells: it would erase their stubs and injected bugs."""
    cells = []
    for cell in notebook.cells:
        kind, name = parse_sync_metadata(cell)
        if kind == "heading" and isinstance(get_exercise(name), Written):
            cell.metadata = make_cell_metadata(get_exercise(name), "task")
        if not (cell.cell_type == "code" and cell.source.startswith("check(")):
            cells.append(cell)
        if kind == "answer" and isinstance(exercise := get_exercise(name), Exercise):
            test = TEST_CELL_TEMPLATE.format(name=name, seed=seed)
            cells.append(new_code_cell(test, metadata=make_cell_metadata(exercise, "grade")))
    notebook.cells = cells
    return notebook
