"""Write what people read: grades.csv, the feedback pages, the written answers and the report."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from course_utils.checks.registry import get_exercise
from course_utils.checks.result import Status
from course_utils.data.file_io import encode_csv, write_atomically, write_new_file

from .gradebook import Gradebook, StudentRecord, make_file_stem
from .manual_scores import write_manual_scores
from .math_markup import render_answer
from .overrides import Override, create_overrides_file
from .report_charts import draw_mistake_counts, draw_pass_rates
from .scores import (
    ClassTotal,
    StudentScores,
    compute_class_total,
    compute_scores,
    format_score,
    record_scores,
)
from .student_work import map_exercises_to_lessons

MAX_MISTAKES_SHOWN = MAX_LINES_PRINTED = 10
TEMPLATES = Environment(
    loader=PackageLoader(__package__, "pages"), autoescape=True, undefined=StrictUndefined
)
TEMPLATES.globals.update(
    Status=Status,
    format_score=format_score,
    get_exercise=get_exercise,
    make_file_stem=make_file_stem,
    render_answer=render_answer,
)


@dataclass
class ClassSummary:
    students: list[StudentScores] = field(default_factory=list)
    # Lines for the instructor, under the heading that introduces them
    sections: dict[str, list[str]] = field(default_factory=dict)

    def add_lines(self, heading: str, lines: Sequence[str], student: str = "") -> None:
        prefix = f"{student}: " if student else ""
        self.sections.setdefault(heading, []).extend(prefix + line for line in lines)

    def count_pending(self, status: Status) -> int:
        scores = (score for student in self.students for score in student.exercises.values())
        return sum(score.score is None and score.verdict.status is status for score in scores)


def write_page(path: Path, template: str, **values: Any) -> None:
    page = TEMPLATES.get_template(f"{template}.html").render(**values)
    write_atomically(path, page.encode(errors="replace"))


def list_file_notes(result: StudentRecord, lessons: set[str]) -> list[str]:
    """Notes on the student's files, for both the student and the instructor."""
    notes, graded_labels, other_labels = list(result.notes), set[str](), dict[str, None]()
    for lesson, work in result.lessons.items():
        if lesson in lessons:
            notes += work.notes
            graded_labels.update(work.notebooks)
        elif work.is_primary:
            other_labels |= dict.fromkeys(work.notebooks)
    unused = [label for label in other_labels if label not in graded_labels]
    if len(unused) > 3:
        return [
            *notes,
            f"{unused[0]} and {len(unused) - 1} other files are not in this assignment.",
        ]
    return notes + [f"{label} answers nothing in this assignment." for label in unused]


def write_grades(
    gradebook: Gradebook, students: Sequence[StudentScores], total: ClassTotal
) -> None:
    """The `status` column is present while any total is incomplete."""
    is_incomplete = any(scores.pending_points for scores in students)
    table = [["student", *gradebook.max_points, "total", "possible", *["status"] * is_incomplete]]
    for scores in students:
        values = [*(e.score for e in scores.exercises.values()), scores.total, total.possible]
        status = [total.get_status(scores)] * is_incomplete
        table.append([scores.student, *map(format_score, values), *status])
    path, content = gradebook.directory / "grades.csv", encode_csv(table)
    existing = path.read_bytes() if path.exists() else content
    is_edited = hashlib.sha256(existing).hexdigest() != gradebook.settings.grades_written
    if existing != content and is_edited:
        backup = write_new_file(gradebook.directory / "earlier" / path.name, existing)
        print(
            f"{path} was edited, and that version is kept as {backup}. To change a score, add a "
            "row to overrides.csv."
        )
    write_atomically(path, content)
    gradebook.settings.grades_written = hashlib.sha256(content).hexdigest()
    gradebook.save_settings()


def write_class_report(gradebook: Gradebook, summary: ClassSummary, total: ClassTotal) -> None:
    checked_names = [name for name in gradebook.max_points if get_exercise(name).kind != "explain"]
    status_counts = {name: Counter[Status]() for name in checked_names}
    mistake_counts = Counter[tuple[str, str]]()
    for scores in summary.students:
        for name in checked_names:
            verdict = scores.exercises[name].verdict
            status_counts[name][verdict.status] += 1
            if verdict.status in (Status.MISTAKE, Status.CONVENTION):
                mistake_counts[name, verdict.summary.removesuffix(".")] += 1
    common_mistakes = dict(mistake_counts.most_common(MAX_MISTAKES_SHOWN))
    write_page(
        gradebook.directory / "report.html",
        "report",
        summary=summary,
        total=total,
        status_counts=status_counts,
        common_mistakes=common_mistakes,
        pass_rate_chart=draw_pass_rates(status_counts),
        mistake_chart=draw_mistake_counts(common_mistakes),
    )


def write_reports(
    gradebook: Gradebook, overrides: Mapping[tuple[str, str], Override], notices: Sequence[str] = ()
) -> ClassSummary:
    """`notices` are lines for the instructor from earlier steps of this run."""
    directory, max_points, summary = gradebook.directory, gradebook.max_points, ClassSummary()
    lessons = {map_exercises_to_lessons()[name] for name in gradebook.settings.exercises}
    manual_scores, file_notes = write_manual_scores(gradebook), {}
    create_overrides_file(gradebook)
    (directory / "feedback").mkdir(exist_ok=True)
    summary.add_lines("Notices from this run", notices)
    for result in gradebook.iterate_results():
        scores = compute_scores(result, max_points, manual_scores, overrides)
        summary.students.append(scores)
        file_notes[result.student] = list_file_notes(result, lessons)
        notes = file_notes[result.student] + [
            f"{name}: {score.verdict.summary}"
            for name, score in scores.exercises.items()
            if score.verdict.status is Status.TO_MARK and score.verdict.summary
        ]
        summary.add_lines("Files to look at", notes, result.student)
        flags = [work.flag for name, work in result.lessons.items() if name in lessons]
        summary.add_lines(
            "Possible copies of the solutions", [*filter(None, flags)], result.student
        )

    for change in record_scores(gradebook, summary.students):
        heading = f"Scores {'lowered' if change.is_decrease else 'changed'} in this run"
        summary.add_lines(f"{heading} (score_changes.csv has the history)", [change.describe()])
    total = compute_class_total(max_points, summary.students)
    for scores in summary.students:
        page = directory / f"feedback/{make_file_stem(scores.student)}.html"
        write_page(page, "feedback", scores=scores, notes=file_notes[scores.student], total=total)
    write_grades(gradebook, summary.students, total)
    write_class_report(gradebook, summary, total)
    questions = [get_exercise(name) for name in max_points if get_exercise(name).kind == "explain"]
    write_page(directory / "written.html", "written", questions=questions, summary=summary)
    return summary


def format_summary(summary: ClassSummary, directory: Path) -> str:
    lines = []
    for heading, section in summary.sections.items():
        lines += [f"{heading}:"] if section else []
        lines += [f"  {line}" for line in section[:MAX_LINES_PRINTED]]
        if len(section) > MAX_LINES_PRINTED:
            lines.append(f"  report.html lists all {len(section)}.")
    lines.append(f"Wrote grades.csv, report.html and feedback/ in {directory}.")
    if count := summary.count_pending(Status.UNAVAILABLE):
        lines.append(f"Answers that could not be checked: {count}. Run this command again.")
    if count := summary.count_pending(Status.TO_MARK):
        lines.append(
            f"Totals are incomplete. Written answers to grade: {count}. Read written.html, type "
            "the scores into written_marks.csv, and run this command again."
        )
    return "\n".join(lines)
