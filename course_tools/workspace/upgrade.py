"""Create a workspace, or upgrade its notebooks without losing a learner's work.

Each write is atomic and follows the backup, and each step can be repeated. So the process can be
killed at any point, and the next run completes the upgrade.
"""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum, auto
from itertools import count
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from course_utils.data.file_io import write_atomically
from course_utils.errors import CourseError

from ..paths import NOTEBOOK_DIRECTORIES, get_materials_directory
from .fingerprints import (
    Notebook,
    Version,
    encode_notebook,
    fingerprint_notebook,
    hash_cell,
    is_exercise_notebook,
    parse_notebook,
)
from .merge import merge_cells
from .old_imports import iterate_notebook_paths, migrate_notebook
from .versions import VersionRecord

STATE_DIRECTORY = ".course"
LOCK_TIMEOUT_SECONDS = 120


class Action(Enum):
    CREATED = auto()
    REPLACED = auto()  # It had no edits.
    MERGED = auto()  # an edited exercise notebook
    RENAMED = auto()  # an edited lesson or solution, now beside the current version
    MIGRATED = auto()  # Only its imports were rewritten.
    SKIPPED = auto()


class Change(NamedTuple):
    action: Action
    relative_path: str
    original_path: Path | None = None  # the copy of the file as it was
    error: str = ""


class CourseNotebook(NamedTuple):
    relative_path: str
    content: bytes
    notebook: Notebook
    version: Version


def load_course_notebooks(course_directory: Path) -> Iterator[CourseNotebook]:
    for directory in NOTEBOOK_DIRECTORIES:
        for path in sorted((course_directory / directory).glob("*.ipynb")):
            relative_path, content = f"{directory}/{path.name}", path.read_bytes()
            try:
                notebook = parse_notebook(content)
            except ValueError as error:
                raise CourseError(f"The course's own {path} is {error}. Restore it.") from None
            version = fingerprint_notebook(relative_path, notebook)
            yield CourseNotebook(relative_path, content, notebook, version)


def sign_notebook(content: bytes) -> None:
    """Let JupyterLab show this notebook's stored HTML, such as BertViz, before it is run."""
    import nbformat
    from nbformat.sign import NotebookNotary

    with suppress(OSError):  # An unsigned notebook still works.
        notary = NotebookNotary()
        notary.sign(nbformat.reads(content.decode(), as_version=4))
        notary.store.close()


def serialize_notebook(notebook: Notebook) -> bytes:
    cells = [
        cell | {"id": f"cell-{index}", "source": cell["source"].splitlines(keepends=True)}
        for index, cell in enumerate(notebook["cells"])
    ]
    return encode_notebook(notebook | {"cells": cells, "nbformat_minor": 5})  # 4.5 has cell ids


def save_copy(original: Path, content: bytes, destination: Path) -> Path:
    """Write `content` to `destination`, numbered if a different file has that name."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    for number in count(1):
        path = destination.with_stem(f"{destination.stem}-{number}") if number > 1 else destination
        if not os.path.lexists(path):
            write_atomically(path, content)
            copy_permissions(original, path)
        if path.is_file() and path.read_bytes() == content:
            break
    return path


def copy_permissions(source: Path, target: Path) -> None:
    with suppress(OSError):  # Some file systems have no permission bits.
        shutil.copymode(source, target)


def replace_notebook(path: Path, original: bytes, content: bytes, backup_path: Path) -> Path:
    """Back up `original`, then write `content` to `path`. Returns the backup's actual path."""
    if not os.access(path, os.W_OK):
        raise ValueError("the file is read-only")
    backup_path = save_copy(path, original, backup_path)
    if path.read_bytes() != original:
        raise ValueError("another program saved it during the upgrade")
    write_atomically(path.resolve(), content)
    copy_permissions(backup_path, path)
    return backup_path


