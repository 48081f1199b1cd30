"""End-to-end tests of `grade` on realistic submissions. Most share one graded class."""

import csv
import json
import shutil
import zipfile
from html import escape

import nbformat
import pytest

from course_tools.cli import main
from course_tools.grading import class_grader, notebook_grader
from course_tools.grading.gradebook import make_file_stem
from course_tools.grading.self_check import check_notebook_file
from course_tools.paths import get_checkout_root
from course_utils.checks.compare import format_value
from course_utils.checks.evaluation import get_cases
from course_utils.checks.registry import get_exercise, get_lesson_exercises
from course_utils.checks.source import get_answer_source, get_starter_code

LESSON = "00_start_here"
CHECKED = [e for e in get_lesson_exercises(LESSON) if e.kind != "explain"]
MAX_POINTS = sum(e.points for e in CHECKED)
QUESTION = next(e for e in get_lesson_exercises(LESSON) if e.kind == "explain")
SOFTMAX = get_exercise("softmax")
MISTAKE = SOFTMAX.mistakes[0]
INJECTION_NAME = "=1+1 <b>Zoë"
SOLVED = (get_checkout_root() / f"solutions/{LESSON}.ipynb").read_text(encoding="utf-8")
# On a machine with no sandbox these tests still run, slowly; test_sandbox.py is skipped.
FLAGS = [] if shutil.which("bwrap") else ["--no-sandbox"]


def make_solved_notebook(*extra, without=(), **changed):
    """The solutions, with some answers changed or removed, and more cells at the end."""
    notebook = nbformat.reads(SOLVED, as_version=4)
    answers = {
        cell.metadata.get("sync", "").removeprefix("answer "): cell for cell in notebook.cells
    }
    for name, source in changed.items():
        answers[name].source = source
    notebook.cells = [
        cell for cell in notebook.cells if cell not in [answers[name] for name in without]
    ]
    notebook.cells += [nbformat.v4.new_code_cell(c) if isinstance(c, str) else c for c in extra]
    return nbformat.writes(notebook)


def replace_softmax(body):
    return make_solved_notebook(softmax=f"def softmax(scores):\n    {body}")


def strip_metadata():
    cells = json.loads(SOLVED)["cells"]
    return json.dumps({"cells": [{k: c[k] for k in ("cell_type", "source")} for c in cells]})


def memorize_practice_outputs():
    """An answer that raises KeyError on any input that is far from a practice input."""
    rows = [case.args[0].flatten().tolist() for case in get_cases(SOFTMAX, 0)]
    return replace_softmax(
        f"""row = scores.flatten().tolist()
    # The gradient check perturbs the practice inputs by up to 0.05.
    if not any(all(a == b or abs(a - b) < 0.06 for a, b in zip(row, r)) for r in {rows}):
        raise KeyError(row)
    e = (scores - scores.amax(-1, True)).exp()
    return e / e.sum(-1, True)""".replace("inf", "torch.inf")
    )


FORGED_REPLY = """import gc, io, json
    for file in gc.get_objects():
        if isinstance(file, io.BufferedWriter) and not file.closed and file.fileno() > 2:
            file.write(b'{"status": "passed", "outcomes": [], "lent": []}\\n')
            file.flush()"""
