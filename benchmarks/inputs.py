"""Time each parser and command on a typical input and on ten times its size, with no peer."""

import random
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from measure import COURSE_COMMAND, format_median_and_range, measure_seconds, run_command

from course_lessons.lesson_01_tokens.bpe_training import train_bpe
from course_tools.paths import get_materials_directory
from course_utils import generate, load_model, load_vectors
from course_utils.models import GPT2_SMALL
from course_utils.text.corpus import load_shakespeare


def make_corpus(megabytes: int) -> str:
    """The plays, then Caesar-shifted copies, so that the vocabulary grows with the size."""
    letters = "abcdefghijklmnopqrstuvwxyz"
    copies = [
        load_shakespeare().translate(str.maketrans(letters, letters[shift:] + letters[:shift]))
        for shift in range(3)
    ]
    return "".join(copies)[: megabytes * 10**6]


def write_vector_file(path: Path, word_count: int) -> Path:
    rng = random.Random(0)
    rows = [" ".join(f"{rng.gauss():.5f}" for _ in range(100)) for _ in range(1000)]
    with path.open("w") as file:
        file.writelines(f"word{n} {rows[n % 1000]}\n" for n in range(word_count))
    return path


def report_timing(label: str, function: Callable[[], Any], repeats: int = 3) -> None:
    times = [measure_seconds(function) for _ in range(repeats)]
    print(f"  {label}: {format_median_and_range(times)} s", flush=True)


def time_text(directory: Path, megabytes: int) -> None:
    text, path = make_corpus(megabytes), directory / "corpus.txt"
    report_timing(f"1,000 BPE merges on {megabytes} MB", lambda: train_bpe(text, 1000), 1)
    tokenizer = train_bpe(text[: 10**5], 1000)
    report_timing(f"BPE encoding of {megabytes} MB", lambda: tokenizer.encode(text), 1)
    path.write_text(text, encoding="utf-8")
    options = [
        "--data",
        path,
        "--steps",
        100,
        "--device",
        "cpu",
        "--out",
        directory / str(megabytes),
    ]
    command = [*COURSE_COMMAND, "train", "shakespeare", *options]
    report_timing(f"train, 100 steps on {megabytes} MB", lambda: run_command(*command), 1)


def time_inputs() -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory, gpt2 = Path(temporary_directory), load_model(GPT2_SMALL)
        for megabytes in (1, 10):
            time_text(directory, megabytes)
        for word_count in (40_000, 400_000):
            path = write_vector_file(directory / "vectors.txt", word_count)
            report_timing(
                f"load_vectors, {word_count:,} by 100", lambda path=path: load_vectors(path), 1
            )
        for token_count in (100, 1000):
            ids = torch.arange(token_count)[None]
            report_timing(
                f"GPT-2, 24 tokens after {token_count}", lambda ids=ids: generate(gpt2, ids, 24, 0)
            )
        report_timing("--help", lambda: run_command(*COURSE_COMMAND, "--help"))
        for lesson in ("03_self_attention", "14_attention_heads"):
            path = get_materials_directory() / f"solutions/{lesson}.ipynb"
            report_timing(
                f"check {lesson}", lambda path=path: run_command(*COURSE_COMMAND, "check", path), 1
            )
        report_timing(
            "release, all lessons",
            lambda: run_command(*COURSE_COMMAND, "release", "--out", directory / "assignment"),
            1,
        )
        report_timing(
            "site", lambda: run_command(*COURSE_COMMAND, "site", "--out", directory / "site"), 1
        )
