"""Find and validate the files in a model's directory."""

import json
import pickle
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from ..errors import CourseError

TOKENIZER_FILES = ["tokenizer.json", "vocab.json", "vocab.txt", "spiece.model"]
WEIGHT_FILES = ["model.safetensors", "pytorch_model.bin"]  # in order of preference
LFS_POINTER_PREFIX = b"version https://git-lfs.github.com/spec/"
CORRUPT_FILE_ERRORS = (SafetensorError, RuntimeError, OSError, EOFError, pickle.UnpicklingError)


def check_not_lfs_pointer(path: Path) -> None:
    with path.open("rb") as file:
        if file.read(len(LFS_POINTER_PREFIX)) == LFS_POINTER_PREFIX:
            raise CourseError(
                f"{path} is a Git LFS pointer, not the file itself. Install Git LFS and run "
                "`git lfs pull` in that directory, or load the model by its Hugging Face name."
            )


def read_json(path: Path) -> dict[str, Any]:
    """Parse the JSON file at `path`, such as a config.json."""
    try:
        check_not_lfs_pointer(path)
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise CourseError(f"Cannot read {path}: {error}") from None


def read_weight_file(path: Path) -> dict[str, Tensor]:
    check_not_lfs_pointer(path)
    if path.suffix == ".safetensors":
        return load_file(path)
    return torch.load(path, "cpu", weights_only=True)


def list_weight_sets(directory: Path) -> list[list[Path]]:
    """Each unsharded weight file, and the shards of each index, in order of preference."""
    weight_sets = []
    for name in WEIGHT_FILES:
        if (directory / name).is_file():
            weight_sets.append([directory / name])
        if (index := directory / f"{name}.index.json").is_file():
            shard_names = set(read_json(index).get("weight_map", {}).values())
            weight_sets.append([directory / shard_name for shard_name in sorted(shard_names)])
    return [paths for paths in weight_sets if paths]


def list_weight_files(directory: Path) -> list[Path]:
    return next(iter(list_weight_sets(directory)), [])


def has_weights(directory: Path) -> bool:
    paths = list_weight_files(directory)
    return bool(paths) and all(path.is_file() for path in [*paths, directory / "config.json"])


def has_tokenizer(directory: Path) -> bool:
    has_pair = (directory / "vocab.json").is_file() and (directory / "merges.txt").is_file()
    return has_pair or any(
        (directory / name).is_file() for name in TOKENIZER_FILES if name != "vocab.json"
    )


def has_different_values(path: Path, weights: dict[str, Tensor]) -> bool:
    """Whether the file disagrees with `weights`, at the lower of their two precisions."""
    with suppress(CourseError, *CORRUPT_FILE_ERRORS):  # An unreadable file is not an alternative.
        other_weights = read_weight_file(path)
        for name in weights.keys() & other_weights.keys():
            low, high = sorted([weights[name], other_weights[name]], key=Tensor.element_size)
            if not torch.equal(low, high.to(low.dtype)):
                return True
    return False


def check_single_weight_set(directory: Path, weights: dict[str, Tensor]) -> None:
    """Reject a directory in which `weights`, read from its preferred files, may be outdated."""
    preferred, *alternatives = list_weight_sets(directory)
    for paths in alternatives:
        if paths == preferred or not all(path.is_file() for path in paths):
            continue
        # Repositories often hold one model in both formats, so compare the values in that case.
        is_same_format = paths[0].suffix == preferred[0].suffix
        is_newer = paths[0].stat().st_mtime >= preferred[0].stat().st_mtime
        if is_same_format or (is_newer and any(has_different_values(p, weights) for p in paths)):
            first, second = (describe_weight_set(each) for each in (preferred, paths))
            raise CourseError(
                f"{directory} holds two sets of weights: {first} and {second}. "
                "Move the outdated set to another directory."
            )


def describe_weight_set(paths: list[Path]) -> str:
    if len(paths) == 1:
        return paths[0].name
    index_name = WEIGHT_FILES[0] if paths[0].suffix == ".safetensors" else WEIGHT_FILES[1]
    return f"the shards of {index_name}.index.json ({paths[0].name} to {paths[-1].name})"
