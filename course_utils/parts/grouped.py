"""Grouped-query attention (GQA) with rotary position embeddings (RoPE)."""

from typing import Any

import torch  # noqa: F401  A known mistake of lesson 19 is compiled in this namespace.
from torch import Tensor, nn

from .attend import Attend
from .attention import attention
from .heads import merge_heads, split_heads
from .positions import make_position_ids, rotate


def repeat_heads(x: Tensor, heads: int) -> Tensor:
    """(batch, groups, tokens, head_width) -> (batch, heads, tokens, head_width).

    Adjacent heads share a group: with 2 groups and 6 heads, the order is 0, 0, 0, 1, 1, 1.
    transformers calls this repeat_kv.
    """
    # BEGIN ANSWER
    groups = x.shape[1]
    return x.repeat_interleave(heads // groups, dim=1)
    # END ANSWER


class RotaryAttend(Attend):
    """Attention with RoPE. Keys and values may have fewer heads, and are cached unrepeated."""

    def __init__(self, base: float = 10_000) -> None:
        super().__init__()
        self.base = base

    def transform_queries_and_keys(
        self, queries: Tensor, keys: Tensor, start_position: int
    ) -> tuple[Tensor, Tensor]:
        return (
            rotate(queries, make_position_ids(queries, start_position), self.base),
            rotate(keys, make_position_ids(keys, start_position), self.base),
        )

    def compute_attention(
        self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        heads = queries.shape[1]
        return attention(queries, repeat_heads(keys, heads), repeat_heads(values, heads), bias)


class GroupedQueryAttention(nn.Module):
    """GQA: each head has its own queries, and each group of heads shares keys and values.

    `groups` is num_key_value_heads, `head_width` is head_dim, and `base` is rope_theta.
    """

    def __init__(
        self, width: int, heads: int, groups: int, head_width: int, base: float = 10_000
    ) -> None:
        super().__init__()
        if heads % groups:
            raise ValueError(f"heads={heads} must be divisible by groups={groups}.")
        self.heads, self.groups = heads, groups
        self.query = nn.Linear(width, heads * head_width, bias=False)
        self.key = nn.Linear(width, groups * head_width, bias=False)
        self.value = nn.Linear(width, groups * head_width, bias=False)
        self.attend = RotaryAttend(base)
        self.output = nn.Linear(heads * head_width, width, bias=False)

    def forward(self, x: Tensor, **context: Any) -> Tensor:
        """x: (batch, tokens, width). `context` holds keyword arguments for `self.attend`."""
        # BEGIN ANSWER
        queries = split_heads(self.query(x), self.heads)
        keys = split_heads(self.key(x), self.groups)
        values = split_heads(self.value(x), self.groups)
        head_outputs, _ = self.attend(queries, keys, values, **context)
        return self.output(merge_heads(head_outputs))
        # END ANSWER
