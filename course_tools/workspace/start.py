"""`start`: bring the workspace up to date, then run JupyterLab in it."""

import os
import platform
import signal
import subprocess
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from .upgrade import STATE_DIRECTORY, Action, Change, upgrade_workspace

FIRST_LESSON = "notebooks/00_start_here.ipynb"
BROWSER_NAMES = ("firefox", "chrom", "brave", "opera", "vivaldi", "edge", "librewolf")
SANDBOXED_APPLICATION_DIRECTORIES = (
    "/snap/bin",
    "/var/lib/snapd/snap/bin",
    "/var/lib/flatpak/exports/bin",
    "~/.local/share/flatpak/exports/bin",
)


def run_module(arguments: Sequence[str], cwd: Path | None = None) -> int:
    """Run `python -m ARGUMENTS` in `cwd` until it exits. The module handles SIGINT."""
    command = [sys.executable, "-m", *arguments]
    if cwd:
        os.chdir(cwd)
    sys.stdout.flush()
    if os.name == "posix":
        os.execv(sys.executable, command)
    signal.signal(signal.SIGINT, lambda *_: None)
    return subprocess.call(command)


def can_open_redirect_file() -> bool:
    """False under WSL, or with a snap or Flatpak browser: they cannot read Jupyter's directory."""
    if sys.platform != "linux":
        return True
    if "microsoft" in platform.release().lower() or "WSL_DISTRO_NAME" in os.environ:
        return False
    return not any(
        browser_name in application.name.lower()
        for directory in SANDBOXED_APPLICATION_DIRECTORIES
        for application in Path(os.path.expanduser(directory)).glob("*")
        for browser_name in BROWSER_NAMES
    )


def describe_change(change: Change) -> str:
    """A line for a notebook that needs the learner's attention; otherwise an empty string."""
    if change.action is Action.MERGED:
        return f"Updated {change.relative_path}, with your answers and your own cells."
    if change.action is Action.RENAMED and change.original_path:
        return (
            f"Updated {change.relative_path}. Your edited copy is kept beside it for reference, as "
            f"{change.original_path.name}. To run, it may need the new version's imports."
        )
    if change.action is Action.MIGRATED:
        return f"Updated the imports in {change.relative_path}, because their modules have moved."
    if change.action is Action.SKIPPED:
        return f"Left {change.relative_path} unchanged: {change.error}."
    return ""


def prepare_workspace(workspace: Path) -> None:
    """Create or upgrade `workspace`, and print what changed."""
    counts: Counter[Action] = Counter()
    for change in upgrade_workspace(workspace):
        counts[change.action] += 1
        if description := describe_change(change):
            print(description, flush=True)
    if counts[Action.REPLACED]:
        print(f"Updated {counts[Action.REPLACED]} notebook(s) that you had not edited.")
    if counts[Action.REPLACED] or counts[Action.MERGED] or counts[Action.MIGRATED]:
        print(f"The previous files are in {workspace / STATE_DIRECTORY / 'backups'}.")
    print(f"Your notebooks are in {workspace} ({counts[Action.CREATED]} new).")


def start_course(workspace: Path, open_lab: bool, open_browser: bool, port: int | None) -> int:
    """Create or upgrade `workspace` and, if `open_lab`, serve it. Returns the exit status."""
    workspace = workspace.expanduser().resolve()
    is_first_start = not (workspace / FIRST_LESSON).exists()
    try:
        prepare_workspace(workspace)
    except OSError as error:
        print(f"Could not update {workspace}: {error}", file=sys.stderr)
        if is_first_start or not open_lab:  # Otherwise the existing notebooks are still usable.
            return 1
    if not open_lab:
        return 0
    print("Stop the course with Ctrl+C.")
    options = [
        "--ip=127.0.0.1",
        f"--ServerApp.root_dir={workspace}",
        f"--LabApp.default_url={f'/lab/tree/{FIRST_LESSON}' if is_first_start else '/lab'}",
        f"--LabApp.extra_labextensions_path={Path(__file__).with_name('labextensions')}",
        "--ServerApp.allow_root=True",  # Containers often have no other user.
    ]
    if not open_browser:
        options.append("--no-browser")
    elif not can_open_redirect_file():
        # Not the default, because it puts the token on the browser's command line.
        options.append("--ServerApp.use_redirect_file=False")
    if port:
        options.append(f"--port={port}")
    return run_module(["jupyterlab", *options], cwd=workspace)
