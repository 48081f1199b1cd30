"""Interrupt a learner's code once it has computed or slept for longer than its timeout."""

import ctypes
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ..execution_clock import POLL_INTERVAL_SECONDS, ExecutionClock, Usage, are_threads_sleeping
from ..models.hub import DOWNLOADING


class CaseTimeout(BaseException):
    """Not an Exception, so that `except Exception` in an answer does not catch it."""

    def __str__(self) -> str:
        return "stopped for taking too long. Is there an endless loop?"


def measure_current_process() -> Usage:
    return Usage(time.process_time(), are_threads_sleeping([os.getpid()]))


def raise_timeout_in_thread(thread_id: int) -> None:
    exception = ctypes.py_object(CaseTimeout)
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread_id), exception)
    if sys.platform != "win32":
        signal.pthread_kill(thread_id, signal.SIGURG)


def install_wakeup_handler() -> None:
    """A pending exception is raised only in Python code, which a handler runs inside `sleep`."""
    if sys.platform != "win32" and threading.current_thread() is threading.main_thread():
        is_unused = signal.getsignal(signal.SIGURG) is signal.SIG_DFL
        if is_unused:  # SIGURG is ignored by default, so a late one is harmless.
            signal.signal(signal.SIGURG, lambda *_: None)


@contextmanager
def enforce_timeout(seconds: float) -> Iterator[None]:
    """Raise CaseTimeout in the `with` block after `seconds` of CPU time and voluntary sleep.

    Waiting for a CPU, suspension and model downloads are not counted. A C call that ignores
    signals is interrupted only when it returns; the grader kills the worker process in that case.
    """
    thread_id, finished = threading.get_ident(), threading.Event()

    def monitor_thread() -> None:
        clock = ExecutionClock(measure_current_process)
        while not finished.wait(POLL_INTERVAL_SECONDS):
            if DOWNLOADING.is_set():
                clock.previous = None
                continue
            clock.poll()
            # Repeated at every poll, because a bare `except` may catch the first one.
            if clock.charged_seconds >= seconds and not finished.is_set():
                raise_timeout_in_thread(thread_id)

    install_wakeup_handler()
    threading.Thread(target=monitor_thread, daemon=True).start()
    try:
        yield
    finally:
        finished.set()
