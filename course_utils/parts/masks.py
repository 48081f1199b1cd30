"""Attention masks as additive biases: 0 for a visible key, very negative for a masked one."""

import torch
from torch import Tensor, nn


def causal_mask(tokens: int) -> Tensor:
    """A (tokens, tokens) additive mask of every later token: 0 for visible, -inf for masked."""
    # BEGIN ANSWER
    position = torch.arange(tokens)
    is_later = position[None, :] > position[:, None]  # rows are queries, columns are keys
    return torch.zeros(tokens, tokens).masked_fill(is_later, -torch.inf)
    # END ANSWER


def make_causal_mask_with_past(cached: int, ids: Tensor) -> Tensor:
    """The causal mask's rows for the new `ids`: (new tokens, `cached` + new tokens)."""
    return nn.functional.pad(causal_mask(ids.shape[1]).to(ids.device), (cached, 0))


def padding_mask(attention_mask: Tensor) -> Tensor:
    """From (batch, keys), 1 for a token and 0 for padding, to a (batch, 1, 1, keys) bias."""
    # BEGIN ANSWER
    is_padding = attention_mask[:, None, None, :] == 0
    # Not -inf: a row in which every key is masked would then become NaN.
    return torch.where(is_padding, -1e30, 0.0)
    # END ANSWER
