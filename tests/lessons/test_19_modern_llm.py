import pytest
import torch

from course_lessons.lesson_19_modern_llm.exercises import cache_bytes, quantise
from course_lessons.lesson_19_modern_llm.figures import render_memory_budget
from course_utils.checks import Draw, with_weights
from course_utils.checks.result import Status
from course_utils.models.huggingface import suppress_transformers_logging
from course_utils.parts import repeat_heads

GROUPED_ATTENTION_SOURCE = """
class GroupedQueryAttention(nn.Module):
    def __init__(self, width, heads, groups, head_width, base=10_000):
        super().__init__()
        self.size, self.attend = head_width, RotaryAttend(base)
        for name, count in [("query", heads), ("key", groups), ("value", groups)]:
            setattr(self, name, nn.Linear(width, count * head_width, bias=False))
        self.output = nn.Linear(heads * head_width, width, bias=False)

    def forward(self, x, bias=None, cache=None):
        layers = self.query, self.key, self.value
        qkv = [layer(x).unflatten(-1, (-1, self.size)).movedim(2, 1) for layer in layers]
        return self.output(self.attend(*qkv, bias, cache)[0].movedim(1, 2).flatten(2))
"""
ALTERNATIVE_SOLUTIONS = [
    """
    class GatedFeedForward(nn.Module):
        def __init__(self, width, hidden, activation):
            super().__init__()
            self.up, self.gate = (nn.Linear(width, hidden, bias=False) for _ in range(2))
            self.down, self.act_fn = nn.Linear(hidden, width, bias=False), activation

        def forward(self, x):
            gate, up = (x @ torch.cat([self.gate.weight, self.up.weight]).T).chunk(2, -1)
            return torch.mul(up, self.act_fn(gate)) @ self.down.weight.T
    """,
    """
    def repeat_heads(x, heads):
        return x[:, [head * x.shape[1] // heads for head in range(heads)]]
    """,
    """
    def repeat_heads(x, heads):
        return x[:, :, None].expand(-1, -1, heads // x.size(1), -1, -1).flatten(1, 2)
    """,
    GROUPED_ATTENTION_SOURCE,
    """
    def cache_bytes(s, tokens, size):
        width = s["head_dim"] if "head_dim" in s else s["hidden_size"] / s["num_attention_heads"]
        stored = s.get("num_key_value_heads") or s["num_attention_heads"]
        return math.prod([tokens, size, width, stored, s["num_hidden_layers"], 2])
    """,
    """
    def quantise(weight, bits):
        largest = weight.abs().max(1).values[:, None]
        scale = largest / ((1 << bits - 1) - 1) + 1e-20
        return (weight / scale + 0.5).floor().char(), scale
    """,
    """
    def loss_if_rounded(model, ids, kind, bits):
        import copy
        model = copy.deepcopy(model)
        for name, weight in model.named_parameters():
            if name.endswith(kind + ".weight"):
                weight.data = torch.mul(*quantise(weight, bits))
        return next_token_loss(model(ids), ids)
    """,
]


@pytest.mark.parametrize("source", ALTERNATIVE_SOLUTIONS)
def test_alternative_solutions_pass(evaluate_source, source):
    result = evaluate_source(source)
    assert result.status is Status.PASSED, result


def test_repeat_heads_rejects_call_to_repeat_kv(evaluate_source):
    source = """
    from transformers.models.llama.modeling_llama import repeat_kv
    def repeat_heads(x, heads):
        return repeat_kv(x, heads // x.shape[1])
    """
    assert evaluate_source(source).status is Status.BORROWED


def test_aliased_weight_backup_is_diagnosed(evaluate_source):
    source = """
    def loss_if_rounded(model, ids, kind, bits):
        backup = model.state_dict()
        for block in model.blocks:
            weight = block.get_submodule(kind).weight
            weight.data.copy_(torch.mul(*quantise(weight, bits)))
        loss = next_token_loss(model(ids), ids)
        model.load_state_dict(backup)
        return loss
    """
    assert "Weights not put back" in evaluate_source(source).headline


def test_repeat_heads_matches_transformers_repeat_kv():
    from transformers.models.llama.modeling_llama import repeat_kv

    x = Draw(0).normal(3, 2, 5, 4)
    assert torch.equal(repeat_heads(x, 6), repeat_kv(x, 3))


@pytest.mark.parametrize("optional", [{}, {"num_key_value_heads": 2, "head_dim": 10}])
def test_cache_bytes_matches_transformers_cache_size(optional):
    hf_config = {"hidden_size": 24, "num_attention_heads": 6, "num_hidden_layers": 3} | optional
    with suppress_transformers_logging() as transformers:
        config = transformers.LlamaConfig(vocab_size=9, intermediate_size=5, **hf_config)
        model = with_weights(transformers.LlamaModel(config))
    layers = model(Draw(0).integers(9, 1, 7), use_cache=True).past_key_values.layers
    assert cache_bytes(hf_config, 7, 4) == sum(x.keys.nbytes + x.values.nbytes for x in layers)


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_quantization_uses_full_range_with_error_at_most_half_the_scale(bits):
    weight = Draw(0).normal(5, 40)
    codes, scale = quantise(weight, bits)
    assert (codes.abs().amax(dim=1) == 2 ** (bits - 1) - 1).all()
    assert ((codes * scale - weight).abs() <= scale * 0.501).all()


def test_qwen3_parameter_count_exceeds_lesson_count_by_9216():
    sizes = {"num_hidden_layers": 36, "hidden_size": 4096, "intermediate_size": 12288}
    sizes |= {"num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128}
    with suppress_transformers_logging() as transformers, torch.device("meta"):
        model = transformers.Qwen3ForCausalLM(transformers.Qwen3Config(vocab_size=151936, **sizes))
    assert model.num_parameters() == 8_190_726_144 + 9_216


def test_memory_budget_sums_weights_and_cache():
    assert "it fits" in render_memory_budget(4, 4, 8) and "does not fit" in render_memory_budget(
        4, 5, 8
    )
