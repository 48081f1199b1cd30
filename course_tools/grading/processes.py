"""Start a worker process, send it requests, and kill it when it exceeds a timeout."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

from course_utils.execution_clock import ExecutionClock, measure_process_tree

from ..paths import INSTALLATION_ROOT

WORKER_POLL_SECONDS = 0.25
# A worker can stop itself or hide its CPU time, so wall time is limited too, to this many timeouts.
WALL_TIME_FACTOR = 10
WORKER_ENVIRONMENT = {
    "PYTHONPATH": str(INSTALLATION_ROOT),
    "PYTHONSAFEPATH": "1",
    "PYTHONUTF8": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
    "MPLBACKEND": "agg",
    "COURSE_OFFLINE": "1",
}


def get_cpu_count() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class WorkerError(Exception):
    """The worker sent no valid reply. The message becomes the student's feedback."""


class WorkerStarvedError(WorkerError):
    """The worker was suspended or starved of CPU time, so its answer cannot be evaluated."""


@dataclass
class Worker:
    requests: IO[bytes]
    replies: IO[bytes]
    kill: Callable[[], None]  # kills the process and its descendants
    process_id: int  # of the worker or an ancestor; its process tree is what a timeout measures

    @contextmanager
    def enforce_timeout(self, timeout_seconds: float) -> Iterator[None]:
        """Kill the worker if it computes or sleeps for `timeout_seconds` in the block."""
        clock = ExecutionClock(partial(measure_process_tree, self.process_id), WORKER_POLL_SECONDS)
        finished, errors = threading.Event(), list[WorkerError]()
        max_wall_seconds = WALL_TIME_FACTOR * timeout_seconds

        def monitor_worker() -> None:
            while not errors and not finished.wait(WORKER_POLL_SECONDS):
                clock.poll()
                if clock.charged_seconds >= timeout_seconds:
                    message = f"Timeout: it was stopped after {timeout_seconds:g} seconds."
                    errors.append(WorkerError(f"{message} Check for an infinite loop."))
                elif clock.elapsed_seconds >= max_wall_seconds:
                    message = f"Its process had almost no CPU time for {max_wall_seconds:g} seconds"
                    errors.append(
                        WorkerStarvedError(f"{message}: it was suspended, or the machine is busy.")
                    )
            if errors:
                self.kill()

        monitor = threading.Thread(target=monitor_worker)
        monitor.start()
        try:
            with suppress(OSError):
                yield
        finally:
            finished.set()
            monitor.join()
        if errors:
            raise errors[0]

    def send_request(
        self, request: dict[str, Any], timeout_seconds: float, get_max_bytes: Callable[[], int]
    ) -> Any:
        """Return the reply. `get_max_bytes` can be slow, so it runs while the worker computes."""
        with self.enforce_timeout(timeout_seconds):
            self.requests.write(json.dumps(request).encode() + b"\n")
            self.requests.flush()
        max_bytes, line = get_max_bytes(), b""
        with self.enforce_timeout(timeout_seconds):
            line = self.replies.readline(max_bytes)
        if len(line) == max_bytes:
            raise WorkerError("Its result is far larger than the expected result.")
        if not line.endswith(b"\n"):
            raise WorkerError("Its process ended: it exited, crashed, or hit a resource limit.")
        return json.loads(line)

    def close(self) -> None:
        self.kill()
        for pipe in (self.requests, self.replies):
            with suppress(OSError):
                pipe.close()


def start_unsandboxed_worker() -> Worker:
    """Start a worker with this user's permissions, in an empty directory. For trusted code."""
    working_directory = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    process = subprocess.Popen(
        [sys.executable, "-m", f"{__package__}.worker"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=working_directory.name,
        env=os.environ | WORKER_ENVIRONMENT,
        start_new_session=True,
    )

    def kill() -> None:
        if process.returncode is None and sys.platform != "win32":
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.wait()
        working_directory.cleanup()

    assert process.stdin and process.stdout
    return Worker(process.stdin, process.stdout, kill, process.pid)


@contextmanager
def prestart_worker() -> Iterator[Callable[[], Worker]]:
    """Yield a worker factory. Its first worker imports torch in parallel with the caller."""
    prestarted = [start_unsandboxed_worker()]
    try:
        yield lambda: prestarted.pop() if prestarted else start_unsandboxed_worker()
    finally:
        for unused_worker in prestarted:
            unused_worker.close()
