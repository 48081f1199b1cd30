"""Which version of the course each notebook in a workspace is based on."""

import json
import subprocess
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from course_utils.data.file_io import write_atomically

from ..paths import NOTEBOOK_DIRECTORIES, get_checkout_root
from .fingerprints import (
    Version,
    decode_version,
    encode_version,
    fingerprint_notebook,
    parse_notebook,
)

# Releases 0.1.0 to 0.2.1 wrote no record, so their fingerprints ship with the package.
RELEASED_VERSIONS_PATH = Path(__file__).with_name("released_versions.json")
UNRECORDED_COMMITS = "552d3a5^..0d4fb43"


def encode_json(value: object) -> bytes:
    return json.dumps(value, indent=1, sort_keys=True).encode() + b"\n"


def write_released_versions() -> None:
    """Regenerate released_versions.json from a full clone, should the fingerprint format change.

    Run `python -m course_tools.workspace.versions`. A new release does not require it.
    """

    def run_git(*arguments: str) -> bytes:
        return subprocess.check_output(["git", *arguments], cwd=get_checkout_root())

    blobs = {}  # newest first
    for commit in run_git("rev-list", UNRECORDED_COMMITS).decode().split():
        for line in run_git("ls-tree", "-r", commit, *NOTEBOOK_DIRECTORIES).decode().splitlines():
            _, _, blob, relative_path = line.split()
            blobs[blob] = relative_path
    versions: dict[str, list[str]] = {}
    for blob, relative_path in blobs.items():
        notebook = parse_notebook(run_git("cat-file", "blob", blob))
        version = encode_version(fingerprint_notebook(relative_path, notebook))
        if version not in versions.setdefault(relative_path, []):
            versions[relative_path].append(version)
    write_atomically(RELEASED_VERSIONS_PATH, encode_json(versions))


class VersionRecord:
    """The versions that a workspace has been offered, and the base of each of its notebooks."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.released: dict[str, list[str]] = json.loads(RELEASED_VERSIONS_PATH.read_bytes())
        self.history: dict[str, list[Version]] = {}
        self.bases: dict[str, Version] = {}
        self.saved_content = b""
        try:
            self.saved_content = path.read_bytes()
            for relative_path, entry in json.loads(self.saved_content).items():
                self.history[relative_path] = list(map(decode_version, entry["history"]))
                if entry["base"] is not None:
                    self.bases[relative_path] = self.history[relative_path][entry["base"]]
        except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError):
            pass  # Without a valid record, `find_base` relies on the cells alone.

    def add_version(self, relative_path: str, version: Version) -> None:
        if version not in self.history.setdefault(relative_path, []):
            self.history[relative_path].append(version)

    def list_versions(self, relative_path: str) -> list[Version]:
        released = map(decode_version, self.released.get(relative_path, []))
        return [*released, *reversed(self.history.get(relative_path, []))]

    def find_base(self, relative_path: str, digests: Sequence[str]) -> Version:
        """The version that shares most cells with `digests`; the recorded base wins a tie.

        The record alone is not enough: a backup can be restored, or an open editor tab saved,
        over an upgraded file. The empty version is the base of a file unrelated to the course.
        """
        present, recorded = Counter(digests), self.bases.get(relative_path)

        def rank_version(version: Version) -> tuple[int, bool, int]:
            shared_count = (present & Counter(cell.digest for cell in version)).total()
            return shared_count, version == recorded, -len(version)

        return max([*self.list_versions(relative_path), ()], key=rank_version)

    def save(self) -> None:
        entries = {}
        for relative_path, history in self.history.items():
            base = self.bases.get(relative_path)
            entries[relative_path] = {
                "base": None if base is None else history.index(base),
                "history": list(map(encode_version, history)),
            }
        if (content := encode_json(entries)) != self.saved_content:
            write_atomically(self.path, content)
            self.saved_content = content


if __name__ == "__main__":
    write_released_versions()
