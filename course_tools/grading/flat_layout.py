"""Assign files with freely chosen names, such as s1_03_self_attention.ipynb, to students."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping

from course_utils.checks.notebook_file import find_imported_names
from course_utils.errors import CourseError

from .archives import File, decode_member_name, replace_control_characters
from .file_names import (
    LESSON_NAME,
    extract_student_name,
    get_stem,
    get_student_key,
    is_auxiliary_name,
    is_student_name,
    normalize_name,
    remove_descriptive_words,
)
from .platform_exports import Entry, collect_student_files
from .submission_reader import infer_lessons, open_submission

MAX_VERSION_COUNT = 6  # More files than this for one lesson are likely to be a numbered class.
NUMBERED_NAME = re.compile(r"(?P<base>.*[^ _.-])(?P<separator>[ _.-])(?P<number>\d\d?)", re.DOTALL)
PLATFORM_ID_SUFFIX = re.compile(r" \([^()]+\)$")


def create_ambiguity_error(question: str, entries: list[Entry]) -> CourseError:
    labels = ", ".join(entry.files[0].label for entry in entries[:3])
    return CourseError(
        f"The layout is ambiguous: cannot determine {replace_control_characters(question)} "
        f"({labels}). Move each of these files to a directory named after its student."
    )


def get_known_key(student: str) -> str:
    """Return the key of the files that belong to a student who is already named."""
    name = decode_member_name(student).removesuffix(".ipynb")  # as version 0.2.1 could store it
    if is_student_name(without_id := PLATFORM_ID_SUFFIX.sub("", name)):
        name = without_id
    return get_student_key(extract_student_name(name) or name)


def is_lesson_number(number: str, entries: list[Entry]) -> bool:
    lessons = infer_lessons(collect_student_files(entries))
    return {int(lesson[:2]) for lesson in lessons} == {int(number)}


def resolve_numbered_names(
    entries_by_name: Mapping[str, list[Entry]], known: Collection[str]
) -> dict[str, str]:
    """Map "ann-1" to "ann" where the number denotes a copy or a lesson, and not a student."""
    keys = {*map(get_student_key, entries_by_name), *map(get_known_key, known)}
    families = defaultdict(list)
    for name in sorted({*entries_by_name, *known}):
        if (match := NUMBERED_NAME.fullmatch(name)) and is_student_name(match["base"]):
            families[get_student_key(match["base"])].append(match)
    base_names = {}
    for key, matches in families.items():
        new_matches = [match for match in matches if match.string not in known]
        has_lesson_numbers = (key in keys or len(new_matches) > 1) and all(
            is_lesson_number(match["number"], entries_by_name[match.string])
            for match in new_matches
        )
        for match in matches:
            is_new = match.string not in known
            if (is_new and has_lesson_numbers) or (key in keys and match["separator"] == "-"):
                base_names[match.string] = match["base"]
            elif is_new and key in keys:
                question = f"whether {match.string} and {match['base']} are one student"
                raise create_ambiguity_error(question, entries_by_name[match.string])
    return base_names


def name_students(
    entries_by_name: Mapping[str, list[Entry]], known: Collection[str]
) -> dict[str, list[Entry]]:
    """Merge the names that denote one student. A spelling in `known` takes precedence."""
    base_names = resolve_numbered_names(entries_by_name, known)
    known_by_key, names_by_key = defaultdict(list), defaultdict(list)
    for student in sorted(known):
        known_by_key[get_known_key(base_names.get(student, student))].append(student)
    for name in sorted(entries_by_name):
        names_by_key[get_student_key(base_names.get(name, name))].append(name)
    students: dict[str, list[Entry]] = defaultdict(list)
    for key, names in names_by_key.items():
        default = base_names.get(names[0], names[0])
        if len(set(map(normalize_name, names))) > 1:
            default = remove_descriptive_words(default)
        for name in names:
            matches = [name] if name in known else known_by_key.get(key, [default])
            if len(matches) > 1:
                question = f"whether {name} is {matches[0]} or {matches[1]}"
                raise create_ambiguity_error(question, entries_by_name[name])
            students[matches[0]] += entries_by_name[name]
    return students


def check_students(students: Mapping[str, list[Entry]], known: Collection[str]) -> None:
    """Refuse new students who may be part of another student, or several students."""
    keys = {*map(get_student_key, students), *map(get_known_key, known)}
    for student in sorted(students.keys() - known):
        lesson_counts: Counter[str] = Counter()
        for entry in students[student]:
            prefix, *rest = LESSON_NAME.split(get_stem(entry.name))
            lesson_counts.update(rest[:1] if entry.is_gradable else [])
            is_extended = get_student_key(student).startswith(f"{get_student_key(prefix)} ")
            if is_extended and is_student_name(prefix) and get_student_key(prefix) in keys:
                question = f"whether {student} and {prefix} are one student"
                raise create_ambiguity_error(question, [entry])
        if max(lesson_counts.values(), default=0) > MAX_VERSION_COUNT:
            question = f"whether all {len(students[student])} files are from {student}"
            raise create_ambiguity_error(question, students[student])


def find_student_imports(students: Mapping[str, list[Entry]]) -> set[str]:
    names = set()
    for entries in students.values():
        for notebook in open_submission(collect_student_files(entries)).notebooks.values():
            names |= find_imported_names(notebook.code)
    return names


def assign_modules(
    modules: list[Entry], students: Mapping[str, list[Entry]]
) -> Iterator[tuple[str, list[File]]]:
    """Assign each .py file to the student whose name it starts with, or to the only student."""
    students_by_key = {get_known_key(student): student for student in students}
    imported_names = find_student_imports(students) if modules else set()
    for entry in modules:
        stem = get_stem(entry.name)
        name = extract_student_name(stem) or stem
        splits = [(name, stem)] + [
            (stem[: match.start()], stem[match.end() :])
            for match in reversed(list(re.finditer("[ _-]+", stem)))
        ]
        for prefix, module_name in splits:
            if student := students_by_key.get(get_student_key(prefix)):
                for file_name in sorted({f"{module_name}.py", entry.name}):
                    yield student, entry.get_student_files(file_name)
                break
        else:
            is_helper = stem in imported_names or is_auxiliary_name(entry.name)
            if is_helper and len(students) == 1:
                yield next(iter(students)), entry.get_student_files()
            elif stem in imported_names:
                raise create_ambiguity_error("which student submitted this module", [entry])
            elif not is_helper:
                yield name, entry.get_student_files()


def assign_flat_entries(
    entries: list[Entry], known: Collection[str]
) -> Iterator[tuple[str, list[File]]]:
    """Yield (student, files). `known` has the gradebook's students and the rest of the batch's."""
    entries_by_name, unnamed = defaultdict(list), []
    for entry in entries:
        stem = get_stem(entry.name)
        if not entry.files[0].is_module:
            name = extract_student_name(stem)
            entries_by_name[name or stem].append(entry)
            if entry.is_gradable and not name and stem not in known:
                unnamed.append(entry)
    if len(unnamed) > 1:
        raise create_ambiguity_error("the students of files that are named by lesson only", unnamed)
    students = name_students(entries_by_name, known)
    check_students(students, known)
    for student, own_entries in students.items():
        yield student, collect_student_files(own_entries)
    yield from assign_modules([entry for entry in entries if entry.files[0].is_module], students)
