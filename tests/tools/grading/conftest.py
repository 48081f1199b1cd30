"""Generated submissions, and a gradebook that is driven through the command line."""

import csv
import json
import shutil
import zipfile
from functools import cache

import pytest

from course_tools.cli import main
from course_tools.grading import class_grader
from course_tools.grading.gradebook import make_file_stem
from course_tools.grading.notebook_grader import GradedAnswer
from course_tools.release import build_assignment_notebook, serialize_notebook
from course_utils.checks.registry import get_exercise, locate_exercise
from course_utils.checks.source import get_answer_source, get_starter_code


@cache
def release_notebook(names):
    return serialize_notebook(
        build_assignment_notebook(locate_exercise(names[0])[0], list(names), ["solution"])
    )


def make_answer_cell(name, answer):
    exercise = get_exercise(name)
    if answer is None:
        return get_starter_code(exercise)
    if exercise.kind == "explain":
        return f'{name} = """\n{answer}\n"""'
    return get_answer_source(exercise.reference, {} if answer else exercise.mistakes[0].edits)


@pytest.fixture
def make_notebook():
    """Each keyword is an exercise: True (correct), False (a mistake), None, or a written text."""

    def make_notebook(*extra_cells, keep_metadata=True, **answers):
        notebook = json.loads(release_notebook(tuple(answers)))
        cells = {
            get_starter_code(get_exercise(n)): make_answer_cell(n, a) for n, a in answers.items()
        }
        for cell in notebook["cells"]:
            cell["source"] = cells.get("".join(cell["source"]), cell["source"])
        notebook["cells"] += [{"cell_type": "code", "source": cell} for cell in extra_cells]
        if not keep_metadata:
            notebook["metadata"] = {}
        return json.dumps(notebook)

    return make_notebook


class GradebookDriver:
    def __init__(self, directory, capsys):
        self.directory, self.path, self.capsys = directory, directory / "gradebook", capsys
        self.batches, self.output = [], ""

    def grade(self, files, *options):
        """Grade a new archive of `files`, a mapping from member name to text."""
        self.batches.append(self.directory / f"batch{len(self.batches)}.zip")
        with zipfile.ZipFile(self.batches[-1], "w") as archive:
            for name, text in files.items():
                archive.writestr(name, text)
        return self.regrade(*options)

    def regrade(self, *options, batch_index=-1):
        flags = [] if shutil.which("bwrap") else ["--no-sandbox"]
        source = self.batches[batch_index]
        exit_status = main(["grade", str(source), "--out", str(self.path), *flags, *options])
        self.output = "".join(self.capsys.readouterr())
        return exit_status

    def read_text(self, name):
        return (self.path / name).read_text(encoding="utf-8-sig")

    def read_rows(self, name):
        return list(csv.DictReader(self.read_text(name).splitlines()))

    def write_rows(self, name, rows):
        with (self.path / name).open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)

    def read_column(self, column):
        return {row["student"]: row[column] for row in self.read_rows("grades.csv")}

    def read_feedback(self, student):
        return self.read_text(f"feedback/{make_file_stem(student)}.html")

    def type_manual_scores(self, cells_by_student):
        rows = self.read_rows("written_marks.csv")
        rows = [row | cells_by_student.get(row["student"], {}) for row in rows]
        self.write_rows("written_marks.csv", rows)


@pytest.fixture
def gradebook(tmp_path, capsys):
    return GradebookDriver(tmp_path, capsys)


@pytest.fixture
def graded_notebooks(monkeypatch):
    """Run answers in this process, for tests of bookkeeping. Returns the notebooks that ran."""
    from course_utils.checks.evaluation import evaluate_answer

    notebooks = []

    def grade_in_process(notebook, exercises, start_worker, seed):
        notebooks.append(notebook)
        namespace = {}
        for cell in notebook.code:
            if not cell.startswith(("check(", "if passed(")) and "turn_off" not in cell:
                exec(cell, namespace)
        answers = {exercise: namespace.get(exercise.name) for exercise in exercises}
        return {
            e.name: GradedAnswer(
                evaluate_answer(e, answer), answer.strip() if isinstance(answer, str) else ""
            )
            for e, answer in answers.items()
        }

    monkeypatch.setattr(class_grader, "grade_notebook", grade_in_process)
    monkeypatch.setattr(class_grader, "MAX_JOBS", 1)
    monkeypatch.setattr("course_tools.grading.reports.draw_pass_rates", lambda _: "")
    monkeypatch.setattr("course_tools.grading.reports.draw_mistake_counts", lambda _: "")
    return notebooks
