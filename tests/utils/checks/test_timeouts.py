"""Timeouts count CPU time and voluntary sleep, and neither machine load nor suspension."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import pytest

from course_tools.grading import notebook_grader, processes
from course_tools.grading.processes import Worker, WorkerError, WorkerStarvedError
from course_utils import execution_clock
from course_utils.checks.notebook_file import NotebookText
from course_utils.checks.registry import get_exercise
from course_utils.checks.result import Status
from course_utils.checks.timeouts import CaseTimeout, enforce_timeout
from course_utils.execution_clock import ExecutionClock, Usage

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's thread states")
COMPUTE = "start = time.process_time()\nwhile time.process_time() < start + {}: pass"


@contextmanager
def start_echo_worker(code):
    """A worker without torch, which runs `code` between a request and its reply."""
    program = f"import os, signal, time\nprint(0, flush=True)\ninput()\n{code}\nprint(1)"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as process:
        try:
            process.stdout.readline()
            yield Worker(process.stdin, process.stdout, process.kill, process.pid)
        finally:
            process.kill()


@contextmanager
def contend_for_cpu(process_id):
    """Pin the main thread of `process_id` to one CPU, and share it with five busy loops."""
    affinity = os.sched_getaffinity(process_id)
    loops = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(5)]
    try:
        for pinned_id in [process_id, *(loop.pid for loop in loops)]:
            os.sched_setaffinity(pinned_id, {min(affinity)})
        yield
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()
        os.sched_setaffinity(process_id, affinity)


@pytest.mark.parametrize(
    ("interval", "cpu_seconds", "is_sleeping", "expected"),
    [
        (0.1, 0.1, False, 0.1),  # computing
        (0.1, 0.8, False, 0.1),  # computing on eight cores
        (0.1, 0.01, False, 0.01),  # mostly in the run queue
        (0.1, 0.0, True, 0.1),  # sleeping
        (3600, 0.0, False, 0.0),  # suspended
        (3600, 3600, False, 1.0),  # a paused virtual machine
        (0.1, 0.01, None, 0.01),  # the last three again, without thread states
        (0.1, 0.0, None, 0.1),
        (3600, 0.0, None, 0.1),
    ],
)
def test_clock_charges_cpu_time_and_sleep(
    monkeypatch, interval, cpu_seconds, is_sleeping, expected
):
    class FakeTime:
        monotonic = iter([0, interval]).__next__

    monkeypatch.setattr(execution_clock, "time", FakeTime)
    clock = ExecutionClock(iter([Usage(0, False), Usage(cpu_seconds, is_sleeping)]).__next__)
    clock.poll()
    clock.poll()
    assert clock.charged_seconds == pytest.approx(expected)


@linux_only
@pytest.mark.parametrize("code", ["while True: pass", "time.sleep(600)", "event.wait(600)"])
def test_loops_and_sleeps_are_interrupted(code):
    event, start = threading.Event(), time.monotonic()
    with pytest.raises(CaseTimeout), enforce_timeout(0.2):
        exec(code, {"time": time, "event": event})
    assert time.monotonic() - start < 600  # The call itself was interrupted, and did not return.


@linux_only
def test_cpu_contention_does_not_time_out_a_case():
    with contend_for_cpu(os.getpid()), enforce_timeout(0.5):
        exec(COMPUTE.format(0.3), namespace := {"time": time})
    assert "start" in namespace


@linux_only
def test_cpu_contention_does_not_time_out_a_worker(monkeypatch):
    monkeypatch.setattr(processes, "WALL_TIME_FACTOR", 1000)
    with start_echo_worker(COMPUTE.format(0.3) + "\nprint(1, flush=True)\ninput()") as worker:  # noqa: SIM117
        with contend_for_cpu(worker.process_id):
            assert worker.send_request({}, 0.6, lambda: 100) == 1


@linux_only
def test_suspension_does_not_time_out_a_worker(monkeypatch):
    monkeypatch.setattr(processes, "WALL_TIME_FACTOR", 1000)
    with start_echo_worker("") as worker:
        os.kill(worker.process_id, signal.SIGSTOP)
        threading.Timer(1.5, os.kill, [worker.process_id, signal.SIGCONT]).start()
        assert worker.send_request({}, 0.3, lambda: 100) == 1


@linux_only
@pytest.mark.parametrize(
    ("code", "wall_time_factor", "expected"),
    [
        ("sum(range(10**15))", 1000, WorkerError),
        ("time.sleep(600)", 1000, WorkerError),
        ("os.read(os.pipe()[0], 1)", 1000, WorkerError),
        ("os.kill(os.getpid(), signal.SIGSTOP)", 3, WorkerStarvedError),
    ],
)
def test_unresponsive_worker_raises_an_error(monkeypatch, code, wall_time_factor, expected):
    monkeypatch.setattr(processes, "WALL_TIME_FACTOR", wall_time_factor)
    with start_echo_worker(code) as worker, pytest.raises(WorkerError) as raised:
        worker.send_request({}, 0.3, lambda: 100)
    assert raised.type is expected


@pytest.mark.parametrize("starved_seed", [notebook_grader.PRACTICE_SEED, 2])
def test_cpu_starved_worker_returns_unavailable(monkeypatch, starved_seed):
    send_request = Worker.send_request

    def send_or_starve(worker, request, *arguments):
        if request.get("seed") == starved_seed:
            raise WorkerStarvedError("no CPU")
        return send_request(worker, request, *arguments)

    monkeypatch.setattr(Worker, "send_request", send_or_starve)
    notebook = NotebookText(["def last_vectors(x):\n    return x[:, -1]"], set(), ())
    grades = notebook_grader.grade_notebook(
        notebook, [get_exercise("last_vectors")], processes.start_unsandboxed_worker, 2
    )
    assert grades["last_vectors"].verdict.status is Status.UNAVAILABLE
