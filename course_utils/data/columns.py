"""Read two columns of a training table, selected by name or by 1-based number."""

import io
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ..errors import CourseError
from .table_io import (
    MAX_LINES_ABOVE_HEADER,
    MissingColumnsError,
    describe_columns,
    detect_separator,
    find_header,
    parse_rows,
    read_text,
)

Columns = Sequence[str | int]
Rows = dict[int, list[str]]  # line number -> cells
COLUMN_NAME = re.compile(r"[^\W\d][\w-]*( \w+)?")  # "label", "src_text", "English sentence"
QUOTED_CELL = re.compile(r'"[^"]*"')
COLUMNS_HINT = 'Select two with --columns A,B (in Python, columns=("A", "B")), by name or number.'


def parse_columns(columns: Columns) -> list[str | int]:
    """Each column as a lower-case name, or as a number from 1."""
    is_pair = isinstance(columns, tuple | list) and len(columns) == 2
    names = [str(column).strip().lower() for column in columns] if is_pair else []
    parsed = [int(name) if re.fullmatch(r"-?\d+", name) else name for name in names]
    if len(set(parsed)) != 2 or any(c < 1 if isinstance(c, int) else not c for c in parsed):
        raise CourseError(
            f"columns must be two different names or numbers from 1, but it is {columns!r}."
        )
    return parsed


def select_cells(cells: list[str], indices: Sequence[int]) -> tuple[str, ...]:
    return tuple(cells[index] if index < len(cells) else "" for index in indices)


def find_preamble(rows: Rows, indices: Sequence[int]) -> list[int]:
    """The line numbers of any title and header, in a table whose column names are not known."""
    pairs = {
        line: tuple(map(str.casefold, select_cells(cells, indices))) for line, cells in rows.items()
    }
    distinct_pairs = Counter(pairs.values())
    value_counts = [Counter(column) for column in zip(*distinct_pairs)]
    label_counts = value_counts[1]
    singleton_count = list(label_counts.values()).count(1)
    is_categorical = singleton_count <= max(2, len(distinct_pairs) // 20)
    name_pairs = {pair for pair in distinct_pairs if all(map(COLUMN_NAME.fullmatch, pair))}
    is_word_list = len(name_pairs) > len(distinct_pairs) / 2

    preamble = []
    for line, pair in list(pairs.items())[: MAX_LINES_ABOVE_HEADER + 1]:
        is_unique = all(counts[cell] == 1 for counts, cell in zip(value_counts, pair))
        is_header = is_unique and pair in name_pairs and not is_word_list
        if not (is_header or not all(pair) or (is_categorical and label_counts[pair[1]] == 1)):
            break
        if distinct_pairs[pair] > max(2, len(pairs) // 10):  # too frequent for a repeated header
            break
        preamble.append(line)
        if is_header:
            break
    return preamble


def check_extra_cells(
    path: Path, lines: list[str], rows: Rows, separator: str, header_width: int
) -> None:
    """Accept a column that the header does not name; reject text split at an unquoted separator."""
    widths = Counter(map(len, rows.values()))
    modal_width = max(widths, key=lambda width: (widths[width], -width), default=0)
    wide_rows = {line: cells for line, cells in rows.items() if any(cells[header_width:])}
    for line, cells in wide_rows.items():
        # Punctuation in prose is followed by a space, and a separator is not.
        is_prose = separator in ",;" and f"{separator} " in QUOTED_CELL.sub("", lines[line - 1])
        if len(cells) != modal_width or is_prose:
            raise CourseError(
                f"{path}, line {line}: more cells than the table's {header_width} columns. Put "
                f"double quotes around text that contains {separator!r}, or name every column."
            )
    if wide_rows and all(cells[0].isdecimal() for cells in rows.values()):  # as R writes tables
        raise CourseError(
            f"{path}: each row starts with a number and has more cells than the header, so the "
            "names may be shifted. Name every column, or select by number: --columns 2,3."
        )


def read_columns(path: Path, columns: Columns) -> dict[int, tuple[str, ...]]:
    """The two `columns` of each row, by line number. Selection by number needs no header."""
    selection = parse_columns(columns)
    lines = io.StringIO(read_text(path)).readlines()
    names: list[str] = []
    first_line, separator = 0, detect_separator(lines)
    if required_names := [column for column in selection if isinstance(column, str)]:
        try:
            header_index, separator, names = find_header(path, lines, required_names)
        except MissingColumnsError as error:
            raise CourseError(f"{error} {COLUMNS_HINT}") from None
        first_line = header_index + 1
    indices = [c - 1 if isinstance(c, int) else names.index(c) for c in selection]
    if indices[0] == indices[1]:
        raise CourseError(f"{path}: both of columns={columns!r} are column {indices[0] + 1}.")

    rows = {
        line: cells
        for line, cells in parse_rows(path, lines, first_line, separator).items()
        if any(cells) and [cell.lower() for cell in cells] != names
    }
    if not rows:
        return {}
    width = Counter(map(len, rows.values())).most_common(1)[0][0]
    if max(indices) >= max(width, len(names)):
        raise CourseError(f"{path} has no column {max(indices) + 1}. {describe_columns(lines)}")
    if names:
        width = max(index for index, name in enumerate(names) if name) + 1
    elif preamble := find_preamble(rows, indices):
        header = rows[preamble[-1]]
        rows = {line: row for line, row in rows.items() if line > preamble[-1] and row != header}
        names_found = ", ".join(header)[:60]
        print(f"{path.name}: line {preamble[-1]} ({names_found}) is read as a header.")
    check_extra_cells(path, lines, rows, separator, width)

    pairs = {line: select_cells(cells, indices) for line, cells in rows.items()}
    for line, pair in pairs.items():
        if not all(pair):
            column = selection[pair.index("")]
            name = f"column {column}" if isinstance(column, int) else f"the {column}"
            raise CourseError(f"{path}, line {line}: {name} is empty.")
    return pairs