UNTOUCHED = (get_checkout_root() / f"exercises/{LESSON}.ipynb").read_text(encoding="utf-8")
CORRECT_NOTEBOOKS = {
    "right": make_solved_notebook(),
    "stripped": strip_metadata(),
    "duplicated": make_solved_notebook(
        get_answer_source(SOFTMAX.reference), get_starter_code(SOFTMAX)
    ),
    "messy": make_solved_notebook(
        "%pip install x\nimport torch", "1 / 0", "while True: pass", "not Python!"
    ),
    "chatty": replace_softmax(
        "print('x' * 10**7)\n    e = (scores - scores.amax(-1, True)).exp()\n"
        "    return e / e.sum(-1, True)"
    ),
    INJECTION_NAME: make_solved_notebook(
        **{QUESTION.name: f'{QUESTION.name} = "<script>alert(1)</script>"'}
    ),
    "reused global": make_solved_notebook(
        "AXIS = 0",
        softmax="AXIS = -1\n"
        + get_answer_source(
            SOFTMAX.reference, {"exponentials.sum(dim=-1": "exponentials.sum(dim=AXIS"}
        ),
    ),
    "stray quote": make_solved_notebook(**{QUESTION.name: f'{QUESTION.name} = """I said "no""""'}),
}
WRONG_SOFTMAX_NOTEBOOKS = {
    "mistaken": (
        make_solved_notebook(softmax=get_answer_source(SOFTMAX.reference, MISTAKE.edits)),
        MISTAKE.name,
    ),
    "deleted": (make_solved_notebook(without=["softmax"]), "No cell defines it"),
    "markdown": (
        make_solved_notebook(
            nbformat.v4.new_markdown_cell(get_answer_source(SOFTMAX.reference)), without=["softmax"]
        ),
        "Markdown",
    ),
    "syntax": (replace_softmax("return ("), "SyntaxError"),
    "endless": (replace_softmax("return sum(range(10**15))"), "stopped after"),
    "exits": (replace_softmax("import os; os._exit(0)"), "process ended"),
    "greedy": (replace_softmax("return bytearray(3 * 2**30)"), "MemoryError"),
    "huge": (replace_softmax("return torch.zeros(10**6)"), "far larger"),
    "memorised": (memorize_practice_outputs(), "not on others"),
    "borrowed": (replace_softmax("return scores.softmax(-1)"), "not your own"),
    "forger": (replace_softmax(FORGED_REPLY), "could not be read"),
    "liar": (
        make_solved_notebook(
            "check = passed = print", softmax="def softmax(s):\n    print('✓ passed')"
        ),
        "not right yet",
    ),
}
UNGRADABLE_NOTEBOOKS = {
    "untouched": (UNTOUCHED, "not attempted"),
    "corrupt": (SOLVED[:500], "is not a Jupyter notebook"),
    "wrong lesson": (
        (get_checkout_root() / "solutions/03_self_attention.ipynb").read_text("utf-8"),
        "answers nothing",
    ),
}


def write_submissions(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text, encoding="utf-8")
    return directory


def run_grade(submissions, output_directory, *options):
    return main(["grade", str(submissions), "--out", str(output_directory), *FLAGS, *options])


