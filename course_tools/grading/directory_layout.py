"""Decide which directories belong to one student, and which wrap several students' files."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from course_utils.errors import CourseError

from .archives import File, format_path, list_nested_archive
from .file_names import (
    AUXILIARY_NAME,
    LESSON_NAME,
    extract_student_name,
    get_stem,
    get_student_key,
    is_auxiliary_name,
    is_batch_name,
    is_generic_name,
    normalize_name,
)
from .platform_exports import (
    GRADESCOPE_METADATA,
    MOODLE_NAME,
    Entry,
    collect_student_files,
    get_platform_id,
    list_entries,
)
from .submission_reader import infer_lessons

MAX_WRAPPER_DEPTH = 10
NBGRADER_DIRECTORIES = {"submitted", "source", "release", "autograded", "feedback"}
Candidates = dict[str, list[Entry]]  # student key -> the entries whose names yield it


@dataclass(frozen=True)
class Level:
    """A summary of those entries of one directory that hold notebooks."""

    entry_count: int
    directory_count: int
    has_student_directory: bool


def list_children(directory: Entry) -> list[Entry]:
    if directory.depth >= MAX_WRAPPER_DEPTH:
        return []
    return list_entries(directory.files, directory.depth + 1)


def get_entry_name(entry: Entry) -> str:
    """Return the student's name that `entry` would yield at the top of a batch."""
    if entry.is_directory:
        return get_platform_id(entry) or entry.name
    return get_platform_id(entry) or extract_student_name(get_stem(entry.name))


def is_auxiliary(entry: Entry) -> bool:
    """Whether `entry` accompanies the batch, like a README or an earlier output directory."""
    if entry.is_gradable:
        is_readme = not entry.is_directory and get_stem(entry.name).lower() == "readme"
        return is_readme and not infer_lessons(entry.get_student_files())
    if not entry.is_directory:
        # The flat layout assigns modules by their importers.
        return is_auxiliary_name(entry.name) and not entry.files[0].is_module
    is_output = any(file.parts[entry.depth + 1 :] == ("gradebook.json",) for file in entry.files)
    return is_output or bool(AUXILIARY_NAME.fullmatch(entry.name))


def find_candidates(entries: list[Entry]) -> Candidates:
    """Find the names that could be students', searching below generic names such as "week3"."""
    candidates, pending = defaultdict(list), list(entries)
    while pending:
        entry = pending.pop()
        if not (entry.is_gradable or get_platform_id(entry)):
            continue
        if not is_generic_name(name := get_entry_name(entry)):
            candidates[get_student_key(name)].append(entry)
        elif entry.is_directory:
            pending += list_children(entry)
    return candidates


def iterate_entries(candidates: Candidates) -> Iterator[Entry]:
    return (entry for entries in candidates.values() for entry in entries)


def has_student_form(entries: Iterable[Entry]) -> bool:
    """Whether any is named as a student's work is. A plain NAME.ipynb could be any notebook."""
    return any(e.is_directory or LESSON_NAME.search(e.name) or get_platform_id(e) for e in entries)


def count_platform_students(candidates: Candidates) -> int:
    return len({get_platform_id(entry) for entry in iterate_entries(candidates)} - {None})


def answer_different_lessons(candidates: Candidates) -> bool:
    """Whether each lesson is answered under one name only, as in a single student's work."""
    answered_lessons: set[str] = set()
    for entries in candidates.values():
        lessons = infer_lessons(collect_student_files(entries))
        if lessons & answered_lessons:
            return False
        answered_lessons |= lessons
    return bool(answered_lessons)


def create_directory_error(directory: Entry, candidates: Candidates) -> CourseError:
    path = format_path(directory.parts)
    examples = [format_path(entries[0].parts) for entries in candidates.values()]
    return CourseError(
        f"The layout is ambiguous: {path}/ is either one student's directory, or a directory of "
        f"students that holds {', '.join(sorted(examples)[:3])}. If it is one student's, move its "
        "notebooks directly into it and name each after its lesson. Otherwise, rename it "
        "submissions/, or move its contents up one level."
    )


