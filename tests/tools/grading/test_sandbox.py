"""The sandbox's isolation. An unsandboxed worker serves as the control."""

import os
import shutil
import socket
import sys
import textwrap
from pathlib import Path

import pytest

from course_tools.grading.notebook_grader import grade_notebook
from course_tools.grading.processes import start_unsandboxed_worker
from course_tools.grading.sandbox import Sandbox, require_sandbox
from course_tools.paths import INSTALLATION_ROOT
from course_utils.checks.notebook_file import NotebookText
from course_utils.checks.registry import get_exercise
from course_utils.checks.result import Status
from course_utils.checks.source import get_answer_source
from course_utils.errors import CourseError
from course_utils.models import GPT2_SMALL

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")
QUESTION = get_exercise("why_three_vectors")


@pytest.fixture(scope="module")
def sandbox():
    sandbox = Sandbox(["softmax"])
    yield sandbox
    sandbox.close()


def run_probes(start_worker, **probes):
    """Return the names of the `probes` that raise no error, reported through a written answer."""
    code = f"""
        import os, socket
        def is_allowed(statement):
            try:
                exec(statement, {{"os": os, "socket": socket}})
                return True
            except Exception:
                return False
        {QUESTION.name} = "ran " + " ".join(n for n, s in {probes!r}.items() if is_allowed(s))
    """
    notebook = NotebookText([textwrap.dedent(code)], set(), ())
    ran, *names = grade_notebook(notebook, [QUESTION], start_worker, 2)[QUESTION.name].text.split()
    assert ran == "ran"
    return set(names)


def test_sandbox_blocks_host_network_files_environment_and_processes(tmp_path, monkeypatch):
    (tmp_path / "grades.csv").write_text("secret")
    monkeypatch.setenv("HF_TOKEN", "not a real one")
    with socket.create_server(("127.0.0.1", 0)) as server:
        probes = {
            "network": f"socket.create_connection({server.getsockname()}, 2)",
            "read": f"open({str(tmp_path / 'grades.csv')!r})",
            "write": f"open({str(tmp_path / 'new')!r}, 'w')",
            "checkout": f"open({str(INSTALLATION_ROOT / 'README.md')!r})",
            "token": "os.environ['HF_TOKEN']",
            "grader": f"assert b'python' in open('/proc/{os.getpid()}/cmdline', 'rb').read()",
            "package": f"assert os.access({str(INSTALLATION_ROOT / 'course_lessons')!r}, os.W_OK)",
        }
        new_sandbox = Sandbox([])  # Started after the token was set.
        try:
            assert run_probes(new_sandbox.start_worker, **probes) == set()
        finally:
            new_sandbox.close()
        assert run_probes(start_unsandboxed_worker, **probes) == set(probes)


def test_sandbox_sees_only_the_packages_and_the_environment_in_the_checkout(sandbox):
    paths = {f"path{index}": path for index, path in enumerate(INSTALLATION_ROOT.iterdir())}
    probes = {name: f"os.stat({str(path)!r})" for name, path in paths.items()}
    visible_paths = {paths[name] for name in run_probes(sandbox.start_worker, **probes)}
    visible_names = {path.name for path in visible_paths - {Path(sys.prefix)}}
    assert visible_names == {"course_utils", "course_lessons", "course_tools"}


def test_model_weights_are_read_only(sandbox):
    from course_utils.models.hub import resolve_model_directory

    weights = str(resolve_model_directory(GPT2_SMALL) / "model.safetensors")
    probes = {"read": f"open({weights!r})", "change": f"assert os.access({weights!r}, os.W_OK)"}
    assert run_probes(sandbox.start_worker, **probes) == {"read"}


def test_fork_server_cannot_be_inspected_or_signaled(sandbox):
    probes = {"memory": "open('/proc/1/mem', 'rb')", "descriptor": "os.readlink('/proc/1/fd/0')"}
    assert run_probes(sandbox.start_worker, **probes) == set()
    fork_server = sandbox.fork_server
    run_probes(sandbox.start_worker, stop="[os.kill(1, number) for number in (2, 9, 15, 19)]")
    assert (
        run_probes(sandbox.start_worker, alive="pass") == {"alive"}
        and sandbox.fork_server is fork_server
    )


