"""Later batches, manual scores and overrides: no score is lowered or lost without a record."""

import json

import pytest

from course_tools.grading import class_grader
from course_tools.grading.notebook_grader import GradedAnswer
from course_tools.paths import get_materials_directory
from course_utils.checks.result import CheckResult, Status

pytestmark = pytest.mark.usefixtures("graded_notebooks")
QUESTION = "why_three_vectors"


@pytest.fixture
def two_students(gradebook, make_notebook):
    """A graded class in which s0 passed `attention` and s1 did not."""
    files = {
        f"s{i}/a.ipynb": make_notebook(attention=i == 0, why_three_vectors=f"Answer {i}.")
        for i in range(2)
    }
    assert gradebook.grade(files) == 0
    return gradebook


def read_changes(gradebook):
    columns = ["student", "exercise", "old_score", "new_score"]
    return [[row[name] for name in columns] for row in gradebook.read_rows("score_changes.csv")]


def test_late_file_adds_to_the_earlier_lessons(gradebook, make_notebook, graded_notebooks):
    first, second = make_notebook(attention=True), make_notebook(causal_mask=True)
    files = {"a_1_101_x.ipynb": first, "a_1_102_y.ipynb": second, "b_2_103_x.ipynb": first}
    assert gradebook.grade(files) == gradebook.grade({"b_LATE_2_201_y.ipynb": second}) == 0
    assert gradebook.read_column("total") == {"a (1)": "6", "b (2)": "6"}
    assert len(graded_notebooks) == 4


def test_lower_score_is_reported_and_the_old_value_is_kept(two_students, make_notebook):
    late = make_notebook(attention=False, why_three_vectors="Answer 0.")
    assert two_students.grade({"s0/b.ipynb": late}) == 0
    assert "s0: attention went from 4 to 0" in two_students.output
    assert two_students.regrade() == 0
    assert read_changes(two_students) == [["s0", "attention", "4", "0"]]


def test_regrading_an_earlier_batch_keeps_the_late_work(two_students, make_notebook):
    late = make_notebook(attention=True, why_three_vectors="Answer 1.")
    assert two_students.grade({"s1/a.ipynb": late}) == two_students.regrade(batch_index=0) == 0
    assert two_students.read_column("attention")["s1"] == "4"
    assert "an earlier run graded a later upload" in two_students.output


def test_batches_in_reverse_order_keep_the_later_upload(gradebook, make_notebook):
    assert gradebook.grade({"a_LATE_1_202_x.ipynb": make_notebook(attention=True)}) == 0
    assert gradebook.grade({"a_1_101_x.ipynb": make_notebook(attention=False)}) == 0
    assert gradebook.read_column("total") == {"a (1)": "4"}


def test_file_restored_in_place_is_graded_again(gradebook, make_notebook):
    for is_correct in (False, True, False):
        gradebook.batches.clear()  # The next archive gets the same path.
        assert gradebook.grade({"s0.ipynb": make_notebook(attention=is_correct)}) == 0
        assert gradebook.read_column("total") == {"s0": "4" if is_correct else "0"}


@pytest.mark.parametrize("kind", ["corrupt", "untouched", "helper in another lesson"])
def test_late_file_without_an_attempt_replaces_nothing(two_students, make_notebook, kind):
    late = {
        "corrupt": "{",
        "untouched": make_notebook(attention=None, why_three_vectors=None),
        "helper in another lesson": make_notebook("def attention(): pass", causal_mask=True),
    }[kind]
    assert (
        two_students.grade({"s0/b.ipynb": late, "s2/a.ipynb": make_notebook(attention=True)}) == 0
    )
    assert two_students.read_column("attention")["s0"] == "4"


def test_tie_between_versions_shows_the_later_written_answer(gradebook, make_notebook):
    files = {
        "a_1_900_final.ipynb": make_notebook(attention=True, why_three_vectors="First draft."),
        "a_1_1000_a.ipynb": make_notebook(attention=True, why_three_vectors="Final text."),
    }
    assert gradebook.grade(files) == 0
    page = gradebook.read_text("written.html")
    assert "Final text." in page and "First draft." not in page


def test_unavailable_verdict_is_not_scored_or_cached(gradebook, make_notebook, monkeypatch):
    marks = {"attention": GradedAnswer(CheckResult("attention", Status.UNAVAILABLE))}
    with monkeypatch.context() as patch:
        patch.setattr(class_grader, "grade_notebook", lambda *_: marks)
        assert gradebook.grade({"s0.ipynb": make_notebook(attention=True)}) == 0
    assert gradebook.read_column("attention") == {"s0": ""}
    assert gradebook.read_column("status")["s0"].startswith("incomplete")
    assert gradebook.regrade() == 0 and gradebook.read_column("attention") == {"s0": "4"}


def test_possible_is_the_same_for_the_whole_class(two_students):
    assert two_students.read_column("possible") == {"s0": "4", "s1": "4"}
    assert all("incomplete" in text for text in two_students.read_column("status").values())
    two_students.type_manual_scores({"s0": {"mark": "2"}})
    assert two_students.regrade() == 0
    assert two_students.read_column("possible") == {"s0": "7", "s1": "7"}
    assert two_students.read_column("status")["s0"] == "complete"
    assert "incomplete" in two_students.read_column("status")["s1"]
    two_students.type_manual_scores({"s1": {"mark": "0"}})
    assert two_students.regrade() == 0
    assert list(two_students.read_rows("grades.csv")[0].items())[-1] == ("possible", "7")


