"""Read the text of a notebook file, without parsing or executing its Python code."""

import json
import re
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..errors import CourseError
from ..import_migration import migrate_imports

MAX_NOTEBOOK_MEGABYTES = 100
MAX_CODE_LENGTH = 2_000_000
DEFINITION = re.compile(r"^[ \t]*(?:def|class) +(\w+)|^(\w+) *(?::[^=\n]{1,40})?=", re.MULTILINE)
# A pasted prompt, or a magic that executes the rest of its line or cell.
LINE_PREFIX = re.compile(r"^(?:>>> |In \[\d+\]: |%time +|%%.*)", re.MULTILINE)
IMPORT = re.compile(
    r"\bfrom +(\w++)[\w.]* +import\b|\bimport +([\w., ]+)"
    r"|(?:%run +(?:-i +)?(?:\./)?|import_module\(.)(\w+)"
)


def find_defined_names(text: str) -> set[str]:
    """The names that `text` defines, found by regular expression so that invalid code works."""
    text = textwrap.dedent(LINE_PREFIX.sub("", text))
    return {match[1] or match[2] for match in DEFINITION.finditer(text)}


@dataclass(frozen=True)
class NotebookText:
    code: list[str]
    markdown_names: set[str]  # names that are defined in Markdown or raw cells
    assigned: tuple[str, ...]  # the exercise names that `release` wrote to its metadata
    # Python files beside the notebook: source text by relative POSIX path, such as "pkg/util.py".
    modules: Mapping[str, str] = field(default_factory=dict)
    # Each Markdown or raw cell, with the number of code cells above it.
    markdown: tuple[tuple[int, str], ...] = ()

    @property
    def names(self) -> set[str]:
        """The names that the code cells define, or import from a module beside the notebook."""
        names = set[str]().union(*map(find_defined_names, self.code))
        if module_names := set[str]().union(*map(find_defined_names, self.modules.values())):
            names |= module_names.intersection(re.findall(r"\w+", "\n".join(self.code)))
        return names


def check_size(label: object, size: int) -> None:
    if size > MAX_NOTEBOOK_MEGABYTES * 2**20:
        raise CourseError(
            f"{label} exceeds {MAX_NOTEBOOK_MEGABYTES} MB. Clear its outputs and save it."
        )


def upgrade_notebook(notebook: dict[str, Any]) -> Any:
    """Convert nbformat 2 or 3 to 4. Importing nbformat is slow, so version 4 skips it."""
    import nbformat

    try:
        return nbformat.convert(nbformat.reader.reads(json.dumps(notebook)), to_version=4)
    except (nbformat.ValidationError, AssertionError) as error:
        raise ValueError(error) from None


def parse_notebook(label: object, data: bytes) -> NotebookText:
    try:
        notebook = json.loads(data)
        if "worksheets" in notebook and "cells" not in notebook:
            notebook = upgrade_notebook(notebook)
        cells = [(cell["cell_type"], "".join(cell["source"])) for cell in notebook["cells"]]
        assigned = tuple(map(str, (notebook.get("metadata") or {}).get("course_exercises", ())))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise CourseError(f"{label} is not a Jupyter notebook, or is corrupt: {error}") from None
    code: list[str] = []
    markdown = []
    for cell_type, text in cells:
        if cell_type == "code":
            code.append(migrate_imports(text))
        else:
            markdown.append((len(code), text))
    if sum(map(len, code)) > MAX_CODE_LENGTH:
        raise CourseError(f"{label} exceeds {MAX_CODE_LENGTH:,} characters of code.")
    markdown_names = set[str]().union(
        *(find_defined_names(text) for _, text in markdown if "```" not in text)
    )
    return NotebookText(code, markdown_names, assigned, markdown=tuple(markdown))


def find_imported_names(sources: Iterable[str]) -> set[str]:
    """The top-level modules and packages named in an import or `%run` in `sources`."""
    clauses = ("".join(groups) for source in sources for groups in IMPORT.findall(source))
    return {name for clause in clauses for name in re.findall(r"(?:^|,) *(\w+)", clause)}


def read_imported_modules(notebook_path: Path, code: Iterable[str]) -> dict[str, str]:
    """The modules and packages beside a notebook that `code` imports, directly or indirectly."""
    directory, modules, byte_count = notebook_path.parent, dict[str, str](), 0
    pending, visited = find_imported_names(code), {"course_utils", "course_lessons"}
    while pending := {name for name in pending - visited if len(name.encode()) < 250}:
        visited.add(name := pending.pop())
        paths = [directory / f"{name}.py", *sorted((directory / name).rglob("*.py"))]
        for path in filter(Path.is_file, paths):
            byte_count += path.stat().st_size
            if byte_count > MAX_CODE_LENGTH:
                raise CourseError(
                    f"The modules that {notebook_path} imports from its directory exceed "
                    f"{MAX_CODE_LENGTH:,} bytes at {path.name}."
                )
            source = path.read_text(encoding="utf-8-sig", errors="replace")
            modules[path.relative_to(directory).as_posix()] = source
            pending |= find_imported_names([source])
    return dict(sorted(modules.items()))


def read_notebook(path: Path) -> NotebookText:
    try:
        check_size(path, path.stat().st_size)
        notebook = parse_notebook(path, path.read_bytes())
        return replace(notebook, modules=read_imported_modules(path, notebook.code))
    except OSError as error:
        raise CourseError(f"Cannot read {error.filename or path}: {error.strerror}.") from None
