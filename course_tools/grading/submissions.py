"""Assign the files of a batch to students, inferring the layout from the whole batch."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from course_utils.errors import CourseError

from .archives import (
    NOTEBOOK_EXTENSION,
    File,
    decode_file_name,
    decode_member_name,
    describe_file,
    format_path,
    list_archive,
    list_directory,
    replace_control_characters,
)
from .directory_layout import (
    DirectoryClassifier,
    answer_different_lessons,
    check_student_archive,
    find_candidates,
    get_entry_name,
    is_auxiliary,
)
from .file_names import (
    LESSON_NAME,
    extract_student_name,
    get_stem,
    get_student_key,
    is_batch_name,
    is_generic_name,
    normalize_name,
)
from .flat_layout import (
    MAX_VERSION_COUNT,
    PLATFORM_ID_SUFFIX,
    assign_flat_entries,
    create_ambiguity_error,
)
from .platform_exports import Entry, assign_platform_entries, list_entries, match_canvas_name
from .submission_reader import Submission, open_submission

__all__ = ["File", "Submission", "group_files_by_student", "open_submission"]

SECTION_NAME = re.compile(r"section|class(?=.?\d)", re.IGNORECASE)


def list_source(source: Path, skip: Path) -> list[File]:
    if source.is_dir():
        return list(list_directory(source, skip.resolve()))
    if not source.is_file():
        raise CourseError(f"There is no directory or file {source}.")
    # The instructor chose this path, so a link is followed.
    file = replace(
        describe_file(source, source.parent), size=source.stat().st_size, read=source.read_bytes
    )
    return [file] if file.is_notebook else list_archive(source, source)


def identify_single_student(
    entries: list[Entry], source_name: str, known: Collection[str]
) -> str | None:
    """Return the student's name if the batch is one student's work, with no name inside it."""
    gradable = [entry for entry in entries if entry.is_gradable]
    if not gradable or find_candidates(gradable):
        return None
    depth = None if len(gradable) == 1 else 1  # exercises/ may be inside my-course/.
    is_workspace = any("exercises" in file.parts[:depth] for e in gradable for file in e.files)
    is_workspace = is_workspace and gradable[0].name not in known
    if not is_workspace and any(map(get_entry_name, gradable)):
        return None
    lessons = [match[1] for entry in gradable if (match := LESSON_NAME.search(entry.name))]
    if len(set(lessons)) < len(lessons):
        return None
    if source_name in known:
        return source_name
    if len(gradable) == 1 and not is_workspace:
        if not known or get_stem(gradable[0].name) in known:
            return None  # The file's stem serves as the name.
    elif not (known or is_batch_name(source_name)):
        return source_name
    raise create_ambiguity_error("the student, because no file name contains one", gradable)


def check_canvas_names(entries: list[Entry], known: Collection[str]) -> None:
    """Refuse nlp_3_1042_jane.ipynb with nlp_3_1043_bob.ipynb, which resemble one Canvas user's."""
    matches = [(entry, match) for entry in entries if (match := match_canvas_name(entry))]
    students = {get_entry_name(entry) for entry, _ in matches}
    if len({match["name"] for _, match in matches}) != 1:
        return
    if any(map(PLATFORM_ID_SUFFIX.search, known)) or any("_LATE_" in e.name for e, _ in matches):
        return
    candidates, name_counts = defaultdict(list), Counter[tuple[str, str]]()
    for entry, match in matches:
        name_counts[match["id"], match["file_name"]] += 1
        name = extract_student_name(get_stem(match["file_name"] or ""))
        if entry.is_gradable and not is_generic_name(name):
            candidates[get_student_key(re.sub(r"-\d$", "", name))].append(entry)
    has_several_names = len(students) < len(candidates) and not answer_different_lessons(candidates)
    if has_several_names or max(name_counts.values()) > MAX_VERSION_COUNT:
        question = (
            f"whether these are Canvas uploads by {min(students)}, or several students' files"
        )
        raise create_ambiguity_error(question, [entry for entry, _ in matches])


