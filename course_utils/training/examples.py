"""A project's dataset splits, and batching by sequence length."""

import hashlib
import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

PAD, UNKNOWN, START, END, MASK = range(5)  # the special token ids of a trained tokenizer


@dataclass(frozen=True, repr=False)
class Data:
    """Dataset splits. Each is a string, or a list of (text, label) or (source, target) pairs."""

    name: str
    train: Any
    validation: Any  # for hyperparameter selection
    test: Any  # for the final evaluation
    # The same file as versions up to 0.2.1 split it, to resume their runs.
    legacy_split: "Data | None" = field(default=None, kw_only=True)

    def compute_fingerprint(self) -> str:
        return hashlib.sha256(json.dumps([self.train, self.test]).encode()).hexdigest()


def pad_batch(
    rows: Sequence[Sequence[int]], device: torch.device | str = "cpu", *, pad_id: int = PAD
) -> Tensor:
    """Right-pad `rows` with `pad_id`, into a (batch, max_length) tensor on `device`."""
    max_length = max(map(len, rows))
    return torch.tensor(
        [[*row, *[pad_id] * (max_length - len(row))] for row in rows], device=device
    )


def batch_indices_by_length(rows: Sequence[Sequence[int]], batch_size: int) -> Iterator[list[int]]:
    """Yield batches of row indices, sorted by row length to minimize padding."""
    order = sorted(range(len(rows)), key=lambda index: len(rows[index]))
    return (order[start : start + batch_size] for start in range(0, len(order), batch_size))


def make_length_batch_sampler(
    lengths: Sequence[float], batch_size: int, seed: int
) -> Callable[[int], Any]:
    """Return a function from step to row indices. Each epoch buckets all rows by length."""
    steps_per_epoch = math.ceil(len(lengths) / batch_size)

    @lru_cache(maxsize=1)
    def shuffle_batches(epoch: int) -> list[np.ndarray]:
        rng = np.random.RandomState([seed, epoch])
        order = np.argsort(np.asarray(lengths) + 2 * rng.rand(len(lengths)))
        batches = np.array_split(order, steps_per_epoch)
        return [batches[index] for index in rng.permutation(steps_per_epoch)]

    return lambda step: shuffle_batches(step // steps_per_epoch)[step % steps_per_epoch]
