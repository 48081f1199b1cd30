"""Training, stopping, resuming and using a run."""

import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from course_tools.cli import main
from course_utils import load_run
from course_utils.errors import CourseError
from course_utils.training import devices, shakespeare
from course_utils.training.checkpoint import CHECKPOINT_FILE, TrainingCheckpoint
from course_utils.training.data_sets import load_data, split_text
from course_utils.training.loop import Training
from course_utils.training.progress import ConsoleProgress
from course_utils.training.recipe import Budget
from course_utils.training.runs import PROJECTS, lock_run_directory, run_folder, train

SMALL = {"width": 32, "heads": 2, "hidden_width": 32, "batch": 16, "device": "cpu"}


def has_same_tensors(one, other):
    first, second = (load_file(directory / CHECKPOINT_FILE) for directory in (one, other))
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)


def make_interrupt_callback(step):
    return lambda training: training.step == step and signal.raise_signal(signal.SIGINT)


def run_command(monkeypatch, capsys, *arguments, stdin=b""):
    capsys.readouterr()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin), encoding="ascii"))
    status = main([str(argument) for argument in arguments])
    return status, *capsys.readouterr()


@pytest.mark.parametrize("project", PROJECTS)
def test_interrupted_run_loads_and_resumes_exactly(tmp_path, data_files, project):
    options = {"data": data_files[project], "steps": 12, "dropout": 0.1, **SMALL}
    original = train(project, tmp_path / "uninterrupted", **options)
    for step in (1, 7):
        with pytest.raises(KeyboardInterrupt):
            train(project, tmp_path / "interrupted", watch=make_interrupt_callback(step), **options)
        assert len(TrainingCheckpoint(tmp_path / "interrupted").losses) == step
        assert not load_run(tmp_path / "interrupted").training
    resumed = train(project, tmp_path / "interrupted", **options)
    assert has_same_tensors(tmp_path / "uninterrupted", tmp_path / "interrupted")
    assert resumed | {"train_seconds": 0} == original | {"train_seconds": 0}


@pytest.mark.parametrize("is_preloaded", [False, True])
def test_run_with_the_last_tenth_held_out_resumes_on_that_split(tmp_path, data_files, is_preloaded):
    path, options = data_files["shakespeare"], {"steps": 6, **SMALL}
    text = path.read_text(encoding="utf-8") + "*** END OF THE PROJECT GUTENBERG EBOOK ***\nTerms."
    path.write_text(text, encoding="utf-8")
    old_split = split_text(path.name, text)
    expected = train("shakespeare", tmp_path / "uninterrupted", old_split, **options)
    with pytest.raises(KeyboardInterrupt):
        train(
            "shakespeare", tmp_path / "run", old_split, watch=make_interrupt_callback(3), **options
        )
    data = load_data("shakespeare", path) if is_preloaded else path
    assert train("shakespeare", tmp_path / "run", data)["val_loss"] == expected["val_loss"]
    assert has_same_tensors(tmp_path / "uninterrupted", tmp_path / "run")


@pytest.mark.parametrize("project", PROJECTS)
def test_train_and_load_run_preserve_the_global_rng_state(tmp_path, data_files, project):
    expected = torch.manual_seed(123).get_state()
    with pytest.raises(KeyboardInterrupt):
        train(
            project,
            tmp_path,
            data_files[project],
            steps=3,
            watch=make_interrupt_callback(1),
            **SMALL,
        )
    assert torch.equal(torch.get_rng_state(), expected)
    train(project, tmp_path, data_files[project], device="cpu")
    model = load_run(tmp_path)
    compute_loss = PROJECTS[project].training_loss(model, load_data(project, data_files[project]))
    Training(model, model.recipe, Budget(steps=1)).run(compute_loss)
    assert torch.equal(torch.get_rng_state(), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lr": 0.1}, "no parameter 'lr'.*steps.*batch, muon_rate, adam_rate"),
        ({"batch": 0}, "batch must be an integer of at least 1, but it is 0"),
        ({"layers": 1.5}, "layers must be an integer"),
        ({"adam_rate": "0.1"}, "adam_rate must be a number"),
        ({"muon_rate": float("nan")}, "muon_rate must be a number"),
        ({"rotary": "no"}, "rotary must be True or False"),
    ],
)
def test_invalid_hyperparameter_error_names_the_parameter(tmp_path, options, message):
    with pytest.raises(CourseError, match=message):
        train("shakespeare", tmp_path / "run", steps=1, **options)
    assert not (tmp_path / "run").exists()


def test_train_in_a_terminal_needs_no_ipywidgets(tmp_path, data_files):
    code = (
        "import sys; sys.modules['ipywidgets'] = None; from course_utils.projects import train\n"
        "train('shakespeare', *sys.argv[1:], steps=1, device='cpu')"
    )
    command = [sys.executable, "-c", code, tmp_path, data_files["shakespeare"]]
    assert b"step 1, loss" in subprocess.run(command, capture_output=True, check=True).stderr