class DirectoryClassifier:
    """Classifies directories by their names, their contents and the gradebook's students."""

    def __init__(self, known_students: Collection[str]) -> None:
        self.known_keys = {get_student_key(name) for name in known_students}

    def is_known(self, directory: Entry) -> bool:
        return get_student_key(directory.name) in self.known_keys

    def is_wrapper(self, directory: Entry, level: Level) -> bool:
        is_only_directory = level.directory_count == 1 and directory.is_gradable
        children, has_siblings = list_children(directory), level.entry_count > 1
        if MOODLE_NAME.fullmatch(directory.name) or not children:
            return False
        candidates, is_batch = find_candidates(children), is_batch_name(directory.name)
        has_known_student = not self.known_keys.isdisjoint(candidates)
        # Version 0.2.1 could store a wrapper as the only student, which is no evidence.
        is_established = self.is_known(directory) and len(self.known_keys) > 1
        if is_established and not (is_batch and candidates and has_known_student):
            return is_batch and len(candidates) > 1
        is_gradescope = any(child.name == GRADESCOPE_METADATA for child in children)
        platform_count = count_platform_students(candidates)
        if platform_count > 1 or (is_only_directory and is_gradescope):
            return True
        if is_batch and candidates:
            is_plain_file = len(candidates) == 1 and not has_student_form(*candidates.values())
            return not (level.has_student_directory and is_plain_file) or has_known_student
        if is_batch and not has_siblings:
            return sum(file.is_gradable for file in directory.files) > 1
        if not (candidates and is_only_directory):
            return False
        if len(candidates) > 1:
            return self.has_several_students(directory, candidates, has_siblings)
        return self.has_one_student(directory, candidates, has_siblings)

    def has_several_students(
        self, directory: Entry, candidates: Candidates, has_siblings: bool
    ) -> bool:
        if not (has_siblings or self.known_keys.isdisjoint(candidates)):
            return True
        is_one_student = answer_different_lessons(candidates)
        if is_one_student and (
            self.is_known(directory) or not has_student_form(iterate_entries(candidates))
        ):
            return False
        if is_one_student or has_siblings:
            raise create_directory_error(directory, candidates)
        return True

    def has_one_student(self, directory: Entry, candidates: Candidates, has_siblings: bool) -> bool:
        """Whether the only name in `directory` is a student's, or a further wrapper's."""
        ((key, entries),) = candidates.items()
        words = set(normalize_name(directory.name).split())
        if entries[0].is_directory and not get_platform_id(entries[0]):
            nested = find_candidates(list_children(entries[0]))
            while len(nested) == 1 and (entry := next(iterate_entries(nested))).is_directory:
                nested = find_candidates(list_children(entry))
            if len(nested) > 1:
                return self.has_several_students(directory, nested, has_siblings)
        if has_siblings or self.is_known(directory):
            return False
        if key in self.known_keys or count_platform_students(candidates):
            return True
        has_own_notebook = any(
            not child.is_directory and child.is_gradable and not get_entry_name(child)
            for child in list_children(directory)
        )
        if has_own_notebook or words.intersection(key.split()) or not has_student_form(entries):
            return False
        raise create_directory_error(directory, candidates)

    def check_student_directories(self, directories: list[Entry]) -> None:
        """Refuse directories such as tuesday/ and friday/, each with students of its own."""
        if len(directories) < 2 or any(map(self.is_known, directories)):
            return
        groups = [find_candidates(list_children(directory)) for directory in directories]
        name_counts = Counter(key for candidates in groups for key in candidates)
        if all(
            sum(name_counts[key] == 1 and has_student_form(group[key]) for key in group) > 1
            and not answer_different_lessons(group)
            for group in groups
        ):
            raise create_directory_error(directories[0], groups[0])

    def remove_wrappers(self, entries: list[Entry], parent_name: str) -> list[Entry]:
        """Return `entries`, with each wrapper directory replaced by its contents."""
        directories = [entry for entry in entries if entry.is_directory and entry.is_gradable]
        directory_names = {directory.name for directory in directories}
        if "submitted" in directory_names and directory_names <= NBGRADER_DIRECTORIES:
            return next(list_children(entry) for entry in directories if entry.name == "submitted")
        if parent_name == "submitted" or any(e.name == GRADESCOPE_METADATA for e in entries):
            return entries
        level = Level(
            entry_count=sum(entry.is_gradable for entry in entries),
            directory_count=len(directories),
            has_student_directory=not all(map(is_batch_name, directory_names)),
        )
        result, student_directories = [], []
        has_wrapper = False
        for entry in entries:
            if entry.is_directory and self.is_wrapper(entry, level):
                result += self.remove_wrappers(list_children(entry), entry.name)
                has_wrapper = True
                continue
            result.append(entry)
            if entry.is_directory and entry.is_gradable:
                student_directories.append(entry)
        self.check_student_directories(student_directories)
        if has_wrapper and level.entry_count == 1:
            # A document beside the only wrapper is the instructor's.
            depth = entries[0].depth
            return [entry for entry in result if entry.is_directory or entry.depth > depth]
        return result


def check_student_archive(archive: File) -> None:
    """Refuse a zip archive of a whole class, which would be graded as one student."""
    try:
        candidates = find_candidates(list_entries(list_nested_archive(archive), 0))
    except CourseError:
        return  # The student's feedback reports it.
    is_batch = is_batch_name(get_stem(archive.parts[-1]))
    if count_platform_students(candidates) > 1 or (is_batch and len(candidates) > 1):
        raise CourseError(
            f"{archive.label} holds the files of several students. Pass it as SUBMISSIONS, or "
            "extract it and remove it. If it is one student's, move it to a directory named after "
            "the student."
        )
