"""The sandbox's mounts and the regrade hash cover all three packages."""

import shutil
import sys
from pathlib import Path

import pytest

from course_tools.grading import class_grader
from course_tools.grading.sandbox import list_mounted_paths
from course_tools.paths import PACKAGE_DIRECTORIES, get_checkout_root

PACKAGE_NAMES = ["course_lessons", "course_tools", "course_utils"]


def test_package_directories_lists_every_package_of_the_checkout():
    packages = {path.parent for path in get_checkout_root().glob("course_*/__init__.py")}
    assert set(PACKAGE_DIRECTORIES) == packages


def test_sandbox_mounts_only_the_packages_and_the_environment_from_the_checkout():
    root, mounts = get_checkout_root(), list_mounted_paths()
    assert not any(map(root.is_relative_to, mounts))
    checkout_mounts = [
        path
        for path in mounts
        if path.is_relative_to(root) and not path.is_relative_to(Path(sys.prefix))
    ]
    assert sorted(checkout_mounts) == [root / name for name in PACKAGE_NAMES]


@pytest.mark.parametrize("package_name", PACKAGE_NAMES)
def test_regrade_hash_changes_with_a_nested_module(tmp_path, monkeypatch, package_name):
    ignore = shutil.ignore_patterns("__pycache__")
    copies = [shutil.copytree(p, tmp_path / p.name, ignore=ignore) for p in PACKAGE_DIRECTORIES]
    original_hash = class_grader.hash_course_sources()
    monkeypatch.setattr(class_grader, "PACKAGE_DIRECTORIES", copies)
    assert class_grader.hash_course_sources() == original_hash
    with max((tmp_path / package_name).glob("*/*.py")).open("a") as module:
        module.write("# edited\n")
    assert class_grader.hash_course_sources() != original_hash
