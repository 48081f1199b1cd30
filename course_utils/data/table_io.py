"""Read a user's text file, or a CSV or TSV table as spreadsheet programs export it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from ..errors import CourseError

MAX_FILE_MEGABYTES = 50
SEPARATORS = ",;\t|"
SAMPLE_LINE_COUNT = 200
MAX_COLUMNS_LISTED = 30
# UTF-16 with no byte-order mark decodes as UTF-8, with a NUL beside each ASCII character.
UTF16_NULS = re.compile(r"\A.*\n?\0|\0(?:[^\0]\0){8}")
MAX_LINES_ABOVE_HEADER = 20
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx, .ods and .numbers; .xls


class MissingColumnsError(CourseError):
    """No line near the top of a table names all of the required columns."""


def read_text(path: Path) -> str:
    """Decode the file as UTF-8, with line endings normalized to \\n."""
    remedy = 'Save it again as UTF-8 (in a spreadsheet, as "CSV UTF-8").'
    try:
        if path.stat().st_size > MAX_FILE_MEGABYTES * 2**20:
            raise CourseError(f"{path} exceeds the limit of {MAX_FILE_MEGABYTES} MB. Use a subset.")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise CourseError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        if error.object.startswith(WORKBOOK_SIGNATURES):
            raise CourseError(
                f"{path} is a workbook or an archive, not text. In your spreadsheet program, "
                'save or export the sheet as "CSV UTF-8", and use that file.'
            ) from None
        line = error.object[: error.start].count(b"\n") + 1
        raise CourseError(f"{path}, line {line}: this is not UTF-8 text. {remedy}") from None
    if "\0" in text and (match := UTF16_NULS.search(text)):
        line = text.count("\n", 0, match.start()) + 1
        raise CourseError(
            f"{path}, line {line}: this is not UTF-8 text. It has NUL bytes, as UTF-16 does. "
            + remedy
        )
    return text


def split_line(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def detect_separator(lines: list[str]) -> str:
    """The separator that splits the most lines into equally many cells, for an unknown header."""
    sample = [line for line in lines[:SAMPLE_LINE_COUNT] if line.strip()]

    def compute_consistency(separator: str) -> int:
        width_counts = Counter(len(split_line(line, separator)) for line in sample)
        return max((count for width, count in width_counts.items() if width > 1), default=0)

    # Tabs are rare in prose, so they take precedence even if the rows differ in width.
    if sum("\t" in line.strip() for line in sample) > len(sample) / 2:
        return "\t"
    return max("|;,", key=compute_consistency)  # Ties resolve to the one rarer in prose.


def describe_columns(lines: list[str]) -> str:
    """List, for an error message, the cells of the first line that has more than one."""
    separator = detect_separator(lines)
    for number, line in enumerate(lines[: MAX_LINES_ABOVE_HEADER + 1], 1):
        cells = split_line(line, separator)
        if sum(map(bool, cells)) > 1:
            listed = [f"{index} {cell[:40]!r}" for index, cell in enumerate(cells, 1)]
            more = ", ..." if len(listed) > MAX_COLUMNS_LISTED else ""
            return f"Line {number} has the columns {', '.join(listed[:MAX_COLUMNS_LISTED])}{more}."
    start = "".join(lines[:1])[:60].strip()
    return f"No comma, semicolon, tab or | separates any columns: the file starts {start!r}."


def find_header(
    path: Path, lines: list[str], columns: Sequence[str], optional: Collection[str] = ()
) -> tuple[int, str, list[str]]:
    """Return the header's 0-based line index, its separator and its lower-case column names."""
    required = [column for column in columns if column not in optional]
    fewest_missing, best_index = required, 0
    for index, line in enumerate(lines[: MAX_LINES_ABOVE_HEADER + 1]):
        for separator in SEPARATORS:
            names = [cell.lower() for cell in split_line(line, separator)]
            if repeated := [name for name in columns if names.count(name) > 1]:
                raise CourseError(
                    f"{path}, line {index + 1}: two columns are called {repeated[0]}."
                )
            missing = [column for column in required if column not in names]
            if not missing:
                return index, separator, names
            if len(missing) < len(fewest_missing):
                fewest_missing, best_index = missing, index
    raise MissingColumnsError(
        f"{path}, line {best_index + 1}: expected a header with the columns "
        f"{' and '.join(required)}, but no column is called {' or '.join(fewest_missing)}. "
        + describe_columns(lines)
    )


def parse_rows(
    path: Path, lines: list[str], start_index: int, separator: str, use_quotes: bool = True
) -> dict[int, list[str]]:
    quoting: Any = csv.QUOTE_MINIMAL if use_quotes else csv.QUOTE_NONE
    reader = csv.reader(
        lines[start_index:],
        delimiter=separator,
        quoting=quoting,
        skipinitialspace=True,
        strict=True,
    )
    rows, line = {}, start_index + 1
    try:
        for row in reader:
            if separator == "\t" and any("\t" in cell and "\n" in cell for cell in row):
                raise CourseError(f"{path}, line {line}: a quote is left open, and joins two rows.")
            rows[line], line = [cell.strip() for cell in row], start_index + reader.line_num + 1
    except csv.Error as error:
        if separator == "\t" and use_quotes:  # Many programs write TSV with unescaped quotes.
            return parse_rows(path, lines, start_index, separator, use_quotes=False)
        raise CourseError(
            f"{path}, line {line}: a quote is left open, or a cell is too long ({error})."
        ) from None
    return rows


def read_table(
    path: Path,
    columns: Sequence[str],
    *,
    may_be_empty: Collection[str] = (),
    optional: Collection[str] = (),
) -> dict[int, tuple[str, ...]]:
    """The named columns of each row, by line number. Other columns and empty rows are skipped.

    An `optional` column may be empty too, or missing from the file: its cells then read as "".
    """
    lines = io.StringIO(read_text(path)).readlines()
    header_line, separator, names = find_header(path, lines, columns, optional)
    non_empty_columns = [column for column in columns if column not in {*may_be_empty, *optional}]
    header_width = max(index for index, name in enumerate(names) if name) + 1
    rows = {}
    for line, cells in parse_rows(path, lines, header_line + 1, separator).items():
        if not any(cells) or [cell.lower() for cell in cells] == names:
            continue
        if any(cells[header_width:]):
            raise CourseError(
                f"{path}, line {line}: more cells than the header's {header_width}. "
                f"Put double quotes around text that contains {separator!r}."
            )
        row = dict(zip(names, cells))
        if empty := [column for column in non_empty_columns if not row.get(column)]:
            raise CourseError(f"{path}, line {line}: the {empty[0]} is empty.")
        rows[line] = tuple(row.get(column, "") for column in columns)
    return rows
