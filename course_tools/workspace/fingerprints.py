"""Digests that identify a notebook's cells by their sources, whatever their ids and outputs."""

import hashlib
import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from .statements import find_definitions, split_statements

Cell = dict[str, Any]
Notebook = dict[str, Any]
ANSWER, CODE, MARKDOWN = "a", "c", "m"


class Fingerprint(NamedTuple):
    """One cell as the course supplied it. The last two fields are for exercise notebooks."""

    kind: str  # ANSWER, CODE or MARKDOWN
    digest: str
    section: str = ""  # the exercise's name, or an index for a section that has no exercise
    statement_digests: tuple[str, ...] = ()  # of a CODE cell


Version = tuple[Fingerprint, ...]


def parse_notebook(content: bytes) -> Notebook:
    """Parse a file, without its blank cells: running a notebook's last cell appends one.

    Each source becomes one string. Raises ValueError unless `content` is in nbformat 4.
    """
    try:
        notebook = json.loads(content)
        if notebook["nbformat"] != 4 or not isinstance(notebook["metadata"], dict):
            raise ValueError(f"expected nbformat 4 with metadata, got {notebook['nbformat']!r}")
        cells = [
            cell | {"cell_type": str(cell["cell_type"]), "source": "".join(cell["source"])}
            for cell in notebook["cells"]
        ]
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ValueError(f"not a valid notebook ({type(error).__name__}: {error})") from None
    return notebook | {"cells": [cell for cell in cells if cell["source"].strip()]}


def encode_notebook(notebook: Notebook, sort_keys: bool = True) -> bytes:
    """JSON in the format that Jupyter saves."""
    text = json.dumps(notebook, indent=1, sort_keys=sort_keys, ensure_ascii=False)
    return text.encode(errors="backslashreplace") + b"\n"


def hash_text(text: str) -> str:
    """A short digest that ignores line endings and trailing whitespace, which editors change."""
    normalized = "\n".join(line.rstrip() for line in text.strip().split("\n"))
    return hashlib.sha256(normalized.encode(errors="surrogatepass")).hexdigest()[:8]


def hash_cell(cell: Cell) -> str:
    return hash_text(f"{cell['cell_type']}\n{cell['source'].strip()}")


def hash_statements(cell: Cell) -> tuple[str, ...]:
    return tuple(map(hash_text, split_statements(cell["source"])))


def get_kind(cell: Cell) -> str:
    return CODE if cell["cell_type"] == "code" else MARKDOWN


def find_answer_cells(cells: Sequence[Cell]) -> dict[int, str]:
    """Exercise names by cell index. An answer is the last definition before `check("NAME")`."""
    defined_at: dict[str, int] = {}
    answers: dict[int, str] = {}
    for index, cell in enumerate(cells):
        if get_kind(cell) == CODE:
            defined_at |= dict.fromkeys(find_definitions(cell["source"]), index)
            for name in re.findall(r"""^check\(["'](\w+)["']""", cell["source"], re.MULTILINE):
                if name in defined_at and name not in answers.values():
                    answers[defined_at[name]] = name
    return answers


def fingerprint_lesson(cells: Sequence[Cell]) -> Version:
    return tuple(Fingerprint(get_kind(cell), hash_cell(cell)) for cell in cells)


def fingerprint_exercises(cells: Sequence[Cell]) -> Version:
    answers = find_answer_cells(cells)
    starts = [
        index
        for index, cell in enumerate(cells)
        if index == 0 or (get_kind(cell) == MARKDOWN and cell["source"].startswith("## "))
    ]
    fingerprints, unnamed_count = [], 0
    for start, end in zip(starts, [*starts[1:], len(cells)]):
        names = [answers[index] for index in range(start, end) if index in answers]
        section = names[0] if names else str(unnamed_count)
        unnamed_count += not names
        for index, cell in enumerate(cells[start:end], start):
            section = answers.get(index, section)
            kind = ANSWER if index in answers else get_kind(cell)
            statement_digests = hash_statements(cell) if kind == CODE else ()
            fingerprints.append(Fingerprint(kind, hash_cell(cell), section, statement_digests))
    return tuple(fingerprints)


def is_exercise_notebook(relative_path: str) -> bool:
    return relative_path.startswith("exercises/")


def fingerprint_notebook(relative_path: str, notebook: Notebook) -> Version:
    """Fingerprint the course's own copy of `relative_path`, such as "exercises/01_tokens.ipynb"."""
    if is_exercise_notebook(relative_path):
        return fingerprint_exercises(notebook["cells"])
    return fingerprint_lesson(notebook["cells"])


def encode_version(version: Version) -> str:
    """One `kind:digest:section:statement digests...` word for each cell."""
    return " ".join(":".join([*cell[:3], *cell.statement_digests]).rstrip(":") for cell in version)


def decode_version(text: str) -> Version:
    cells = (word.split(":") for word in text.split())
    return tuple(
        Fingerprint(kind, digest, "".join(rest[:1]), tuple(rest[1:]))
        for kind, digest, *rest in cells
    )