def plan_upgrade(
    course: CourseNotebook, notebook: Notebook, record: VersionRecord
) -> tuple[Action, bytes] | None:
    """The action for the learner's `notebook` and its new content, or None if it is up to date."""
    digests = list(map(hash_cell, notebook["cells"]))
    base = record.find_base(course.relative_path, digests)
    if base == course.version or "course_exercises" in notebook["metadata"]:
        return None  # The key identifies an instructor's assignment, saved under this name.
    if digests == [cell.digest for cell in course.version]:
        return None
    if digests == [cell.digest for cell in base]:
        return Action.REPLACED, course.content
    if not is_exercise_notebook(course.relative_path):
        return Action.RENAMED, course.content
    cells = merge_cells(notebook["cells"], base, course.notebook["cells"])
    if list(map(hash_cell, cells)) == digests:
        return None
    return Action.MERGED, serialize_notebook(notebook | {"cells": cells})


def upgrade_notebook(
    course: CourseNotebook, path: Path, record: VersionRecord, backup_directory: Path
) -> Change | None:
    original = path.read_bytes()
    if original == course.content:
        return None
    try:
        notebook = parse_notebook(original)
    except ValueError as error:
        raise ValueError(f"{error}. To get a new copy, rename it and start again") from None
    if not (plan := plan_upgrade(course, notebook, record)):
        return None
    action, content = plan
    if action is not Action.MERGED:  # A merged notebook holds outputs of unknown origin.
        sign_notebook(content)
    if action is Action.RENAMED:
        backup_path = path.with_stem(f"{path.stem}-edited")
    else:
        backup_path = backup_directory / course.relative_path
    backup_path = replace_notebook(path, original, content, backup_path)
    return Change(action, course.relative_path, backup_path)


def migrate_workspace_imports(workspace: Path, backup_directory: Path) -> Iterator[Change]:
    """Rewrite version 0.2's imports in every notebook that has them, such as an assignment."""
    for path in iterate_notebook_paths(workspace):
        try:
            original = path.read_bytes() if path.is_file() else b""
            content = migrate_notebook(original)
        except (OSError, ValueError):
            continue  # JupyterLab cannot open it either.
        if content is not None:
            relative_path = path.relative_to(workspace).as_posix()
            try:
                backup = replace_notebook(path, original, content, backup_directory / relative_path)
            except (OSError, ValueError) as error:
                yield Change(Action.SKIPPED, relative_path, error=str(error))
            else:
                yield Change(Action.MIGRATED, relative_path, backup)


def create_notebook(course: CourseNotebook, path: Path) -> Change:
    sign_notebook(course.content)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, course.content)
    return Change(Action.CREATED, course.relative_path)


def upgrade_workspace(workspace: Path, course_directory: Path | None = None) -> Iterator[Change]:
    """Bring `workspace` up to date with `course_directory`, yielding each change once it is made.

    A notebook that cannot be upgraded is skipped. OSError means that the upgrade is incomplete.
    """
    notebooks = list(load_course_notebooks(course_directory or get_materials_directory()))
    state_directory = workspace / STATE_DIRECTORY
    state_directory.mkdir(parents=True, exist_ok=True)
    with FileLock(state_directory / "lock", timeout=LOCK_TIMEOUT_SECONDS):
        backup_directory = state_directory / "backups" / time.strftime("%Y-%m-%d-%H%M%S")
        record = VersionRecord(state_directory / "versions.json")
        for course in notebooks:
            record.add_version(course.relative_path, course.version)
        record.save()  # First, so that the files of an interrupted upgrade are recognized later.
        for course in notebooks:
            path, change = workspace / course.relative_path, None
            if not os.path.lexists(path):
                change = create_notebook(course, path)
            else:
                try:
                    change = upgrade_notebook(course, path, record, backup_directory)
                except (OSError, ValueError) as error:
                    yield Change(Action.SKIPPED, course.relative_path, error=str(error))
                    continue
            record.bases[course.relative_path] = course.version
            if change:
                yield change
        record.save()
        yield from migrate_workspace_imports(workspace, backup_directory)
