"""The sandbox's first process. It loads torch once, and forks a worker for each student.

It never reads a submission, so no worker inherits another student's data. As PID 1 it cannot be
signaled from inside. Between students it kills every other process and empties /scratch.
"""

import ctypes
import gc
import os
import select
import shutil
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

import IPython.core.inputtransformer2  # noqa: F401  (preloaded for the workers)

from course_utils.checks.evaluation import get_cases, get_variant_gradients
from course_utils.checks.exercise import Exercise
from course_utils.checks.registry import get_exercise

from .worker import serve_requests

MAX_PROCESS_COUNT = 4
POLL_INTERVAL_SECONDS = 0.05
PR_SET_DUMPABLE = 4
SCRATCH_DIRECTORY = Path("/scratch")


def kill_other_processes() -> None:
    with suppress(ProcessLookupError):
        os.kill(-1, signal.SIGKILL)
    with suppress(ChildProcessError):
        while True:
            os.wait()


def clear_scratch() -> None:
    shutil.rmtree(
        SCRATCH_DIRECTORY, ignore_errors=True
    )  # The mount point itself cannot be removed.


def snapshot_sandbox_state() -> list[object]:
    """The state that one worker could modify and the next would inherit."""
    listings = [Path("/proc/self/limits"), *sorted(Path("/proc/sysvipc").glob("*"))]
    scheduling = [os.getpriority(os.PRIO_PROCESS, 0), os.sched_getaffinity(0)]
    scratch = [SCRATCH_DIRECTORY.stat().st_mode, os.listdir(SCRATCH_DIRECTORY)]
    return [
        *(path.read_text() for path in listings),
        *scheduling,
        os.sched_getscheduler(0),
        scratch,
    ]


def serve_workers(control: socket.socket) -> None:
    """Fork a worker for each request on `control`, until one modifies the sandbox's state."""
    clear_scratch()
    initial_state = snapshot_sandbox_state()
    while snapshot_sandbox_state() == initial_state:
        control.send(b"+")
        message, pipes, _, _ = socket.recv_fds(control, 1, 2)
        if not message:
            return
        if os.fork() == 0:
            try:
                control.close()
                serve_requests(*pipes)
            finally:
                os._exit(0)
        for pipe in pipes:
            os.close(pipe)
        while not select.select([control], [], [], POLL_INTERVAL_SECONDS)[0]:
            # The memory limit is per process, so the process count is limited too.
            if sum(name.isdigit() for name in os.listdir("/proc")) > MAX_PROCESS_COUNT:
                kill_other_processes()
        control.recv(1)
        kill_other_processes()
        clear_scratch()


if __name__ == "__main__":
    if os.getpid() != 1:  # Otherwise kill_other_processes would kill all the user's processes.
        sys.exit("The fork server must be PID 1 of the sandbox that `grade` starts.")
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Process 1 gets only signals that it handles.
    if ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0, 0, 0, 0):  # Denies ptrace and /proc/1/mem.
        sys.exit("prctl(PR_SET_DUMPABLE, 0) failed in the fork server.")
    for exercise in map(get_exercise, sys.argv[1:]):
        if isinstance(exercise, Exercise):
            for case in get_cases(exercise, 0):  # Preloads the cases and pretrained models.
                get_variant_gradients(exercise, (), case)
    gc.freeze()  # A worker's garbage collector would otherwise copy every inherited page.
    serve_workers(socket.socket(fileno=0))
    os._exit(0)
