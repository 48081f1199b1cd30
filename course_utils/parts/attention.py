"""Softmax and scaled dot-product attention."""

import math

from torch import Tensor


def softmax(scores: Tensor) -> Tensor:
    """Normalize the scores along the last axis into probabilities that sum to 1."""
    # BEGIN ANSWER
    shifted = scores - scores.amax(dim=-1, keepdim=True)  # same result, and exp cannot overflow
    exponentials = shifted.exp()
    return exponentials / exponentials.sum(dim=-1, keepdim=True)
    # END ANSWER


def attention(
    queries: Tensor,  # (..., n_queries, head_width)
    keys: Tensor,  # (..., n_keys, head_width)
    values: Tensor,  # (..., n_keys, value_width)
    bias: Tensor | None = None,  # added to the scaled scores; broadcasts to their shape
    scale: float | None = None,  # multiplies the scores; None means 1 / sqrt(head_width)
) -> tuple[Tensor, Tensor]:
    """Scaled dot-product attention. Returns the weighted sums of the values, and the weights."""
    # BEGIN ANSWER
    if scale is None:
        scale = 1 / math.sqrt(queries.shape[-1])
    scores = queries @ keys.transpose(-2, -1) * scale  # (..., n_queries, n_keys)
    if bias is not None:
        scores = scores + bias
    weights = softmax(scores)
    return weights @ values, weights
    # END ANSWER
