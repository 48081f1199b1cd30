"""Identify students in the exports of Canvas, Moodle, Blackboard and Gradescope."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from unicodedata import normalize

import yaml

from course_utils.errors import CourseError

from .archives import File, read_file
from .file_names import is_generic_name

# Full Name_123_assignsubmission_file, as a directory or as the prefix of a file's name
MOODLE_NAME = re.compile(
    r"(?P<name>.*?)_(?P<id>\d+)_assignsubmission_[^_]*_?(?P<file_name>.*)", re.DOTALL
)
# lastfirst_LATE_123_456_file.ipynb, or anon_a1B2c_456_file.ipynb. \w excludes combining marks.
CANVAS_NAMES = [
    re.compile(rf"{prefix}_(?:(?P<upload>{upload})_(?P<file_name>.+)|(?:text|link)\.html)")
    for prefix, upload in [
        (r"(?:LATE_)?(?P<name>anon)_(?P<id>[^\W_]+)", r"\d+"),
        (r"(?P<name>[\w\x80-\U0010ffff]*?)_(?:LATE_)?(?P<id>\d+)", r"\d{3,}"),
    ]
]
# Title_username_attempt_2026-10-05-14-02-11, then ".txt" for the receipt or "_" and a file's name
BLACKBOARD_NAME = re.compile(
    r"(?P<prefix>.+?)_attempt_(?P<time>\d{4}(?:-\d\d){5})(?:\.txt|_(?P<file_name>.+))", re.DOTALL
)
BLACKBOARD_RECEIPT = re.compile(r"[^:\n]+: *(?P<name>.+) \((?P<id>\S+)\)\s*")
GRADESCOPE_DIRECTORY = re.compile(r"submission_(\d+)")
GRADESCOPE_METADATA = "submission_metadata.yml"


@dataclass(frozen=True)
class Entry:
    """A child of a directory in SUBMISSIONS: one file, or a subdirectory with all its files."""

    files: list[File]
    depth: int  # the index of its name in each file's parts

    @property
    def parts(self) -> tuple[str, ...]:
        return self.files[0].parts[: self.depth + 1]

    @property
    def name(self) -> str:
        return self.files[0].parts[self.depth]

    @property
    def is_directory(self) -> bool:
        return len(self.files[0].parts) > self.depth + 1

    @property
    def is_gradable(self) -> bool:
        return any(file.is_gradable for file in self.files)

    def get_student_files(
        self, file_name: str | None = None, upload_order: tuple[int, ...] = ()
    ) -> list[File]:
        """Return the files with paths relative to this directory, or under this `file_name`."""
        default_path = (self.name if file_name is None else file_name,)
        return [
            replace(
                file,
                student_path=file.parts[self.depth + 1 :] or default_path,
                upload_order=upload_order,
            )
            for file in self.files
        ]


def collect_student_files(entries: list[Entry]) -> list[File]:
    return [file for entry in entries for file in entry.get_student_files()]


def list_entries(files: list[File], depth: int) -> list[Entry]:
    """Group `files`, which share their first `depth` parts, by the next part."""
    directories, entries = defaultdict(list), []
    for file in files:
        if len(file.parts) > depth + 1:
            directories[file.parts[depth]].append(file)
        elif file.parts[depth]:
            entries.append(Entry([file], depth))
    return entries + [Entry(children, depth) for children in directories.values()]


def match_canvas_name(entry: Entry) -> re.Match[str] | None:
    if entry.is_directory or MOODLE_NAME.match(entry.name) or BLACKBOARD_NAME.match(entry.name):
        return None
    for pattern in CANVAS_NAMES:
        if match := pattern.fullmatch(entry.name):
            # hw_3_1042_jane.ipynb has the same form, but "hw" is not a student.
            return None if match["name"] and is_generic_name(match["name"]) else match
    return None


def match_blackboard_name(entry: Entry) -> re.Match[str] | None:
    return None if entry.is_directory else BLACKBOARD_NAME.fullmatch(entry.name)


def get_platform_id(entry: Entry) -> str | None:
    """Return what identifies the student in a Canvas, Moodle or Blackboard name."""
    if match := match_blackboard_name(entry):
        return match["prefix"]
    match = MOODLE_NAME.fullmatch(entry.name) or match_canvas_name(entry)
    return f"{match['name']} ({match['id']})" if match else None  # Students may share a name.


def infer_blackboard_usernames(prefixes: list[str], known_ids: Collection[str]) -> dict[str, str]:
    """Split each "Title_username", in which both parts may contain underscores."""
    pieces = {prefix: prefix.split("_") for prefix in prefixes}
    columns = zip(*(words[:-1] for words in pieces.values()))
    shared_count = len(list(takewhile(lambda column: len(set(column)) == 1, columns)))
    usernames = {}
    for prefix, words in pieces.items():
        # A username has no spaces, and does not start with "3" or "week3".
        is_title = [" " in word or word.isdigit() or is_generic_name(word) for word in words[:-1]]
        start = 1 + max((index for index, flag in enumerate(is_title) if flag), default=0)
        if len(prefixes) > 1:
            start = max(start, shared_count)
        suffixes = ["_".join(words[index:]) for index in range(len(words))]
        candidates = suffixes if len(prefixes) == 1 else suffixes[: start + 1]
        default = suffixes[min(start, len(words) - 1)]
        usernames[prefix] = next((name for name in candidates if name in known_ids), default)
    return usernames


def name_blackboard_students(entries: list[Entry], known: Collection[str]) -> dict[str, str]:
    """Map each prefix to "Full Name (username)" from a receipt, or else to the username."""
    matches = [(entry, match) for entry in entries if (match := match_blackboard_name(entry))]
    known_by_id = {name.rpartition(" (")[2].removesuffix(")"): name for name in sorted(known)}
    usernames = infer_blackboard_usernames(list({m["prefix"] for _, m in matches}), known_by_id)
    full_names = {}
    for entry, match in matches:
        if not match["file_name"]:
            first_line = read_file(entry.files[0]).decode(errors="replace").partition("\n")[0]
            receipt = BLACKBOARD_RECEIPT.fullmatch(normalize("NFC", first_line[:1000]))
            if receipt and match["prefix"].endswith(f"_{receipt['id']}"):
                usernames[match["prefix"]] = receipt["id"]
                full_names[receipt["id"]] = f"{receipt['name']} ({receipt['id']})"
    names = full_names | known_by_id
    return {prefix: names.get(username, username) for prefix, username in usernames.items()}


def read_gradescope_submitters(file: File) -> dict[str, list[str]]:
    """Map each submission's directory to its students, as "Full Name (student id)"."""

    def format_submitter(submitter: dict[str, str]) -> str:
        name = normalize("NFC", submitter[":name"])
        identifier = submitter.get(":sid") or submitter.get(":email")
        return f"{name} ({identifier})" if identifier else name

    # Exports can have a document end marker between two submissions.
    data = re.sub(rb"(?m)^(\.\.\.|---) *\r?$", b"", read_file(file))
    try:
        # BaseLoader constructs only strings, lists and dicts, so the id 007 keeps its zeros.
        metadata = yaml.load(data, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        return {
            directory: [format_submitter(submitter) for submitter in fields[":submitters"]]
            for directory, fields in metadata.items()
        }
    except (yaml.YAMLError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise CourseError(
            f"{file.label} is not valid Gradescope metadata ({type(error).__name__}: {error}). "
            "Export the submissions again."
        ) from None


def assign_platform_entries(
    entries: list[Entry], known: Collection[str]
) -> Iterator[tuple[Entry, list[str], list[File]]]:
    """Yield each entry that a platform named, with its students and its files."""
    blackboard_names = name_blackboard_students(entries, known)
    submitters: dict[str, list[str]] = {}
    for entry in entries:
        if entry.name == GRADESCOPE_METADATA:
            submitters |= read_gradescope_submitters(entry.files[0])
    for entry in entries:
        if match := match_blackboard_name(entry):
            order: tuple[int, ...] = (int(match["time"].replace("-", "")),)
            files = entry.get_student_files(match["file_name"] or "", order)
            yield entry, [blackboard_names[match["prefix"]]], files
        elif student := get_platform_id(entry):
            match = MOODLE_NAME.fullmatch(entry.name) or match_canvas_name(entry)
            fields = match.groupdict() if match else {}
            order = (int(fields["upload"]),) if fields.get("upload") else ()
            yield entry, [student], entry.get_student_files(fields["file_name"], order)
        elif (match := GRADESCOPE_DIRECTORY.fullmatch(entry.name)) and submitters.get(entry.name):
            # Gradebooks from version 0.2.1 are keyed by the directory's name.
            students = [entry.name] if entry.name in known else submitters[entry.name]
            yield entry, students, entry.get_student_files(upload_order=(int(match[1]),))
