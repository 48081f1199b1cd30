"""A workspace upgrade brings in the course's changes and never loses a learner's work."""

import errno
import json
import os
import random
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path
from unittest.mock import Mock

import nbformat
import pytest

from course_tools.paths import get_checkout_root
from course_tools.workspace import upgrade, versions
from course_tools.workspace.fingerprints import find_answer_cells, parse_notebook
from course_tools.workspace.merge import RETAINED_HEADER
from course_tools.workspace.upgrade import Action

FIXTURES = Path(__file__).parents[2] / "fixtures"
LESSON, EXERCISES = "notebooks/lesson.ipynb", "exercises/lesson.ipynb"
# Sources that start with "> " or "## " are Markdown.
STUB = "def area(r):\n    raise NotImplementedError"
NEW_STUB = 'def area(radius):\n    """New docstring."""\n    raise NotImplementedError'
ANSWER = "def area(r):\n    return math.pi * r**2"
SETUP = "import math\nfrom old_module import check\n\nunit = 1"
NEW_SETUP = "from new_module import check\n\nunit_length = 1"
OLD = ["> Title", SETUP, "## Area", "> Prompt", STUB, 'check("area")', "> Next"]
NEW = ["> Title", NEW_SETUP, "## Circle", "> New prompt", NEW_STUB, 'check("area")', "> Next"]


def make_cell(source):
    if source.startswith(("> ", "## ")):
        return {"cell_type": "markdown", "source": source, "metadata": {}}
    outputs = {"outputs": [], "execution_count": None}
    return {"cell_type": "code", "source": source, "metadata": {}} | outputs


def write_cells(path, cells, **metadata):
    cells = [cell | {"id": f"cell-{index}"} for index, cell in enumerate(cells)]
    path.parent.mkdir(parents=True, exist_ok=True)
    notebook = {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}
    path.write_text(json.dumps(notebook))


def read_cells(path):
    return parse_notebook(path.read_bytes())["cells"]


def read_sources(path):
    return [cell["source"] for cell in read_cells(path)]


def replace_source(sources, old, *new):
    index = sources.index(old)
    return [*sources[:index], *new, *sources[index + 1 :]]


class Installation:
    """A course directory and a workspace made from it."""

    def __init__(self, root):
        self.course, self.workspace = root / "course", root / "workspace"

    def publish(self, sources, paths=(LESSON, EXERCISES)):
        for path in paths:
            write_cells(self.course / path, map(make_cell, sources))

    def edit(self, path, sources, **metadata):
        write_cells(self.workspace / path, map(make_cell, sources), **metadata)
        return (self.workspace / path).read_bytes()

    def upgrade(self):
        changes = upgrade.upgrade_workspace(self.workspace, self.course)
        return {change.relative_path: change for change in changes}

    def snapshot(self):
        paths = (path for path in self.workspace.rglob("*") if path.is_file())
        return {path: path.read_bytes() for path in paths if path.name != "lock"}


@pytest.fixture(autouse=True)
def skip_signing(monkeypatch):
    monkeypatch.setattr(upgrade, "sign_notebook", Mock())


@pytest.fixture
def installation(tmp_path):
    """A workspace of version OLD, after the course has published version NEW."""
    installation = Installation(tmp_path)
    installation.publish(OLD)
    installation.upgrade()
    installation.publish(NEW)
    return installation


def merge_sources(installation, sources):
    original = installation.edit(EXERCISES, sources)
    assert installation.upgrade()[EXERCISES].original_path.read_bytes() == original
    assert installation.upgrade() == {}
    return read_sources(installation.workspace / EXERCISES)


@pytest.mark.parametrize("path", [LESSON, EXERCISES])
def test_executed_notebook_is_replaced_and_backed_up(installation, path):
    cells = [make_cell(source.replace("\n", "\r\n") + "\n") for source in [*OLD, ""]]
    output = {"output_type": "stream", "name": "stdout", "text": "3"}
    cells[1] |= {"outputs": [output], "execution_count": 1, "metadata": {"trusted": True}}
    write_cells(installation.workspace / path, cells, widgets={})
    original = (installation.workspace / path).read_bytes()
    change = installation.upgrade()[path]
    assert (change.action, change.original_path.read_bytes()) == (Action.REPLACED, original)
    assert (installation.workspace / path).read_bytes() == (installation.course / path).read_bytes()


