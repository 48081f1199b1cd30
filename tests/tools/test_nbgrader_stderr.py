"""nbgrader gives 0 to a test cell with output on stderr, so a check must leave none."""

import nbformat
import pytest
from nbclient import NotebookClient

from course_tools.nbgrader_source import convert_to_nbgrader_source
from course_utils.checks.registry import get_exercise

ANSWER = """
import logging, os, sys

logging.basicConfig(level=logging.INFO)

def last_vectors(x):
    logging.info("from logging")
    os.write(2, b"from descriptor 2\\n")
    print("from the original stream", file=sys.__stderr__)
    return x[:, {index}]
"""


@pytest.mark.parametrize(("index", "is_correct"), [(-1, True), (0, False)])
def test_stderr_output_does_not_affect_nbgrader_score(monkeypatch, index, is_correct):
    determine_grade = pytest.importorskip("nbgrader.utils").determine_grade
    monkeypatch.delenv("PYTEST_CURRENT_TEST")  # With it, ipykernel does not capture descriptor 2.
    cell = nbformat.v4.new_code_cell(
        ANSWER.format(index=index), metadata={"sync": "answer last_vectors"}
    )
    notebook = convert_to_nbgrader_source(nbformat.v4.new_notebook(cells=[cell]), seed=7)
    NotebookClient(notebook, allow_errors=True).execute()
    test_cell, points = notebook.cells[-1], get_exercise("last_vectors").points
    assert determine_grade(test_cell) == (points * is_correct, points)
    assert any("from logging" in output.get("text", "") for output in test_cell.outputs)
