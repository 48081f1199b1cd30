"""The location of the course's own notebooks and docs."""

from pathlib import Path

from course_utils.errors import CourseError

NOTEBOOK_DIRECTORIES = ("notebooks", "exercises", "solutions")
INSTALLATION_ROOT = Path(__file__).resolve().parents[1]
PACKAGE_DIRECTORIES = [
    INSTALLATION_ROOT / name for name in ("course_utils", "course_lessons", "course_tools")
]


def get_checkout_root() -> Path:
    if not (INSTALLATION_ROOT / "course.py").is_file():
        raise CourseError("This command needs a checkout of the course's repository.")
    return INSTALLATION_ROOT


def get_materials_directory() -> Path:
    """The parent of `NOTEBOOK_DIRECTORIES`: beside the installed packages, or the checkout."""
    installed = INSTALLATION_ROOT / "transformer_course_materials"
    return installed if installed.is_dir() else get_checkout_root()
