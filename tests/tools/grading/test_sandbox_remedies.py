"""An installed bubblewrap that is not allowed to start gets the remedy for its cause."""

import sys

import pytest

from course_tools.grading import sandbox_remedies
from course_tools.grading.sandbox import require_sandbox
from course_utils.errors import CourseError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the sandbox needs Linux")
APPARMOR = {"proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1\n"}
DENIED = "bwrap: setting up uid map: Permission denied"


@pytest.mark.parametrize(
    ("error_output", "files", "expected"),
    [
        (DENIED, APPARMOR, "apparmor_parser --replace"),
        (DENIED, {".dockerenv": ""}, "seccomp=unconfined"),
        (DENIED, APPARMOR | {".dockerenv": ""}, "host also needs"),
        (DENIED, {"proc/sys/user/max_user_namespaces": "0\n"}, "sysctl user.max_user_namespaces"),
        ("bwrap: Unknown option --disable-userns", APPARMOR, "older than 0.8"),
        (DENIED, {}, "permission to create user namespaces"),
    ],
)
def test_remedy_matches_the_cause(tmp_path, monkeypatch, error_output, files, expected):
    for name, text in (files | {"bwrap": f"#!/bin/sh\necho '{error_output}' >&2; exit 1"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sandbox_remedies, "FILESYSTEM_ROOT", tmp_path)
    with pytest.raises(CourseError) as raised:
        require_sandbox()
    message = str(raised.value)
    assert expected in message and error_output in message and "apt install" not in message
