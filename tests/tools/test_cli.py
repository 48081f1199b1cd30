"""The parser, and the commands' own logic."""

import io
import subprocess
import sys
from unittest.mock import Mock

import pytest

from course_tools import commands
from course_tools.cli import main
from course_tools.grading import processes
from course_utils.errors import CourseError


def predict_from_bytes(monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    return commands.predict_stdin_lines(lambda lines: [line.upper() for line in lines])


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize("text", ["a", "good day\r\nbad day\r\n", "\nok", "да\nнет\n"])
def test_utf16_on_stdin_is_rejected_before_any_output(monkeypatch, capsys, text, encoding):
    with pytest.raises(CourseError, match="not UTF-8"):
        predict_from_bytes(monkeypatch, text.encode(encoding))
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_utf8_on_stdin_gives_one_output_line_per_input_line(monkeypatch, capsys, encoding):
    assert predict_from_bytes(monkeypatch, "café\r\n\r\nда".encode(encoding)) == 0
    assert capsys.readouterr().out == "CAFÉ\n\nДА\n"


@pytest.mark.parametrize(
    ("cpu_count", "thread_count", "expected"), [(1, "1", "-n1"), (8, "1", "-n2"), (2, "2", "-n1")]
)
def test_pytest_worker_count_follows_available_cpus(monkeypatch, cpu_count, thread_count, expected):
    monkeypatch.setattr(processes, "get_cpu_count", lambda: cpu_count)
    monkeypatch.setattr(commands, "download_models", Mock())
    monkeypatch.setattr(commands, "run_module", run_module := Mock(return_value=0))
    monkeypatch.setenv("OMP_NUM_THREADS", thread_count)
    assert main(["test", "-k", "name"]) == 0
    assert run_module.call_args.args[0] == ["pytest", expected, "--dist=loadscope", "-k", "name"]


def test_help_imports_no_heavy_library():
    script = """
import sys
from course_tools.cli import make_parser
make_parser().print_help()
assert not {"torch", "numpy", "nbformat", "IPython", "transformers"} & set(sys.modules)
"""
    assert "translate" in subprocess.check_output([sys.executable, "-c", script], text=True)
