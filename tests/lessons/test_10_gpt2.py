import pytest
import torch

from course_lessons.lesson_10_gpt2.exercises import (
    get_hf_gpt2,
    greedy_with_cache,
    inside_gpt2,
    unfuse_qkv,
)
from course_utils.checks import Draw, with_weights
from course_utils.checks.evaluation import evaluate_answer
from course_utils.checks.registry import get_exercise
from course_utils.checks.result import Status
from course_utils.checks.source import compile_mutant
from course_utils.models import GPT2_SMALL
from course_utils.models.huggingface import suppress_transformers_logging
from course_utils.models.loading import build_model
from course_utils.parts import token_positions

ALTERNATIVE_ANSWERS = [
    """
    def inside_gpt2(model):
        body = model.transformer
        vocabulary, width = body.wte.weight.shape
        return dict(
            parameters=model.num_parameters(), vocabulary=vocabulary, width=width,
            context=len(body.wpe.weight), layers=len(body.h), heads=body.h[0].attn.num_heads,
        )
    """,
    """
    def diagram_boxes(model, layer):
        boxes = ["self-attention's norm", "self-attention", "feed-forward's norm", "feed-forward"]
        modules = model.get_submodule(f"transformer.h.{layer}").children()
        return {"cross-attention": None, **dict(zip(boxes, modules))}
    """,
    """
    def unfuse_qkv(weight, bias):
        n = len(weight)
        return {
            f"{role}.{kind}": fused[i * n : (i + 1) * n].clone()
            for kind, fused in [("bias", bias), ("weight", weight.t())]
            for i, role in enumerate(["query", "key", "value"])
        }
    """,
    """
    def token_positions(mask):
        return (mask.cumsum(-1) - 1).clamp(min=0)
    """,
    """
    def token_positions(mask):
        return (mask.cumsum(-1) - 1).masked_fill(mask == 0, 1)
    """,
    """
    def token_positions(mask):
        positions = torch.zeros(mask.shape, dtype=torch.int32)
        for row, is_real in zip(positions, mask.bool()):
            row[is_real] = torch.arange(int(is_real.sum()), dtype=torch.int32)
        return positions
    """,
    """
    def greedy_with_cache(model, ids, new_tokens):
        cache = KVCache()
        logits = model(ids, cache=cache)
        for _ in range(new_tokens):
            ids = torch.cat([ids, logits[:, -1:].argmax(-1)], 1)
            logits = model(ids[:, cache.length :], cache=cache)
        return ids
    """,
]


@pytest.fixture(scope="module")
def tiny_models():
    with suppress_transformers_logging() as transformers:
        config = transformers.GPT2Config(n_layer=2, n_head=3, n_embd=12, vocab_size=31)
        hf_model = with_weights(transformers.GPT2LMHeadModel(config)).eval()
    return hf_model, build_model(config.to_dict(), hf_model.state_dict())


@pytest.mark.parametrize("source", ALTERNATIVE_ANSWERS)
def test_alternative_answers_pass(evaluate_source, source):
    check_result = evaluate_source(source)
    assert check_result.status is Status.PASSED, check_result


@pytest.mark.parametrize(
    "result",
    [
        "(mask.cumsum(-1) - 1).clamp(min=0).float()",
        "(mask.cumsum(-1) - 1).masked_fill(mask == 0, 5000)",
        "torch.arange(mask.shape[1])",
        "None",
    ],
)
def test_invalid_position_ids_fail(evaluate_source, result):
    check_result = evaluate_source(f"def token_positions(mask): return {result}")
    assert check_result.status in (Status.FAILED, Status.MISTAKE), check_result


def test_greedy_with_cache_forbids_generate(evaluate_source):
    source = """
    from course_utils import generate
    def greedy_with_cache(model, ids, new_tokens):
        return generate(model, ids, new_tokens, temperature=0)
    """
    assert evaluate_source(source).status is Status.BORROWED


def test_inside_gpt2_returns_published_sizes():
    sizes = inside_gpt2(get_hf_gpt2(GPT2_SMALL))
    assert list(sizes.values()) == [12, 12, 768, 1024, 50_257, 124_439_808]


def test_unfuse_qkv_matches_hf_projections(tiny_models):
    fused, x = tiny_models[0].transformer.h[0].attn.c_attn, Draw(0).normal(2, 5, 12)
    weights = unfuse_qkv(fused.weight, fused.bias)
    for role, expected in zip(["query", "key", "value"], fused(x).split(12, dim=-1)):
        actual = torch.nn.functional.linear(x, weights[f"{role}.weight"], weights[f"{role}.bias"])
        torch.testing.assert_close(actual, expected)


def test_token_positions_make_hf_logits_padding_invariant(tiny_models):
    hf_model, ids = tiny_models[0], Draw(0).integers(31, 1, 6)
    mask = torch.tensor([[0, 0, 1, 0, 1, 1]])
    padded = hf_model(ids, attention_mask=mask, position_ids=token_positions(mask)).logits
    torch.testing.assert_close(padded[mask == 1], hf_model(ids[mask == 1][None]).logits[0])


def test_greedy_with_cache_matches_hf_generate(tiny_models):
    (hf_model, course_model), ids = tiny_models, Draw(0).integers(31, 2, 4)
    expected = hf_model.generate(
        ids, attention_mask=torch.ones_like(ids), max_new_tokens=6, do_sample=False
    )
    assert torch.equal(greedy_with_cache(course_model, ids, 6), expected)


@pytest.mark.parametrize("seed", [7, 8, 9])
def test_check_detects_cache_reset_at_each_step(seed):
    """The probe's model must depend on context, or a loop that discards its cache would pass."""
    exercise = get_exercise("greedy_with_cache")
    mutant = compile_mutant(exercise, {"cache=cache": "cache=KVCache()"})
    assert evaluate_answer(exercise, mutant, seed).status is Status.MISTAKE