def test_edited_lesson_is_kept_beside_each_new_version(installation):
    first = installation.edit(LESSON, [*OLD, "print(1)"])
    installation.upgrade()
    second = installation.edit(LESSON, [*NEW, "print(2)"])
    installation.publish([*NEW, "> Appendix"])
    assert installation.upgrade()[LESSON].action is Action.RENAMED
    assert read_sources(installation.workspace / LESSON) == [*NEW, "> Appendix"]
    assert (installation.workspace / "notebooks/lesson-edited.ipynb").read_bytes() == first
    assert (installation.workspace / "notebooks/lesson-edited-2.ipynb").read_bytes() == second


@pytest.mark.parametrize("sources", [[*NEW, "print(1)"], NEW[:2], ["> Title"], ["x = 1"]])
def test_edited_notebooks_are_untouched_until_the_course_changes(installation, sources):
    installation.upgrade()
    for path in (LESSON, EXERCISES):
        installation.edit(path, sources)
    before = installation.snapshot()
    assert installation.upgrade() == {}
    assert installation.snapshot() == before


def test_deleted_notebook_is_created_again(installation):
    (installation.workspace / LESSON).unlink()
    assert installation.upgrade()[LESSON].action is Action.CREATED
    assert read_sources(installation.workspace / LESSON) == NEW


def test_old_version_saved_over_an_upgraded_file_is_upgraded_again(installation):
    sources = replace_source(OLD, STUB, ANSWER)
    assert merge_sources(installation, sources) == merge_sources(installation, sources)


def test_answer_keeps_an_import_that_the_course_dropped(installation):
    expected = replace_source(NEW, NEW_STUB, ANSWER)
    expected.insert(2, f"{RETAINED_HEADER}\nimport math")
    assert merge_sources(installation, replace_source(OLD, STUB, ANSWER)) == expected


def test_carried_code_cell_has_its_old_imports_migrated(installation):
    old_import = "from course_utils.checks.lessons.lesson_12_t5 import teacher_forcing"
    new_import = "from course_lessons.lesson_12_t5.exercises import teacher_forcing"
    installation.edit(EXERCISES, [*OLD, old_import])
    assert installation.upgrade()[EXERCISES].action is Action.MERGED  # not a second rewrite
    assert read_sources(installation.workspace / EXERCISES) == [*NEW, new_import]


@pytest.mark.parametrize("source", ["print(unit)", "%timeit unit", "print(unit"])
def test_added_cell_keeps_a_variable_that_the_course_renamed(installation, source):
    expected = [*NEW[:2], f"{RETAINED_HEADER}\nunit = 1", *NEW[2:], source]
    assert merge_sources(installation, [*OLD, source]) == expected


def test_only_added_statements_of_a_supplied_cell_are_carried(installation):
    setup = f"%matplotlib inline\n{SETUP}\nimport os  # mine\n# a note"
    sources = replace_source(OLD, SETUP, "%pip list", setup)
    carried = f"{RETAINED_HEADER}\n%matplotlib inline\nimport os  # mine\n# a note"
    expected = replace_source(NEW, NEW_SETUP, "%pip list", NEW_SETUP, carried)
    assert merge_sources(installation, sources) == expected


def test_edited_markdown_replaces_only_a_cell_that_the_course_did_not_change(installation):
    sources = replace_source(OLD, "> Title", "> Title, mine")
    sources = replace_source(sources, "> Prompt", "> Prompt, mine")
    expected = ["> Title, mine", *NEW[1:4], "> Prompt, mine", *NEW[4:]]
    assert merge_sources(installation, sources) == expected


