"""Measure the time that code spends computing or sleeping, excluding machine load and suspension.

This module does not import torch, so that `check FILE` can start a worker first.
"""

import sys
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

POLL_INTERVAL_SECONDS = 0.1
# A paused virtual machine can report the whole pause as CPU time.
MAX_SECONDS_PER_POLL = 1.0
# Without thread states, a process below this CPU utilization is assumed to be sleeping.
IDLE_CPU_FRACTION = 0.02


class Usage(NamedTuple):
    cpu_seconds: float
    is_sleeping: bool | None  # None where the platform does not report thread states


def are_threads_sleeping(process_ids: Iterable[int]) -> bool | None:
    """False if a thread other than the caller is runnable, stopped or waiting for the disk."""
    if sys.platform != "linux":
        return None
    for process_id in process_ids:
        with suppress(OSError, IndexError):  # The process exited during the scan.
            for task in Path(f"/proc/{process_id}/task").iterdir():
                state = (task / "stat").read_bytes().rpartition(b")")[2].split()[0]
                if state in b"RDTt" and int(task.name) != threading.get_native_id():
                    return False
    return True


def measure_process_tree(root_process_id: int) -> Usage:
    """The combined usage of a process and its descendants."""
    cpu_seconds, process_ids = 0.0, []
    with suppress(psutil.Error):
        root = psutil.Process(root_process_id)
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.Error):
                cpu_seconds += sum(process.cpu_times()[:4])  # including its terminated children
                process_ids.append(process.pid)
    return Usage(cpu_seconds, are_threads_sleeping(process_ids))


class ExecutionClock:
    """Call `poll` every `poll_seconds`. The first call only records a baseline."""

    def __init__(
        self, measure_usage: Callable[[], Usage], poll_seconds: float = POLL_INTERVAL_SECONDS
    ) -> None:
        self.measure_usage, self.poll_seconds = measure_usage, poll_seconds
        self.charged_seconds = 0.0  # CPU time and voluntary sleep
        self.elapsed_seconds = 0.0  # wall time, without suspensions of the polling process
        self.previous: tuple[float, float] | None = None

    def poll(self) -> None:
        now, usage = time.monotonic(), self.measure_usage()
        previous_time, previous_cpu_seconds = self.previous or (now, usage.cpu_seconds)
        self.previous = now, usage.cpu_seconds
        interval = min(now - previous_time, MAX_SECONDS_PER_POLL)
        cpu_seconds = max(0.0, usage.cpu_seconds - previous_cpu_seconds)
        is_sleeping = usage.is_sleeping
        if is_sleeping is None:
            is_sleeping = cpu_seconds < IDLE_CPU_FRACTION * interval
        self.charged_seconds += min(interval, cpu_seconds + self.poll_seconds * is_sleeping)
        self.elapsed_seconds += interval
