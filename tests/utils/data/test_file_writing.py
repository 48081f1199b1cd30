"""Atomic writes on a full disk, and renames while another process has the file open."""

import errno
import os

import pytest

from course_utils.data import file_io
from course_utils.data.file_io import replace_file, write_atomically, write_new_file
from course_utils.errors import CourseError


def fail_renames(monkeypatch, failure_count, winerror):
    """Make `os.replace` fail `failure_count` times. Returns the list of delays slept."""
    delays, real_replace = [], os.replace

    def replace(source, target):
        if len(delays) < failure_count:
            error = PermissionError(errno.EACCES, "The file is in use")
            error.winerror = winerror
            raise error
        real_replace(source, target)

    monkeypatch.setattr(os, "replace", replace)
    monkeypatch.setattr(file_io.time, "sleep", delays.append)
    return delays


@pytest.mark.parametrize("winerror", [5, 32, 33])
def test_rename_is_retried_while_windows_reports_file_in_use(tmp_path, monkeypatch, winerror):
    delays = fail_renames(monkeypatch, 3, winerror)
    write_atomically(tmp_path / "a", b"new")
    assert len(delays) == 3
    assert (tmp_path / "a").read_bytes() == b"new" and os.listdir(tmp_path) == ["a"]


def test_retries_are_bounded_and_keep_the_old_content(tmp_path, monkeypatch):
    (tmp_path / "a").write_bytes(b"old")
    delays = fail_renames(monkeypatch, 1000, 32)
    with pytest.raises(PermissionError, match="in use"):
        write_atomically(tmp_path / "a", b"new")
    assert 1 < sum(delays) < 10
    assert (tmp_path / "a").read_bytes() == b"old" and os.listdir(tmp_path) == ["a"]


def test_posix_permission_error_is_not_retried(tmp_path, monkeypatch):
    delays = fail_renames(monkeypatch, 1, None)
    with pytest.raises(PermissionError):
        replace_file(tmp_path / "a", tmp_path / "b")
    assert delays == []


def test_full_disk_leaves_no_partial_file(tmp_path, monkeypatch):
    def raise_no_space(_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    old_file, new_file = tmp_path / "old.csv", tmp_path / "new.csv"
    old_file.write_bytes(b"old")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", raise_no_space)
        with pytest.raises(OSError, match="No space left") as raised:
            write_atomically(old_file, b"new")
        with pytest.raises(CourseError, match="new.csv: No space left"):
            write_new_file(new_file, b"new")
    assert raised.value.filename == str(old_file)
    assert os.listdir(tmp_path) == ["old.csv"] and old_file.read_bytes() == b"old"
    assert write_new_file(new_file, b"new") == new_file
