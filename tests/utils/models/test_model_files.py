"""Model downloads from a mock hub on loopback, the cache, and invalid model directories."""

import errno
import hashlib
import json
import os
import re
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import Mock

import pytest
import torch
from safetensors.torch import load_file, save

from course_tools.paths import get_checkout_root
from course_utils import load_bare_tokenizer, load_library_model, load_model, load_tokenizer
from course_utils.checks.timeouts import CaseTimeout, enforce_timeout
from course_utils.errors import CourseError
from course_utils.models.hub import GPT2_SMALL, MODEL_MEGABYTES, REVISIONS, download_model

MAIN_COMMIT = "a" * 40
HTTP_ERRORS = {  # repository: (part of the request path, status code, X-Error-Code, expected cause)
    "test/rate-limited": ("/", 429, "", "rate limit was exceeded (HTTP 429)"),
    "test/rate-limited-files": ("/resolve/", 429, "", "rate limit was exceeded (HTTP 429)"),
    "test/rate-limited-partial": ("/", 429, "", "rate limit was exceeded (HTTP 429)"),
    "test/gated": ("/resolve/", 401, "GatedRepo", "gated. Request access"),
    "test/not-approved": ("/resolve/", 403, "GatedRepo", "gated. Request access"),
    "test/misspelled": ("/", 401, "RepoNotFound", "No public model has that name"),
    "test/forbidden": ("/", 403, "", "Access was denied (HTTP 403)"),
    "test/outage": ("/", 503, "", "server failed (HTTP 503)"),
    "google-t5/t5-small": ("/", 404, "RevisionNotFound", "revision that the course pins"),
}
LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"


def run_python(tmp_path, *arguments, **variables):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("HF_")}
    environment |= {"HF_HOME": str(tmp_path / "cache"), "PYTHONUTF8": "1", **variables}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, encoding="utf-8")


@pytest.fixture
def hub(save_tiny_checkpoint):
    """Serves one tiny GPT-2 under any name. Yields its address, and the requested paths."""
    files = {path.name: path.read_bytes() for path in save_tiny_checkpoint("gpt2").iterdir()}
    files |= {"tokenizer.json": b"{}", "pytorch_model.bin": b"a second copy of the weights"}
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            for name, (path_part, status_code, error_code, _) in HTTP_ERRORS.items():
                if f"/{name}/" in f"{self.path}/" and path_part in self.path:
                    self.send_response(status_code)
                    self.send_header("X-Error-Code", error_code)
                    self.send_header("Content-Length", "0")
                    return self.end_headers()
            commit = next(iter(re.findall("[0-9a-f]{40}", self.path)), MAIN_COMMIT)
            if "/tree/" in self.path:
                listing = [
                    {"type": "file", "path": name, "size": len(data), "oid": compute_etag(data)}
                    for name, data in files.items()
                ]
                body = json.dumps(listing).encode()
            elif self.path.startswith("/api/"):
                siblings = [{"rfilename": name} for name in files]
                body = json.dumps({"id": "a/b", "sha": commit, "siblings": siblings}).encode()
            else:
                body = files[self.path.rpartition("/")[2]]
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("X-Repo-Commit", commit)
            self.send_header("ETag", f'"{compute_etag(body)}"')
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    def compute_etag(data):
        return hashlib.sha1(data).hexdigest()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()


