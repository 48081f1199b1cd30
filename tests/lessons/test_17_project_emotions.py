from collections import Counter

import pytest
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix, f1_score
from sklearn.pipeline import make_pipeline

from course_lessons.lesson_17_project_emotions.exercises import (
    LABELS,
    confusion_counts,
    sample_labels,
)
from course_utils.checks import Draw
from course_utils.checks.result import Status
from course_utils.text.emotion_sample import emotion_sample
from course_utils.training.data_sets import split_pairs
from course_utils.training.emotions import IGNORE, macro_f1, mask_tokens
from course_utils.training.examples import MASK

CORRECT_ALTERNATIVES = [
    """
    def confusion_counts(truth, predicted, labels):
        pairs = list(zip(truth, predicted))
        return [[pairs.count((row, column)) for column in labels] for row in labels]
    """,
    """
    def confusion_counts(truth, predicted, labels):
        def one_hot(names):
            return torch.eye(len(labels))[[labels.index(name) for name in names]]

        return one_hot(truth).T @ one_hot(predicted)
    """,
    """
    def macro_f1(truth, predicted):
        scores = []
        for label in {*truth, *predicted}:
            true_positives = sum(t == p == label for t, p in zip(truth, predicted))
            precision = true_positives / predicted.count(label) if true_positives else 0
            recall = true_positives / truth.count(label) if true_positives else 0
            scores.append(2 * precision * recall / (precision + recall) if true_positives else 0.0)
        return torch.tensor(scores).mean()
    """,
    """
    def split_and_balance(rows, every):
        test = rows[::every]
        del rows[::every]
        groups = [[row for row in rows if row[1] == label] for label in {row[1] for row in rows}]
        max_count = max(map(len, groups))
        return [row for group in groups for row in group * (max_count // len(group))], test
    """,
    """
    def mask_tokens(ids, vocabulary):
        def sample_bernoulli(probability):
            return torch.bernoulli(torch.full(ids.shape, probability)).bool()

        chosen = sample_bernoulli(0.15) & (ids >= 5)
        masked = chosen & sample_bernoulli(0.8)
        replaced = chosen & ~masked & sample_bernoulli(0.5)
        changed = ids.clone()
        changed[masked] = MASK
        changed[replaced] = torch.randint(5, vocabulary, (int(replaced.sum()),))
        return [changed, torch.where(chosen, ids, -100)]
    """,
    """
    import random

    def mask_tokens(ids, vocabulary):
        rng = random.Random(torch.randint(10**9, ()).item())
        changed, labels = ids.tolist(), torch.full_like(ids, IGNORE).tolist()
        for row, answers in zip(changed, labels):
            indices = [index for index, token in enumerate(row) if token > MASK]
            for index in rng.sample(indices, round(0.15 * len(indices))):
                answers[index] = row[index]
                outcomes = [MASK, rng.randrange(MASK + 1, vocabulary), row[index]]
                (row[index],) = rng.choices(outcomes, [8, 1, 1])
        return torch.tensor(changed), torch.tensor(labels)
    """,
    """
    from sklearn.metrics import f1_score

    def gap_interval(truth, first, second, resamples):
        def compute_scores(predictions):
            pairs = zip(np.array(truth)[resamples], np.array(predictions)[resamples])
            return np.array([f1_score(*pair, average="macro") for pair in pairs])

        return np.quantile(compute_scores(first) - compute_scores(second), [0.025, 0.975])
    """,
    """
    def word_effects(probabilities, text):
        best, label = probabilities([text])[0].max(dim=0)
        effects = []
        for index in range(len(text.split())):
            words = text.split()
            del words[index]
            effects.append(float(best - probabilities([" ".join(words)])[0, label]))
        return effects
    """,
]


@pytest.mark.parametrize("source", CORRECT_ALTERNATIVES)
def test_alternative_correct_answers_pass(evaluate_source, source):
    verdict = evaluate_source(source)
    assert verdict.status is Status.PASSED, verdict


@pytest.mark.parametrize(
    "definition",
    [
        "def macro_f1(t, p): return metrics.f1_score(t, p, average='macro')",
        "def confusion_counts(t, p, labels): return metrics.confusion_matrix(t, p, labels=labels)",
    ],
)
def test_scikit_learn_metrics_are_forbidden_calls(evaluate_source, definition):
    assert evaluate_source(f"from sklearn import metrics\n{definition}").status is Status.BORROWED


def test_masking_that_mutates_its_input_fails(evaluate_source):
    verdict = evaluate_source("""
    def mask_tokens(ids, vocabulary):
        chosen = (torch.rand(ids.shape) < 0.15) & (ids > MASK)
        uniform_sample = torch.rand(ids.shape)
        labels = torch.where(chosen, ids, IGNORE)
        ids[chosen & (uniform_sample < 0.9)] = MASK
        replaced = chosen & (uniform_sample < 0.1)
        ids[replaced] = torch.randint_like(ids, 5, vocabulary)[replaced]
        return ids, labels
    """)
    assert verdict.status is Status.FAILED
    assert "ids is not modified" in verdict.evidence


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("count", [1, 2, 3, 5, 8, 200])
def test_metrics_match_scikit_learn(count):
    for seed in range(5):
        draw = Draw(seed)
        y_true, y_pred = sample_labels(draw, count), sample_labels(draw, count)
        expected = f1_score(y_true, y_pred, average="macro")
        assert macro_f1(y_true, y_pred) == pytest.approx(expected)
        table = confusion_matrix(y_true, y_pred, labels=LABELS)
        assert confusion_counts(y_true, y_pred, LABELS).tolist() == table.tolist()


def test_mask_tokens_matches_bert_proportions():
    ids = torch.full((400, 1000), 7)
    masked_ids, labels = mask_tokens(ids, vocabulary=10_000)
    selected = masked_ids[labels != IGNORE]
    assert len(selected) / ids.numel() == pytest.approx(0.15, abs=0.005)
    fractions = [(selected == token).float().mean().item() for token in (MASK, 7)]
    assert fractions == pytest.approx([0.8, 0.1], abs=0.01)


def test_fallback_dataset_has_sixty_distinct_texts_per_label():
    rows = emotion_sample()
    counts = Counter(label for _, label in rows)
    assert sorted(counts) == ["anger", "disgust", "fear", "joy", "neutral", "sadness", "surprise"]
    assert min(counts.values()) >= 60
    assert len({text.casefold() for text, _ in rows}) == len(rows)


def test_linear_classifier_beats_majority_baseline_on_fallback_dataset():
    data = split_pairs("fallback", emotion_sample(), by_label=True)
    model = make_pipeline(TfidfVectorizer(), LogisticRegression(class_weight="balanced"))
    texts, y_true = zip(*data.test)
    y_pred = model.fit(*zip(*data.train)).predict(texts)
    assert macro_f1(y_true, y_pred) > macro_f1(y_true, ["joy"] * len(y_true)) + 0.4
