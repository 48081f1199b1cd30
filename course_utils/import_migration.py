"""Migrate the imports that version 0.2's `release` wrote into assignments.

Only the standard library is imported, so that the workspace upgrade does not load torch.
"""

import re

OLD_LESSON_IMPORT = re.compile(
    r"^([ \t]*from[ \t]+)course_utils\.checks\.lessons\.(lesson_\w+)(?=[ \t]+import\b)",
    re.MULTILINE,
)


def migrate_imports(source: str) -> str:
    """Return `source` with each import from a version 0.2 lesson module redirected to its new path.

    `source` need not be valid Python. All other text, and the line numbers, are unchanged.
    """
    return OLD_LESSON_IMPORT.sub(r"\1course_lessons.\2.exercises", source)
