"""Atomic file writes, and CSV encoding that prevents formula injection."""

import csv
import io
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from ..errors import CourseError

# Leading apostrophes match too, so that escaping is reversible.
FORMULA_PREFIX = re.compile(r"'*\s*[=+\-@＝＋－＠]")
RETRY_DELAYS_SECONDS = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2)
# ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION and ERROR_LOCK_VIOLATION
WINDOWS_FILE_IN_USE_ERRORS = (5, 32, 33)


def replace_file(source: Path, target: Path) -> None:
    """Rename `source` to `target` atomically, replacing any file at `target`.

    On Windows a rename fails while a virus scanner, indexer or sync client has either file open,
    so it is retried for about six seconds before the error is raised.
    """
    for delay in RETRY_DELAYS_SECONDS:
        try:
            return os.replace(source, target)
        except OSError as error:
            if getattr(error, "winerror", None) not in WINDOWS_FILE_IN_USE_ERRORS:
                raise
        time.sleep(delay)
    os.replace(source, target)


@contextmanager
def remove_on_error(path: Path) -> Iterator[None]:
    """Delete the incomplete file at `path` if the block raises, as it does on a full disk."""
    try:
        yield
    except BaseException:
        with suppress(OSError):
            path.unlink()
        raise


def write_atomically(path: Path, content: bytes) -> None:
    """If the process is killed, `path` contains either all of the old content or all of the new."""
    temporary_path = path.with_name(f".{path.name}.partial")
    try:
        with remove_on_error(temporary_path):
            with temporary_path.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            replace_file(temporary_path, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error  # not the temporary name


def write_new_file(path: Path, content: bytes) -> Path:
    """Save as NAME, or NAME-2, NAME-3, ... if another file has the name. Returns the path used."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        for number in count(1):
            output_path = path.with_stem(f"{path.stem}-{number}") if number > 1 else path
            try:
                output_path.touch(exist_ok=False)  # Reserves the name against concurrent writers.
            except FileExistsError:
                if output_path.is_file() and output_path.read_bytes() == content:
                    break  # Running a cell again should not create duplicates.
                continue
            with remove_on_error(output_path):
                write_atomically(output_path, content)
            break
    except OSError as error:
        raise CourseError(f"Cannot write {path}: {error.strerror}.") from None
    return output_path


def escape_cell(text: str) -> str:
    """Prefix an apostrophe if a spreadsheet would evaluate `text` as a formula."""
    return "'" + text if FORMULA_PREFIX.match(text) else text


def unescape_cell(cell: str) -> str:
    return cell.removeprefix("'") if FORMULA_PREFIX.match(cell) else cell


def encode_csv(rows: Iterable[Iterable[str]], separator: str = ",") -> bytes:
    """Every cell is quoted, so that parsing with another separator cannot expose a formula."""
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=csv.QUOTE_ALL)
    writer.writerows(map(escape_cell, row) for row in rows)
    # Excel needs a byte-order mark for non-ASCII text; some other programs misparse it.
    return text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig")
