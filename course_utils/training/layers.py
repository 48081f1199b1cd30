"""The transformer stack of the project models, with options that speed up small-scale training."""

from functools import partial
from typing import Any

from torch import Tensor, nn

from ..models.config import Config
from ..models.precision import enable_half_precision
from ..parts import (
    Attend,
    CrossAttentionBlock,
    FeedForward,
    LearnedPositions,
    MultiHeadAttention,
    PreNormBlock,
    RMSNorm,
    make_position_ids,
    rotate,
)
from .recipe import Recipe


def squared_relu(x: Tensor) -> Tensor:
    """ReLU(x)², element by element."""
    positive = x.relu()
    return positive * positive


class QKNormAttention(Attend):
    """Attention with optional QK-norm (RMSNorm of the queries and keys) and optional RoPE."""

    def __init__(self, qk_norm: bool, rotary: bool) -> None:
        super().__init__()
        self.qk_norm, self.rotary = qk_norm, rotary

    def transform_queries_and_keys(
        self, queries: Tensor, keys: Tensor, start_position: int
    ) -> tuple[Tensor, Tensor]:
        if self.qk_norm:
            queries, keys = (nn.functional.rms_norm(x, x.shape[-1:]) for x in (queries, keys))
        if self.rotary:
            positions = make_position_ids(keys, start_position)
            queries, keys = rotate(queries, positions), rotate(keys, positions)
        return queries, keys

    def compute_attention(
        self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None
    ) -> tuple[Tensor, Any]:
        if self.training:  # The fused kernel is faster, but returns no weights.
            return nn.functional.scaled_dot_product_attention(queries, keys, values, bias), None
        return super().compute_attention(queries, keys, values, bias)


def make_model_config(recipe: Recipe, vocab_size: int, **special_token_ids: Any) -> Config:
    """The `Config` of a project model. The keywords are `start_id`, `end_ids` and `pad_id`."""
    return Config(
        vocabulary=vocab_size,
        width=recipe.width,
        heads=recipe.heads,
        layers=recipe.layers,
        hidden_width=recipe.hidden_width,
        context=recipe.context,
        **special_token_ids,
    )


def configure_sublayer(sublayer: nn.Module, output_weight: Tensor, recipe: Recipe) -> nn.Module:
    """Apply the recipe's zero initialization and dropout to the output of `sublayer`."""
    if recipe.zero_outputs:
        nn.init.zeros_(output_weight)
    return OutputDropout(sublayer, recipe.dropout) if recipe.dropout else sublayer


class OutputDropout(nn.Module):
    """Applies dropout to the output of `sublayer`."""

    def __init__(self, sublayer: nn.Module, dropout: float) -> None:
        super().__init__()
        self.sublayer, self.dropout = sublayer, nn.Dropout(dropout)

    def forward(self, *args: Any, **context: Any) -> Tensor:
        return self.dropout(self.sublayer(*args, **context))


def make_attention(recipe: Recipe, rotary: bool) -> nn.Module:
    layer = MultiHeadAttention(recipe.width, recipe.heads, biases=False)
    layer.attend = QKNormAttention(recipe.normalise_queries_and_keys, rotary)
    return configure_sublayer(layer, layer.output.weight, recipe)


def make_block(recipe: Recipe, has_cross_attention: bool) -> nn.Module:
    activation = squared_relu if recipe.squared_relu else nn.functional.gelu
    layer = FeedForward(recipe.width, recipe.hidden_width, activation, biases=False)
    attention = make_attention(recipe, recipe.rotary)
    mlp = configure_sublayer(layer, layer.down.weight, recipe)
    make_norm = partial(RMSNorm, recipe.width)
    if has_cross_attention:
        return CrossAttentionBlock(attention, make_attention(recipe, False), mlp, make_norm)
    return PreNormBlock(attention, mlp, make_norm)


class TransformerStack(nn.Module):
    """Position embedding, pre-norm blocks and a final norm. In and out: (batch, tokens, width).

    With `reads_source`, the blocks have cross-attention, and take the source and its mask.
    """

    def __init__(self, recipe: Recipe, layers: int, reads_source: bool = False) -> None:
        super().__init__()
        self.positions = None if recipe.rotary else LearnedPositions(recipe.context, recipe.width)
        self.blocks = nn.ModuleList(make_block(recipe, reads_source) for _ in range(layers))
        self.final_norm = RMSNorm(recipe.width)

    def forward(self, x: Tensor, *source: Tensor | None, **context: Any) -> Tensor:
        if self.positions:
            start_position = context["cache"].length if context.get("cache") else 0
            x = self.positions(x, make_position_ids(x, start_position))
        for block in self.blocks:
            x = block(x, *source, **context)
        return self.final_norm(x)


enable_half_precision(TransformerStack, "forward")
