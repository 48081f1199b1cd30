"""Offline BertViz head, model and neuron views, for course models and transformers models."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib.resources import files
from typing import Any

import bertviz
from torch import Tensor, nn

from .capture import capture_attention
from .generation import build_panels
from .page import View, build_view, serialize_for_script
from .panels import (
    Panel,
    extract_panels,
    get_head_count,
    remove_padding,
    truncate_panels,
    validate_indices,
)
from .static_figures import plot_head_view, plot_model_view, plot_neuron_view

NEURON_MENUS = """<div id="bertviz">
Layer: <select id="layer"></select> Head: <select id="att_head"></select><div id="vis"></div></div>
"""


def head_view(
    attention: Any,
    tokens: Sequence[str],
    decoder_tokens: Sequence[str] | None = None,
    *,
    layer: int | None = None,
    heads: Sequence[int] | None = None,
    layers: Sequence[int] | None = None,
    example: int | None = None,
    attention_mask: Any = None,
    decoder_mask: Any = None,
) -> View:
    """Return a view of one layer's attention weights, as lines from queries to keys.

    attention: the result of `attention_maps`, (layers, batch, heads, queries, keys); the same
        without the batch, layer or head dimensions; or the output of a transformers model or of
        its `generate`, or that output's `attentions`. For an encoder-decoder: the cross-attention,
        the transformers output, or a dict with any of "encoder", "decoder" and "cross".
    tokens, decoder_tokens: a label for each input token and each decoder input token.
    layer, heads: the initially selected layer and heads.
    layers: the indices of the layers to include (default: all).
    example: the batch index, required if the batch size exceeds 1.
    attention_mask, decoder_mask: (batch, tokens), 0 at the padding to remove.
    """
    panels = build_panels(attention, tokens, decoder_tokens, example, attention_mask, decoder_mask)
    panels, layers, notices = truncate_panels(panels, layers)
    layer, heads = (
        get_initial_layer(layer, layers),
        validate_indices("heads", heads, get_head_count(panels)),
    )
    html = sanitize_html(
        bertviz.head_view(**build_bertviz_arguments(panels, layers), layer=layer, heads=heads).data
    )
    instructions = (
        "Point at a token to see its lines. Each square is a head: click, or double-click."
    )
    height = 22.5 * max(panel.length for panel in panels.values()) + 30
    plot_static_figure = partial(plot_head_view, panels, layer, heads)
    return build_view(
        "BertViz head view", html, instructions, notices, height, 50, plot_static_figure
    )


def model_view(
    attention: Any,
    tokens: Sequence[str],
    decoder_tokens: Sequence[str] | None = None,
    *,
    heads: Sequence[int] | None = None,
    layers: Sequence[int] | None = None,
    example: int | None = None,
    attention_mask: Any = None,
    decoder_mask: Any = None,
) -> View:
    """Return a grid of thumbnails, one per head in `heads` and layer in `layers` (default: all).

    The other parameters are those of `head_view`.
    """
    panels = build_panels(attention, tokens, decoder_tokens, example, attention_mask, decoder_mask)
    heads = validate_indices("heads", heads, get_head_count(panels))
    panels = {kind: replace(p, weights=p.weights[:, heads]) for kind, p in panels.items()}
    panels, layers, notices = truncate_panels(panels, layers)
    html = bertviz.model_view(**build_bertviz_arguments(panels, layers), display_mode="light").data
    columns = max(12, len(heads))  # With fewer columns, the thumbnails overflow the iframe.
    length = max(panel.length for panel in panels.values())
    grid_height, detail_height = len(layers) * (length * 84 / columns + 10) + 38, length * 18 + 55
    instructions = "Click a picture to enlarge it, and again to close it."
    html = sanitize_html(html, total_heads=columns, include_heads=heads)
    plot_static_figure = partial(plot_model_view, panels, layers, heads)
    return build_view(
        "BertViz model view",
        html,
        instructions,
        notices,
        max(grid_height, detail_height),
        8,
        plot_static_figure,
    )


def neuron_view(
    model: nn.Module,
    ids: Tensor,
    tokens: Sequence[str],
    decoder_tokens: Sequence[str] | None = None,
    *,
    layer: int | None = None,
    head: int = 0,
    query: int = -1,
    layers: Sequence[int] | None = None,
    kind: str | None = None,
    example: int | None = None,
    **inputs: Any,
) -> View:
    """Run `model(ids, **inputs)` and return a view of one head's query and key vectors.

    ids: (batch, tokens). For an encoder-decoder, also pass the decoder's ids in `inputs`.
    tokens, decoder_tokens, example: as for `head_view`.
    layer, head, query: the initially selected layer, head and query position.
    layers: the indices of the layers to include (default: only `layer`, to limit the page size).
    kind: for an encoder-decoder, "cross" (the default), "encoder" or "decoder".
    """
    captured = capture_attention(model, ids, decoder_tokens is not None, **inputs)
    kind = kind or list(captured)[-1]
    if kind not in captured:
        raise ValueError(f"kind must be one of {list(captured)}, got {kind!r}.")
    queries, keys, weights = captured[kind]
    source_mask, target_mask = inputs.get("attention_mask"), inputs.get("decoder_attention_mask")
    maps_by_kind = {"attentions" if kind == "self" else kind: weights}
    panels = extract_panels(maps_by_kind, tokens, decoder_tokens, example, source_mask, target_mask)
    layers = [layer or 0] if layers is None else layers
    panels, layers, notices = truncate_panels(panels, layers, keys.shape[-1])
    panel, layer = panels[kind], get_initial_layer(layer, layers)
    [head] = validate_indices("head", [head], get_head_count(panels))
    if not -len(panel.queries) <= query < len(panel.queries):
        raise ValueError(
            f"query must be a position from 0 to {len(panel.queries) - 1}, got {query}."
        )

    def select_vectors(vectors: Tensor, is_target: bool, count: int) -> Tensor:
        labels, mask = (decoder_tokens, target_mask) if is_target else (tokens, source_mask)
        positions, _ = remove_padding(labels, mask, vectors.shape[-2], example)
        return vectors[layers, example or 0][:, :, positions[:count]].double()

    queries = select_vectors(queries, kind in ("decoder", "cross"), len(panel.queries))
    keys = select_vectors(keys, kind == "decoder", len(panel.keys))
    attention = {
        "left_text": panel.queries,
        "right_text": panel.keys,
        "attn": panel.weights[layers].tolist(),
        "queries": queries.round(decimals=2).tolist(),
        "keys": keys.round(decimals=2).tolist(),
    }
    layer_index, query = layers.index(layer), query % len(panel.queries)
    is_causal = kind != "cross" and not weights.triu(1).any()
    params = {
        "attention": {"all": attention},
        "default_filter": "all",
        "root_div_id": "bertviz",
        "bidirectional": not is_causal,
        "display_mode": "light",
        "layer": layer_index,
        "head": head,
        "include_layers": layers,
        "query": query,
    }
    script = remove_external_urls(files(bertviz).joinpath("neuron_view.js").read_text("utf-8"))
    params_json = serialize_for_script(params)
    html = f"{NEURON_MENUS}<script>window.bertviz_params = {params_json};\n{script}</script>"
    instructions = (
        "Point at a token on the left. Blue is positive, orange negative. The softmax also takes "
        "in any mask or position bias."
    )
    plot_static_figure = partial(
        plot_neuron_view,
        panel,
        queries[layer_index, head],
        keys[layer_index, head],
        layer,
        head,
        query,
        is_causal,
    )
    return build_view(
        "BertViz neuron view",
        html,
        instructions,
        notices,
        26 * panel.length + 70,
        0,
        plot_static_figure,
    )


def get_initial_layer(layer: int | None, layers: list[int]) -> int:
    if layer is not None and layer not in layers:
        raise ValueError(f"layer must be one of {layers}, got {layer}.")
    return layers[0] if layer is None else int(layer)


def build_bertviz_arguments(panels: Mapping[str, Panel], layers: list[int]) -> dict[str, Any]:
    arguments = {"include_layers": layers, "prettify_tokens": False, "html_action": "return"}
    keywords_by_kind = {
        "self": ("attention", "tokens", "tokens"),
        "encoder": ("encoder_attention", "encoder_tokens", "encoder_tokens"),
        "decoder": ("decoder_attention", "decoder_tokens", "decoder_tokens"),
        "cross": ("cross_attention", "decoder_tokens", "encoder_tokens"),
    }
    for kind, panel in panels.items():
        by_layer = list(panel.weights[:, None])
        arguments |= dict(zip(keywords_by_kind[kind], (by_layer, panel.queries, panel.keys)))
    return arguments


def remove_external_urls(html: str) -> str:
    return re.sub(r"<script src=.*?</script>|https://cdnjs[^']*", "", html)


def sanitize_html(html: str, **layout: Any) -> str:
    """Remove external URLs and the random element id from BertViz's HTML, and escape its tokens."""
    before, marker, rest = html.partition("const params = ")
    params, _ = json.JSONDecoder().raw_decode(rest)
    after = rest.partition("\n")[2]  # The same line holds a second copy of the data, in a comment.
    before = remove_external_urls(before).replace(params["root_div_id"], "bertviz")
    params_json = serialize_for_script(params | layout | {"root_div_id": "bertviz"})
    return f"{before}{marker}{params_json};\n{after}"
