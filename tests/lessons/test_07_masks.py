from functools import partial

import pytest
import torch
from torch import nn

from course_lessons.lesson_07_masks.figures import plot_mask, render_weight_table
from course_utils.checks import Draw, with_weights
from course_utils.checks.result import Status
from course_utils.parts import (
    CrossAttentionBlock,
    FeedForward,
    LayerNorm,
    MultiHeadAttention,
    attention,
    causal_mask,
    padding_mask,
)

FINITE_FILLS = ["-1e4", "-1e9", "torch.finfo(torch.float32).min"]
CAUSAL_TEMPLATE = "def causal_mask(n): return {}"
PADDING_TEMPLATE = "def padding_mask(m): return {}"

ALTERNATIVE_CORRECT_ANSWERS = [
    *(
        CAUSAL_TEMPLATE.format(f"torch.full((n, n), {f}).triu(1)")
        for f in [*FINITE_FILLS, "-math.inf"]
    ),
    CAUSAL_TEMPLATE.format("torch.ones(n, n).tril().log()"),
    CAUSAL_TEMPLATE.format("torch.ones(n, n, dtype=torch.float64).triu(1) * -1e9"),
    *(
        PADDING_TEMPLATE.format(f"(1 - m.float()).view(len(m), 1, 1, -1) * {f}")
        for f in FINITE_FILLS
    ),
    """
    def causal_weights(scores):
        kept = scores.softmax(-1).tril()
        return kept / kept.sum(-1, keepdim=True)
    """,
    """
    class CrossAttentionBlock(torch.nn.Module):
        def __init__(self, attention, cross_attention, feed_forward, make_norm):
            super().__init__()
            self.attention, self.attention_norm = attention, make_norm()
            self.cross_attention, self.cross_attention_norm = cross_attention, make_norm()
            self.feed_forward, self.feed_forward_norm = feed_forward, make_norm()

        def forward(self, x, source, source_bias=None, **context):
            normalized = self.attention_norm(x)
            a = self.attention(normalized, normalized, **context)
            b = self.cross_attention(
                self.cross_attention_norm(x + a), source=source, bias=source_bias
            )
            return x + a + b + self.feed_forward(self.feed_forward_norm(x + a + b))
    """,
    """
    def ripple(model, ids, position, new_id):
        both = ids.repeat(2, 1)
        both[1, position] = new_id
        before, after = model(both)
        return (before - after).abs().max(-1).values
    """,
]

ALTERNATIVE_WRONG_ANSWERS = [
    (CAUSAL_TEMPLATE.format("torch.ones(n, n).tril()"), "1 for visible"),
    (CAUSAL_TEMPLATE.format("torch.ones(n, n).tril().bool()"), "1 for visible"),
    (CAUSAL_TEMPLATE.format("torch.ones(n, n).triu(1).bool()"), "1 for hidden"),
    (CAUSAL_TEMPLATE.format("torch.full((n, n), -math.inf).triu()"), "Diagonal hidden"),
    (CAUSAL_TEMPLATE.format("torch.full((n, n), -1e9).triu()"), "Diagonal hidden"),
    (CAUSAL_TEMPLATE.format("torch.full((n, n), -1e9).tril(-1)"), "Wrong triangle"),
    (CAUSAL_TEMPLATE.format("torch.ones(n, n).triu(1) * -math.inf"), "multiplied by infinity"),
    (CAUSAL_TEMPLATE.format("torch.full((n, n), -100.0).triu(1)"), "not right yet"),
    (PADDING_TEMPLATE.format("m.float().log()[:, None, None]"), "Minus infinity"),
    (PADDING_TEMPLATE.format("m[:, None, None]"), "1 for a token"),
    (PADDING_TEMPLATE.format("m.bool()[:, None, None]"), "1 for a token"),
    (PADDING_TEMPLATE.format("1 - m[:, None, None]"), "1 for padding"),
    (PADDING_TEMPLATE.format("m[:, None, None] * -1e9"), "Real tokens hidden"),
    (PADDING_TEMPLATE.format("(1 - m) * -1e9"), "Axes for heads and queries missing"),
    (
        CAUSAL_TEMPLATE.format("torch.nn.Transformer.generate_square_subsequent_mask(n)"),
        "not your own",
    ),
    (
        """
        from transformers.modeling_attn_mask_utils import _prepare_4d_attention_mask
        def padding_mask(m): return _prepare_4d_attention_mask(m, torch.float32, 1)
        """,
        "not your own",
    ),
    (
        """
        class CrossAttentionBlock(torch.nn.TransformerDecoderLayer):
            def __init__(self, *parts):
                super().__init__(4, 2, 6)
        """,
        "not your own",
    ),
]


