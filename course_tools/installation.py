"""Commands that repair this installation, as they are typed on this platform."""

import shlex
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

from course_utils.errors import CourseError

from .paths import INSTALLATION_ROOT

SITE_MODULES = ("sphinx", "myst_parser", "furo")


def is_launcher_environment() -> bool:
    """True in the .venv that course.py manages; False in a user's own environment."""
    return Path(sys.prefix).resolve() == (INSTALLATION_ROOT / ".venv").resolve()


def format_python_command(*arguments: str) -> str:
    """A command line that runs this interpreter with `arguments`: PowerShell's on Windows."""
    if sys.platform != "win32":
        return shlex.join([sys.executable, *arguments])
    words = [sys.executable, *arguments]
    return "& " + " ".join("'" + word.replace("'", "''") + "'" for word in words)


def format_course_command(*arguments: str) -> str:
    """A command line that runs the course with `arguments`."""
    if not is_launcher_environment():
        return " ".join(["transformer-course", *arguments])
    # `python` may be on PATH only because course.py put .venv there.
    python = "python3"
    if sys.platform == "win32":
        python = "py" if shutil.which("py") else "python"
    return " ".join([python, "course.py", *arguments])


def require_site_extra() -> None:
    """Raise CourseError, naming the pip command, unless the `site` extra is installed."""
    if missing := [name for name in SITE_MODULES if find_spec(name) is None]:
        command = format_python_command("-m", "pip", "install", *missing)
        raise CourseError(f"`site` needs {', '.join(missing)}. Run `{command}`.")