@pytest.mark.parametrize(
    ("edited", "expected"),
    [
        (["def area(r) return"], ["def area(r) return"]),
        (["pi = 3", "def area(r): return pi"], ["pi = 3", "def area(r): return pi"]),
        ([STUB, "def area(r): return 1"], [NEW_STUB, "def area(r): return 1"]),
        (["def area(r): return 1", STUB], ["def area(r): return 1"]),
        (["def my_area(r): return 1"], ["def my_area(r): return 1", NEW_STUB]),
    ],
)
def test_answer_variants_keep_their_order(installation, edited, expected):
    merged = merge_sources(installation, replace_source(OLD, STUB, *edited))
    assert merged == replace_source(NEW, NEW_STUB, *expected)


def test_stub_is_omitted_if_another_answer_cell_defines_its_name(installation):
    side = ["## Side", "def side(): ...", 'check("side")']
    installation.publish([*OLD, *side])
    installation.upgrade()
    installation.publish([*NEW, *side])
    both = "def area(r): return 1\ndef side(): return 2"
    merged = merge_sources(installation, [*replace_source(OLD, STUB, both), side[0], side[2]])
    assert merged == [*replace_source(NEW, NEW_STUB, both), side[0], side[2]]


def test_assignment_saved_under_a_course_name_is_untouched(installation):
    installation.edit(EXERCISES, OLD[1:], course_exercises=["area"])
    assert EXERCISES not in installation.upgrade()


@pytest.mark.parametrize(
    "content",
    [b"", b"\xff\xfe\x00", b"[]", b"<<<<<<< HEAD", b'{"nbformat": 3, "worksheets": []}']
    + [b'{"nbformat": 4, "metadata": {}, "cells": %s}' % cells for cells in (b"[1]", b"[{}]")],
)
def test_corrupt_notebook_is_skipped_and_reported(installation, content):
    (installation.workspace / EXERCISES).write_bytes(content)
    changes = installation.upgrade()
    assert "not a valid notebook" in changes[EXERCISES].error
    assert (installation.workspace / EXERCISES).read_bytes() == content
    assert changes[LESSON].action is Action.REPLACED


@pytest.mark.parametrize("create_path", [Path.mkdir, lambda path: path.symlink_to("missing")])
def test_unreadable_path_is_skipped(installation, create_path):
    (installation.workspace / LESSON).unlink()
    create_path(installation.workspace / LESSON)
    assert installation.upgrade()[LESSON].action is Action.SKIPPED


def test_symbolic_link_and_permissions_are_preserved(installation, tmp_path):
    link = installation.workspace / LESSON
    target = link.rename(tmp_path / "synced.ipynb")
    target.chmod(0o600)
    link.symlink_to(target)
    installation.upgrade()
    assert link.is_symlink() and read_sources(target) == NEW
    assert target.stat().st_mode & 0o777 == 0o600


def test_save_during_the_upgrade_is_not_overwritten(installation):
    upgrade.sign_notebook.side_effect = lambda _: installation.edit(LESSON, ["saved = True"])
    assert installation.upgrade()[LESSON].action is Action.SKIPPED
    assert read_sources(installation.workspace / LESSON) == ["saved = True"]


@pytest.mark.parametrize("content", [b"{", b"[]", b'{"a": {"base": 5, "history": ["x"]}}'])
def test_corrupt_record_loses_no_answer(installation, content):
    (installation.workspace / ".course/versions.json").write_bytes(content)
    installation.edit(EXERCISES, replace_source(OLD, STUB, ANSWER))
    installation.upgrade()
    installation.publish([*NEW, "> Appendix"])
    assert installation.upgrade()[EXERCISES].action is Action.MERGED
    assert {ANSWER, "> Appendix"} <= set(read_sources(installation.workspace / EXERCISES))


def create_edited_installation(root):
    installation = Installation(root)
    installation.publish(OLD)
    installation.upgrade()
    installation.publish(NEW)
    sources = [*replace_source(OLD, STUB, ANSWER), "print(unit)"]
    installation.edit(LESSON, sources)
    installation.edit(EXERCISES, sources)
    return installation


