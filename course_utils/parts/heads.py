"""Multi-head attention: split, attend, merge, and the output projection."""

from typing import Any

from torch import Tensor, nn

from .attend import Attend


def split_heads(x: Tensor, heads: int) -> Tensor:
    """(batch, tokens, heads * head_width) -> (batch, heads, tokens, head_width)."""
    # BEGIN ANSWER
    batch, tokens, width = x.shape
    return x.reshape(batch, tokens, heads, width // heads).transpose(1, 2)
    # END ANSWER


def merge_heads(x: Tensor) -> Tensor:
    """(batch, heads, tokens, head_width) -> (batch, tokens, heads * head_width)."""
    # BEGIN ANSWER
    batch, heads, tokens, head_width = x.shape
    return x.transpose(1, 2).reshape(batch, tokens, heads * head_width)
    # END ANSWER


class MultiHeadAttention(nn.Module):
    """Attention heads that run in parallel, each on its own slice of the projections.

    `width` is d_model, `head_width` is d_head, and `biases` is nn.Linear's `bias`.
    """

    def __init__(
        self,
        width: int,
        heads: int,
        head_width: int | None = None,
        biases: bool = True,
        scale: float | None = None,
    ) -> None:
        super().__init__()
        if head_width is None and width % heads:
            raise ValueError(f"width={width} must be divisible by heads={heads}.")
        all_heads_width = heads * head_width if head_width else width
        self.heads = heads
        self.query = nn.Linear(width, all_heads_width, biases)
        self.key = nn.Linear(width, all_heads_width, biases)
        self.value = nn.Linear(width, all_heads_width, biases)
        self.attend = Attend(scale)
        self.output = nn.Linear(all_heads_width, width, biases)

    def forward(self, x: Tensor, source: Tensor | None = None, **context: Any) -> Tensor:
        """Queries come from `x`, keys and values from `source`. Both are (batch, tokens, width).

        `context` holds keyword arguments for `self.attend`, such as the mask.
        """
        source = x if source is None else source
        # BEGIN ANSWER
        queries = split_heads(self.query(x), self.heads)
        keys = split_heads(self.key(source), self.heads)
        values = split_heads(self.value(source), self.heads)
        head_outputs, _ = self.attend(queries, keys, values, **context)
        return self.output(merge_heads(head_outputs))
        # END ANSWER
