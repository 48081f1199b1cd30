"""List the files of a directory or a zip archive. Archives are read in place, never extracted."""

import io
import os
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from time import localtime

from course_utils.checks.notebook_file import check_size
from course_utils.errors import CourseError

MAX_FILE_COUNT, MAX_GIGABYTES = 100_000, 4
MAX_COMPRESSION_RATIO = 200  # Notebooks compress about tenfold.
IGNORED_NAMES = {"__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini"}
READ_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, ValueError)
NOTEBOOK_EXTENSION = re.compile(r"\.ipynb(\.\w+)?$", re.IGNORECASE)  # Browsers may append ".txt".


@dataclass(frozen=True)
class File:
    """A file in SUBMISSIONS. An empty last part denotes a directory, which may have no files."""

    parts: tuple[str, ...]  # the path within SUBMISSIONS
    size: int
    read: Callable[[], bytes]
    modified_time: tuple[int, ...] = ()  # from the year to the second, as in a zip archive
    student_path: tuple[str, ...] = ()  # the path that the student submitted it under
    upload_order: tuple[int, ...] = ()  # from the platform; comparable between batches

    @property
    def label(self) -> str:
        return format_path(self.parts)

    @property
    def is_notebook(self) -> bool:
        return bool(NOTEBOOK_EXTENSION.search(self.parts[-1]))

    @property
    def is_archive(self) -> bool:
        return self.parts[-1].lower().endswith(".zip")

    @property
    def is_module(self) -> bool:
        return self.parts[-1].endswith(".py")

    @property
    def is_gradable(self) -> bool:
        return self.is_notebook or self.is_archive


def replace_control_characters(text: str) -> str:
    """Replace control characters, which could rewrite the terminal, and surrogates with "?"."""
    return "".join("?" if unicodedata.category(c) in ("Cc", "Cs") else c for c in text)


def format_path(parts: tuple[str, ...]) -> str:
    return replace_control_characters("/".join(parts))


def decode_file_name(name: str) -> str:
    """Return a file system name in NFC, decoded as UTF-8 whatever the locale."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="surrogateescape"))


def decode_member_name(name: str) -> str:
    """Return an archive member's name in NFC.

    macOS and Info-ZIP write UTF-8 without the UTF-8 flag, which zipfile decodes as CP437.
    """
    with suppress(UnicodeError):
        name = name.encode("cp437").decode()
    return unicodedata.normalize("NFC", name)


def is_ignored(name: str) -> bool:
    return name.startswith(".") or name in IGNORED_NAMES


def raise_link_error() -> bytes:
    raise OSError("it is a link or a device, not a regular file")


def describe_file(path: Path, root: Path) -> File:
    # A link could point to a classmate's submission, or to the instructor's files.
    read = path.read_bytes if path.is_file() and not path.is_symlink() else raise_link_error
    parts, status = tuple(map(decode_file_name, path.relative_to(root).parts)), path.lstat()
    return File(parts, status.st_size, read, localtime(status.st_mtime)[:6])


def list_directory(root: Path, skip: Path) -> Iterator[File]:
    """Yield the files under `root`, except those under the resolved path `skip`."""
    for parent, directory_names, file_names in os.walk(root):
        directories = [Path(parent, name) for name in directory_names if not is_ignored(name)]
        paths = [Path(parent, name) for name in file_names if not is_ignored(name)]
        if not (directories or paths) and Path(parent) != root:
            yield File((*describe_file(Path(parent), root).parts, ""), 0, bytes)
        directory_names[:] = [path.name for path in directories if path.resolve() != skip]
        links = [path for path in directories if path.is_symlink()]
        yield from (describe_file(path, root) for path in links + paths)


def list_archive(label: object, source: Path | io.BytesIO) -> list[File]:
    try:
        archive = zipfile.ZipFile(source)
    except READ_ERRORS as error:
        raise CourseError(f"{label} is not a zip archive, or is corrupt: {error}") from None
    members = [member for member in archive.infolist() if not member.is_dir()]
    size = sum(member.file_size for member in members)
    compressed_size = sum(member.compress_size for member in members)
    max_size = min(MAX_GIGABYTES * 2**30, 2**26 + MAX_COMPRESSION_RATIO * compressed_size)
    if len(members) > MAX_FILE_COUNT or size > max_size:
        raise CourseError(
            f"{label} is too large: it extracts to {len(members):,} files and {size / 2**20:,.0f} "
            f"MB. The limits are {MAX_FILE_COUNT:,} files, {MAX_GIGABYTES} GB, and "
            f"{MAX_COMPRESSION_RATIO} times its compressed size."
        )

    def read_member(member: zipfile.ZipInfo) -> bytes:
        # zipfile decompresses the other methods without a limit on the output size.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise OSError("its compression method is neither Store nor Deflate")
        with archive.open(member) as file:
            return file.read(member.file_size)

    files = []
    for member in archive.infolist():
        names = re.split(r"[/\\]", decode_member_name(member.filename))
        parts = tuple(name for name in names if name not in ("", ".", ".."))
        if not parts or any(map(is_ignored, parts)):
            continue
        if names[-1]:
            read = partial(read_member, member)
            files.append(File(parts, member.file_size, read, member.date_time))
        else:
            files.append(File((*parts, ""), 0, bytes))
    return files


def read_file(file: File) -> bytes:
    """Return the content of `file`. Raise CourseError if it is unreadable or too large."""
    check_size(file.label, file.size)
    try:
        return file.read()
    except READ_ERRORS as error:
        reason = getattr(error, "strerror", None) or error
        raise CourseError(f"Cannot read {file.label}: {reason}.") from None


def list_nested_archive(file: File) -> list[File]:
    return list_archive(file.label, io.BytesIO(read_file(file)))
