import pytest
import torch
from transformers import TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

from course_lessons.lesson_08_sampling.exercises import write_on
from course_lessons.lesson_08_sampling.figures import render_distribution_comparison
from course_lessons.shared.probability import score_continuation
from course_utils import generate
from course_utils.checks import Draw, real_library_model, real_model, real_tokenizer
from course_utils.checks.result import Status
from course_utils.parts import OutputHead, next_token_loss
from course_utils.sampling import apply_temperature, top_k, top_p

GPT2 = "openai-community/gpt2"
PROMPT = "The capital of Germany is Berlin. The capital of France is"
HEAD_TEMPLATE = """
class OutputHead(torch.nn.Module):
    def __init__(self, table):
        super().__init__()
        self.table = table

    def forward(self, hidden):
        return {}
"""

ALTERNATIVE_CORRECT_ANSWERS = [
    HEAD_TEMPLATE.format('torch.einsum("...w,vw->...v", hidden, self.table)'),
    """
    def next_token_loss(logits, ids):
        losses = [
            logits[b, t].logsumexp(0) - logits[b, t, ids[b, t + 1]]
            for b in range(len(ids))
            for t in range(ids.shape[1] - 1)
        ]
        return sum(losses) / len(losses)
    """,
    """
    def apply_temperature(logits, temperature):
        if temperature == 0:
            return logits.masked_fill(logits < logits.amax(-1, keepdim=True), -math.inf)
        return logits.log_softmax(-1) / temperature
    """,
    """
    def top_k(logits, k):
        better = (logits[..., None, :] > logits[..., None]).sum(-1)
        return torch.where(better < k, logits, -math.inf)
    """,
    """
    def top_p(logits, p):
        result = torch.full_like(logits, -math.inf)
        width = logits.shape[-1]
        for row, kept in zip(logits.view(-1, width), result.view(-1, width)):
            total = 0
            for token in row.argsort(descending=True):
                if total >= p:
                    break
                kept[token] = row[token]
                total += row.softmax(0)[token]
        return result
    """,
    """
    def top_p(logits, p):
        ascending, order = logits.sort()
        drop = (ascending.softmax(-1).cumsum(-1) <= 1 - p).gather(-1, order.argsort())
        return logits.masked_fill(drop, -math.inf).log_softmax(-1)
    """,
    """
    def write_on(model, ids, pick, count, context):
        ids = torch.tensor([ids])
        for _ in range(count):
            ids = torch.cat([ids, pick(model(ids[:, -context:])[0, -1]).view(1, 1)], 1)
        return ids[0].tolist()
    """,
]

ALTERNATIVE_WRONG_ANSWERS = [
    ("def apply_temperature(z, t): return z / t", "Divided by zero"),
    ("def top_p(z, p): return torch.where(z.softmax(-1) >= p, z, -math.inf)", "cutoff"),
    (
        """
        def top_k(z, k):
            kth = z.sort(descending=True).values[..., :k][..., -1:]
            return torch.where(z >= kth, z, torch.finfo(z.dtype).min)
        """,
        "not -inf",
    ),
    (HEAD_TEMPLATE.format("torch.nn.functional.linear(hidden, self.table)"), "not your own"),
    (
        "def next_token_loss(z, ids): return torch.nn.CrossEntropyLoss()(z[:, :-1].mT, ids[:, 1:])",
        "not your own",
    ),
    *(
        (
            f"from transformers import {warper}\ndef {name}(z, x): return {warper}(x)(None, z)",
            "not your own",
        )
        for name, warper in [
            ("apply_temperature", "TemperatureLogitsWarper"),
            ("top_k", "TopKLogitsWarper"),
            ("top_p", "TopPLogitsWarper"),
        ]
    ),
]


@pytest.mark.parametrize("source", ALTERNATIVE_CORRECT_ANSWERS)
def test_alternative_correct_answers_pass(evaluate_source, source):
    verdict = evaluate_source(source)
    assert verdict.status is Status.PASSED, verdict