def test_progress_bar_shows_loss_and_time_left_for_each_run(capsys):
    progress = ConsoleProgress()
    progress.interval_seconds = 0
    for _ in range(2):
        training = Training(torch.nn.Linear(1, 1), shakespeare.QUICK, Budget(steps=4))
        training.losses, training.seconds = [3.0], 30.0
        progress(training)
        assert re.search(r"25% .* step 1, loss 3.000, 1:30 left$", capsys.readouterr().err)
        training.losses = [3.0, 2.0, 2.0, 1.0]
        progress(training)
        assert re.search(r"100% .* step 4, loss 2.000, 0:00 left\n\Z", capsys.readouterr().err)


def test_repeatedly_killed_run_matches_uninterrupted_run(tmp_path, data_files):
    # With a checkpoint at every step, SIGKILL often arrives during a write.
    code = (
        "import sys; from course_utils.training import runs\n"
        "runs.CHECKPOINT_INTERVAL_SECONDS = 0\n"
        f"runs.train('translation', sys.argv[1], sys.argv[2], steps=60, **{SMALL})"
    )
    killed, original = tmp_path / "killed", tmp_path / "uninterrupted"

    def start_training(directory):
        return subprocess.Popen([sys.executable, "-c", code, directory, data_files["translation"]])

    for awaited_path in (killed / CHECKPOINT_FILE, killed / f".{CHECKPOINT_FILE}.partial"):
        process = start_training(killed)
        while process.poll() is None and not awaited_path.exists():
            time.sleep(0.0002)
        process.kill()
        process.wait()
        assert TrainingCheckpoint(killed).losses
    assert start_training(killed).wait() == start_training(original).wait() == 0
    assert has_same_tensors(killed, original)


def test_train_rejects_incompatible_resume_and_preserves_checkpoint(tmp_path, data_files, capsys):
    text, directory = data_files["shakespeare"], tmp_path / "run"
    metrics = train("shakespeare", directory, text, steps=2)
    before = (directory / CHECKPOINT_FILE).read_bytes()
    assert train("shakespeare", directory, text, steps=2) == metrics
    assert "has finished training" in capsys.readouterr().out
    other = shutil.copy(text, tmp_path / "other.txt")
    other.write_text("Another alphabet. " * 60)
    for arguments, options, difference in [
        (("shakespeare", directory, text), {"steps": 3}, "2 steps, not 3 steps"),
        (("shakespeare", directory, text), {"width": 8}, "width 64, not 8"),
        (("shakespeare", directory, other), {}, "other data .poème.txt, not other.txt"),
        (("emotions", directory, data_files["emotions"]), {}, "project shakespeare, not emotions"),
    ]:
        with pytest.raises(CourseError, match=difference):
            train(*arguments, **options)
    assert (directory / CHECKPOINT_FILE).read_bytes() == before


def test_train_rejects_locked_run_directory(tmp_path, data_files):
    with lock_run_directory(tmp_path), pytest.raises(CourseError, match="Another process"):
        train("shakespeare", tmp_path, data_files["shakespeare"], steps=1)


def test_minutes_budget_sets_training_duration(tmp_path, data_files):
    metrics = train("shakespeare", tmp_path, data_files["shakespeare"], minutes=0.005)
    assert metrics["train_seconds"] >= 0.3 and metrics["steps"] >= 1


def test_run_folder_returns_first_unfinished_directory(tmp_path, data_files, monkeypatch):
    monkeypatch.setenv("COURSE_RUNS", str(tmp_path))
    assert run_folder("a") == run_folder("a") == tmp_path / "a-1"
    train("shakespeare", run_folder("a"), data_files["shakespeare"], steps=1)
    assert run_folder("a") == tmp_path / "a-2"


def test_cli_trains_gpt_and_samples_without_the_data_file(
    tmp_path, data_files, monkeypatch, capsys
):
    text, directory = data_files["shakespeare"], tmp_path / "run"
    command = ["train", "shakespeare", "--out", directory, "--data", text, "--steps", 50]
    _, stdout, progress = run_command(monkeypatch, capsys, *command)
    metrics = json.loads((directory / "metrics.json").read_bytes())
    assert json.loads(stdout) == metrics and metrics["val_loss"] < 0.2
    assert (metrics["data"], metrics["steps"]) == (text.name, 50)
    assert "left" in progress and "<polyline" in (directory / "loss.svg").read_text()
    text.unlink()
    sample = ["sample", directory, "--temperature", 0, "--characters", 129, "--prompt"]
    assert run_command(monkeypatch, capsys, *sample, "Le thé")[1] == (
        "Le thé est prêt, dit-elle.\n" * 5 + "\n"
    )
    assert "'Ω'" in run_command(monkeypatch, capsys, *sample, "Le Ω")[2]
    assert "empty" in run_command(monkeypatch, capsys, *sample, "")[2]
    assert "a shakespeare run" in run_command(monkeypatch, capsys, "translate", directory)[2]


