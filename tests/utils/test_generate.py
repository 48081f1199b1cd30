from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from course_utils import generate, load_library_model, load_model
from course_utils.checks import Draw
from course_utils.parts import KVCache
from course_utils.sampling import apply_temperature, top_k, top_p

PROMPTS = Draw(3).integers(48, 6, 7) + 2


@pytest.fixture
def gpt2(save_tiny_checkpoint):
    return load_model(save_tiny_checkpoint("gpt2", eos_token_id=None))


@pytest.mark.parametrize("model_type", ["gpt2", "t5"])
def test_greedy_tokens_match_transformers_when_rows_end_early(save_tiny_checkpoint, model_type):
    ids_without_eos = generate(
        load_model(save_tiny_checkpoint(model_type, eos_token_id=None)), PROMPTS, 12, 0
    )
    directory = save_tiny_checkpoint(
        model_type, eos_token_id=int(ids_without_eos[0, -6]), pad_token_id=0
    )
    mask = torch.ones_like(PROMPTS)
    expected = load_library_model(directory).generate(
        PROMPTS, attention_mask=mask, max_new_tokens=12
    )
    assert not torch.equal(expected, ids_without_eos)
    assert torch.equal(generate(load_model(directory), PROMPTS, 12, temperature=0), expected)


@pytest.mark.parametrize("side", ["left", "right"])
def test_padded_prompt_matches_unpadded_prompt(gpt2, side):
    token_slice = slice(4, None) if side == "left" else slice(3)
    mask = torch.ones_like(PROMPTS)
    mask[1] = 0
    mask[1, token_slice] = 1
    unpadded_ids = PROMPTS[1:2, token_slice]
    torch.testing.assert_close(
        gpt2(PROMPTS, mask)[1, token_slice], gpt2(unpadded_ids)[0], atol=1e-4, rtol=0
    )
    batch_output = generate(gpt2, PROMPTS, 10, 0, attention_mask=mask)
    assert torch.equal(batch_output[:, :7], PROMPTS)
    assert torch.equal(batch_output[1, 7:], generate(gpt2, unpadded_ids, 10, 0)[0, 3:])


def test_chunked_decoding_with_cache_matches_full_forward_pass(gpt2):
    cache = KVCache()
    chunks = [gpt2(chunk, cache=cache) for chunk in PROMPTS.split([2, 1, 4], dim=1)]
    torch.testing.assert_close(torch.cat(chunks, dim=1), gpt2(PROMPTS), atol=1e-4, rtol=0)
    assert cache.length == 7


def test_generate_embeds_each_token_once(gpt2):
    input_lengths = []
    gpt2.tokens.register_forward_hook(lambda _, ids, __: input_lengths.append(ids[0].shape[1]))
    generate(gpt2, PROMPTS, 4)
    assert input_lengths == [7, 1, 1, 1]


@pytest.mark.parametrize(
    "options", [{"temperature": 1e-8}, {"temperature": 1e-45}, {"top_k": 1}, {"top_p": 1e-9}]
)
def test_extreme_sampling_options_match_greedy_decoding(gpt2, options):
    assert torch.equal(generate(gpt2, PROMPTS, 5, **options), generate(gpt2, PROMPTS, 5, 0))


def test_seed_is_reproducible_and_large_top_k_is_clamped(gpt2):
    sample = generate(gpt2, PROMPTS, 10, seed=1)
    assert torch.equal(generate(gpt2, PROMPTS, 10, seed=1, top_k=10**6), sample)
    assert not torch.equal(generate(gpt2, PROMPTS, 10, seed=2), sample)


def test_sample_frequencies_match_model_probabilities(gpt2):
    sampled_ids = generate(gpt2, PROMPTS[:1].repeat(4000, 1), 1, 2.0, seed=0)[:, -1]
    expected = (gpt2(PROMPTS[:1])[0, -1] / 2).softmax(-1)
    assert (sampled_ids.bincount(minlength=50) / 4000 - expected).abs().max() < 0.035


@pytest.mark.parametrize(
    ("ids", "options", "message"),
    [
        (PROMPTS, {"temperature": -1}, "temperature"),
        (PROMPTS, {"temperature": float("nan")}, "temperature"),
        (PROMPTS, {"top_k": 0}, "top-k"),
        (PROMPTS, {"top_p": 0}, "top-p"),
        (PROMPTS, {"top_p": 90}, "top-p"),
        (PROMPTS, {"max_new_tokens": -1}, "negative"),
        (PROMPTS, {"max_new_tokens": 35}, "context of 40"),
        (PROMPTS.repeat(1, 6), {}, "context of 40"),
        (torch.tensor([[]]), {}, "empty"),
    ],
)
def test_generate_rejects_invalid_arguments(gpt2, ids, options, message):
    with pytest.raises(ValueError, match=message):
        generate(gpt2, ids, **options)


def test_generate_rejects_encoder_only_model(save_tiny_checkpoint):
    with pytest.raises(ValueError, match="decoder"):
        generate(load_model(save_tiny_checkpoint("bert")), PROMPTS)


def test_generate_disables_dropout_and_restores_training_modes(gpt2):
    expected = generate(gpt2, PROMPTS, 10, 0)
    gpt2.final_norm = nn.Sequential(gpt2.final_norm, nn.Dropout(0.5))
    gpt2.train().blocks[0].eval()
    assert torch.equal(generate(gpt2, PROMPTS, 10, 0), expected)
    assert gpt2.final_norm[1].training and not gpt2.blocks[0].training


@given(
    st.lists(st.floats(-200, 200, width=32), min_size=1, max_size=30),
    st.floats(0, 100),
    st.integers(1, 40),
    st.floats(1e-6, 1),
)
def test_composed_samplers_yield_a_normalized_distribution(scores, temperature, k, p):
    logits = top_p(top_k(apply_temperature(torch.tensor([scores]), temperature), k), p)
    assert logits.softmax(-1).sum().item() == pytest.approx(1, abs=1e-5)


def test_source_does_not_count_against_the_decoder_context(save_tiny_checkpoint):
    model = load_model(save_tiny_checkpoint("t5", eos_token_id=None))
    expected = generate(model, PROMPTS, 8, 0)
    model.config = replace(model.config, context=8)
    assert torch.equal(generate(model, PROMPTS, 8, 0), expected)
    with pytest.raises(ValueError, match="max_new_tokens=9 exceeds the decoder context of 8"):
        generate(model, PROMPTS, 9)