@pytest.mark.parametrize(("source", "headline"), ALTERNATIVE_WRONG_ANSWERS)
def test_alternative_wrong_answers_get_expected_headline(evaluate_source, source, headline):
    assert headline in evaluate_source(source).headline


def test_output_head_and_loss_match_torch():
    draw = Draw(0)
    table, hidden, ids = draw.normal(7, 4), draw.normal(2, 5, 4), draw.integers(7, 2, 5)
    logits = OutputHead(table)(hidden)
    torch.testing.assert_close(logits, torch.nn.functional.linear(hidden, table))
    expected = torch.nn.functional.cross_entropy(logits[:, :-1].mT, ids[:, 1:])
    torch.testing.assert_close(next_token_loss(logits, ids), expected)


@pytest.mark.parametrize(
    ("sampler", "warper_class", "settings"),
    [
        (apply_temperature, TemperatureLogitsWarper, [0.3, 1.0, 2.0]),
        (top_k, TopKLogitsWarper, [1, 7, 1000]),
        (top_p, TopPLogitsWarper, [0.01, 0.3, 0.9, 1.0]),
    ],
)
def test_samplers_match_transformers_warpers(sampler, warper_class, settings):
    logits = Draw(0).normal(3, 50).argsort() / 7 - 80
    for setting in settings:
        torch.testing.assert_close(sampler(logits, setting), warper_class(setting)(None, logits))


def test_write_on_matches_greedy_generate():
    ids = real_tokenizer(GPT2).encode("The cat sat on the")
    expected = generate(real_model(GPT2), torch.tensor([ids]), 4, temperature=0)
    assert write_on(real_model(GPT2), ids, torch.argmax, 4, 1024) == expected[0].tolist()


def score_with_gpt2(prompt, continuation):
    return score_continuation(real_model(GPT2), real_tokenizer(GPT2), prompt, continuation)


def test_score_continuation_depends_on_leading_space():
    spaced_ids, spaced = score_with_gpt2(PROMPT, " Paris")
    bare_ids, bare = score_with_gpt2(PROMPT, "Paris")
    assert (spaced_ids, bare_ids) == ([6342], [40313])
    assert spaced.item() == pytest.approx(0.716, abs=1e-3)
    assert bare.item() < 1e-4


def test_score_continuation_moves_trailing_space_to_continuation():
    torch.testing.assert_close(
        score_with_gpt2(PROMPT + " ", "Paris"), score_with_gpt2(PROMPT, " Paris")
    )


def test_multi_token_score_matches_transformers_loss():
    token_ids, probabilities = score_with_gpt2(PROMPT, " Ljubljana")
    ids = real_tokenizer(GPT2)(PROMPT + " Ljubljana", return_tensors="pt").input_ids
    assert len(token_ids) > 2 and ids[0, -len(token_ids) :].tolist() == token_ids
    labels = ids.clone()
    labels[:, : -len(token_ids)] = -100
    loss = real_library_model(GPT2)(ids, labels=labels).loss
    assert probabilities.prod().log().item() == pytest.approx(
        -loss.item() * len(token_ids), abs=1e-2
    )


@pytest.mark.parametrize(("prompt", "continuation"), [("", " Paris"), (" ", "a"), (PROMPT, "")])
def test_score_continuation_rejects_empty_text(prompt, continuation):
    with pytest.raises(ValueError, match="at least one token"):
        score_with_gpt2(prompt, continuation)


def test_distribution_comparison_counts_kept_tokens_and_escapes_labels():
    tokenizer = real_tokenizer(GPT2)
    logits = torch.zeros(len(tokenizer))
    logits[tokenizer.encode("</")] = 20
    html = render_distribution_comparison(tokenizer, logits, apply_temperature(logits, 0))
    assert "<b>1</b> of 50,257" in html and "<code>&lt;/</code>" in html
    assert html.count("removed") == 10 and "nan" not in html
