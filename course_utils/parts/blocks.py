"""Blocks: sublayers joined by norms and residual connections.

A block takes its sublayers, and a factory for its norms. Its input and output are (batch, tokens,
width). `context` holds the keyword arguments of self-attention: `bias` (the mask) and `cache`.
"""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn


class PreNormBlock(nn.Module):
    """Each sublayer's input is normalized, and its output is added to x (GPT-2, T5's encoder)."""

    def __init__(
        self, attention: nn.Module, feed_forward: nn.Module, make_norm: Callable[[], nn.Module]
    ) -> None:
        super().__init__()
        self.attention, self.attention_norm = attention, make_norm()
        self.feed_forward, self.feed_forward_norm = feed_forward, make_norm()

    def forward(self, x: Tensor, **context: Any) -> Tensor:
        # BEGIN ANSWER
        x = x + self.attention(self.attention_norm(x), **context)
        return x + self.feed_forward(self.feed_forward_norm(x))
        # END ANSWER


class PostNormBlock(nn.Module):
    """Each sublayer's output is added to x, and the sum is normalized (the 2017 model, BERT)."""

    def __init__(
        self, attention: nn.Module, feed_forward: nn.Module, make_norm: Callable[[], nn.Module]
    ) -> None:
        super().__init__()
        self.attention, self.attention_norm = attention, make_norm()
        self.feed_forward, self.feed_forward_norm = feed_forward, make_norm()

    def forward(self, x: Tensor, **context: Any) -> Tensor:
        # BEGIN ANSWER
        x = self.attention_norm(x + self.attention(x, **context))
        return self.feed_forward_norm(x + self.feed_forward(x))
        # END ANSWER


class CrossAttentionBlock(nn.Module):
    """A pre-norm block that also attends to `source`, the encoder's output (T5's decoder)."""

    def __init__(
        self,
        attention: nn.Module,
        cross_attention: nn.Module,
        feed_forward: nn.Module,
        make_norm: Callable[[], nn.Module],
    ) -> None:
        super().__init__()
        self.attention, self.attention_norm = attention, make_norm()
        self.cross_attention, self.cross_attention_norm = cross_attention, make_norm()
        self.feed_forward, self.feed_forward_norm = feed_forward, make_norm()

    def forward(
        self, x: Tensor, source: Tensor, source_bias: Tensor | None = None, **context: Any
    ) -> Tensor:
        # BEGIN ANSWER
        x = x + self.attention(self.attention_norm(x), **context)
        x = x + self.cross_attention(self.cross_attention_norm(x), source, bias=source_bias)
        return x + self.feed_forward(self.feed_forward_norm(x))
        # END ANSWER
