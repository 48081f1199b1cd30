"""Inputs for checks: random tensors, deterministic weights and cached pretrained models."""

import zlib
from functools import cache
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from ..models.huggingface import load_library_model, load_tokenizer
from ..models.loading import load_model

Module = TypeVar("Module", bound=nn.Module)


class Draw:
    """A seeded random tensor generator that is reproducible across platforms and torch versions."""

    def __init__(self, seed: int) -> None:
        self.state = np.random.RandomState(seed)

    def normal(self, *shape: int) -> Tensor:
        """Standard normal values of `shape`, rounded to two decimals for readable feedback."""
        return torch.tensor(self.state.standard_normal(shape).round(2), dtype=torch.float32)

    def integers(self, below: int, *shape: int) -> Tensor:
        """Uniform int64 values of `shape` in [0, `below`)."""
        return torch.tensor(self.state.randint(below, size=shape), dtype=torch.long)

    def integer(self, low: int, below: int) -> int:
        return int(self.state.randint(low, below))


def with_weights(module: Module, seed: int = 0) -> Module:
    """Initialize each parameter in place from `seed` and its name, so none is all 0 or all 1."""
    with torch.no_grad():
        for name, parameter in module.named_parameters():
            parameter.copy_(Draw(zlib.crc32(name.encode(), seed)).normal(*parameter.shape) / 2)
    return module


@cache
def real_model(name: str) -> Any:
    """The pretrained model `name` from `load_model`, cached and frozen."""
    return load_model(name).requires_grad_(False)


@cache
def real_library_model(name: str) -> Any:
    """The pretrained model `name` in transformers' implementation, cached and frozen."""
    return load_library_model(name).requires_grad_(False)


real_tokenizer = cache(load_tokenizer)