def assign_directories(
    directories: list[Entry], known: Collection[str]
) -> Iterator[tuple[str, list[File]]]:
    """Name each student after their directory, in the gradebook's spelling if it has one."""
    spellings = {normalize_name(decode_member_name(name)): name for name in known}
    first_directories: dict[str, Entry] = {}
    for directory in directories:
        name = replace_control_characters(directory.name)
        student = name if name in known else spellings.setdefault(normalize_name(name), name)
        first = first_directories.setdefault(student, directory)
        sections = {tuple(filter(SECTION_NAME.search, d.parts[:-1])) for d in (first, directory)}
        if first.name != directory.name or len(sections - {()}) > 1:
            raise CourseError(
                f"The layout is ambiguous: {format_path(first.parts)}/ and "
                f"{format_path(directory.parts)}/ may be one student or two. Merge the "
                "directories, or give them distinct names."
            )
        yield student, directory.get_student_files()


def assign_entries(entries: list[Entry], known: set[str]) -> dict[str, list[File]]:
    check_canvas_names(entries, known)
    students: dict[str, list[File]] = defaultdict(list)
    assigned_paths = set()
    spellings = {decode_member_name(name).casefold(): name for name in known}
    for entry, names, files in assign_platform_entries(entries, known):
        assigned_paths.add(entry.parts)
        for name in names:
            students[name if name in known else spellings.get(name.casefold(), name)] += files
    is_export = 2 * len(assigned_paths) >= len(entries)
    entries = [
        entry
        for entry in entries
        if entry.parts not in assigned_paths
        and (get_entry_name(entry) in known or not is_auxiliary(entry))
    ]
    if is_export:  # A platform names every student's file, so other documents are metadata.
        entries = [entry for entry in entries if entry.is_gradable or entry.is_directory]
    elif not any(entry.is_gradable and not entry.is_directory for entry in entries):
        entries = [e for e in entries if e.is_directory or not e.name.endswith((".txt", ".json"))]
    for name, files in assign_directories([e for e in entries if e.is_directory], known):
        students[name] += files
    flat_entries = [entry for entry in entries if not entry.is_directory]
    for entry in flat_entries:
        if entry.files[0].is_archive:
            check_student_archive(entry.files[0])
    for name, files in assign_flat_entries(flat_entries, known | set(students)):
        students[name] += files
    return students


def group_files_by_student(
    source: Path, skip: Path, known_students: Collection[str] = ()
) -> dict[str, list[File]]:
    """Return each student's files, sorted by student. Raise CourseError if that is ambiguous.

    `source` is a directory, a zip archive or one notebook, and `skip` a directory to leave out.
    `known_students` are the names in the gradebook: they disambiguate a small batch, and their
    spelling is kept.
    """
    known = set(known_students)
    files = sorted(list_source(source, skip), key=lambda file: file.parts)
    entries = list_entries(files, 0)
    is_notebook = source.is_file() and bool(NOTEBOOK_EXTENSION.search(source.name))
    container = source.absolute().parent if is_notebook else source.resolve()
    source_name = decode_file_name(container.stem if container.is_file() else container.name)
    if student := identify_single_student(entries, source_name, known):
        assigned = {student: [replace(file, student_path=file.parts) for file in files]}
    else:
        entries = DirectoryClassifier(known).remove_wrappers(entries, source_name)
        assigned = assign_entries(entries, known)
    students: dict[str, list[File]] = {}
    for name in sorted(assigned, key=str.casefold):
        if (student := replace_control_characters(name)) in students:
            raise CourseError(
                f"Two students' names both display as {student}, because they contain control "
                "characters or are not valid UTF-8. Rename their files."
            )
        students[student] = assigned[name]
    if not students:
        raise CourseError(f"{source} holds no submissions.")
    return students
