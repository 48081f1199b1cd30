"""Normalize attention weights of any supported shape to labeled, size-limited panels."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from course_utils.views.labels import truncate_label

MAX_WEIGHTS, MAX_TOKENS = 150_000, 100  # The browser draws a line for each weight.
SHAPE_MESSAGE = (
    "attention must have shape (layers, batch, heads, queries, keys), as attention_maps and "
    "transformers return, (layers, heads, queries, keys), (heads, queries, keys) or "
    "(queries, keys)."
)


@dataclass(frozen=True)
class Panel:
    """The weights and token labels of one attention kind for one example, without padding."""

    weights: Tensor  # (layers, heads, queries, keys)
    queries: list[str]
    keys: list[str]

    @property
    def length(self) -> int:
        return max(len(self.queries), len(self.keys))

    def truncate(self, token_count: int) -> "Panel":
        """Keep the first `token_count` tokens, and round the weights to three decimals."""
        weights = self.weights[..., :token_count, :token_count].double().round(decimals=3)
        return Panel(weights, self.queries[:token_count], self.keys[:token_count])


def extract_panels(
    attention: Any,
    tokens: Sequence[str],
    decoder_tokens: Sequence[str] | None,
    example: int | None,
    attention_mask: Any,
    decoder_mask: Any,
) -> dict[str, Panel]:
    """Validate `attention` and return a panel for each kind: self, encoder, decoder or cross."""
    source, target = (tokens, attention_mask), (decoder_tokens, decoder_mask)
    axes_by_kind = {
        "self": (source, source),
        "encoder": (source, source),
        "decoder": (target, target),
        "cross": (target, source),
    }
    if isinstance(attention, Mapping):  # A transformers ModelOutput is a Mapping too.
        kind_by_key = {"attentions": "self"} | {
            name: kind for kind in list(axes_by_kind)[1:] for name in (kind, f"{kind}_attentions")
        }
        # A model without cross-attention may return an empty cross_attentions.
        maps_by_kind = {
            kind: attention[key] for key, kind in kind_by_key.items() if len(attention.get(key, ()))
        }
    else:
        maps_by_kind = {"self" if decoder_tokens is None else "cross": attention}
    if decoder_tokens is None and maps_by_kind.keys() & {"decoder", "cross"}:
        raise ValueError(
            "decoder_tokens is required for decoder attention and cross-attention: "
            "pass a label for each decoder input token."
        )
    panels = {}
    for kind, maps in (maps_by_kind or {"self": None}).items():
        weights = select_example(maps, example)
        rows, queries = remove_padding(*axes_by_kind[kind][0], weights.shape[-2], example)
        columns, keys = remove_padding(*axes_by_kind[kind][1], weights.shape[-1], example)
        if (len(rows), len(columns)) != weights.shape[-2:]:
            weights = weights[..., rows, :][..., columns]
        if not (weights.min() >= 0 and weights.max() <= 1.001):  # NaN fails both comparisons.
            raise ValueError(
                f"attention weights must be between 0 and 1, got {weights.min():.3g} to "
                f"{weights.max():.3g}. Apply softmax to the scores first."
            )
        panels[kind] = Panel(weights, queries, keys)
    return panels


def select_example(maps: Any, example: int | None) -> Tensor:
    """Convert `maps` of any supported shape to (layers, heads, queries, keys) for `example`."""
    is_list = isinstance(maps, list | tuple)
    if maps is None or (is_list and (not maps or maps[0] is None)):
        raise ValueError(
            "attention contains no weights. Load a transformers model with load_library_model "
            'or attn_implementation="eager", and call it with output_attentions=True.'
        )
    try:
        weights = (
            torch.stack(list(map(torch.as_tensor, maps))) if is_list else torch.as_tensor(maps)
        )
    except (RuntimeError, TypeError, ValueError):
        raise ValueError(SHAPE_MESSAGE) from None
    if not 2 <= weights.ndim <= 5 or weights.numel() == 0:
        raise ValueError(f"{SHAPE_MESSAGE} Got shape {tuple(weights.shape)}.")
    if weights.ndim == 5:
        batch = weights.shape[1]
        if (example is None and batch > 1) or not 0 <= (example or 0) < batch:
            raise ValueError(
                f"example must be an index from 0 to {batch - 1} for batch size {batch}, "
                f"got {example}."
            )
        weights = weights[:, example or 0]
    elif example:
        raise ValueError(f"example={example} requires a batch dimension. {SHAPE_MESSAGE}")
    return weights.detach().cpu()[(None,) * (4 - weights.ndim)]


def remove_padding(
    tokens: Any, mask: Any, token_count: int, example: int | None
) -> tuple[list[int], list[str]]:
    """Return the non-padding positions and their labels. `tokens` may omit the padding."""
    if isinstance(tokens, str) or not all(isinstance(token, str) for token in tokens):
        raise ValueError(
            "tokens and decoder_tokens must contain a string for each token, such as the result "
            "of token_labels(tokenizer, ids[0])."
        )
    mask = torch.ones(token_count) if mask is None else torch.as_tensor(mask)
    if mask.ndim == 2 and (example or 0) < len(mask):
        mask = mask[example or 0]
    if mask.shape != (token_count,) or not mask.any():
        raise ValueError(
            f"An attention mask must have {token_count} entries per example (1 for a token, 0 for "
            f"padding) and at least one 1, got shape {tuple(mask.shape)} with sum {mask.sum():g}."
        )
    positions = mask.nonzero()[:, 0].tolist()
    if len(tokens) == token_count:
        tokens = [tokens[position] for position in positions]
    if len(tokens) != len(positions):
        raise ValueError(
            f"The attention covers {len(positions)} tokens, but there are {len(tokens)} labels. "
            "For a padded batch pass attention_mask; for cross-attention pass decoder_tokens."
        )
    return positions, [truncate_label(token) for token in tokens]


def get_head_count(panels: Mapping[str, Panel]) -> int:
    counts = {panel.weights.shape[1] for panel in panels.values()}
    if len(counts) > 1:
        raise ValueError(
            f"All attention kinds must have the same head count, got {sorted(counts)}. "
            "Create a separate view for each kind."
        )
    return counts.pop()


def validate_indices(name: str, indices: Sequence[int] | None, count: int) -> list[int]:
    """Return `indices` without duplicates, or all of range(count) if `indices` is None."""
    if indices is None:
        return list(range(count))
    index_list = torch.as_tensor(indices).flatten().tolist()
    if not index_list or any(index not in range(count) for index in index_list):
        raise ValueError(f"{name} must contain indices from 0 to {count - 1}, got {index_list}.")
    return list(dict.fromkeys(map(int, index_list)))


def get_token_limit(map_count: int, vector_width: int) -> int:
    """Return the maximum token count. `vector_width` is 0 unless queries and keys are included."""
    limits = [MAX_TOKENS, math.isqrt(MAX_WEIGHTS // map_count)]
    if vector_width:
        limits += [MAX_TOKENS // 2, MAX_WEIGHTS // (2 * map_count * vector_width)]
    return max(1, min(limits))


def truncate_panels(
    panels: Mapping[str, Panel], layers: Sequence[int] | None, vector_width: int = 0
) -> tuple[dict[str, Panel], list[int], list[str]]:
    """Return the panels truncated to the size limits, the layer indices, and truncation notices."""
    notices = []
    layer_counts = [len(panel.weights) for panel in panels.values()]
    if layers is None and min(layer_counts) < max(layer_counts):
        notices.append(f"Showing the {min(layer_counts)} layers that both stacks have.")
    layers = validate_indices("layers", layers, min(layer_counts))
    maps_per_layer = len(panels) * get_head_count(panels)
    token_limit = get_token_limit(len(layers) * maps_per_layer, vector_width)
    if (length := max(panel.length for panel in panels.values())) > token_limit:
        can_raise_limit = token_limit < get_token_limit(maps_per_layer, vector_width)
        remedy = (
            f" For more, choose fewer layers, as in layers={layers[:1]}." if can_raise_limit else ""
        )
        notices.append(f"Showing the first {token_limit} of {length} tokens.{remedy}")
    return {kind: panel.truncate(token_limit) for kind, panel in panels.items()}, layers, notices
