"""The fast decoding path matches the reference, and never bypasses a user's code."""

import sys
from dataclasses import replace
from functools import wraps

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from course_utils import generate, load_model
from course_utils.checks import Draw
from course_utils.kernels import fast_decoding, operators
from course_utils.models import attention_maps, heads_off
from course_utils.models.patches import find_unmodified_modules
from course_utils.parts import KVCache

IDS = Draw(0).integers(50, 2, 7)


@pytest.fixture(autouse=True, scope="module")
def enable_kernels_for_small_weights():
    thread_count = torch.get_num_threads()
    torch.set_num_threads(2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(operators, "MIN_WEIGHT_ELEMENTS", 0)
        yield
    torch.set_num_threads(thread_count)


@given(
    st.integers(1, 70),
    st.integers(1, 70),
    st.sampled_from([(), (1,), (1, 1), (1, 1, 1), (3, 1), (2, 5), (70, 1)]),
    st.booleans(),
    st.booleans(),
)
def test_small_batch_linear_matches_functional_linear(
    out_features, in_features, batch_shape, is_transposed, has_bias
):
    draw = Draw(0)
    weight = (
        draw.normal(in_features, out_features).T
        if is_transposed
        else draw.normal(out_features, in_features)
    )
    x = draw.normal(*batch_shape, in_features, 2)[..., 0]  # not contiguous
    bias = draw.normal(out_features) if has_bias else None
    expected = nn.functional.linear(x, weight, bias)
    torch.testing.assert_close(
        operators.make_small_batch_linear(weight, bias)(x), expected, atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("model_type", ["gpt2", "llama"])
@pytest.mark.parametrize("batch", [1, 2])
def test_fast_path_logits_match_reference_with_cache(save_tiny_checkpoint, model_type, batch):
    model, cache = load_model(save_tiny_checkpoint(model_type)), KVCache()
    expected = model(IDS[:batch])
    with fast_decoding.fast_decoding_context(model) as fast_model:
        steps = [fast_model(ids, cache=cache) for ids in IDS[:batch].split([3, 1, 1, 2], dim=1)]
    torch.testing.assert_close(torch.cat(steps, dim=1), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("model_type", ["gpt2", "llama"])
def test_generate_does_not_mutate_model_even_on_error(save_tiny_checkpoint, model_type):
    model = load_model(save_tiny_checkpoint(model_type))
    before = [dict(vars(layer)) for layer in model.modules()]
    output_ids = generate(model, IDS, 3, temperature=0)
    with pytest.raises(ZeroDivisionError):
        generate(model, IDS, 3, watch=lambda _: 1 / 0)
    assert [dict(vars(layer)) for layer in model.modules()] == before
    model(output_ids).sum().backward()
    assert all(weight.grad is not None for weight in model.parameters())
    assert attention_maps(model, output_ids).sum(dim=-1).allclose(torch.tensor(1.0))


def test_generate_uses_updated_weights_and_runs_hooks(save_tiny_checkpoint):
    model = load_model(save_tiny_checkpoint("llama"))

    def decode_without_cache(ids):
        for _ in range(4):
            ids = torch.cat([ids, model(ids)[:, -1:].argmax(dim=-1)], dim=1)
        return ids

    model.config = replace(model.config, end_ids=())
    baseline_ids = generate(model, IDS, 4, temperature=0)
    with heads_off(model, [(layer, head) for layer in range(2) for head in range(6)]):
        assert generate(model, IDS, 4, temperature=0).equal(decode_without_cache(IDS))
        assert not decode_without_cache(IDS).equal(baseline_ids)
    model.blocks[1].feed_forward.down.weight.data *= -9
    assert generate(model, IDS, 4, temperature=0).equal(decode_without_cache(IDS))
    assert not decode_without_cache(IDS).equal(baseline_ids)

    captured = []
    model.blocks[0].attention.attend.register_forward_hook(
        lambda *call: captured.append(call[2][1])
    )
    generate(model, IDS, 2)
    assert [weights.shape[-2:] for weights in captured] == [(7, 7), (1, 8)]
    captured[0] /= 2  # An in-place update would fail on an inference-mode tensor.


def test_fast_path_does_not_replace_learner_subclass(save_tiny_checkpoint):
    model, calls = load_model(save_tiny_checkpoint("gpt2")), []

    class LayerNorm(type(model.final_norm)):
        def forward(self, x):
            calls.append(x)
            return super().forward(x)

    model.final_norm = LayerNorm(24)
    generate(model, IDS, 1)
    assert len(calls) == 1


@pytest.mark.parametrize("model_type", ["gpt2", "t5", "llama"])
def test_loaded_models_use_the_fast_path_in_every_module(save_tiny_checkpoint, model_type):
    model = load_model(save_tiny_checkpoint(model_type))
    assert find_unmodified_modules(model) == set(model.modules())


def test_class_from_course_lessons_is_not_treated_as_library_code(save_tiny_checkpoint):
    model = load_model(save_tiny_checkpoint("gpt2"))
    namespace = {"__module__": "course_lessons.lesson_06_blocks_and_stacks.exercises"}
    model.final_norm = type("LayerNorm", (type(model.final_norm),), namespace)(24)
    assert set(model.modules()) - find_unmodified_modules(model) == {model.final_norm}


def patch_with_spy(monkeypatch, owner, name):
    """Wrap `owner.name`, and return the list to which each call appends its result."""
    original, results = getattr(owner, name), []

    @wraps(original)
    def record_call(*args, **kwargs):
        results.append(original(*args, **kwargs))
        return results[-1]

    monkeypatch.setattr(owner, name, record_call)
    return results


@pytest.mark.parametrize("scope", ["class", "instance"])
@pytest.mark.parametrize(
    ("model_type", "module_path", "method_name"),
    [
        ("gpt2", "final_norm", "forward"),
        ("gpt2", "head", "forward"),
        ("gpt2", "blocks.0.feed_forward.up", "forward"),
        ("gpt2", "blocks.0.attention.attend", "compute_attention"),
        ("gpt2", "", "decode"),
        ("gpt2", "", "forward"),
        ("llama", "", "forward"),
        ("t5", "", "forward"),
        ("t5", "decoder_norm", "forward"),
        ("llama", "blocks.0.attention.attend", "transform_queries_and_keys"),
        ("llama", "blocks.0.attention.attend", "compute_attention"),
    ],
)
def test_patched_method_runs(
    save_tiny_checkpoint, monkeypatch, scope, model_type, module_path, method_name
):
    model = load_model(save_tiny_checkpoint(model_type))
    mask = torch.tensor([[1] * 7, [1] * 4 + [0] * 3])
    expected = generate(model, IDS, 4, 0, attention_mask=mask)
    module = model.get_submodule(module_path)
    results = patch_with_spy(monkeypatch, type(module) if scope == "class" else module, method_name)
    assert generate(model, IDS, 4, 0, attention_mask=mask).equal(expected)
    assert len(results) >= 4


@pytest.mark.parametrize(
    ("model_type", "module_name", "function_name"),
    [
        ("gpt2", "attend", "attention"),
        ("llama", "attention", "softmax"),
        ("llama", "grouped", "repeat_heads"),
    ],
)
def test_patched_function_runs(
    save_tiny_checkpoint, monkeypatch, model_type, module_name, function_name
):
    module = sys.modules[f"course_utils.parts.{module_name}"]
    results = patch_with_spy(monkeypatch, module, function_name)
    generate(load_model(save_tiny_checkpoint(model_type)), IDS, 1)
    assert results and not results[0][0].is_inference()


def test_hook_on_the_model_changes_the_generated_tokens(save_tiny_checkpoint):
    model = load_model(save_tiny_checkpoint("gpt2"))
    model.register_forward_hook(lambda _, __, logits: logits.index_fill(-1, torch.tensor(9), 1e4))
    assert generate(model, IDS, 3)[:, -3:].unique().tolist() == [9]