def test_model_is_cached_and_download_repairs_truncated_weights(tmp_path, hub):
    address, requests = hub
    load = ["-c", "from course_utils import load_model; load_model('openai-community/gpt2')"]
    first = run_python(tmp_path, *load, HF_ENDPOINT=address)
    assert first.returncode == 0, first.stderr
    assert "%|" in first.stderr  # a progress bar
    assert not any("pytorch_model.bin" in path for path in requests)

    requests.clear()
    (weights,) = (tmp_path / "cache").glob("hub/*/snapshots/*/model.safetensors")
    original_bytes = weights.read_bytes()
    weights.resolve().chmod(0o644)
    weights.write_bytes(original_bytes[: len(original_bytes) // 2])
    corrupt_load = run_python(tmp_path, *load, HF_ENDPOINT=address)
    assert "openai-community/gpt2 (about 550 MB) is corrupt or truncated" in corrupt_load.stderr
    assert "course.py download" in corrupt_load.stderr
    assert requests == []  # The cache is used with no request to the hub.

    doctor = run_python(tmp_path, "-m", "course_tools", "doctor", HF_ENDPOINT=address)
    assert doctor.returncode == 1
    assert "truncated" in doctor.stdout and "is not downloaded yet" in doctor.stdout

    command = ["-m", "course_tools", "download", "openai-community/gpt2"]
    assert run_python(tmp_path, *command, HF_ENDPOINT=address).returncode == 0
    assert weights.read_bytes() == original_bytes


def write_snapshot(tmp_path, name, commit, files):
    """Cache `files` as a download of the main branch does, and return the snapshot directory."""
    repository = tmp_path / "cache" / "hub" / f"models--{name.replace('/', '--')}"
    snapshot = repository / "snapshots" / commit
    snapshot.mkdir(parents=True)
    (repository / "refs").mkdir(exist_ok=True)
    (repository / "refs" / "main").write_text(commit)
    for file_name, content in files.items():
        (snapshot / file_name).write_bytes(content)
    return snapshot


def test_download_uses_the_pinned_revision_when_main_has_moved(tmp_path, hub):
    address, requests = hub
    script = (
        "from huggingface_hub import try_to_load_from_cache\n"
        "from course_utils.models.hub import GPT2_SMALL, resolve_model_directory\n"
        "print(resolve_model_directory(GPT2_SMALL).name)\n"
        "assert try_to_load_from_cache(GPT2_SMALL, 'model.safetensors')"
    )
    result = run_python(tmp_path, "-c", script, HF_ENDPOINT=address)
    assert (result.returncode, result.stdout.strip()) == (0, REVISIONS[GPT2_SMALL]), result.stderr
    assert not any(MAIN_COMMIT in path for path in requests)


def test_cache_of_another_revision_is_used_until_download_replaces_it(tmp_path, hub):
    address, requests = hub
    files = dict.fromkeys(["config.json", "tokenizer.json"], b"{}")
    files["model.safetensors"] = save({"weight": torch.ones(1)})
    write_snapshot(tmp_path, GPT2_SMALL, REVISIONS[GPT2_SMALL], {"config.json": b"{}"})  # partial
    write_snapshot(tmp_path, GPT2_SMALL, MAIN_COMMIT, files)
    imports = "from course_utils.models.hub import *; "
    print_commit = "print(resolve_model_directory(GPT2_SMALL).name)"

    cached = run_python(tmp_path, "-c", imports + print_commit, HF_ENDPOINT=address)
    assert (cached.stdout.strip(), requests) == (MAIN_COMMIT, []), cached.stderr
    script = f"{imports}download_and_verify_model(GPT2_SMALL); {print_commit}"
    offline = run_python(tmp_path, "-c", script, HF_ENDPOINT=address, HF_HUB_OFFLINE="1")
    assert offline.stdout.strip() == MAIN_COMMIT, offline.stderr
    online = run_python(tmp_path, "-c", script, HF_ENDPOINT=address)
    assert online.stdout.strip() == REVISIONS[GPT2_SMALL], online.stderr


def test_every_course_model_is_pinned_to_a_commit():
    assert REVISIONS.keys() == MODEL_MEGABYTES.keys()
    assert all(re.fullmatch("[0-9a-f]{40}", commit) for commit in REVISIONS.values())


def test_http_errors_are_reported_with_their_cause(tmp_path, hub):
    write_snapshot(tmp_path, "test/rate-limited-partial", MAIN_COMMIT, {"config.json": b"{}"})
    script = (
        "import sys, time\n"
        "from course_utils.errors import CourseError\n"
        "from course_utils.models.hub import resolve_model_directory\n"
        "time.sleep = lambda seconds: None  # Skip the client's backoff.\n"
        "for name in sys.argv[1:]:\n"
        "    try: resolve_model_directory(name)\n"
        "    except CourseError as error: print(error)"
    )
    result = run_python(tmp_path, "-c", script, *HTTP_ERRORS, HF_ENDPOINT=hub[0])
    messages = result.stdout.splitlines()
    for message, (*_, expected_cause) in zip(messages, HTTP_ERRORS.values(), strict=True):
        assert expected_cause in message and "connection" not in message


@pytest.mark.parametrize(
    ("error", "expected_cause"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), "No space left on device"),
        (ConnectionRefusedError(errno.ECONNREFUSED, "refused"), "the connection"),
    ],
)
def test_disk_and_connection_errors_are_distinguished(monkeypatch, error, expected_cause):
    monkeypatch.setattr("huggingface_hub.snapshot_download", Mock(side_effect=error))
    with pytest.raises(CourseError, match=expected_cause):
        download_model("test/model")


@pytest.mark.parametrize(
    ("file_name", "load"),
    [
        ("model.safetensors", load_model),
        ("pytorch_model.bin", load_library_model),
        ("tokenizer.json", load_tokenizer),
        ("tokenizer.json", load_bare_tokenizer),
        ("spiece.model", load_tokenizer),
    ],
)
def test_loaders_reject_git_lfs_pointer(save_tiny_checkpoint, file_name, load):
    directory = save_tiny_checkpoint("t5")
    (directory / "model.safetensors").unlink()
    (directory / file_name).write_text(LFS_POINTER)
    with pytest.raises(CourseError, match=f"{file_name} is a Git LFS pointer"):
        load(directory)


