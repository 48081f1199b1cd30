"""`start` migrates the imports that version 0.2's `release` wrote, and changes nothing else."""

import json
import os
from pathlib import Path

import pytest

from course_tools.workspace import old_imports, start, upgrade
from course_tools.workspace.upgrade import Action

ASSIGNMENT = Path(__file__).parents[2] / "fixtures/0.2.1/assignment"
ORIGINAL = (ASSIGNMENT / "15_three_families.ipynb").read_bytes()
OLD_MODULE = "course_utils.checks.lessons.lesson_15_three_families"
NEW_MODULE = "course_lessons.lesson_15_three_families.exercises"
MIGRATED = ORIGINAL.replace(OLD_MODULE.encode(), NEW_MODULE.encode())


@pytest.fixture(autouse=True)
def skip_signing(monkeypatch):
    monkeypatch.setattr(upgrade, "sign_notebook", lambda _: None)


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def list_changes(workspace):
    """Upgrade `workspace` against a course that has no notebooks."""
    return list(upgrade.upgrade_workspace(workspace, workspace / "no course"))


@pytest.mark.parametrize(
    "relative_path",
    ["assignment/15.ipynb", "exercises/15_three_families.ipynb", "é/b/c.ipynb", "runs/a.ipynb"],
)
def test_start_migrates_assignment_once_with_backup(tmp_path, capsys, relative_path):
    path = write_file(tmp_path / relative_path, ORIGINAL)
    start.prepare_workspace(tmp_path)
    assert path.read_bytes() == MIGRATED != ORIGINAL
    (backup,) = tmp_path.glob(f".course/backups/*/{relative_path}")
    assert backup.read_bytes() == ORIGINAL
    output = capsys.readouterr().out
    assert f"Updated the imports in {relative_path}" in output and "backups" in output
    start.prepare_workspace(tmp_path)
    assert "Updated" not in capsys.readouterr().out
    assert backup.read_bytes() == ORIGINAL


def test_imports_of_migrated_assignments_resolve(tmp_path):
    for fixture in ASSIGNMENT.glob("*.ipynb"):
        write_file(tmp_path / fixture.name, fixture.read_bytes())
    assert [change.relative_path for change in list_changes(tmp_path)] == [
        "12_t5.ipynb",
        "15_three_families.ipynb",
        "19_modern_llm.ipynb",
    ]
    cells = json.loads((tmp_path / "15_three_families.ipynb").read_bytes())["cells"]
    (source,) = [text for cell in cells if NEW_MODULE in (text := "".join(cell["source"]))]
    exec(source, namespace := {})
    assert callable(namespace["fact_sheet"])


def test_migration_preserves_outputs_markdown_and_blank_cells():
    def make_notebook(module):
        old_line = f"from {OLD_MODULE} import fact_sheet"
        output = {"output_type": "stream", "name": "stdout", "text": old_line}
        cells = [
            {"cell_type": "code", "source": f"from {module} import a\né(", "outputs": [output]},
            {"cell_type": "markdown", "source": [old_line], "id": "note"},
            {"cell_type": "code", "source": [], "execution_count": 7},
        ]
        return {"nbformat": 4, "nbformat_minor": 2, "metadata": {"key": 1}, "cells": cells}

    migrated = old_imports.migrate_notebook(json.dumps(make_notebook(OLD_MODULE)).encode())
    assert json.loads(migrated) == make_notebook(NEW_MODULE)
    assert old_imports.migrate_notebook(migrated) is None


def test_corrupt_notebook_and_broken_link_do_not_stop_the_migration(tmp_path):
    corrupt = write_file(tmp_path / "a.ipynb", ORIGINAL[:-20])
    (tmp_path / "b.ipynb").symlink_to("missing")
    write_file(tmp_path / "c.ipynb", ORIGINAL)
    assert [change.relative_path for change in list_changes(tmp_path)] == ["c.ipynb"]
    assert corrupt.read_bytes() == ORIGINAL[:-20]


def test_read_only_notebook_is_skipped_and_reported(tmp_path, monkeypatch):
    path = write_file(tmp_path / "a.ipynb", ORIGINAL)
    monkeypatch.setattr(os, "access", lambda *_: False)  # root ignores permission bits
    (change,) = list_changes(tmp_path)
    assert change.action is Action.SKIPPED and "read-only" in change.error
    assert path.read_bytes() == ORIGINAL


def test_search_does_not_enter_runs_environments_or_hidden_directories(tmp_path, monkeypatch):
    for name in ["notebooks/runs/run-1/a", "env/pyvenv.cfg", "env/lib/a", ".ipynb_checkpoints/a"]:
        write_file(tmp_path / name, b"")
    listed_names, scandir = set(), os.scandir

    def record_scandir(path):
        listed_names.add(Path(path).name)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", record_scandir)
    assert list(old_imports.iterate_notebook_paths(tmp_path)) == []
    assert listed_names == {tmp_path.name, "notebooks", "runs", "env"}


def test_message_says_that_edited_lesson_may_need_new_imports():
    change = upgrade.Change(Action.RENAMED, "notebooks/a.ipynb", Path("a-edited.ipynb"))
    message = start.describe_change(change)
    assert "a-edited.ipynb" in message and "for reference" in message and "imports" in message
