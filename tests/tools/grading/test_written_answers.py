"""A written answer reaches the instructor as it was typed, wherever it was typed."""

import json
import shutil

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell

from course_tools.grading.free_response import collect_response
from course_tools.grading.notebook_grader import grade_notebook
from course_tools.grading.processes import start_unsandboxed_worker
from course_tools.grading.sandbox import Sandbox
from course_tools.grading.self_check import check_notebook_file
from course_tools.grading.written_answers import MAX_ANSWER_LENGTH, protect_latex
from course_tools.paths import get_checkout_root
from course_utils.checks.notebook_file import parse_notebook, read_notebook
from course_utils.checks.registry import LESSONS, get_exercise, get_lesson_exercises
from course_utils.checks.result import Status
from course_utils.checks.source import get_starter_code

QUESTION = get_exercise("why_three_vectors")
STUB = get_starter_code(QUESTION)
ANSWER = "A query asks, and a key doesn't."


@pytest.fixture(scope="module")
def start_worker():
    sandbox = Sandbox([])
    yield sandbox.start_worker if shutil.which("bwrap") else start_unsandboxed_worker
    sandbox.close()


@pytest.fixture
def grade_edited_notebook(start_worker):
    """Grade the exercise notebook, with `cells` in place of the question's answer cell."""

    def grade_edited_notebook(*cells, below_check=(), prompt_suffix=""):
        notebook = nbformat.read(
            get_checkout_root() / "exercises/03_self_attention.ipynb", as_version=4
        )
        index = [cell.source for cell in notebook.cells].index(STUB)
        notebook.cells[index - 1].source += prompt_suffix
        notebook.cells[index + 2 : index + 2] = below_check
        notebook.cells[index : index + 1] = [
            new_code_cell(cell) if isinstance(cell, str) else cell for cell in cells
        ]
        text = parse_notebook("work", json.dumps(notebook).encode())
        return grade_notebook(text, [QUESTION], start_worker, 2)[QUESTION.name]

    return grade_edited_notebook


def assign_answer(text):
    return f'{QUESTION.name} = """\n{text}\n"""'


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        ([STUB, new_markdown_cell(ANSWER)], {}),
        ([new_markdown_cell(ANSWER), STUB], {}),
        ([new_markdown_cell(ANSWER)], {}),
        ([new_markdown_cell(assign_answer(ANSWER))], {}),
        ([STUB], {"below_check": [new_code_cell("x = 1  # a test"), new_markdown_cell(ANSWER)]}),
        ([STUB], {"prompt_suffix": f"\n\n{ANSWER}"}),
        ([f"# {ANSWER}\n{STUB}"], {}),
        ([STUB, f"# {ANSWER}"], {}),
        ([f'{STUB}\n"""{ANSWER}"""'], {}),
        ([ANSWER], {}),
        ([assign_answer(ANSWER), STUB, f"{QUESTION.name} = 3"], {}),
    ],
)
def test_answer_is_extracted_from_any_cell_of_its_section(grade_edited_notebook, cells, options):
    answer = grade_edited_notebook(*cells, **options)
    assert (answer.verdict.status, answer.text) == (Status.TO_MARK, ANSWER)


def test_unedited_prompt_is_not_extracted_as_an_answer():
    paths = [get_checkout_root() / f"exercises/{lesson}.ipynb" for lesson in LESSONS]
    for path in [
        *paths,
        *sorted((get_checkout_root() / "tests/fixtures").glob("*/assignment/*.ipynb")),
    ]:
        for question in (e for e in get_lesson_exercises(path.stem) if e.kind == "explain"):
            verdict, text = collect_response(read_notebook(path), question, "", False)
            assert (verdict.status, text) == (Status.NOT_ATTEMPTED, ""), path


def test_surrounding_text_goes_to_summary_and_leaves_answer_unchanged(grade_edited_notebook):
    assert grade_edited_notebook(assign_answer("# Keys\nSee below.")).verdict.summary == ""
    answer = grade_edited_notebook(assign_answer("See below."), new_markdown_cell(ANSWER))
    assert answer.text == "See below." and ANSWER in answer.verdict.summary


@pytest.mark.parametrize(
    "text",
    [
        r"$\frac{q \times k}{\sqrt{d}}$, $\alpha \neq \beta$, $\text{softmax}$ and $\rho$",
        r"\frac{1}{2} \times \theta \nabla \vec{v} \right)",
        r"$\xi$, \underbrace{x} and $\Upsilon$",
        "$$\n" + r"\begin{matrix} a \\ b \end{matrix}" + "\n$$",
    ],
)
def test_latex_backslashes_are_preserved(grade_edited_notebook, text):
    assert grade_edited_notebook(assign_answer(text)).text == text


@pytest.mark.parametrize(
    "literal",
    [
        r'"One.\nTwo\tthree \"quoted\" \u00e9 \x41 \N{DEGREE SIGN} it\'s\r\n"',
        r'"$\\frac{a}{b}$ and \\times"',
        r'r"$\frac{a}{b}$"',
        r'"It costs $5.\nThe other costs $6."',
        '"""\\\nA continued \\\nline."""',
    ],
)
def test_ordinary_escapes_keep_their_python_meaning(literal):
    assert eval(protect_latex(literal)) == eval(literal)


def test_truncation_is_reported(grade_edited_notebook, save_notebook, start_worker):
    long_text = "word " * MAX_ANSWER_LENGTH
    for cell in (assign_answer(long_text), new_markdown_cell(long_text)):
        answer = grade_edited_notebook(cell)
        assert "20,000" in answer.verdict.summary and 0 < len(answer.text) <= MAX_ANSWER_LENGTH
    assert "20,000" in check_notebook_file(
        save_notebook("work", assign_answer(long_text)), start_worker
    )