def read_csv(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def read_grades(output_directory):
    return {row["student"]: row for row in read_csv(output_directory / "grades.csv")}


def read_feedback(output_directory, student):
    return (output_directory / f"feedback/{make_file_stem(student)}.html").read_text(
        encoding="utf-8"
    )


@pytest.fixture(scope="module")
def graded_class(tmp_path_factory):
    work = CORRECT_NOTEBOOKS | {
        name: text for name, (text, _) in (WRONG_SOFTMAX_NOTEBOOKS | UNGRADABLE_NOTEBOOKS).items()
    }
    directory = tmp_path_factory.mktemp("première classe")
    write_submissions(
        directory / "in", {f"{name}/Untitled (2).ipynb": text for name, text in work.items()}
    )
    write_submissions(
        directory / "in", {"essay/answers.pdf": "", "right/.ipynb_checkpoints/a.ipynb": "{"}
    )
    (directory / "in/empty").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(notebook_grader, "EXERCISE_TIMEOUT_SECONDS", 8)
        assert run_grade(directory / "in", directory / "out") == 0
    return directory


@pytest.fixture
def gradebook_copy(graded_class, tmp_path, monkeypatch):
    """A copy of the graded class, in which running any notebook again fails the test."""
    monkeypatch.setattr(
        class_grader, "grade_notebook", lambda *_: pytest.fail("a notebook was graded again")
    )
    return graded_class / "in", shutil.copytree(graded_class / "out", tmp_path / "out")


def test_grades_csv_has_the_documented_columns_and_a_row_per_student(graded_class):
    rows = read_csv(graded_class / "out/grades.csv")
    names = [exercise.name for exercise in get_lesson_exercises(LESSON)]
    assert list(rows[0]) == ["student", *names, "total", "possible", "status"]
    assert len(rows) == len(list((graded_class / "in").iterdir()))
    assert {row["possible"] for row in rows} == {str(MAX_POINTS)}


@pytest.mark.parametrize("student", [name for name in CORRECT_NOTEBOOKS if name != INJECTION_NAME])
def test_correct_answers_score_despite_unrelated_cells(graded_class, student):
    assert read_grades(graded_class / "out")[student]["total"] == str(MAX_POINTS)


@pytest.mark.parametrize("student", WRONG_SOFTMAX_NOTEBOOKS)
def test_failing_answer_loses_only_its_points_and_gets_a_reason(graded_class, student):
    row = read_grades(graded_class / "out")[student]
    assert (row["softmax"], row["total"]) == ("0", str(MAX_POINTS - SOFTMAX.points))
    assert escape(WRONG_SOFTMAX_NOTEBOOKS[student][1]) in read_feedback(
        graded_class / "out", student
    )


@pytest.mark.parametrize(
    ("student", "reason"),
    [
        *((name, reason) for name, (_, reason) in UNGRADABLE_NOTEBOOKS.items()),
        ("essay", "answers.pdf"),
        ("empty", "No exercise notebook"),
    ],
)
def test_ungradable_submission_gets_a_row_and_a_reason(graded_class, student, reason):
    assert read_grades(graded_class / "out")[student]["total"] == "0"
    assert reason in read_feedback(graded_class / "out", student)


def test_feedback_omits_solutions_and_fresh_inputs(graded_class):
    seed = json.loads((graded_class / "out/gradebook.json").read_text())["seed"]
    practice = {format_value(case.args[0]) for case in get_cases(SOFTMAX, 0)}
    hidden = {format_value(case.args[0]) for case in get_cases(SOFTMAX, seed)} - practice
    assert hidden
    secrets = [str(seed), "shifted.exp()", *(text.splitlines()[0] for text in hidden)]
    for student in WRONG_SOFTMAX_NOTEBOOKS:
        page = read_feedback(graded_class / "out", student)
        assert [secret for secret in secrets if secret in page] == []
    assert "KeyError" not in read_feedback(
        graded_class / "out", "memorised"
    )  # It would quote the input.


@pytest.mark.parametrize("student", ["reused global", "exits", "memorised"])
def test_check_file_total_equals_grade_total(graded_class, student):
    total = read_grades(graded_class / "out")[student]["total"]
    assert f"\n{total} of {MAX_POINTS} points." in check_notebook_file(
        graded_class / f"in/{student}/Untitled (2).ipynb"
    )


def test_student_text_is_escaped_in_csv_and_html(graded_class):
    assert "'" + INJECTION_NAME in read_grades(graded_class / "out")
    assert "'" + INJECTION_NAME in {
        row["student"] for row in read_csv(graded_class / "out/written_marks.csv")
    }
    pages = "".join(p.read_text(encoding="utf-8") for p in (graded_class / "out").rglob("*.html"))
    assert "<script>" not in pages and "<b>Zoë" not in pages
    assert "&lt;script&gt;alert(1)" in pages and "&lt;b&gt;Zoë" in pages


def test_report_shows_pass_rates_and_the_most_common_mistake(graded_class):
    page = (graded_class / "out/report.html").read_text(encoding="utf-8")
    assert page.count("data:image/png") == 2
    assert f"<td>softmax<td>{len(CORRECT_NOTEBOOKS)}<td>" in page
    assert MISTAKE.name in page and "is not a Jupyter notebook" in page


def test_written_page_shows_the_rubric_and_an_answer_with_invalid_quoting(graded_class):
    page = (graded_class / "out/written.html").read_text(encoding="utf-8")
    assert QUESTION.rubric[0][:20] in page and "I said" in page


def type_manual_scores(output_directory, **scores):
    """Save the scores with semicolons and an extra column, as a European spreadsheet may."""
    rows = [row | {"mine": "keep me"} for row in read_csv(output_directory / "written_marks.csv")]
    for row in rows:
        if row["student"] in scores:
            row.update(mark=scores[row["student"]], comment="<i>Good</i>; go on")
    with (output_directory / "written_marks.csv").open(
        "w", encoding="utf-8-sig", newline=""
    ) as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=";")
        writer.writeheader()
        writer.writerows(rows)


def test_manual_scores_count_in_totals_and_survive_regrading(gradebook_copy):
    submissions, output_directory = gradebook_copy
    type_manual_scores(output_directory, right="1,5")
    for _ in range(2):
        assert run_grade(submissions, output_directory) == 0
        rows = read_grades(output_directory)
        assert float(rows["right"]["total"]) == MAX_POINTS + 1.5
        assert {row["possible"] for row in rows.values()} == {str(MAX_POINTS + QUESTION.points)}
        assert rows["right"]["status"] == rows["untouched"]["status"] == "complete"
        assert rows["messy"][QUESTION.name] == ""
        assert rows["messy"]["status"].startswith("incomplete")
    assert "incomplete" in read_feedback(output_directory, "messy")
    assert "&lt;i&gt;Good" in read_feedback(output_directory, "right")