@pytest.mark.parametrize("source", ALTERNATIVE_CORRECT_ANSWERS)
def test_alternative_correct_answers_pass(evaluate_source, source):
    verdict = evaluate_source(source)
    assert verdict.status is Status.PASSED, verdict


@pytest.mark.parametrize(("source", "headline"), ALTERNATIVE_WRONG_ANSWERS)
def test_alternative_wrong_answers_get_expected_headline(evaluate_source, source, headline):
    assert headline in evaluate_source(source).headline


def test_causal_mask_matches_torch():
    assert torch.equal(causal_mask(6), nn.Transformer.generate_square_subsequent_mask(6))


def test_left_padding_with_causal_mask_matches_torch_and_is_finite():
    queries, keys, values = Draw(0).normal(3, 2, 3, 5, 4)
    mask = torch.tensor([[0, 0, 1, 1, 1], [1, 1, 1, 1, 1]])
    actual, _ = attention(queries, keys, values, causal_mask(5) + padding_mask(mask))
    allowed = torch.ones(5, 5).tril().bool() & mask.bool()[:, None, None]
    expected = nn.functional.scaled_dot_product_attention(queries, keys, values, allowed)
    assert actual.isfinite().all()
    torch.testing.assert_close(
        actual.transpose(1, 2)[mask == 1], expected.transpose(1, 2)[mask == 1]
    )


def convert_to_torch_layer(block):
    layer = nn.TransformerDecoderLayer(4, 2, 6, dropout=0, batch_first=True, norm_first=True)
    weights = {}
    for name, sublayer in [
        ("self_attn", block.attention),
        ("multihead_attn", block.cross_attention),
    ]:
        for kind in ("weight", "bias"):
            projections = [
                getattr(linear, kind) for linear in (sublayer.query, sublayer.key, sublayer.value)
            ]
            weights[f"{name}.in_proj_{kind}"] = torch.cat(projections)
            weights[f"{name}.out_proj.{kind}"] = getattr(sublayer.output, kind)
    norms = block.attention_norm, block.cross_attention_norm, block.feed_forward_norm
    for index, norm in enumerate(norms, 1):
        weights |= {f"norm{index}.weight": norm.gain, f"norm{index}.bias": norm.bias}
    weights |= block.feed_forward.up.state_dict(prefix="linear1.")
    weights |= block.feed_forward.down.state_dict(prefix="linear2.")
    layer.load_state_dict(weights)
    return layer


def test_cross_attention_block_matches_torch_decoder_layer():
    sublayers = MultiHeadAttention(4, 2), MultiHeadAttention(4, 2), FeedForward(4, 6)
    block = with_weights(CrossAttentionBlock(*sublayers, partial(LayerNorm, 4)))
    x, source = Draw(0).normal(2, 3, 4), Draw(1).normal(2, 5, 4)
    mask = torch.tensor([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0]])
    expected = convert_to_torch_layer(block)(
        x, source, causal_mask(3), memory_key_padding_mask=mask == 0
    )
    torch.testing.assert_close(block(x, source, padding_mask(mask), bias=causal_mask(3)), expected)


def test_plot_mask_counts_visible_keys_per_row():
    bias = causal_mask(4) + padding_mask(torch.tensor([[0, 1, 1, 1]]))[0, 0]
    texts = [text.get_text() for text in plot_mask(bias, "abcd", "abcd").texts]
    assert [text for text in texts if "sees" in text] == [f"sees {n}" for n in range(4)]


def test_render_weight_table_counts_nonzero_weights_and_escapes_labels():
    html = render_weight_table(causal_mask(2).softmax(dim=-1), ["<b>", "cat"])
    assert "&lt;b&gt;" in html and "<b>" not in html
    assert html.index("sees 1") < html.index("sees 2")
