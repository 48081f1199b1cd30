"""Timing, shared by the benchmarks."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

COURSE_COMMAND = [sys.executable, "-m", "course_tools"]


def measure_seconds(function: Callable[[], Any]) -> float:
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def run_command(*command: object, cwd: Path | None = None, **environment: str) -> float:
    """Run `command` without output. Returns its peak RSS in GB, or 0 without /proc."""
    options: Any = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "cwd": cwd}
    arguments, peak_kilobytes = [str(part) for part in command], 0
    # nbgrader runs `alembic` from PATH, and the virtual environment may not be activated.
    environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    process = subprocess.Popen(arguments, env=os.environ | environment, **options)
    # `ru_maxrss` would include this process's memory, which the child inherits on fork.
    status_path = Path(f"/proc/{process.pid}/status")
    while process.poll() is None:
        lines = status_path.read_text().splitlines() if status_path.exists() else []
        peak_kilobytes = max(
            [peak_kilobytes, *(int(line.split()[1]) for line in lines if line.startswith("VmHWM"))]
        )
        time.sleep(0.01)
    if process.returncode:
        raise SystemExit(f"Exit status {process.returncode}: {' '.join(map(str, command))}")
    return peak_kilobytes / 1e6


def format_median_and_range(values: Sequence[float]) -> str:
    """The median, and the range in brackets."""
    return f"{statistics.median(values):.3g} ({min(values):.3g} to {max(values):.3g})"


def compare_timings(
    label: str, run_course: Callable[[], Any], run_peer: Callable[[], Any], repeats: int = 5
) -> None:
    """Interleave the runs, so that variation in machine load affects both equally."""
    pairs = [(measure_seconds(run_course), measure_seconds(run_peer)) for _ in range(repeats)]
    course_times, peer_times = zip(*pairs)
    ratios = [peer_seconds / course_seconds for course_seconds, peer_seconds in pairs]
    print(f"  {label}: course {format_median_and_range(course_times)} s", end=", ")
    print(f"peer {format_median_and_range(peer_times)} s", end=", ")
    print(f"speedup {format_median_and_range(ratios)}", flush=True)
