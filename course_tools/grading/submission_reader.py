"""Read one student's files: the notebooks in upload order, each with its Python modules."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from importlib.util import decode_source
from itertools import takewhile

from course_utils.checks.notebook_file import NotebookText, find_imported_names, parse_notebook
from course_utils.checks.registry import infer_lesson
from course_utils.errors import CourseError

from .archives import File, list_nested_archive, read_file
from .file_names import get_stem

MAX_NOTEBOOK_COUNT = 100  # per student; the same limit applies to archives
MAX_MODULE_COUNT, MAX_MODULE_BYTES, MAX_PACKAGE_DEPTH = 100, 2_000_000, 4  # per student
COURSE_DIRECTORIES = ("notebooks", "solutions")
INSTALLED_PACKAGES = {"course_utils", "course_lessons", "course_tools", "site-packages"}
MODULE_COPY_SUFFIX = re.compile(r"(-\d+| ?\(\d+\))(?=\.py$)")


@dataclass
class Submission:
    """`notebooks` is ordered from the earliest upload to the latest.

    `problems` has a message, for the student to read, about each file that cannot be graded.
    `upload_order` has the notebooks whose position is comparable between batches.
    """

    notebooks: dict[str, NotebookText] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    upload_order: dict[str, tuple[int, ...]] = field(default_factory=dict)


def get_upload_key(file: File) -> tuple[object, ...]:
    """Return a sort key by which "a.ipynb" precedes "a-2.ipynb", and that "a-10.ipynb"."""
    pieces = re.split("([0-9]+)", get_stem(file.label).casefold())
    name_key = [piece.zfill(20) if piece.isdigit() else piece for piece in pieces]
    return file.upload_order, file.modified_time, name_key


def expand_archives(files: list[File], problems: list[str]) -> Iterator[File]:
    """Yield `files`, with each archive replaced by its members. Deeper archives stay closed."""
    archives = [file for file in files if file.is_archive]
    yield from (file for file in files if not file.is_archive)
    for archive in select_latest_files(archives, problems):
        try:
            members = list_nested_archive(archive)
        except CourseError as error:
            problems.append(str(error))
            continue
        for member in members:
            yield replace(
                member,
                parts=archive.parts + member.parts,
                modified_time=archive.modified_time + member.modified_time,
                student_path=archive.student_path[:-1] + member.parts,
                upload_order=archive.upload_order,
            )


def select_latest_files(files: list[File], problems: list[str]) -> list[File]:
    if len(files) > MAX_NOTEBOOK_COUNT:
        problems.append(f"Only the latest {MAX_NOTEBOOK_COUNT} of {len(files):,} files were read.")
    return sorted(files, key=get_upload_key)[-MAX_NOTEBOOK_COUNT:]


def get_course_directory(file: File) -> str | None:
    return next((name for name in file.student_path[:-1] if name in COURSE_DIRECTORIES), None)


def exclude_workspace_material(notebooks: list[File]) -> list[File]:
    """Exclude each notebooks/ and solutions/ directory that is beside an exercises/ directory."""

    def get_parent(file: File, directory: str | None) -> tuple[str, ...] | None:
        path = file.student_path[:-1]
        return path[: path.index(directory)] if directory in path else None

    workspaces = {get_parent(file, "exercises") for file in notebooks} - {None}
    return [f for f in notebooks if get_parent(f, get_course_directory(f)) not in workspaces]


def infer_file_lesson(file: File, notebook: NotebookText) -> str | None:
    return infer_lesson(notebook.names | notebook.markdown_names, file.label)


def read_notebooks(files: list[File], problems: list[str]) -> dict[File, NotebookText]:
    """Parse the notebooks among `files` that are the student's work, in upload order."""
    candidates = exclude_workspace_material([file for file in files if file.is_notebook])
    notebooks = {}
    for file in select_latest_files(candidates, problems):
        try:
            notebooks[file] = parse_notebook(file.label, read_file(file))
        except CourseError as error:
            problems.append(str(error))
    if not any(map(get_course_directory, notebooks)):
        return notebooks
    # The course's own notebooks hold correct answers, so they must not outscore the student's.
    lessons = {file: infer_file_lesson(file, notebook) for file, notebook in notebooks.items()}
    answered_lessons: set[str | None] = set()
    for directory in (None, *COURSE_DIRECTORIES):
        group = [file for file in notebooks if get_course_directory(file) == directory]
        for file in group:
            if lessons[file] in answered_lessons or (directory == "solutions" and answered_lessons):
                del notebooks[file]
                problems.append(
                    f"{file.label} was not graded: the submission has answers outside "
                    f"{directory}/, a directory name that the course uses for its own files."
                )
        answered_lessons |= {lessons[file] for file in group} - {None}
    return notebooks