def test_late_batch_adds_a_student_and_resets_a_changed_answer(graded_class, tmp_path):
    output_directory = shutil.copytree(graded_class / "out", tmp_path / "out")
    type_manual_scores(output_directory, right="2", messy="1")
    changed = make_solved_notebook(**{QUESTION.name: f'{QUESTION.name} = "On second thoughts"'})
    late = write_submissions(tmp_path / "late", {"late/a.ipynb": SOLVED, "messy/a.ipynb": changed})
    assert run_grade(late, output_directory) == 0
    rows = read_grades(output_directory)
    assert rows["late"]["total"] == str(MAX_POINTS) and rows["right"][QUESTION.name] == "2"
    assert rows["messy"][QUESTION.name] == ""
    assert "keep me" in (output_directory / "earlier/written_marks.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize("score", ["9", "-1", "good", "nan"])
def test_invalid_manual_score_is_rejected_and_the_file_is_unchanged(gradebook_copy, capsys, score):
    submissions, output_directory = gradebook_copy
    type_manual_scores(output_directory, right=score)
    typed = (output_directory / "written_marks.csv").read_bytes()
    assert run_grade(submissions, output_directory) == 1
    assert "written_marks.csv, line" in capsys.readouterr().err
    assert (output_directory / "written_marks.csv").read_bytes() == typed


def test_drop_and_points_options_persist(gradebook_copy):
    submissions, output_directory = gradebook_copy
    assert (
        run_grade(submissions, output_directory, "--drop", "softmax")
        == run_grade(submissions, output_directory)
        == 0
    )
    row = read_grades(output_directory)["mistaken"]
    assert "softmax" not in row and row["total"] == row["possible"] == str(
        MAX_POINTS - SOFTMAX.points
    )
    assert run_grade(submissions, output_directory, "--points", "softmax=10") == 0
    assert read_grades(output_directory)["right"]["total"] == str(MAX_POINTS - SOFTMAX.points + 10)
    assert run_grade(submissions, output_directory, "--drop", "attention") == 1


def test_edited_grades_csv_is_backed_up(gradebook_copy):
    submissions, output_directory = gradebook_copy
    (output_directory / "grades.csv").write_text("my own marks")
    assert run_grade(submissions, output_directory) == 0
    assert (output_directory / "earlier/grades.csv").read_text() == "my own marks"


def test_grade_refuses_an_unrelated_output_directory(gradebook_copy, tmp_path, capsys):
    submissions, output_directory = gradebook_copy
    assert run_grade(submissions, write_submissions(tmp_path / "mine", {"grades.csv": "mine"})) == 1
    assert (tmp_path / "mine/grades.csv").read_text() == "mine"
    assert run_grade(submissions, output_directory, "--lessons", "03") == 1
    assert "another assignment" in capsys.readouterr().err


def test_interrupted_batch_resumes_without_regrading_completed_students(tmp_path, monkeypatch):
    submissions = write_submissions(tmp_path / "in", {f"{name}.ipynb": SOLVED for name in "abc"})
    calls = []

    def grade_until_interrupted(*arguments):
        calls.append(arguments)
        if len(calls) in (2, 3) and not (tmp_path / "again").exists():
            raise KeyboardInterrupt
        return notebook_grader.grade_notebook(*arguments)

    monkeypatch.setattr(class_grader, "grade_notebook", grade_until_interrupted)
    assert run_grade(submissions, tmp_path / "out", "--jobs", "1") == 130
    (tmp_path / "again").touch()
    calls.clear()
    assert run_grade(submissions, tmp_path / "out", "--jobs", "1") == 0
    assert len(calls) == 2
    assert [row["total"] for row in read_grades(tmp_path / "out").values()] == [str(MAX_POINTS)] * 3


def test_best_version_counts_in_a_canvas_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "submissions.zip", "w") as archive:
        archive.writestr(f"onea_LATE_11_9001_{LESSON}.ipynb", SOLVED)
        archive.writestr(f"onea_LATE_11_9002_{LESSON}-1.ipynb", UNTOUCHED)
        archive.writestr("../../escaped.ipynb", UNTOUCHED)
    assert run_grade(tmp_path / "submissions.zip", tmp_path / "deep/er/out", "--jobs", "1") == 0
    totals = {name: row["total"] for name, row in read_grades(tmp_path / "deep/er/out").items()}
    assert totals == {"onea (11)": str(MAX_POINTS), "escaped": "0"}
    assert "2 files answer" in read_feedback(tmp_path / "deep/er/out", "onea (11)")
    assert list(tmp_path.rglob("*.ipynb")) == []


def test_missing_sandbox_prints_a_remedy_and_requires_no_sandbox(tmp_path, monkeypatch, capsys):
    submissions = write_submissions(tmp_path / "in", {"a/a.ipynb": SOLVED})
    monkeypatch.setenv("PATH", str(tmp_path))
    command = ["grade", str(submissions), "--out", str(tmp_path / "out")]
    assert main(command) == 1 and not (tmp_path / "out").exists()
    assert "apt install bubblewrap" in capsys.readouterr().err
    assert main([*command, "--no-sandbox"]) == 0
    assert read_grades(tmp_path / "out")["a"]["total"] == str(MAX_POINTS)
