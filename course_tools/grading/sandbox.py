"""The host side of the bubblewrap sandbox: its mounts, and the client of its fork server."""

import os
import shutil
import site
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from course_utils.errors import CourseError

from ..paths import PACKAGE_DIRECTORIES
from .processes import WORKER_ENVIRONMENT, Worker
from .sandbox_remedies import INSTALL_REMEDY, choose_remedy

SCRATCH_MEGABYTES = 64
STARTUP_TIMEOUT_SECONDS, CLEANUP_TIMEOUT_SECONDS = 900, 20
SYSTEM_LIBRARIES = [
    *("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib"),
    *("/etc/ld.so.cache", "/etc/alternatives", "/sys/devices/system/cpu"),
]


def list_link_targets(link: Path, mounted: Sequence[Path]) -> list[Path]:
    """Each path on the chain of symbolic links from `link` that is not under a `mounted` one."""
    chain: list[Path] = []
    while link.is_symlink() and link not in chain[:-1]:
        link = Path(os.path.normpath(link.parent / link.readlink()))
        chain.append(link)
    return [path for path in chain if not any(map(path.is_relative_to, mounted))]


def list_mounted_paths() -> list[Path]:
    """The paths that student code can read: Python, libraries, the course's packages and models."""
    from huggingface_hub.constants import HF_HUB_CACHE

    from course_utils.models.hub import MODEL_MEGABYTES

    paths = [Path(name) for name in [*SYSTEM_LIBRARIES, *site.getsitepackages()]]
    if site.ENABLE_USER_SITE:
        paths.append(Path(site.getusersitepackages()))
    for prefix in (sys.base_prefix, sys.prefix):
        paths += [Path(prefix, name) for name in ("bin", "lib", "lib64", "pyvenv.cfg")]
    paths += list_link_targets(Path(sys.executable), paths)  # from a virtual environment
    for name in MODEL_MEGABYTES:
        paths.append(model := Path(HF_HUB_CACHE, "models--" + name.replace("/", "--")).absolute())
        # Xet downloads link into a blob store that all cached repositories share, private ones too.
        for file in sorted(filter(Path.is_file, model.glob("snapshots/**/*"))):
            paths += list_link_targets(file, paths)
    return [
        path.absolute() for path in dict.fromkeys([*paths, *PACKAGE_DIRECTORIES]) if path.exists()
    ]


def build_bwrap_command(command: Sequence[str]) -> list[str]:
    from huggingface_hub.constants import HF_HUB_CACHE

    bubblewrap = shutil.which("bwrap") if sys.platform == "linux" else None
    if not bubblewrap:
        raise CourseError(f"There is no sandbox: bwrap was not found. {INSTALL_REMEDY}")
    options = "--unshare-all --unshare-user --disable-userns --uid 1000 --gid 1000 --cap-drop ALL"
    options += " --as-pid-1 --new-session --die-with-parent --clearenv --hostname sandbox"
    options += " --proc /proc --dev /dev"
    arguments = [*options.split(), "--size", str(SCRATCH_MEGABYTES * 2**20), "--tmpfs", "/scratch"]
    for path in list_mounted_paths():
        arguments += ["--ro-bind", str(path), str(path)]
    for directory in ("/", "/dev", "/proc"):
        arguments += ["--remount-ro", directory]
    environment = WORKER_ENVIRONMENT | {"HOME": "/scratch", "TMPDIR": "/scratch", "USER": "student"}
    environment |= {"HF_HUB_CACHE": str(Path(HF_HUB_CACHE).absolute()), "HF_HUB_OFFLINE": "1"}
    for name, value in environment.items():
        arguments += ["--setenv", name, value]
    return [bubblewrap, *arguments, "--chdir", "/scratch", *command]


def require_sandbox(*private_paths: Path) -> None:
    """Raise CourseError unless a sandbox starts, and mounts none of `private_paths`."""
    probe = subprocess.run(
        build_bwrap_command([sys.executable, "-c", ""]), capture_output=True, env={}
    )
    if probe.returncode:
        reason = probe.stderr.decode(errors="replace").strip()
        raise CourseError(f"The sandbox does not start ({reason}). {choose_remedy(reason)}")
    for mounted in list_mounted_paths():
        for path in private_paths:
            if path.resolve().is_relative_to(mounted.resolve()):
                raise CourseError(f"Student code can read {mounted}. Move {path} out of it.")


class Sandbox:
    """Runs one worker at a time. No process or file persists from one worker to the next."""

    def __init__(self, exercises: Sequence[str]) -> None:
        self.exercises = exercises
        self.fork_server: subprocess.Popen[bytes] | None = None
        self.lock = threading.Lock()

    def start_fork_server(self) -> None:
        self.control, server_socket = socket.socketpair()
        command = build_bwrap_command(
            [sys.executable, "-m", f"{__package__}.fork_server", *self.exercises]
        )
        with server_socket, tempfile.TemporaryFile() as log:
            self.fork_server = subprocess.Popen(
                command,
                stdin=server_socket.fileno(),
                stdout=log,
                stderr=log,
                env={},
                start_new_session=True,
            )
            server_socket.close()
            if not self.wait_until_ready(STARTUP_TIMEOUT_SECONDS):
                self.close()
                log.seek(0)
                raise CourseError(f"The sandbox failed:\n{log.read().decode(errors='replace')}")

    def wait_until_ready(self, timeout_seconds: float) -> bool:
        with suppress(OSError):
            self.control.settimeout(timeout_seconds)
            return bool(self.control.recv(1))
        return False

    def start_worker(self) -> Worker:
        if self.fork_server is None:
            self.start_fork_server()
        (worker_input, requests), (replies, worker_output) = os.pipe(), os.pipe()
        socket.send_fds(self.control, [b"+"], [worker_input, worker_output])
        os.close(worker_input)
        os.close(worker_output)
        is_alive = True

        def kill_worker() -> None:
            nonlocal is_alive
            with self.lock:
                if is_alive:
                    is_alive = False
                    with suppress(OSError):
                        self.control.send(b"-")
                    # The fork server exits if the worker changed the sandbox's state.
                    if not self.wait_until_ready(CLEANUP_TIMEOUT_SECONDS):
                        self.close()

        assert self.fork_server is not None
        return Worker(
            os.fdopen(requests, "wb"), os.fdopen(replies, "rb"), kill_worker, self.fork_server.pid
        )

    def close(self) -> None:
        """Kill the fork server, which terminates every process in its PID namespace."""
        if self.fork_server is not None:
            self.control.close()
            self.fork_server.kill()
            self.fork_server.wait()
            self.fork_server = None