def test_classify_prints_one_label_per_input_line(tmp_path, data_files, monkeypatch, capsys):
    assert train("emotions", tmp_path, data_files["emotions"], steps=80)["macro_f1"] > 0.9
    lines = "\ufeffthe dog is glad\r\n\r\nthe cat is scared ☕\r\n" + "happy " * 500
    result = run_command(monkeypatch, capsys, "classify", tmp_path, stdin=lines.encode())
    assert result[1] == "joy\n\nfear\njoy\n"
    assert "UTF-8" in run_command(monkeypatch, capsys, "classify", tmp_path, stdin=b"caf\xe9")[2]


def test_translate_preserves_spacing_and_accents(tmp_path, data_files, monkeypatch, capsys):
    metrics = train("translation", tmp_path, data_files["translation"], steps=200, **SMALL)
    assert metrics["bleu"] > 60
    source, target = next(
        pair
        for pair in load_data("translation", data_files["translation"]).train
        if "'é" in pair[1]
    )
    result = run_command(monkeypatch, capsys, "translate", tmp_path, stdin=f"\n{source}".encode())
    assert result[1] == f"\n{target}\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--steps", 0], "above 0"),
        (["--minutes", "nan"], "above 0"),
        (["--device", "tpu"], "but it is 'tpu'"),
        (["--data", "no such file.txt"], "Cannot read no such file.txt"),
    ],
)
def test_invalid_options_fail_before_creating_the_directory(
    tmp_path, monkeypatch, capsys, options, message
):
    command = ["train", "shakespeare", "--out", tmp_path / "run", *options]
    status, _, error = run_command(monkeypatch, capsys, *command)
    assert status == 1 and message in error
    assert not (tmp_path / "run").exists()


def test_short_corpus_error_reports_minimum_length(tmp_path):
    (tmp_path / "short.txt").write_text("ab" * 100)
    with pytest.raises(CourseError, match="has 200 tokens.* context of 64 needs at least 650"):
        train("shakespeare", tmp_path, tmp_path / "short.txt", steps=1)


class PicklePayload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_load_run_rejects_newer_corrupt_and_pickled_checkpoints(tmp_path, data_files):
    train("shakespeare", tmp_path, data_files["shakespeare"], steps=1)
    path = tmp_path / CHECKPOINT_FILE
    original, tensors = path.read_bytes(), TrainingCheckpoint(tmp_path).tensors
    with safe_open(path, "pt") as file:
        header = json.loads(file.metadata()["transformer-course"])
    save_file(tensors, path, {"transformer-course": json.dumps(header | {"format": 99})})
    with pytest.raises(CourseError, match="newer version"):
        load_run(tmp_path)
    for corrupt_file in (
        lambda: path.write_bytes(original[:-9]),
        lambda: torch.save(PicklePayload(tmp_path / "x"), path),
    ):
        corrupt_file()
        with pytest.raises(CourseError, match="corrupt"):
            load_run(tmp_path)
    assert not (tmp_path / "x").exists()


def test_device_with_wrong_loss_falls_back_to_cpu(data_files, capsys):
    data = load_data("shakespeare", data_files["shakespeare"])
    model = shakespeare.Model(
        shakespeare.QUICK, shakespeare.make_vocabulary(data, shakespeare.QUICK)
    )
    compute_loss, scales = shakespeare.training_loss(model, data), iter([1, 1.1])
    other_device = torch.device("cpu", 0)  # Not equal to "cpu", so it is validated.
    assert devices.validate_device(other_device, model, compute_loss) == other_device
    assert (
        devices.validate_device(other_device, model, lambda *a: compute_loss(*a) * next(scales))
        == devices.CPU
    )
    assert "disagrees with the CPU" in capsys.readouterr().out


@pytest.mark.skipif(devices.find_device().type == "cpu", reason="needs CUDA or MPS")
@pytest.mark.parametrize("project", PROJECTS)
def test_cpu_run_resumes_on_an_accelerator(tmp_path, data_files, project):
    with pytest.raises(KeyboardInterrupt):
        train(
            project,
            tmp_path,
            data_files[project],
            steps=9,
            device="cpu",
            watch=make_interrupt_callback(4),
        )
    assert train(project, tmp_path, data_files[project])["device"] != "cpu"
    assert next(load_run(tmp_path).parameters()).device.type == "cpu"
