"""Attention as a module, so that the KV cache and hooks can attach to it."""

from torch import Tensor, nn

from .attention import attention
from .cache import KVCache


class Attend(nn.Module):
    """Scaled dot-product attention with a KV cache. Returns the head outputs and the weights.

    Queries, keys and values are (batch, heads, tokens, head_width). A variant overrides
    `transform_queries_and_keys` or `compute_attention`, and inherits the cache logic.
    """

    def __init__(self, scale: float | None = None) -> None:
        super().__init__()
        self.scale = scale

    def forward(
        self,
        queries: Tensor,
        keys: Tensor,
        values: Tensor,
        bias: Tensor | None = None,
        cache: KVCache | None = None,
    ) -> tuple[Tensor, Tensor]:
        start_position = cache.get_layer_length(self) if cache else 0
        queries, keys = self.transform_queries_and_keys(queries, keys, start_position)
        if cache is not None:
            keys, values = cache.extend(self, keys, values)
        return self.compute_attention(queries, keys, values, bias)

    def transform_queries_and_keys(
        self, queries: Tensor, keys: Tensor, start_position: int
    ) -> tuple[Tensor, Tensor]:
        """Runs before caching, on the new tokens, the first of which is at `start_position`."""
        return queries, keys

    def compute_attention(
        self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        return attention(queries, keys, values, bias, self.scale)
