"""assignment.json: the list of exercises that `release` writes and `grade --assignment` reads."""

import json
from collections.abc import Collection, Sequence
from pathlib import Path

from course_utils.checks.notebook_file import read_notebook
from course_utils.checks.registry import iterate_exercises, select_exercise_names
from course_utils.data.table_io import read_text
from course_utils.errors import CourseError

MANIFEST_FILE = "assignment.json"
MANIFEST_FORMAT = 1


def format_manifest(exercise_names: Sequence[str]) -> str:
    return json.dumps({"format": MANIFEST_FORMAT, "exercises": exercise_names}, indent=2) + "\n"


def validate_exercises_installed(exercise_names: Collection[str], origin: object) -> None:
    """An instructor's own exercise exists only in the installation that released it."""
    installed = {exercise.name for _, exercise in iterate_exercises()}
    if unknown := sorted(set(exercise_names) - installed):
        raise CourseError(
            f"{origin} has the exercise {unknown[0][:80]!r}, which this installation of the course "
            "does not define. Run `grade` from the installation that released it, or list the "
            "exercises to grade with --lessons or --exercises."
        )


def parse_manifest(path: Path) -> list[str]:
    try:
        manifest = json.loads(read_text(path))
        if manifest["format"] != MANIFEST_FORMAT:
            raise CourseError(
                f"{path} has format {manifest['format']!r}; this version of the course reads "
                f"format {MANIFEST_FORMAT}."
            )
        return [str(name) for name in manifest["exercises"]]
    except (ValueError, KeyError, TypeError) as error:
        raise CourseError(f"{path} is corrupt ({error!r}). Restore it.") from None


def read_assignment(directory: Path) -> list[str]:
    """Return the exercise names of the assignment that `release` wrote to `directory`."""
    if not directory.is_dir():
        raise CourseError(f"--assignment must be a directory that `release` wrote: {directory}.")
    if (directory / MANIFEST_FILE).exists():
        names = parse_manifest(directory / MANIFEST_FILE)
    else:  # Version 0.2 wrote no manifest, but each of its notebooks lists its exercises.
        paths = [*directory.glob("*.ipynb"), *directory.glob("source/*/*.ipynb")]
        names = [name for path in paths for name in read_notebook(path).assigned]
    if not names:
        raise CourseError(
            f"{directory} lists no exercises: it has neither {MANIFEST_FILE} nor a notebook from "
            "`release`. Pass the directory that was the --out of `release`."
        )
    validate_exercises_installed(names, directory)
    return select_exercise_names([], names)