def get_import_paths(module: File) -> dict[tuple[str, ...], str]:
    """Map each directory from which `module` is importable to its path relative to it."""
    path = module.student_path
    depths = range(max(0, len(path) - MAX_PACKAGE_DEPTH), len(path))
    return {path[:depth]: MODULE_COPY_SUFFIX.sub("", "/".join(path[depth:])) for depth in depths}


def read_modules(
    files: list[File], notebooks: dict[File, NotebookText], problems: list[str]
) -> dict[File, str]:
    """Decode the modules beside or below `notebooks`, in upload order, up to the limits."""
    directories = {notebook.student_path[:-1] for notebook in notebooks}
    modules = [
        file
        for file in files
        if file.is_module
        and INSTALLED_PACKAGES.isdisjoint(file.student_path)
        and not directories.isdisjoint(get_import_paths(file))
    ]
    if not modules:
        return {}
    imported_names = find_imported_names(cell for n in notebooks.values() for cell in n.code)

    def get_priority(module: File) -> tuple[bool, int]:
        return imported_names.isdisjoint(map(get_stem, module.student_path)), module.size

    sources, total_size, omitted = {}, 0, []
    for index, file in enumerate(sorted(modules, key=get_priority)):
        if index >= MAX_MODULE_COUNT or total_size + file.size > MAX_MODULE_BYTES:
            omitted.append(file.label)
            continue
        total_size += file.size
        try:
            sources[file] = decode_source(read_file(file))
        except CourseError as error:
            problems.append(str(error))
        except (SyntaxError, ValueError, LookupError):
            problems.append(f"{file.label} cannot be imported: it is not valid UTF-8.")
    if omitted:
        problems.append(
            f"The limit for .py files is {MAX_MODULE_COUNT} files and {MAX_MODULE_BYTES:,} bytes "
            f"in total. {len(omitted):,} cannot be imported, starting with {omitted[0]}."
        )
    return {file: sources[file] for file in sorted(sources, key=get_upload_key)}


def select_modules(notebook: File, sources: dict[File, str]) -> dict[str, str]:
    """Of several versions of a module, select the one uploaded with `notebook`, or the latest."""

    def get_priority(module: File) -> tuple[bool, int]:
        shared_parts = takewhile(lambda pair: pair[0] == pair[1], zip(module.parts, notebook.parts))
        return module.upload_order == notebook.upload_order, len(list(shared_parts))

    directory = notebook.student_path[:-1]
    return {
        paths[directory]: sources[module]
        for module in sorted(sources, key=get_priority)
        if directory in (paths := get_import_paths(module))
    }


def open_submission(files: list[File]) -> Submission:
    """Read the files that `files_by_student` assigned to one student."""
    submission = Submission()
    files = list(expand_archives(files, submission.problems))
    notebooks = read_notebooks(files, submission.problems)
    sources = read_modules(files, notebooks, submission.problems)
    for file, notebook in notebooks.items():
        label = file.label
        if label in submission.notebooks:  # A zip archive may repeat a name.
            label += f" ({len(submission.notebooks) + 1})"
        submission.notebooks[label] = replace(notebook, modules=select_modules(file, sources))
        if file.upload_order:
            submission.upload_order[label] = file.upload_order
    if not (submission.notebooks or submission.problems):
        labels = [file.label for file in files if file.student_path != ("",) and file.parts[-1]][:5]
        details = f" Found only: {', '.join(labels)}." if labels else ""
        submission.problems.append(f"No exercise notebook (.ipynb) was submitted.{details}")
    return submission


def infer_lessons(files: list[File]) -> set[str]:
    """Return the lessons that the notebooks among `files` answer."""
    notebooks = read_notebooks(list(expand_archives(files, [])), [])
    return {lesson for item in notebooks.items() if (lesson := infer_file_lesson(*item))}
