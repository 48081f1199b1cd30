"""The project models support the KV cache, hooks and half precision, as loaded models do."""

from dataclasses import replace

import pytest
import torch

from course_utils import generate
from course_utils.checks import Draw, with_weights
from course_utils.models import attention_maps, block_outputs, heads_off
from course_utils.parts import KVCache
from course_utils.training import shakespeare, translation

IDS = Draw(0).integers(4, 2, 6)


def build_character_gpt(**changes):
    recipe = replace(shakespeare.QUICK, **changes)
    return with_weights(shakespeare.CharacterGPT(recipe, {"characters": "abcd"})).train()


@pytest.mark.parametrize("rotary", [True, False])
def test_cache_is_used_in_training_mode(rotary):
    model, cache = build_character_gpt(rotary=rotary, dropout=0.0), KVCache()
    chunks = [model.decode(chunk, cache=cache) for chunk in IDS.split([3, 1, 2], dim=1)]
    torch.testing.assert_close(torch.cat(chunks, dim=1), model.decode(IDS), atol=1e-4, rtol=0)
    assert cache.length == 6


@pytest.mark.parametrize("dropout", [0.0, 0.5])
def test_hooks_work_on_a_shakespeare_model_in_training_mode(dropout):
    model = build_character_gpt(dropout=dropout)
    weights = attention_maps(model, IDS)
    assert weights.shape == (2, 2, 2, 6, 6) and not weights.triu(1).any()
    torch.testing.assert_close(weights.sum(dim=-1), torch.ones(2, 2, 2, 6))
    assert all(module.training for module in model.modules())
    assert weights.equal(attention_maps(model.eval(), IDS))

    logits = model(IDS)
    last_hidden_states = model.stack.final_norm(block_outputs(model, IDS)[-1])
    torch.testing.assert_close(model.head(last_hidden_states), logits)
    with heads_off(model, [(0, 1)]):
        assert not model(IDS).allclose(logits)


def test_attention_maps_of_a_translator():
    data = translation.Data("pairs", [("a b", "c d")], [], [])
    recipe = translation.RECIPE
    model = translation.Translator(recipe, translation.make_vocabulary(data, recipe))
    weights = attention_maps(model, IDS + 1, "decoder", "cross_attention", decoder_ids=IDS[:, :3])
    assert weights.shape == (recipe.decoder_layers, 2, recipe.heads, 3, 6)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_shakespeare_model_runs_in_half_precision(dtype):
    model = build_character_gpt().eval()
    expected = model(IDS)
    assert (model.to(dtype)(IDS) - expected).abs().mean() < 0.05 * expected.std()
    assert generate(model, IDS, 3).shape == (2, 9)