@pytest.mark.parametrize("load", [load_model, load_library_model])
def test_unsharded_file_beside_shards_is_rejected(save_tiny_checkpoint, load):
    outdated = (save_tiny_checkpoint("gpt2") / "model.safetensors").read_bytes()
    directory = save_tiny_checkpoint("gpt2", shard="20KB")
    (directory / "model.safetensors").write_bytes(outdated)
    with pytest.raises(CourseError, match=r"two sets of weights: model.safetensors and .*-00001-"):
        load(directory)
    for shard in directory.glob("model-*"):
        shard.unlink()
    assert not load(directory).training  # An index with no shards is not a set of weights.


def test_newer_pytorch_file_is_rejected_only_if_its_values_differ(save_tiny_checkpoint):
    directory = save_tiny_checkpoint("gpt2")
    weights = load_file(directory / "model.safetensors")
    torch.save({k: weight.half() for k, weight in weights.items()}, directory / "pytorch_model.bin")
    assert load_model(directory).tokens.weight.equal(weights["transformer.wte.weight"])
    torch.save({k: weight + 1 for k, weight in weights.items()}, directory / "pytorch_model.bin")
    with pytest.raises(CourseError, match="model.safetensors and pytorch_model.bin"):
        load_model(directory)


def test_load_model_reports_missing_shard(save_tiny_checkpoint):
    directory = save_tiny_checkpoint("gpt2", shard="20KB")
    (shard := max(directory.glob("model-*"))).unlink()
    with pytest.raises(CourseError, match=shard.name):
        load_model(directory)


def test_bare_tokenizer_ignores_saved_padding_and_truncation(tmp_path):
    tokenizer = load_tokenizer(GPT2_SMALL)
    tokenizer("Hi", padding="max_length", truncation=True, max_length=8)
    tokenizer.save_pretrained(tmp_path)
    tokenizer.backend_tokenizer.save(str(tmp_path / "tokenizer.json"))
    assert json.loads((tmp_path / "tokenizer.json").read_bytes())["truncation"]
    bare, reference = load_bare_tokenizer(tmp_path), load_tokenizer(tmp_path)
    for text in ("Hi", "word " * 20):
        assert bare.encode(text).ids == reference.encode(text)


def test_offline_download_with_empty_cache_prints_one_error_line(tmp_path):
    result = run_python(tmp_path, "-m", "course_tools", "download", HF_HUB_OFFLINE="1")
    (message,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert "openai-community/gpt2 (about 550 MB)" in message and "HF_HUB_OFFLINE" in message


def test_exercises_that_need_no_model_are_checked_without_one(tmp_path):
    notebooks = [
        get_checkout_root() / "solutions" / f"{n}.ipynb" for n in ("00_start_here", "11_bert")
    ]
    result = run_python(tmp_path, "-m", "course_tools", "check", *notebooks, HF_HUB_OFFLINE="1")
    assert "softmax: passed" in result.stdout and "PostNormBlock: passed" in result.stdout
    assert "could not be checked" in result.stdout and "about 440 MB" in result.stdout


def test_load_model_rejects_truncated_or_missing_files(save_tiny_checkpoint):
    directory = save_tiny_checkpoint("t5")
    weights = directory / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:9000])
    with pytest.raises(CourseError, match="truncated. Copy it"):
        load_model(directory)
    weights.unlink()
    with pytest.raises(CourseError, match="should hold config.json and model.safetensors"):
        load_model(directory)
    with pytest.raises(CourseError, match="There is no directory"):
        load_model(directory / "typo")


def test_importing_the_package_loads_no_heavy_library(tmp_path):
    code = (
        "import sys, course_tools.cli; assert 'torch' not in sys.modules\n"
        "from course_utils import check, generate, load_model\n"
        "from course_utils.checks.registry import iterate_exercises; list(iterate_exercises())\n"
        "assert not {'transformers', 'matplotlib'} & set(sys.modules)"
    )
    result = run_python(tmp_path, "-c", code)
    assert result.returncode == 0, result.stderr


def test_download_pauses_check_timeout_and_requests_config_after_tokenizer(monkeypatch):
    requested_patterns = []

    def download_slowly(name, allow_patterns, **_):
        time.sleep(0.5)
        requested_patterns.extend(allow_patterns)
        return "snapshot"

    monkeypatch.setattr("huggingface_hub.snapshot_download", download_slowly)
    with enforce_timeout(0.5):
        download_model("a/model", weights=False)
    assert requested_patterns.index("config.json") > requested_patterns.index(
        "tokenizer_config.json"
    )
    with pytest.raises(CaseTimeout), enforce_timeout(0.5):
        for _ in range(20):
            download_slowly("a/model", [])
