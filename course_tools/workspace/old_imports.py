"""Find the notebooks that contain imports of version 0.2, and rewrite only those imports."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from course_utils.import_migration import migrate_imports

from .fingerprints import encode_notebook, parse_notebook

OLD_PACKAGE_NAME = b"course_utils.checks.lessons"  # A file without it is not parsed.


def iterate_notebook_paths(workspace: Path) -> Iterator[Path]:
    """Yield the notebooks in `workspace`, except in hidden directories, runs and environments."""
    for directory, subdirectories, file_names in os.walk(workspace):
        is_pruned = os.path.basename(directory) == "runs" or "pyvenv.cfg" in file_names
        visible = [name for name in subdirectories if not name.startswith(".")]
        subdirectories[:] = [] if is_pruned else sorted(visible)
        names = sorted(name for name in file_names if name.endswith(".ipynb"))
        yield from (Path(directory, name) for name in names)


def migrate_notebook(content: bytes) -> bytes | None:
    """`content` with its code cells' imports migrated, or None if there is nothing to change.

    Ids, outputs, metadata and blank cells are preserved. Raises ValueError for a corrupt notebook.
    """
    if OLD_PACKAGE_NAME not in content:
        return None
    parse_notebook(content)  # Validates the structure.
    notebook, is_changed = json.loads(content), False
    for cell in notebook["cells"]:
        source = "".join(cell["source"])
        if cell["cell_type"] == "code" and (migrated := migrate_imports(source)) != source:
            is_list = isinstance(cell["source"], list)
            cell["source"] = migrated.splitlines(keepends=True) if is_list else migrated
            is_changed = True
    return encode_notebook(notebook, sort_keys=False) if is_changed else None
