"""Inference kernels. Each computes the same function as a part, with faster torch operators.

Decoding one token reads every weight once, so it is bound by memory bandwidth. By default, torch
often runs such a matrix-vector product on a single core.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.backends import mkl
from torch.nn import functional

from ..parts import RotaryAttend, causal_mask, rotate

MAX_SMALL_BATCH_ROWS = 64  # Up to this row count, `weight @ x.T` is faster than `x @ weight.T`.
MIN_WEIGHT_ELEMENTS = 100_000  # A smaller matrix uses functional.linear.
ZERO = torch.zeros(())


def interleave_weight_rows(weight: Tensor) -> Tensor:
    """A view of `weight` as (groups, in_features, 4). Group i has row i of each quarter.

    Memory bandwidth is highest when a core reads several sequential streams, here one per quarter.
    The last quarter includes the remainder rows, so the other quarters overlap their successors.
    """
    out_features, in_features = weight.shape
    quarter = out_features // 4
    shape = (out_features - 3 * quarter, in_features, 4)
    return weight.as_strided(shape, (in_features, 1, quarter * in_features))


@lru_cache(maxsize=32)
def make_deinterleave_indices(out_features: int, ndim: int) -> Tensor:
    """The index of each output feature in the flattened (groups, 4) result."""
    quarter, feature = out_features // 4, torch.arange(out_features)
    stream = (feature // quarter).clamp(max=3)
    return ((feature - stream * quarter) * 4 + stream).view(*[1] * (ndim - 1), out_features)


def make_small_batch_linear(
    weight: Tensor, bias: Tensor | None = None
) -> Callable[[Tensor], Tensor]:
    """The function `x @ weight.T + bias`, optimized for an `x` with few rows."""
    out_features, in_features = weight.shape
    # MKL is the only backend of torch that runs many small products in one call.
    uses_mkl = mkl.is_available() and weight.is_cpu and weight.dtype == torch.float32
    is_small = out_features < 4 or weight.numel() < MIN_WEIGHT_ELEMENTS
    if is_small or not uses_mkl or not weight.is_contiguous():
        return partial(functional.linear, weight=weight, bias=bias)
    groups = interleave_weight_rows(weight)
    group_count = len(groups)

    def run_linear(x: Tensor) -> Tensor:
        row_count, ndim = x.numel() // in_features, x.ndim
        if row_count == 1 and ndim <= 3:
            y = torch.bmm(x.expand(group_count, 1, in_features), groups)
            y = y.take(make_deinterleave_indices(out_features, ndim))
        elif row_count <= MAX_SMALL_BATCH_ROWS:
            y = weight @ x.reshape(row_count, in_features).T
            y = y.T.contiguous().view(*x.shape[:-1], out_features)
        else:
            return functional.linear(x, weight, bias)
        return y if bias is None else y.add_(bias)

    return run_linear


def is_causal_mask(bias: Tensor) -> bool:
    token_count = bias.shape[-2]
    is_square = token_count > 1 and bias.shape == (1, 1, token_count, token_count)
    return is_square and bias.is_cpu and bias[0, 0].equal(causal_mask(token_count))


def run_sdpa(
    scale: float | None, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None
) -> tuple[Tensor, None]:
    """Fused scaled dot-product attention, which does not materialize the weights."""
    if bias is not None and (bias.ndim, bias.dtype) != (queries.ndim, queries.dtype):
        bias = bias.to(queries.dtype)[(None,) * (queries.ndim - bias.ndim)]
    options: dict[str, Any] = {"attn_mask": bias, "scale": scale, "enable_gqa": True}
    if bias is not None and is_causal_mask(bias):  # With is_causal, torch skips masked scores.
        options |= {"attn_mask": None, "is_causal": True}
    return functional.scaled_dot_product_attention(queries, keys, values, **options), None


@lru_cache(maxsize=1)
def make_rotation_matrix(position: int, base: float, width: int, device: torch.device) -> Tensor:
    """`rotate` at one position, as a (width, width) matrix that all layers share."""
    basis = torch.eye(width, device=device)[:, None]
    return rotate(basis, torch.tensor([position], device=device), base)[:, 0]


def apply_rope(
    layer: RotaryAttend, queries: Tensor, keys: Tensor, start_position: int
) -> tuple[Tensor, Tensor]:
    if queries.shape[-2] > 1 or queries.dtype != torch.float32:
        return RotaryAttend.transform_queries_and_keys(layer, queries, keys, start_position)
    matrix = make_rotation_matrix(start_position, layer.base, keys.shape[-1], keys.device)
    return queries @ matrix, keys @ matrix


def apply_rms_norm(weight: Tensor, epsilon: float, x: Tensor) -> Tensor:
    width = weight.numel()
    if x.numel() > width or not x.is_cpu:
        return torch.rms_norm(x, weight.shape, weight, epsilon)
    mean_square = torch.linalg.vector_norm(x).item() ** 2 / width  # x is a single token
    return torch.addcmul(ZERO, x, weight, value=(mean_square + epsilon) ** -0.5)
