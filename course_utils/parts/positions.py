"""Positional encodings: sinusoidal, learned, rotary and relative."""

import math

import torch
from torch import Tensor, nn


def sinusoidal_positions(tokens: int, width: int) -> Tensor:
    """The 2017 positional encoding, (tokens, width): sines in even columns, cosines in odd ones."""
    # BEGIN ANSWER
    column = torch.arange(width)
    pair = column // 2  # a sine and the cosine after it share one frequency
    frequency = 10_000 ** (-2 * pair / width)
    angle = torch.arange(tokens)[:, None] * frequency  # (tokens, width)
    return torch.where(column % 2 == 0, angle.sin(), angle.cos())
    # END ANSWER


class LearnedPositions(nn.Module):
    """A learned position embedding (GPT-2, BERT).

    `table` is its weight, and `limit` is max_position_embeddings.
    """

    def __init__(self, limit: int, width: int) -> None:
        super().__init__()
        self.table = nn.Parameter(nn.init.uniform_(torch.empty(limit, width), -0.03, 0.03))

    def forward(self, x: Tensor, positions: Tensor) -> Tensor:
        """x: (batch, tokens, width). positions: integers, (tokens,) or (batch, tokens)."""
        if positions.max() >= len(self.table):
            raise ValueError(
                f"positions must be below the embedding's limit of {len(self.table)} positions, "
                f"but the largest is {int(positions.max())}."
            )
        # BEGIN ANSWER
        return x + self.table[positions]
        # END ANSWER


def token_positions(attention_mask: Tensor) -> Tensor:
    """Position ids 0, 1, 2, ... for each row's non-padding tokens. (batch, tokens) in and out."""
    # BEGIN ANSWER
    token_counts = attention_mask.cumsum(dim=-1)
    column = torch.arange(attention_mask.shape[-1], device=attention_mask.device)
    # Padding is masked in attention, so it may take any valid position.
    return torch.where(attention_mask == 1, token_counts - 1, column)
    # END ANSWER


def make_position_ids(x: Tensor, start_position: int) -> Tensor:
    """Consecutive positions from `start_position`, one per token of x: (..., tokens, features)."""
    return torch.arange(start_position, start_position + x.shape[-2], device=x.device)


def rotate(x: Tensor, positions: Tensor, base: float = 10_000) -> Tensor:
    """Apply rotary position embedding (RoPE). x: (..., tokens, head_width), positions: (tokens,).

    Feature i is paired with feature i + head_width / 2: the two halves, as in transformers.
    """
    # BEGIN ANSWER
    half = x.shape[-1] // 2
    frequency = base ** (-torch.arange(half, device=x.device) / half)
    angle = positions[:, None] * frequency  # (tokens, half)
    cos, sin = angle.cos(), angle.sin()
    first, second = x[..., :half], x[..., half:]
    return torch.cat([first * cos - second * sin, first * sin + second * cos], dim=-1)
    # END ANSWER


def relative_buckets(offsets: Tensor, buckets: int, max_distance: int, two_way: bool) -> Tensor:
    """T5's bucket for each offset (key minus query position): exact if near, logarithmic if far.

    transformers calls `two_way` bidirectional.
    """
    # BEGIN ANSWER
    if two_way:
        buckets = buckets // 2  # the upper half is for keys that come after the query
        first_bucket, distance = (offsets > 0) * buckets, offsets.abs()
    else:
        first_bucket, distance = torch.zeros_like(offsets), (-offsets).clamp(min=0)
    exact = buckets // 2
    log_ratio = torch.log(distance.clamp(min=1) / exact) / math.log(max_distance / exact)
    coarse = (exact + (log_ratio * (buckets - exact)).long()).clamp(max=buckets - 1)
    return first_bucket + torch.where(distance < exact, distance, coarse)
    # END ANSWER


class RelativeBias(nn.Module):
    """T5's relative position bias: a learned scalar per head and bucket, added to the scores."""

    def __init__(self, heads: int, buckets: int, max_distance: int, two_way: bool) -> None:
        super().__init__()
        self.max_distance, self.two_way = max_distance, two_way
        self.table = nn.Parameter(torch.zeros(buckets, heads))

    def forward(self, tokens: int, first_query: int = 0) -> Tensor:
        """The bias, (heads, queries, keys), for the queries from `first_query` on."""
        position = torch.arange(tokens, device=self.table.device)
        offsets = position[None, :] - position[first_query:, None]
        bucket = relative_buckets(offsets, len(self.table), self.max_distance, self.two_way)
        return self.table[bucket].permute(2, 0, 1)
