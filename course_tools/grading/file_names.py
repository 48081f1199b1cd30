"""Separate the part of a file or directory name that identifies a student from the rest."""

import re

from course_utils.checks.registry import LESSONS

SEPARATORS = " _.-"
SEPARATOR = r"[ _.-]"
LESSON_PATTERN = "|".join(lesson.replace("_", SEPARATOR) for lesson in LESSONS)
LESSON_NAME = re.compile(rf"{SEPARATOR}{{0,3}}({LESSON_PATTERN})", re.IGNORECASE)
EXTENSION = re.compile(r"(\.ipynb|\.tar)?\.\w+$", re.IGNORECASE)


def compile_word_sequence(*patterns: str) -> re.Pattern[str]:
    """Compile a pattern for up to eight of these words, with any separators, dates and numbers."""
    word = "|".join([*patterns, r"20\d\d"])
    suffix = rf"(?:{SEPARATOR}?\d\d?(?!\d)){{0,3}}+(?: ?\(\d+\))?"
    return re.compile(rf"(?:(?:{word}){suffix}{SEPARATOR}*+){{1,8}}", re.IGNORECASE)


ASSIGNMENT_WORDS = (
    "assignments?|homework|hw|week|lab|lesson|pset|problem.?set|ps|exercises?|notebooks?"
    "|solutions?|submission(?!.?[0-9])"
)
VERSION_WORDS = "final|draft|version|v(?=[0-9])|revised|updated|fixed|resubmission|old|backup|late"
CONTENT_WORDS = "answers?|work|project|report|writeup|essay|code|src|untitled|scratch"
WORKSPACE_WORDS = (
    "(?:my|transformers?).?course(?:.main)?|my.?work|course|my|mine|new|copy|files|runs"
)
BATCH_WORDS = (
    "submissions|submitted|students|class|section|batch|late|on.?time|exports?|downloads?|uploads"
    "|inbox|grading|archive|all|canvas|moodle|blackboard|gradescope|spring|fall|semester"
)
ROLE_WORDS = "student|participant|user|team|group|id"

DESCRIPTIVE_WORD = rf"(?:{ASSIGNMENT_WORDS}|{VERSION_WORDS}|{CONTENT_WORDS})(?:{SEPARATOR}?\d\d?)?"
DESCRIPTIVE_AFFIX = re.compile(
    rf"^(?:{DESCRIPTIVE_WORD}{SEPARATOR}+){{1,4}}|(?:{SEPARATOR}{{1,3}}{DESCRIPTIVE_WORD}){{1,4}}$",
    re.IGNORECASE,
)
BATCH_NAME = compile_word_sequence(ASSIGNMENT_WORDS, BATCH_WORDS, LESSON_PATTERN)
GENERIC_NAME = compile_word_sequence(
    ASSIGNMENT_WORDS, BATCH_WORDS, LESSON_PATTERN, VERSION_WORDS, CONTENT_WORDS, WORKSPACE_WORDS
)
# What browsers, file managers and Jupyter add to the name of a duplicate.
COPY_SUFFIX_PATTERN = r" ?\(\d\)|[ _-]{1,3}copy ?\d?|-checkpoint"
COPY_PREFIX = re.compile(r"^copy of ", re.IGNORECASE)
COPY_SUFFIX = re.compile(rf"(?:{COPY_SUFFIX_PATTERN}){{1,4}}$", re.IGNORECASE)
# After a lesson's name, a bare number or a version is such a suffix too.
VERSION_SUFFIX = re.compile(
    rf"(?:{COPY_SUFFIX_PATTERN}| ?\(\d\d\)|[ -]\d|{SEPARATOR}{{1,3}}{DESCRIPTIVE_WORD}){{1,4}}$",
    re.IGNORECASE,
)
AUXILIARY_NAME = re.compile(
    r"readme|licen[cs]e|index|manifest|metadata|handout|requirements|instructions|notes?"
    r"|syllabus|rubric|roster|grades|marks|feedback|data|images|todo|.*(helpers?|utils?|config)",
    re.IGNORECASE,
)
AUXILIARY_EXTENSIONS = (".md", ".csv", ".tsv", ".xls", ".xlsx", ".yml", ".yaml", ".log", ".db")


def get_stem(file_name: str) -> str:
    return EXTENSION.sub("", file_name) or file_name


def normalize_name(name: str) -> str:
    """Return a key that is equal for spellings that differ in letter case or separators."""
    return re.sub(f"{SEPARATOR}+", " ", name.casefold()).strip()


def is_generic_name(name: str) -> bool:
    """Whether `name` is empty or describes work, like "week3" or "final draft"."""
    return not name or bool(GENERIC_NAME.fullmatch(name))


def is_batch_name(name: str) -> bool:
    """Whether `name` describes a set of submissions, like "late" or "CS101 submissions"."""
    return bool(BATCH_NAME.fullmatch(name) or re.search(r"submissions|_export$", name.lower()))


def is_student_name(name: str) -> bool:
    """Whether `name` can identify a student without a number, as "ann" can and "team" cannot."""
    return not (is_generic_name(name) or re.fullmatch(ROLE_WORDS, name, re.IGNORECASE))


def is_auxiliary_name(file_name: str) -> bool:
    """Whether this is a file that accompanies a batch, such as a README or a roster."""
    name = extract_student_name(get_stem(file_name))
    if is_generic_name(name) or LESSON_NAME.search(file_name):
        return is_generic_name(name)
    has_extension = file_name.lower().endswith(AUXILIARY_EXTENSIONS)
    return has_extension or any(map(AUXILIARY_NAME.fullmatch, normalize_name(name).split()))


def extract_student_name(stem: str) -> str:
    """Remove the lesson's name and any copy suffix: "s1_05_positions-1" gives "s1"."""
    prefix, *rest = LESSON_NAME.split(COPY_PREFIX.sub("", stem))
    suffix = "".join(rest[1::2])
    stripped = prefix + VERSION_SUFFIX.sub("", suffix) if rest else COPY_SUFFIX.sub("", prefix)
    stripped = stripped.strip(SEPARATORS)
    # "homework (1)" and "homework (2)" are downloads from two students.
    if is_student_name(stripped) or (rest and not stripped):
        return stripped
    return (prefix + suffix).strip(SEPARATORS)


def remove_descriptive_words(name: str) -> str:
    """Return "ann" for "hw3_ann_final". A name that consists of such words is unchanged."""
    stripped = DESCRIPTIVE_AFFIX.sub("", name)
    return stripped if is_student_name(stripped) else name


def get_student_key(name: str) -> str:
    """Return a key that is equal for all the names that one student's files may yield."""
    return normalize_name(remove_descriptive_words(name))
