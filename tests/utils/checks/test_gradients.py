"""Checks compare gradients, and report why an answer is not trainable."""

import json
import linecache

import pytest
import torch

from course_tools.grading.notebook_grader import get_max_reply_bytes
from course_tools.grading.self_check import check_notebook_file
from course_tools.grading.serialization import deserialize_outcome, serialize_outcome
from course_utils.checks import Exercise
from course_utils.checks.evaluation import evaluate_answer, evaluate_outcomes, get_cases, run_answer
from course_utils.checks.gradients import needs_gradients
from course_utils.checks.registry import get_exercise, iterate_exercises
from course_utils.checks.result import Status
from course_utils.checks.source import compile_definition, compile_mutant, get_answer_source

DIFFERENTIABLE = """
    last_vectors centre_rows all_dot_products softmax cosine_table negative_sampling_loss
    glove_loss one_query_blend attention fused_self_attention split_heads merge_heads
    MultiHeadAttention head_contribution LearnedPositions rotate attend_with_rotation gelu_tanh
    FeedForward LayerNorm PreNormBlock BlockStack causal_weights CrossAttentionBlock OutputHead
    next_token_loss attend_with_cache gelu PostNormBlock mean_pool RMSNorm merge_tiles
    smoothed_loss GatedFeedForward repeat_heads GroupedQueryAttention expert_gates
    MixtureOfExperts balance_loss LoRA answer_loss policy_gradient_loss preference_loss
""".split()  # noqa: SIM905
INFERENCE_ONLY = """
    apply_temperature top_k top_p unfuse_qkv attention_entropy induction_score weight_on_later
    extend_beams best_sequences quantise slice_at solve_analogy read_more
""".split()  # noqa: SIM905
MODULES = [name for name in DIFFERENTIABLE if get_exercise(name).is_module]


def wrap_reference(name, transform):
    """A copy of the reference whose result passes through `transform`."""
    answer = compile_mutant(get_exercise(name), {})
    function = answer.forward if get_exercise(name).is_module else answer

    def transform_nested(value):
        if isinstance(value, tuple):
            return tuple(map(transform_nested, value))
        if isinstance(value, dict):
            return {key: transform_nested(item) for key, item in value.items()}
        return transform(value) if isinstance(value, torch.Tensor) else value

    def forward(*args, **kwargs):
        return transform_nested(function(*args, **kwargs))

    return type(name, (answer,), {"forward": forward}) if get_exercise(name).is_module else forward


def evaluate_edited_reference(name, edits):
    """Evaluate the reference after replacing every occurrence of each key of `edits`."""
    exercise = get_exercise(name)
    source = get_answer_source(exercise.reference)
    for old, new in edits.items():
        assert old in source
        source = source.replace(old, new)
    lines = source.splitlines(keepends=True)
    with pytest.MonkeyPatch.context() as patch:
        # As in a notebook, tracebacks can quote the source.
        patch.setitem(linecache.cache, f"<{name}>", (len(source), None, lines, f"<{name}>"))
        return evaluate_answer(exercise, compile_definition(source, exercise.reference))


def test_needs_gradients_selects_the_differentiable_exercises():
    names = [
        exercise.name
        for _, exercise in iterate_exercises()
        if isinstance(exercise, Exercise) and not exercise.uses_real_model
        if any(needs_gradients(exercise, case) for case in get_cases(exercise, 0))
    ]
    # A new exercise need not be listed here.
    assert [name for name in names if name in DIFFERENTIABLE + INFERENCE_ONLY] == DIFFERENTIABLE


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_detached_result_fails(name):
    result = evaluate_answer(get_exercise(name), wrap_reference(name, torch.Tensor.detach))
    assert result.status is Status.MISTAKE, result
    assert "gradient" in result.summary.lower() and "detach()" in result.advice


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_partially_detached_result_fails(name):
    result = evaluate_answer(
        get_exercise(name), wrap_reference(name, lambda x: x / 2 + x.detach() / 2)
    )
    assert "part of the computation is detached" in result.summary, result


@pytest.mark.parametrize("name", INFERENCE_ONLY)
def test_inference_only_exercise_accepts_a_detached_result(name):
    result = evaluate_answer(get_exercise(name), wrap_reference(name, torch.Tensor.detach))
    assert result.status is Status.PASSED, result


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_gradients_round_trip_within_the_reply_size_limit(name):
    exercise = get_exercise(name)
    reply = json.dumps(
        list(map(serialize_outcome, run_answer(exercise, compile_mutant(exercise, {}), 0)))
    )
    assert len(reply) < get_max_reply_bytes(exercise, 0) / 2
    outcomes = list(map(deserialize_outcome, json.loads(reply)))
    assert evaluate_outcomes(exercise, outcomes, 0).status is Status.PASSED
    for outcome in outcomes:
        outcome.gradients = None
    assert evaluate_outcomes(exercise, outcomes, 0).status is Status.MISTAKE


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("shifted.detach().exp()", ".detach() at: exponentials = "),
        ("shifted.data.exp()", ".data at: exponentials = "),
        ("shifted.new_tensor(shifted.tolist()).exp()", ".tolist() at: exponentials = "),
        ("__import__('torch').no_grad()(shifted.exp)()", "torch.no_grad() at: exponentials = "),
        ("shifted.new_tensor(shifted.numpy()).exp()", "numpy() on Tensor that requires grad"),
    ],
)
def test_detaching_operation_is_reported_with_its_source_line(expression, cause):
    result = evaluate_edited_reference("softmax", {"shifted.exp()": expression})
    assert result.status is Status.MISTAKE
    assert cause in result.evidence and expression in result.evidence


