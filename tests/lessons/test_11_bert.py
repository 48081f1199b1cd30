from functools import partial

import pytest
import torch
from torch import nn

from course_lessons.lesson_11_bert.exercises import (
    corrupt_tokens,
    mean_pool,
    pooled_at_positions,
    word_similarity,
)
from course_utils.checks import Draw, real_library_model, real_model, real_tokenizer, with_weights
from course_utils.checks.result import Status
from course_utils.models import BERT_BASE
from course_utils.parts import FeedForward, LayerNorm, MultiHeadAttention, PostNormBlock, gelu

ALTERNATIVE_ANSWERS = [
    """
    def gelu(x):
        return x * torch.distributions.Normal(0, 1).cdf(x)
    """,
    """
    class PostNormBlock(torch.nn.Module):
        def __init__(self, attention, feed_forward, make_norm):
            super().__init__()
            self.attention, self.attention_norm = attention, make_norm()
            self.feed_forward, self.feed_forward_norm = feed_forward, make_norm()

        def forward(self, x, **context):
            mixed = self.attention_norm(self.attention(x, x, **context) + x)
            return self.feed_forward_norm(torch.add(self.feed_forward(mixed), mixed))
    """,
    """
    def corrupt_tokens(ids, is_special, choice_draws, action_draws, random_ids, mask_id):
        corrupted_ids, labels = ids.clone(), torch.full_like(ids, -100)
        for index in map(tuple, torch.nonzero(choice_draws <= 0.15)):
            if not is_special[index]:
                labels[index] = ids[index]
                if action_draws[index] <= 0.8:
                    corrupted_ids[index] = mask_id
                elif action_draws[index] <= 0.9:
                    corrupted_ids[index] = random_ids[index]
        return [corrupted_ids, labels]
    """,
    """
    def mean_pool(vectors, attention_mask):
        return torch.stack([v[m == 1].mean(0) for v, m in zip(vectors, attention_mask)])
    """,
    """
    def word_similarity(bert, tokenizer, word, first, second):
        def get_unit_vector(sentence):
            encoded = tokenizer(sentence, return_tensors="pt")
            start, end = encoded.word_to_tokens(sentence.split().index(word))
            total = bert.encode(encoded.input_ids)[0, start:end].sum(0)
            return total / total.norm()

        return get_unit_vector(first) @ get_unit_vector(second)
    """,
    """
    def pooled_at_positions(bert, ids, positions):
        return bert.encode(ids[:, positions.argsort()]).mean((0, 1))
    """,
]


@pytest.mark.parametrize("source", ALTERNATIVE_ANSWERS)
def test_alternative_answers_pass(evaluate_source, source):
    result = evaluate_source(source)
    assert result.status is Status.PASSED, result


@pytest.mark.parametrize("call", ["torch.nn.functional.gelu(x)", "torch.nn.GELU()(x)"])
def test_gelu_forbids_torch_gelu(evaluate_source, call):
    assert evaluate_source(f"def gelu(x): return {call}").status is Status.BORROWED


def test_gelu_matches_torch():
    x = torch.linspace(-6, 6, 101)
    torch.testing.assert_close(gelu(x), nn.functional.gelu(x))


def test_post_norm_block_matches_torch_encoder_layer():
    block = PostNormBlock(MultiHeadAttention(4, 2), FeedForward(4, 6), partial(LayerNorm, 4))
    with_weights(block)
    torch_layer = nn.TransformerEncoderLayer(4, 2, 6, dropout=0, batch_first=True)
    torch_layer.linear1, torch_layer.linear2 = block.feed_forward.up, block.feed_forward.down
    torch_layer.norm1, torch_layer.norm2 = block.attention_norm, block.feed_forward_norm
    projections = [block.attention.query, block.attention.key, block.attention.value]
    torch_layer.self_attn.in_proj_weight.data = torch.cat([p.weight for p in projections])
    torch_layer.self_attn.in_proj_bias.data = torch.cat([p.bias for p in projections])
    torch_layer.self_attn.out_proj = block.attention.output
    x, bias = Draw(0).normal(2, 3, 4), Draw(1).normal(3, 3)
    torch.testing.assert_close(block(x, bias=bias), torch_layer(x, src_mask=bias))


def test_corrupt_tokens_matches_bert_masking_ratios():
    draw, shape = Draw(0), (100, 1000)
    ids, random_ids, mask_id = torch.full(shape, 1), torch.full(shape, 2), 3
    choices, actions = (draw.integers(10_000, *shape) / 10_000 for _ in range(2))
    corrupted_ids, labels = corrupt_tokens(ids, ids == 0, choices, actions, random_ids, mask_id)
    selected_ids = corrupted_ids[labels != -100]
    assert len(selected_ids) / ids.numel() == pytest.approx(0.15, abs=0.005)
    fractions = [(selected_ids == token).float().mean().item() for token in (mask_id, 2, 1)]
    assert fractions == pytest.approx([0.8, 0.1, 0.1], abs=0.01)
    assert (corrupted_ids[labels == -100] == 1).all()


def test_mean_pool_is_padding_invariant():
    bert, tokenizer = real_model(BERT_BASE), real_tokenizer(BERT_BASE)
    batch = tokenizer(["hello", "a much longer text"], padding=True, return_tensors="pt")
    pooled = mean_pool(bert.encode(batch.input_ids, batch.attention_mask), batch.attention_mask)
    unpadded = bert.encode(batch.input_ids[:1, :3])[0].mean(dim=0)
    torch.testing.assert_close(pooled[0], unpadded, atol=1e-4, rtol=0)


def test_word_similarity_and_pooled_at_positions_match_hf():
    bert, tokenizer = real_model(BERT_BASE), real_tokenizer(BERT_BASE)
    hf_model = real_library_model(BERT_BASE).bert
    texts = ["the river bank", "my savings bank"]
    ids = tokenizer(texts, return_tensors="pt").input_ids
    expected = torch.cosine_similarity(*hf_model(ids).last_hidden_state[:, 3], dim=0).item()
    assert word_similarity(bert, tokenizer, "bank", *texts) == pytest.approx(expected, abs=1e-4)

    positions = torch.tensor([0, 7, 2, 2, 4])
    # Without a mask, transformers treats a jump in position_ids as a packed-sequence boundary.
    output = hf_model(ids[:1], attention_mask=torch.ones(1, 5), position_ids=positions[None])
    expected_pooled = output.last_hidden_state[0].mean(dim=0)
    actual_pooled = pooled_at_positions(bert, ids[:1], positions)
    torch.testing.assert_close(actual_pooled, expected_pooled, atol=1e-4, rtol=0)
