"""Convert the per-step attentions of transformers' `generate` to one matrix for each head."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from .panels import Panel, extract_panels


def is_per_step(attention: Any) -> bool:
    """Return whether `attention` holds (batch, heads, queries, keys) tensors by [step][layer]."""
    if not (isinstance(attention, list | tuple) and attention):
        return False
    return isinstance(attention[0], list | tuple) and all(
        layer is None or (isinstance(layer, Tensor) and layer.ndim == 4) for layer in attention[0]
    )


def concatenate_steps(steps: Sequence[Sequence[Any]]) -> Tensor:
    """Return (layers, batch, heads, queries, keys), with weight 0 on the keys of later steps."""
    if not steps[0] or steps[0][0] is None:
        raise ValueError(
            "generate returned no attention weights. Load the model with load_library_model or "
            'attn_implementation="eager".'
        )
    # The first step has the prompt's queries. Each later one adds a query, cached or not.
    rows = [torch.stack(list(steps[0]))]
    rows += [torch.stack([layer[..., -1:, :] for layer in step]) for step in steps[1:]]
    key_count = rows[-1].shape[-1]
    return torch.cat([pad(row, (0, key_count - row.shape[-1])) for row in rows], dim=-2)


def align_labels(
    tokens: Sequence[str], mask: Any, query_count: int, example: int | None
) -> tuple[Sequence[str], Tensor | None]:
    """Extend the prompt's mask, and drop the last token's label, which is never a model input."""
    unpadded_count = query_count
    if mask is not None:
        mask = torch.atleast_2d(torch.as_tensor(mask))
        mask = pad(mask, (0, query_count - mask.shape[-1]), value=1)
        if 0 <= (example or 0) < len(mask):
            unpadded_count = int(mask[example or 0].sum())
    if len(tokens) != query_count and len(tokens) - 1 in (query_count, unpadded_count):
        tokens = tokens[:-1]
    return tokens, mask


def build_panels(
    attention: Any,
    tokens: Sequence[str],
    decoder_tokens: Sequence[str] | None,
    example: int | None,
    attention_mask: Any,
    decoder_mask: Any,
) -> dict[str, Panel]:
    """Call `extract_panels`, first concatenating any per-step attentions from `generate`."""
    query_count = 0
    if is_per_step(attention):
        attention = concatenate_steps(attention)
        query_count = attention.shape[-2]
    elif isinstance(attention, Mapping):
        if "beam_indices" in attention:
            raise ValueError(
                "Beam search reorders the rows of its attentions at each step. Generate with "
                "num_beams=1, or call the model on the generated ids with output_attentions=True."
            )
        attention = dict(attention)
        for key in attention:
            if is_per_step(attention[key]):
                attention[key] = concatenate_steps(attention[key])
                query_count = attention[key].shape[-2]
    if query_count and decoder_tokens is None:
        tokens, attention_mask = align_labels(tokens, attention_mask, query_count, example)
    elif query_count and decoder_tokens is not None:
        decoder_tokens, decoder_mask = align_labels(
            decoder_tokens, decoder_mask, query_count, example
        )
    return extract_panels(attention, tokens, decoder_tokens, example, attention_mask, decoder_mask)