@pytest.mark.parametrize(
    ("name", "old", "new", "summary"),
    [
        ("attention", "keys.transpose", "keys.detach().transpose", "No gradient reaches keys."),
        ("attention", "scores + bias", "scores + bias.data", "No gradient reaches bias."),
        ("LayerNorm", "* self.gain", "* self.gain.data", "No gradient reaches gain."),
        ("LayerNorm", "(variance +", "(variance.detach() +", "gradient for x is wrong"),
        ("LayerNorm", "nn.Parameter(torch.ones(width))", "torch.ones(width)", "parameter: gain"),
        ("LayerNorm", "zeros(width))", "zeros(width), False)", "parameter: bias"),
        ("RMSNorm", "nn.Parameter(torch.ones(width))", "torch.ones(width)", "parameter: gain"),
        ("LearnedPositions", "nn.Parameter(", "(", "Not a trainable parameter: table"),
        ("OutputHead", "= table ", "= nn.Parameter(table.clone()) ", "reaches embedding.weight"),
        (
            "softmax",
            "exponentials / exponentials.sum(",
            "exponentials.div_(exponentials.sum(-1, True))  # ",
            "in-place",
        ),
        ("gelu", "0.5 * x *", "0.5 * x.where(x == x, x / 0 * x) *", "is not finite"),
    ],
)
def test_gradient_mismatch_names_the_tensor(name, old, new, summary):
    result = evaluate_edited_reference(name, {old: new})
    assert result.status is Status.MISTAKE and summary in result.summary, result


@pytest.mark.parametrize(
    "source",
    [
        """
        def softmax(x):
            with torch.no_grad():
                maximum = x.max(-1, keepdim=True).values
            powers = x.clone().sub_(maximum).exp_()
            return powers / powers.sum(-1, keepdim=True)
        """,
        """
        def preference_loss(policy, reference, beta):  # abs and relu are not smooth at 0
            z = beta * ((policy - reference.detach()) @ torch.tensor([1.0, -1.0]))
            return ((-z).relu() + (-z.abs()).exp().log1p()).mean()
        """,
        """
        def cosine_table(a, b):  # not differentiable at a zero vector
            norms = a.square().sum(1).sqrt()[:, None] * b.square().sum(1).sqrt()
            return torch.nan_to_num(a @ b.T / norms)
        """,
        """
        def glove_loss(dots, row_bias, column_bias, counts):
            errors = dots + row_bias[:, None] + column_bias - torch.tensor(counts.numpy()).log()
            return torch.where(counts > 0, (counts / 100).clamp(max=1) ** 0.75 * errors**2, 0).sum()
        """,
        """
        def gelu(x):
            return (x.double() * torch.special.ndtr(x.double())).float()
        """,
        """
        def top_k(logits, k):
            import numpy as np
            values = logits.numpy()
            threshold = np.sort(values)[..., -min(k, values.shape[-1]), None]
            return torch.from_numpy(np.where(values < threshold, -np.inf, values))
        """,
    ],
)
def test_correct_answers_with_detach_or_singular_points_pass(evaluate_source, source):
    result = evaluate_source(source)
    assert result.status is Status.PASSED, result


def test_gradients_are_compared_under_no_grad():
    exercise = get_exercise("gelu")
    with torch.no_grad():
        assert (
            evaluate_answer(exercise, compile_mutant(exercise, {}), seed=41).status is Status.PASSED
        )
        detached = wrap_reference("gelu", torch.Tensor.detach)
        assert evaluate_answer(exercise, detached, seed=41).status is Status.MISTAKE


def test_check_notebook_file_compares_gradients(save_notebook):
    source = get_answer_source(
        get_exercise("softmax").reference, {"shifted.exp()": "shifted.data.exp()"}
    )
    correct_source = "def last_vectors(x):\n    return x[:, -1]"
    text = check_notebook_file(
        save_notebook("00_start_here", "from torch import Tensor", source, correct_source)
    )
    assert "No gradient reaches scores" in text and ".data at: exponentials" in text
    assert "last_vectors: passed" in text


def list_supplied_attributes(name):
    exercise = get_exercise(name)
    attributes = run_answer(exercise, compile_mutant(exercise, {}), 0)[0].attributes
    source = get_answer_source(exercise.reference)
    return [attribute for attribute in attributes if f"self.{attribute}" in source]


@pytest.mark.parametrize("name", MODULES)
def test_renamed_attribute_passes_or_is_reported(name):
    attributes = list_supplied_attributes(name)
    assert attributes
    for attribute in attributes:
        result = evaluate_edited_reference(name, {f"self.{attribute}": f"self.my_{attribute}"})
        if result.status is not Status.PASSED:
            assert "renamed" in result.summary and f"self.{attribute}" in result.summary, result


def test_unused_attribute_rename_is_not_reported():
    assert (
        evaluate_edited_reference("OutputHead", {"self.table": "self.weight"}).status
        is Status.PASSED
    )
    result = evaluate_edited_reference(
        "LayerNorm", {"self.epsilon": "self.eps", "+ self.bias": "+ 7"}
    )
    assert result.status is Status.FAILED and "epsilon" not in result.summary


def test_sequential_wrapper_reports_the_renamed_parameter():
    layer = "nn.Linear(width, hidden_width, biases)"
    result = evaluate_edited_reference("FeedForward", {layer: f"nn.Sequential({layer})"})
    assert "renamed or removed: self.up.weight" in result.summary


@pytest.mark.parametrize("name", MODULES)
def test_module_with_dropout_is_evaluated_in_eval_mode(name):
    class WithDropout(compile_mutant(get_exercise(name), {})):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.dropout = torch.nn.Dropout(0.5)

        def forward(self, *args, **kwargs):
            return self.dropout(super().forward(*args, **kwargs))

    result = evaluate_answer(get_exercise(name), WithDropout)
    assert result.status is Status.PASSED, result
