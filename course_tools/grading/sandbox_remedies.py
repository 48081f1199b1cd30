"""The remedy for each cause of a sandbox startup failure."""

import shutil
from pathlib import Path

FILESYSTEM_ROOT = Path("/")
OPT_OUT = "To run student code with your own permissions instead, add --no-sandbox."
INSTALL_REMEDY = (
    "Student code is not trusted, so it runs in bubblewrap 0.8 or later, which needs Linux: "
    "`sudo apt install bubblewrap`, or your system's equivalent. On Windows use WSL 2, and on "
    f"macOS a Linux virtual machine. {OPT_OUT}"
)
APPARMOR_REMEDY = """\
AppArmor forbids user namespaces to programs without a profile, as on Ubuntu 24.04. Add one:
  echo 'abi <abi/4.0>, profile bwrap {bwrap} flags=(unconfined) {{ userns, }}' | sudo tee {profile}
  sudo apparmor_parser --replace {profile}
"""
CONTAINER_REMEDY = (
    "This container forbids the namespaces and mounts that bubblewrap needs. Run `grade` on the "
    "host, or start the container with `--security-opt seccomp=unconfined --security-opt "
    "apparmor=unconfined --security-opt systempaths=unconfined`."
)
APPARMOR_SETTING = "kernel.apparmor_restrict_unprivileged_userns"
ENABLING_VALUES = {"kernel.unprivileged_userns_clone": 1, "user.max_user_namespaces": 15000}


def read_sysctl(name: str) -> str:
    path = FILESYSTEM_ROOT / "proc/sys" / name.replace(".", "/")
    return path.read_text().strip() if path.exists() else ""


def choose_remedy(error_output: str) -> str:
    """`error_output` is what an installed `bwrap` printed when it failed."""
    if "Unknown option" in error_output:
        return f"This bubblewrap is older than 0.8: install a later version. {OPT_OUT}"
    is_apparmor_restricted = read_sysctl(APPARMOR_SETTING) == "1"
    if any((FILESYSTEM_ROOT / name).exists() for name in (".dockerenv", "run/.containerenv")):
        host_step = f" Its host also needs `sudo sysctl {APPARMOR_SETTING}=0`."
        return f"{CONTAINER_REMEDY}{host_step if is_apparmor_restricted else ''} {OPT_OUT}"
    for name, value in ENABLING_VALUES.items():
        if read_sysctl(name) == "0":
            command = f"sudo sysctl {name}={value}"
            return f"The kernel has user namespaces disabled. Run `{command}`. {OPT_OUT}"
    if is_apparmor_restricted:
        bwrap = Path(shutil.which("bwrap") or "/usr/bin/bwrap").resolve()
        return APPARMOR_REMEDY.format(bwrap=bwrap, profile="/etc/apparmor.d/bwrap") + OPT_OUT
    return (
        "bubblewrap is installed, but needs permission to create user namespaces and mounts. A "
        f"container, a chroot or a security policy can deny it, and WSL 1 lacks them. {OPT_OUT}"
    )