@pytest.mark.parametrize("is_deleted", [False, True])
def test_stale_or_deleted_score_file_loses_no_score(two_students, is_deleted):
    path = two_students.path / "written_marks.csv"
    stale = path.read_bytes()
    two_students.type_manual_scores({"s0": {"mark": "2", "comment": "Good example."}})
    assert two_students.regrade() == 0
    path.unlink() if is_deleted else path.write_bytes(stale)
    assert two_students.regrade() == 0 and "is restored" in two_students.output
    assert two_students.read_column(QUESTION)["s0"] == "2"
    assert two_students.read_rows("written_marks.csv")[0]["comment"] == "Good example."


def test_manual_score_is_replaced_or_cleared_with_a_record(two_students):
    for mark in ("3", "1", "Clear"):
        two_students.type_manual_scores({"s0": {"mark": mark}})
        assert two_students.regrade() == 0
    assert read_changes(two_students) == [["s0", QUESTION, "3", "1"], ["s0", QUESTION, "1", ""]]
    assert two_students.regrade() == 0 and two_students.read_column(QUESTION)["s0"] == ""


def test_edited_out_of_scales_the_score(two_students):
    two_students.type_manual_scores({"s0": {"mark": "5", "out_of": "10"}})
    assert two_students.regrade() == 0 and "counts as 50%" in two_students.output
    assert two_students.read_column(QUESTION)["s0"] == "1.5"


@pytest.mark.parametrize("out_of", ["0", "-3", "inf", "ten"])
def test_invalid_out_of_is_refused_with_its_line(two_students, out_of):
    two_students.type_manual_scores({"s0": {"mark": "0", "out_of": out_of}})
    assert two_students.regrade() == 1 and "line 2" in two_students.output


def test_changed_answer_replaces_its_row_and_reports_the_old_score(two_students, make_notebook):
    two_students.type_manual_scores({"s0": {"mark": "2"}})
    changed = make_notebook(attention=True, why_three_vectors="A new answer.")
    assert two_students.grade({"s0/a.ipynb": changed}) == 0  # with no run after the typing
    assert f"s0: {QUESTION} went from 2 to no score" in two_students.output
    assert [row["mark"] for row in two_students.read_rows("written_marks.csv")] == ["", ""]


def test_score_for_an_unknown_answer_id_is_reported(two_students):
    two_students.type_manual_scores({"s0": {"mark": "2", "answer_id": "x123"}})
    assert two_students.regrade() == 0 and "identifies no current answer" in two_students.output


def test_override_survives_regrading_and_reaches_the_student(two_students, make_notebook):
    override = {"student": "S1", "exercise": "attention", "score": "2,5", "comment": "<b>Close"}
    two_students.write_rows("overrides.csv", [override])
    assert two_students.regrade("--seed", "99") == 0
    assert two_students.read_column("attention") == {"s0": "4", "s1": "2.5"}
    assert "&lt;b&gt;Close" in two_students.read_feedback("s1")
    late = make_notebook(attention=True, why_three_vectors="Answer 1.")
    assert two_students.grade({"s1/a.ipynb": late}) == 0 and "still applies" in two_students.output
    assert two_students.read_column("attention")["s1"] == "2.5"


def test_removed_override_is_reported(two_students):
    override = {"student": "s0", "exercise": "attention", "score": "1", "comment": "Late."}
    two_students.write_rows("overrides.csv", [override])
    assert two_students.regrade() == 0
    (two_students.path / "overrides.csv").unlink()
    assert two_students.regrade() == 0 and "s0: attention went from 1 to 4" in two_students.output


@pytest.mark.parametrize(
    ("column", "value"), [("student", "s9"), ("exercise", "softmax"), ("score", "40")]
)
def test_invalid_override_is_refused_with_its_line(two_students, column, value):
    override = {"student": "s1", "exercise": "attention", "score": "2"} | {column: value}
    two_students.write_rows("overrides.csv", [override])
    assert two_students.regrade() == 1
    assert "overrides.csv, line 2" in two_students.output and value in two_students.output


def test_copy_of_the_solutions_is_flagged_for_the_instructor_only(two_students):
    solutions = json.loads(
        (get_materials_directory() / "solutions/03_self_attention.ipynb").read_bytes()
    )
    solutions["cells"] = [cell for cell in solutions["cells"] if "quiz(" not in str(cell["source"])]
    assert two_students.grade({"s2/a.ipynb": json.dumps(solutions)}) == 0
    flags = two_students.read_text("report.html").split("Possible copies")[1].split("</ul>")[0]
    assert "s2: " in flags and "s0: " not in flags
    assert "published" not in two_students.read_feedback("s2")


@pytest.mark.parametrize(("number", "message"), [(0, "writes format 0"), (3, "a later version")])
def test_unknown_gradebook_format_gets_a_true_message(two_students, number, message):
    (two_students.path / "gradebook.json").write_text(json.dumps({"format": number}))
    assert two_students.regrade() == 1 and message in two_students.output
