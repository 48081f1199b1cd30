"""Infer the assignment from the whole class's notebooks, when no option specifies it."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from course_utils.checks.registry import select_exercise_names
from course_utils.errors import CourseError

from .manifest import validate_exercises_installed
from .student_work import (
    LessonWork,
    find_declared_exercises,
    get_exercise_names,
    has_attempt,
    map_exercises_to_lessons,
)

# A lesson or exercise is assigned if half of the class submitted it. It is a wrong file if one
# student or at most this fraction did. Between the two, the instructor must choose.
MAX_STRAY_FRACTION = 0.2
REMEDY = "Pass --assignment DIR, with the directory that `release` wrote"

# For each lesson that one student submitted, the exercises in their notebooks
Submitted = dict[str, set[str]]


def list_submitted_exercises(lessons: Mapping[str, LessonWork]) -> Submitted:
    submitted, untouched = {}, {}
    installed = map_exercises_to_lessons().keys()
    for lesson, work in lessons.items():
        notebooks, lesson_names = work.notebooks.values(), get_exercise_names(lesson)
        declared = set[str]().union(*map(find_declared_exercises, notebooks))
        is_released = any(lesson_names.intersection(notebook.assigned) for notebook in notebooks)
        names = declared & lesson_names
        if work.is_primary:
            names |= declared - installed  # an instructor's own exercises
            if not is_released:
                names |= lesson_names & work.defined_names
                names |= lesson_names & set[str]().union(*(n.markdown_names for n in notebooks))
        if is_released or has_attempt(work, lesson):
            submitted[lesson] = names
        else:
            untouched[lesson] = names
    # A zipped workspace has an untouched notebook for every lesson.
    return {lesson: names for lesson, names in (submitted or untouched).items() if names}


def partition_by_frequency(counts: Counter[str], total: int) -> tuple[list[str], list[str]]:
    """Return the keys that are assigned, and those that are ambiguous."""
    has_majority = 2 * max(counts.values()) > total
    assigned, ambiguous = [], []
    for key, count in sorted(counts.items()):
        if has_majority and 2 * count >= total:
            assigned.append(key)
        elif not has_majority or count > max(1, MAX_STRAY_FRACTION * total):
            ambiguous.append(key)
    return assigned, ambiguous


def format_choices(option: str, *choices: Collection[str]) -> str:
    distinct = dict.fromkeys(" ".join(sorted(choice)) for choice in choices if choice)
    return " or ".join(f"`{option} {choice}`" for choice in distinct)


def select_assigned(counts: Counter[str], total: int, option: str) -> list[str]:
    """Return the assigned keys of `counts`, or raise an error that lists the choices."""
    assigned, ambiguous = partition_by_frequency(counts, total)
    if ambiguous:
        frequencies = ", ".join(f"{key} by {count}" for key, count in counts.most_common(30))
        choices = [assigned] if assigned else [[key] for key, _ in counts.most_common(3)]
        raise CourseError(
            f"The assignment is ambiguous. Of {total} students, these were submitted: "
            f"{frequencies}. {REMEDY}, or choose: "
            f"{format_choices(option, *choices, assigned + ambiguous)}. Nothing was graded."
        )
    return assigned


def infer_exercises(students: Sequence[Submitted]) -> list[str]:
    """Return the exercises that most of the class submitted, in course order."""
    students = [submitted for submitted in students if submitted]
    if not students:
        return []
    lesson_counts = Counter(lesson for submitted in students for lesson in submitted)
    names = []
    for lesson in select_assigned(lesson_counts, len(students), "--lessons"):
        counts = Counter(name for submitted in students for name in submitted.get(lesson, ()))
        frequent, _ = partition_by_frequency(counts, lesson_counts[lesson])
        validate_exercises_installed(frequent, f"The class's notebook for lesson {lesson}")
        counts = Counter({name: counts[name] for name in get_exercise_names(lesson)})
        names += select_assigned(+counts, lesson_counts[lesson], "--exercises")
    return select_exercise_names([], names)


def list_lessons(exercise_names: Collection[str]) -> set[str]:
    return {map_exercises_to_lessons()[name] for name in exercise_names}


def make_mismatch_error(stored: Collection[str], incoming: Collection[str]) -> CourseError:
    """`stored` and `incoming` are the lessons of the gradebook and of this batch."""
    return CourseError(
        f"The gradebook is for another assignment ({', '.join(sorted(stored))}) than these "
        f"submissions ({', '.join(sorted(incoming))}). Choose another --out, or say which lessons "
        f"count: {format_choices('--lessons', stored, {*stored, *incoming})}. Nothing was graded."
    )


def resolve_exercises(
    stored_names: Sequence[str],
    origin: str,
    batch: Sequence[Submitted],
    whole_class: Sequence[Submitted],
) -> list[str]:
    """Return the assignment for a run with no option that specifies it.

    `stored_names` and `origin` are the gradebook's. `batch` covers this run's files, and
    `whole_class` every student's work after they are merged in.
    """
    stored_lessons = list_lessons(stored_names)
    batch_lessons = {lesson for submitted in batch for lesson in submitted}
    is_unrelated = bool(stored_lessons and batch_lessons and not stored_lessons & batch_lessons)
    if origin == "specified":
        if is_unrelated and sum(map(bool, batch)) > 1:  # One student may have sent a wrong file.
            raise make_mismatch_error(stored_lessons, batch_lessons)
        return list(stored_names)

    names = infer_exercises(whole_class) or list(stored_names)
    lessons = list_lessons(names)
    if lessons > stored_lessons and (is_unrelated or origin == "unknown"):
        raise make_mismatch_error(stored_lessons, batch_lessons)
    if origin == "unknown":  # Format 1 does not record whether an option chose its exercises.
        if not lessons & stored_lessons:
            raise make_mismatch_error(stored_lessons, batch_lessons)
        return list(stored_names)
    return names
