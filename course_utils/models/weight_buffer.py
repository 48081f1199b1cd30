"""The memory layout of loaded weights, which limits the speed of decoding."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

ALIGNMENT = 16  # float32 elements in a 64-byte cache line
MAX_COPY_THREADS = 4


def copy_to_aligned_buffer(weights: Sequence[Tensor]) -> list[Tensor]:
    """Contiguous, aligned float32 copies. A tensor mapped from a file may start at any byte."""
    sizes = [math.ceil(weight.numel() / ALIGNMENT) * ALIGNMENT for weight in weights]
    buffer = np.empty(sum(sizes) + ALIGNMENT, np.float32)  # numpy requests huge pages.
    offsets = accumulate(sizes, initial=-buffer.ctypes.data // buffer.itemsize % ALIGNMENT)

    def copy_weight(weight: Tensor, offset: int) -> Tensor:
        destination = torch.from_numpy(buffer[offset : offset + weight.numel()])
        return destination.view(weight.shape).copy_(weight)

    # torch copies a transposed matrix, as GPT-2's all are, on one core.
    with ThreadPoolExecutor(min(MAX_COPY_THREADS, torch.get_num_threads())) as executor:
        return list(executor.map(copy_weight, weights, offsets))