def test_files_and_processes_do_not_persist_between_workers(sandbox):
    first = {
        "file": "open('note', 'w').close()",
        "process": "import time\nif os.fork() == 0: os.setsid(); time.sleep(60); os._exit(0)",
    }
    second = {
        "file": "open('note')",
        "process": "assert sum(name.isdigit() for name in os.listdir('/proc')) > 2",
    }
    controls = {f"own_{name}": probe for name, probe in second.items()}
    succeeded = run_probes(sandbox.start_worker, **first, **controls)
    assert succeeded == {"file", "process", "own_file", "own_process"}
    assert run_probes(sandbox.start_worker, **second) == set()


def test_sandbox_restarts_after_its_resource_limits_change(sandbox):
    lower_limit = "import resource; resource.prlimit(1, resource.RLIMIT_NOFILE, (9, 9))"
    assert run_probes(sandbox.start_worker, lower_limit=lower_limit) == {"lower_limit"}
    assert run_probes(sandbox.start_worker, open_pipes="[os.pipe() for _ in range(20)]") == {
        "open_pipes"
    }


def test_scratch_space_is_limited(sandbox):
    write = "with open('big', 'wb') as file: file.write(bytes({} * 2**20))"
    assert run_probes(sandbox.start_worker, small=write.format(1), big=write.format(100)) == {
        "small"
    }


def test_exceeding_process_limit_fails_only_that_answer(sandbox):
    forking_answer = (
        "import os, time\ndef last_vectors(x):\n    [os.fork() for _ in 'abc']\n    time.sleep(5)"
    )
    cells = [
        "from torch import Tensor",
        forking_answer,
        get_answer_source(get_exercise("softmax").reference),
    ]
    exercises = [get_exercise("last_vectors"), get_exercise("softmax")]
    answers = grade_notebook(NotebookText(cells, set(), ()), exercises, sandbox.start_worker, 2)
    assert "process ended" in answers["last_vectors"].verdict.summary
    assert answers["softmax"].verdict.status is Status.PASSED


def test_pretrained_model_exercise_passes_in_sandbox(sandbox):
    exercise = get_exercise("probability_without")
    imports = (
        "import torch\nfrom torch import Tensor, nn\nfrom course_utils.models import heads_off"
    )
    notebook = NotebookText([imports, get_answer_source(exercise.reference)], set(), ())
    (answer,) = grade_notebook(notebook, [exercise], sandbox.start_worker, 2).values()
    assert answer.verdict.status is Status.PASSED, answer.verdict


def test_require_sandbox_rejects_submissions_under_a_mounted_path():
    with pytest.raises(CourseError, match="Move"):
        require_sandbox(INSTALLATION_ROOT / "course_utils/submissions")


def test_shared_blob_store_exposes_only_the_files_of_course_models(tmp_path, monkeypatch):
    def add_file(repository, digest):
        blob = tmp_path / "blobs" / digest[:2] / digest
        model = tmp_path / f"models--{repository.replace('/', '--')}"
        for directory in (blob.parent, model / "blobs", model / "snapshots/revision"):
            directory.mkdir(parents=True, exist_ok=True)
        blob.write_text(repository)
        (model / "blobs/etag").symlink_to(f"../../blobs/{digest[:2]}/{digest}")
        (model / "snapshots/revision/model.safetensors").symlink_to("../../blobs/etag")
        return str(model / "snapshots/revision/model.safetensors"), str(blob)

    weights, _ = add_file(GPT2_SMALL, "ab" + "1" * 62)
    private_weights, private_blob = add_file("instructor/private", "ab" + "2" * 62)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    probes = {
        "read": f"assert open({weights!r}).read() == {GPT2_SMALL!r}",
        "write": f"open({weights!r}, 'a')",
        "private_weights": f"open({private_weights!r})",
        "private_blob": f"open({private_blob!r})",
    }
    new_sandbox = Sandbox([])
    try:
        assert run_probes(new_sandbox.start_worker, **probes) == {"read"}
    finally:
        new_sandbox.close()
