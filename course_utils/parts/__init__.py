"""The parts of a transformer. They depend only on torch, and the exercises rebuild them."""

from .attend import Attend
from .attention import attention, softmax
from .blocks import CrossAttentionBlock, PostNormBlock, PreNormBlock
from .cache import KVCache
from .feed_forward import FeedForward, GatedFeedForward, gelu, gelu_tanh, silu
from .grouped import GroupedQueryAttention, RotaryAttend, repeat_heads
from .heads import MultiHeadAttention, merge_heads, split_heads
from .masks import causal_mask, make_causal_mask_with_past, padding_mask
from .norms import LayerNorm, RMSNorm
from .output import OutputHead, next_token_loss
from .positions import (
    LearnedPositions,
    RelativeBias,
    make_position_ids,
    relative_buckets,
    rotate,
    sinusoidal_positions,
    token_positions,
)

__all__ = [
    "Attend",
    "CrossAttentionBlock",
    "FeedForward",
    "GatedFeedForward",
    "GroupedQueryAttention",
    "KVCache",
    "LayerNorm",
    "LearnedPositions",
    "MultiHeadAttention",
    "OutputHead",
    "PostNormBlock",
    "PreNormBlock",
    "RMSNorm",
    "RelativeBias",
    "RotaryAttend",
    "attention",
    "causal_mask",
    "gelu",
    "gelu_tanh",
    "make_causal_mask_with_past",
    "make_position_ids",
    "merge_heads",
    "next_token_loss",
    "padding_mask",
    "relative_buckets",
    "repeat_heads",
    "rotate",
    "silu",
    "sinusoidal_positions",
    "softmax",
    "split_heads",
    "token_positions",
]