def read_visible_files(installation):
    paths = installation.workspace.glob("[!.]*/*")
    return {path.relative_to(installation.workspace): path.read_bytes() for path in paths}


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "Disk full")])
def test_failure_at_any_write_is_completed_by_the_next_run(tmp_path, monkeypatch, error):
    reference = create_edited_installation(tmp_path / "reference")
    original = (reference.workspace / EXERCISES).read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", mock_fsync := Mock())
        reference.upgrade()
    assert mock_fsync.call_count == 6  # the record twice, two originals, two notebooks
    for index in range(mock_fsync.call_count):
        installation = create_edited_installation(tmp_path / str(index))
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", Mock(side_effect=[None] * index + [error] * 6))
            with suppress(type(error)):
                installation.upgrade()
        assert list(installation.snapshot().values()).count(original) >= 2
        installation.upgrade()
        assert read_visible_files(installation) == read_visible_files(reference)


def test_concurrent_upgrades_change_each_file_once(tmp_path):
    installation = create_edited_installation(tmp_path)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: installation.upgrade(), range(4)))
    assert sorted(map(len, results)) == [0, 0, 0, 2]


def revise_cells(cells, rng, tokens):
    """A generated version of the course: cells are rewritten, added and removed, and reordered."""
    answers, sections = find_answer_cells(cells), [[]]
    for index, cell in enumerate(cells):
        is_heading = cell["source"].startswith("## ")
        if is_heading:
            sections.append([])
        is_required = is_heading or index in answers or cell["source"].startswith("check(")
        if rng.random() < 0.6:
            cell = cell | {"source": f"{cell['source']}\n# revision{next(tokens)}"}
        if is_required or rng.random() > 0.1:
            sections[-1].append(cell)
        if rng.random() < 0.1:
            sections[-1].append(make_cell(rng.choice(["> ", ""]) + f"revision{next(tokens)} = 0"))
    first, second = rng.choices(range(1, len(sections)), k=2)
    sections[first], sections[second] = sections[second], sections[first]
    return [cell for section in sections for cell in section]


def edit_cells(cells, rng, tokens):
    """Generated work. Each piece of text that the learner types has a unique `work<N>_` token."""
    answers, edited = find_answer_cells(cells), []
    for index, cell in enumerate(cells):
        token, choice = f"work{next(tokens)}_", rng.random()
        if index in answers and choice < 0.5:
            head = cell["source"] if choice < 0.25 else f"def {answers[index]}():"
            edited.append(cell | {"source": f"{head}\n    return {token}"})
        elif choice < 0.15:
            line = rng.choice(["import {}", "# {}", "%time {}", "{} = (", "%%time\n{}"])
            parts = [cell["source"], line.format(token)][:: rng.choice([1, -1])]
            edited.append(cell | {"source": "\n".join(parts)})
        elif choice < 0.95 or "work" in cell["source"]:
            edited.append(cell)
        if rng.random() < 0.15:
            line = rng.choice(["> {} é", "print({}, torch)", "def {}(): ...", "!echo {}"])
            edited.append(make_cell(line.format(f"work{next(tokens)}_")))
    for _ in range(rng.randrange(3)):  # Move or duplicate a cell.
        cell = rng.choice([edited.pop, edited.__getitem__])(rng.randrange(len(edited)))
        edited.insert(rng.randrange(len(edited)), cell)
    return edited


def find_tokens(prefix, cells):
    return set(re.findall(rf"{prefix}\d+", "\n".join(cell["source"] for cell in cells)))


