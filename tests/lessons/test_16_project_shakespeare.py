from difflib import SequenceMatcher

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from course_lessons.lesson_16_project_shakespeare.bigram import bigram_table
from course_lessons.lesson_16_project_shakespeare.exercises import longest_copy
from course_utils.checks import with_weights
from course_utils.checks.result import Status
from course_utils.training.optimizers import cosine_schedule, update_average

SLICED_WINDOWS = """
import random
def random_windows(ids, batch, context):
    starts = [{} for _ in range(batch)]
    return [torch.stack([ids[s + k : s + k + context] for s in starts]) for k in (0, 1)]
"""
EMA_TEMPLATE = """
def update_average(average, model, decay):
    for a, m in zip(average.parameters(), model.parameters()):
        {}
"""

CORRECT_ALTERNATIVES = [
    """
    def bigram_table(ids, vocabulary):
        counts = torch.ones(vocabulary, vocabulary, dtype=torch.float64)
        for a, b in zip(ids, ids[1:]):
            counts[a, b] += 1
        return counts / counts.sum(1)[:, None]
    """,
    SLICED_WINDOWS.format("random.randrange(len(ids) - context)"),
    """
    def random_windows(ids, batch, context):
        every = ids.unfold(0, context + 1, 1)
        chosen = every[torch.multinomial(torch.ones(len(every)), batch, replacement=True)]
        return chosen[:, :-1], chosen[:, 1:]
    """,
    """
    def cosine_schedule(progress, warm_up):
        if progress >= warm_up:
            done = torch.tensor((progress - warm_up) / (1 - warm_up))
            return torch.cos(done * torch.pi / 2) ** 2
        return progress / warm_up
    """,
    """
    def step_downhill(model, optimizer, loss, clip):
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), max_norm=clip)
        optimizer.step()
        model.zero_grad()
    """,
    EMA_TEMPLATE.format("a.data = decay * a.data + (1 - decay) * m.data"),
    """
    def update_average(average, model, decay):
        old, new = average.state_dict(), model.state_dict()
        average.load_state_dict({k: decay * old[k] + (1 - decay) * new[k] for k in old})
    """,
    """
    def longest_copy(sample, text):
        ends = range(len(sample) + 1)
        return max(j - i for j in ends for i in range(j + 1) if sample[i:j] in text)
    """,
]

INCORRECT_ALTERNATIVES = [
    (
        """
        def bigram_table(ids, vocabulary):
            counts = torch.ones(vocabulary, vocabulary)
            counts[ids[:-1], ids[1:]] += 1
            return counts / counts.sum(1, keepdim=True)
        """,
        "counted once",
    ),
    (SLICED_WINDOWS.format("random.randint(0, len(ids) - context)"), "run off the end"),
    (SLICED_WINDOWS.format("random.randrange(len(ids) - context - 1)"), "never drawn"),
    (SLICED_WINDOWS.format("random.Random(0).randrange(len(ids) - context)"), "same batch"),
    ("def random_windows(ids, batch, context): return None", "not right yet"),
    (EMA_TEMPLATE.format("a = decay * a + (1 - decay) * m"), "never changes"),
    (EMA_TEMPLATE.format("a.data = (1 - decay) * a.data + decay * m.data"), "swapped"),
    (EMA_TEMPLATE.format("torch.optim.swa_utils.get_ema_avg_fn(decay)(a, m, 1)"), "not your own"),
    (
        """
        def cosine_schedule(progress, warm_up):
            optimizer = torch.optim.SGD([torch.zeros(1)], lr=1)
            return torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 10).get_last_lr()[0]
        """,
        "not your own",
    ),
]


@pytest.mark.parametrize("source", CORRECT_ALTERNATIVES)
def test_alternative_correct_answers_pass(evaluate_source, source):
    verdict = evaluate_source(source)
    assert verdict.status is Status.PASSED, verdict


@pytest.mark.parametrize(("source", "headline"), INCORRECT_ALTERNATIVES)
def test_alternative_incorrect_answers_get_the_expected_diagnosis(
    evaluate_source, source, headline
):
    assert headline in evaluate_source(source).headline


def test_bigram_table_matches_hand_computed_probabilities():
    table = bigram_table(torch.tensor(["abn".index(letter) for letter in "banana"]), 3)
    expected = [[1 / 5, 1 / 5, 3 / 5], [2 / 4, 1 / 4, 1 / 4], [3 / 5, 1 / 5, 1 / 5]]
    torch.testing.assert_close(table, torch.tensor(expected))


@pytest.mark.parametrize("warm_up_steps", [0, 5])
def test_cosine_schedule_matches_transformers(warm_up_steps):
    from transformers import get_cosine_schedule_with_warmup

    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1)
    (expected,) = get_cosine_schedule_with_warmup(optimizer, warm_up_steps, 40).lr_lambdas
    actual = [cosine_schedule(step / 40, warm_up_steps / 40) for step in range(41)]
    assert actual == pytest.approx([expected(step) for step in range(41)])


def test_update_average_matches_torch_ema():
    actual, expected, model = (with_weights(nn.Linear(3, 2), seed) for seed in (0, 0, 1))
    update_average(actual, model, 0.9)
    get_ema_multi_avg_fn(0.9)(list(expected.parameters()), list(model.parameters()), None)
    torch.testing.assert_close(actual.state_dict(), expected.state_dict())


@given(st.text("ab ", max_size=12), st.text("ab ", max_size=20))
def test_longest_copy_matches_difflib(sample, text):
    matcher = SequenceMatcher(None, sample, text, autojunk=False)
    assert longest_copy(sample, text) == matcher.find_longest_match().size
