"""`start`: its messages, its exit status, and the JupyterLab that it runs."""

import json
import os
import shutil
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path
from unittest.mock import Mock

import pytest

from course_tools.workspace import start

OLD_WORKSPACE = Path(__file__).parents[2] / "fixtures/0.1.0/workspace"


@pytest.fixture(autouse=True)
def jupyter_directory(tmp_path, monkeypatch):
    for kind in ("DATA", "RUNTIME", "CONFIG"):
        monkeypatch.setenv(f"JUPYTER_{kind}_DIR", str(tmp_path / "jupyter"))
    return tmp_path / "jupyter"


@pytest.fixture
def mock_run_module(monkeypatch):
    monkeypatch.setattr(start, "run_module", mock := Mock(return_value=0))
    return mock


def test_start_serves_on_loopback_and_requires_a_token(tmp_path, jupyter_directory):
    workspace = tmp_path / "mon cours é"
    command = [sys.executable, "-m", "course_tools", "start", workspace, "--no-browser"]
    server = subprocess.Popen(command, env=os.environ | {"LC_ALL": "C"})
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        for _ in range(600):
            assert server.poll() is None
            if list(jupyter_directory.glob("jpserver-*-open.html")):
                break
            time.sleep(0.2)
        info = json.loads(next(jupyter_directory.glob("jpserver-*.json")).read_bytes())
        assert info["hostname"] == "127.0.0.1"
        url = f"http://127.0.0.1:{info['port']}/api/contents/{start.FIRST_LESSON}"
        with opener.open(f"{url}?token={info['token']}", timeout=60) as response:
            cells = json.load(response)["content"]["cells"]
        assert "Start here" in cells[0]["source"]
        assert all(cell["metadata"]["trusted"] for cell in cells if cell["cell_type"] == "code")
        with pytest.raises(urllib.error.HTTPError, match="403"):
            opener.open(url, timeout=60)
    finally:
        server.terminate()
        server.wait(60)


def test_start_reports_changes_once_and_then_imports_no_heavy_library(
    tmp_path, mock_run_module, capsys
):
    workspace = shutil.copytree(OLD_WORKSPACE, tmp_path / "workspace")
    (workspace / "exercises/01_tokens.ipynb").write_text("{")
    assert start.start_course(workspace, False, False, None) == 0
    mock_run_module.assert_not_called()
    output = capsys.readouterr().out
    assert "Updated exercises/03_self_attention.ipynb, with your answers" in output
    assert "Left exercises/01_tokens.ipynb unchanged: not a valid notebook" in output
    assert str(workspace / ".course/backups") in output

    script = f"""
import pathlib, sys
from course_tools.workspace.start import start_course
start_course(pathlib.Path({str(workspace)!r}), False, False, None)
assert not {{"torch", "nbformat", "numpy", "IPython"}} & set(sys.modules)
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "(0 new)" in output and "Updated" not in output


def test_failed_upgrade_still_opens_an_existing_workspace(tmp_path, mock_run_module, capsys):
    (tmp_path / ".course").write_text("a file where the state directory belongs")
    assert start.start_course(tmp_path, True, False, None) == 1
    assert "Could not update" in capsys.readouterr().err
    (tmp_path / "notebooks").mkdir()
    (tmp_path / start.FIRST_LESSON).touch()
    assert start.start_course(tmp_path, True, False, None) == 0
    mock_run_module.assert_called_once()


@pytest.mark.parametrize(
    ("kernel_release", "application", "expects_url"),
    [
        ("6.8.0-generic", "spotify", False),
        ("6.8.0-generic", "firefox", True),
        ("6.8.0-generic", "com.google.Chrome", True),
        ("5.15.167.4-microsoft-standard-WSL2", "spotify", True),
    ],
)
def test_sandboxed_browser_gets_the_url_instead_of_the_redirect_file(
    tmp_path, monkeypatch, mock_run_module, kernel_release, application, expects_url
):
    (tmp_path / application).touch()
    monkeypatch.setattr(start, "SANDBOXED_APPLICATION_DIRECTORIES", [str(tmp_path)])
    monkeypatch.setattr(start, "prepare_workspace", Mock())
    monkeypatch.setattr(start.platform, "release", lambda: kernel_release)
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.delenv("WSL_DISTRO_NAME", raising=False)
    start.start_course(tmp_path / "workspace", True, True, None)
    options = mock_run_module.call_args.args[0]
    assert ("--ServerApp.use_redirect_file=False" in options) == expects_url