@pytest.mark.parametrize("seed", range(int(os.environ.get("COURSE_UPGRADE_SEEDS", "40"))))
def test_generated_edits_survive_generated_versions(tmp_path, seed):
    rng, tokens, installation = random.Random(seed), count(), Installation(tmp_path)
    course_cells = read_cells(rng.choice(sorted(get_checkout_root().glob("exercises/*.ipynb"))))
    write_cells(installation.course / EXERCISES, course_cells)
    installation.upgrade()
    path = installation.workspace / EXERCISES
    for _ in range(3):
        edited = edit_cells(read_cells(path), rng, tokens)
        write_cells(path, edited)
        original = path.read_bytes()
        previous_cells, course_cells = course_cells, revise_cells(course_cells, rng, tokens)
        write_cells(installation.course / EXERCISES, course_cells)

        assert installation.upgrade()[EXERCISES].original_path.read_bytes() == original
        nbformat.validate(json.loads(path.read_bytes()))
        merged = read_cells(path)
        assert find_tokens("work", merged) == find_tokens("work", edited)
        answers = find_answer_cells(course_cells)
        for index, cell in enumerate(course_cells):
            if index in answers:
                pattern = re.compile(rf"^(def |class )?{answers[index]}\b", re.MULTILINE)
                assert any(pattern.search(other["source"]) for other in merged)
            elif cell["source"] not in [previous["source"] for previous in previous_cells]:
                assert cell["source"] in read_sources(path)
        before = installation.snapshot()
        assert installation.upgrade() == {}
        assert installation.snapshot() == before


@pytest.mark.parametrize(
    "fixture",
    sorted(FIXTURES.glob("*/workspace/exercises/*.ipynb")),
    ids=lambda path: f"{path.parts[-4]}-{path.stem}",
)
def test_released_workspace_gets_the_current_prose_and_keeps_its_answers(tmp_path, fixture):
    installation, relative_path = Installation(tmp_path), f"exercises/{fixture.name}"
    path = installation.workspace / relative_path
    path.parent.mkdir(parents=True)
    shutil.copy(fixture, path)
    current = read_cells(get_checkout_root() / relative_path)
    revised = [cell | {"source": cell["source"] + "\n# revised"} for cell in current]
    write_cells(installation.course / relative_path, revised)
    assert installation.upgrade()[relative_path].action is Action.MERGED

    old_cells = read_cells(fixture)
    solved = {name: old_cells[index] for index, name in find_answer_cells(old_cells).items()}
    names = find_answer_cells(revised)
    expected = [solved.get(names.get(index), cell)["source"] for index, cell in enumerate(revised)]
    assert [s for s in read_sources(path) if not s.startswith(RETAINED_HEADER)] == expected


def test_every_checked_exercise_has_an_answer_cell():
    for path in get_checkout_root().glob("exercises/*.ipynb"):
        solutions = nbformat.read(get_checkout_root() / "solutions" / path.name, as_version=4)
        directives = [cell.metadata.get("sync", "") for cell in solutions.cells]
        expected = [text.split()[1] for text in directives if text.startswith("answer ")]
        assert list(find_answer_cells(read_cells(path)).values()) == expected


@pytest.mark.parametrize("is_edited", [False, True])
def test_lesson_without_a_record_is_recognized_by_released_fingerprints(
    installation, tmp_path, monkeypatch, is_edited
):
    record_path = installation.workspace / ".course/versions.json"
    released = {LESSON: json.loads(record_path.read_bytes())[LESSON]["history"]}
    record_path.unlink()
    monkeypatch.setattr(versions, "RELEASED_VERSIONS_PATH", tmp_path / "released.json")
    versions.RELEASED_VERSIONS_PATH.write_text(json.dumps(released))
    installation.edit(LESSON, OLD + ["print(1)"] * is_edited)
    expected = Action.RENAMED if is_edited else Action.REPLACED
    assert installation.upgrade()[LESSON].action is expected


def test_released_fingerprints_match_the_git_history(tmp_path, monkeypatch):
    command = ["git", "rev-list", versions.UNRECORDED_COMMITS]
    if (
        not shutil.which("git")
        or subprocess.run(command, cwd=get_checkout_root(), capture_output=True).returncode
    ):
        pytest.skip("needs a full clone")
    expected = json.loads(versions.RELEASED_VERSIONS_PATH.read_bytes())
    monkeypatch.setattr(versions, "RELEASED_VERSIONS_PATH", tmp_path / "released.json")
    versions.write_released_versions()
    assert json.loads(versions.RELEASED_VERSIONS_PATH.read_bytes()) == expected
