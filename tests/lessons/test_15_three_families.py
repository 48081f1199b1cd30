import pytest
import torch

from course_lessons.lesson_15_three_families.exercises import (
    fact_sheet,
    measure_masking,
    size_of_model,
    weight_on_later,
)
from course_utils.checks import real_library_model, real_model, real_tokenizer
from course_utils.checks.result import Status
from course_utils.models import BERT_BASE, GPT2_SMALL, T5_SMALL, attention_maps

ALTERNATIVE_ANSWERS = [
    """
    def fact_sheet(c):
        if c.model_type == "gpt2":
            sizes = c.n_layer, c.n_head, c.n_embd, c.n_positions
        elif c.model_type == "t5":
            sizes = c.num_layers + c.num_decoder_layers, c.num_heads, c.d_model, None
        else:
            sizes = (
                c.num_hidden_layers, c.num_attention_heads, c.hidden_size, c.max_position_embeddings
            )
        return dict(zip(["layers", "heads", "width", "context"], sizes), vocabulary=c.vocab_size)
    """,
    """
    def size_of_model(model):
        tensors = set(model.state_dict(keep_vars=True).values())
        return sum(math.prod(t.shape) for t in tensors if isinstance(t, torch.nn.Parameter))
    """,
    """
    def weight_on_later(maps):
        n = maps.shape[-1]
        return sum(maps[..., i, j].mean() for i in range(n) for j in range(i + 1, n)) / n
    """,
    """
    def measure_masking(model, ids):
        extra = {"decoder_input_ids": ids} if model.config.model_type == "t5" else {}
        output = model(input_ids=ids, output_attentions=True, **extra)
        keys = ["encoder_attentions", "decoder_attentions"] if extra else ["attentions"]
        return tuple(1 - torch.cat(output[k]).tril().sum(-1).mean() for k in keys)
    """,
]


@pytest.mark.parametrize("source", ALTERNATIVE_ANSWERS)
def test_alternative_answers_pass(evaluate_source, source):
    result = evaluate_source(source)
    assert result.status is Status.PASSED, result


@pytest.mark.parametrize(
    ("name", "sizes", "parameters", "base_parameters"),
    [
        (GPT2_SMALL, [12, 12, 768, 50257, 1024], 124_439_808, 124_439_808),
        (BERT_BASE, [12, 12, 768, 30522, 512], 109_514_298, 109_482_240),
        (T5_SMALL, [12, 8, 512, 32128, None], 60_506_624, 60_506_624),
    ],
)
def test_config_sizes_and_parameter_counts_match_published_values(
    name, sizes, parameters, base_parameters
):
    from transformers import AutoModel

    model = real_library_model(name)
    assert list(fact_sheet(model.config).values()) == sizes
    assert size_of_model(model) == model.num_parameters() == parameters
    with torch.device("meta"):
        assert size_of_model(AutoModel.from_config(model.config)) == base_parameters


def test_state_dict_parameter_count_matches_prompt():
    state_dict = real_library_model(GPT2_SMALL).state_dict()
    assert sum(tensor.numel() for tensor in state_dict.values()) == 163_037_184


@pytest.mark.parametrize("tokens", [1, 3, 10])
def test_weight_on_later_matches_formula_for_uniform_attention(tokens):
    uniform_weights = torch.full((tokens, tokens), 1 / tokens)
    assert weight_on_later(uniform_weights) == pytest.approx((tokens - 1) / (2 * tokens))


@pytest.mark.parametrize(
    ("name", "is_causal"),
    [
        (GPT2_SMALL, {"blocks": True}),
        (BERT_BASE, {"blocks": False}),
        (T5_SMALL, {"encoder": False, "decoder": True}),
    ],
)
def test_future_attention_weight_matches_hf(name, is_causal):
    ids = real_tokenizer(name)("The cat sat on the mat", return_tensors="pt").input_ids
    decoder_inputs = {"decoder_ids": ids} if name == T5_SMALL else {}
    hf_weights = measure_masking(real_library_model(name), ids)
    for stack, expected in zip(is_causal, hf_weights, strict=True):
        assert expected == 0 if is_causal[stack] else expected > 1 / 3
        actual = weight_on_later(attention_maps(real_model(name), ids, stack, **decoder_inputs))
        assert actual == pytest.approx(expected, abs=1e-4)
