"""The baseline for a language model: predict each token from the one before, by counting."""

import torch
from torch import Tensor


def bigram_table(ids: Tensor, vocabulary: int) -> Tensor:
    """Square bigram probabilities, with P(b | a) at [a, b]. `vocabulary` is vocab_size."""
    # BEGIN ANSWER
    pairs = ids[:-1] * vocabulary + ids[1:]  # each pair's index in the flattened table
    counts = torch.bincount(pairs, minlength=vocabulary**2).view(vocabulary, vocabulary) + 1
    return counts / counts.sum(dim=1, keepdim=True)
    # END ANSWER
