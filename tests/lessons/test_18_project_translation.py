import hashlib
import itertools
import json
import re

import pytest
import sacrebleu
import torch
from hypothesis import given
from hypothesis import strategies as st

from course_lessons.lesson_18_project_translation.exercises import (
    best_sequences,
    probe_search,
    sample_log_probabilities,
)
from course_utils.checks import Draw
from course_utils.checks.result import Status
from course_utils.text.bleu import bleu, clipped_matches, words_of
from course_utils.text.french_grammar import sentence_pairs
from course_utils.training.examples import PAD
from course_utils.training.translation import smoothed_loss

CORRECT_ALTERNATIVES = [
    """
    def smoothed_loss(logits, labels, smoothing):
        size = logits.shape[-1]
        target = torch.nn.functional.one_hot(labels, size) * (1 - smoothing) + smoothing / size
        losses = -(target * (logits - logits.logsumexp(-1, keepdim=True))).sum(-1)
        return (losses * (labels > 0)).sum() / (labels > 0).sum()
    """,
    """
    def extend_beams(scores, log_probabilities):
        rows = []
        for totals, table in zip(scores.tolist(), log_probabilities.tolist()):
            pool = [(totals[b] + p, b, t) for b, row in enumerate(table) for t, p in enumerate(row)]
            rows.append(sorted(pool, reverse=True)[: len(totals)])
        return [torch.tensor([[entry[i] for entry in row] for row in rows]) for i in range(3)]
    """,
    """
    def best_sequences(next_token, beams, steps):
        output_ids, scores = torch.zeros(1, 1, dtype=torch.long), torch.zeros(1)
        for _ in range(steps):
            totals = scores[:, None] + next_token(output_ids)
            scores, index = totals.flatten().topk(beams)
            parents, tokens = torch.unravel_index(index, totals.shape)
            output_ids = torch.cat([output_ids[parents], tokens[:, None]], dim=1)
        return output_ids[:, 1:], scores
    """,
    """
    def clipped_matches(hypothesis, reference, n):
        ngrams, unused = (list(zip(*(w[i:] for i in range(n)))) for w in (hypothesis, reference))
        matched = 0
        for ngram in ngrams:
            if ngram in unused:
                unused.remove(ngram)
                matched += 1
        return [matched, len(ngrams)]
    """,
    """
    def bleu(hypotheses, references):
        hyps, refs = ([words_of(s) for s in side] for side in (hypotheses, references))
        logarithm = 0
        for n in range(1, 5):
            matched, runs = map(sum, zip(*(clipped_matches(h, r, n) for h, r in zip(hyps, refs))))
            if not matched:
                return 0
            logarithm += math.log(matched / runs) / 4
        ratio = sum(map(len, refs)) / sum(map(len, hyps))
        return 100 * math.exp(logarithm + min(0, 1 - ratio))
    """,
]
FORBIDDEN_ANSWERS = [
    """
    def smoothed_loss(logits, labels, smoothing):
        loss = torch.nn.CrossEntropyLoss(ignore_index=0, label_smoothing=smoothing)
        return loss(logits.mT, labels)
    """,
    """
    import sacrebleu
    def clipped_matches(hypothesis, reference, n):
        score = sacrebleu.corpus_bleu([" ".join(hypothesis)], [[" ".join(reference)]])
        return score.counts[n - 1], score.totals[n - 1]
    """,
    """
    import sacrebleu
    def bleu(hypotheses, references):
        return sacrebleu.corpus_bleu(hypotheses, [references], smooth_method="none").score
    """,
    """
    import sacrebleu
    def bleu(hypotheses, references):
        return sacrebleu.BLEU(smooth_method="none").corpus_score(hypotheses, [references]).score
    """,
]
SENTENCES = st.lists(st.sampled_from(["le", "Le", "chat", "l'été,", "3.5"]), max_size=14).map(
    " ".join
)


@pytest.mark.parametrize("source", CORRECT_ALTERNATIVES)
def test_alternative_correct_answers_pass(evaluate_source, source):
    verdict = evaluate_source(source)
    assert verdict.status is Status.PASSED, verdict


@pytest.mark.parametrize("source", FORBIDDEN_ANSWERS)
def test_library_implementations_are_forbidden_calls(evaluate_source, source):
    assert evaluate_source(source).status is Status.BORROWED


@pytest.mark.parametrize("smoothing", [0.0, 0.1, 1.0])
def test_smoothed_loss_matches_torch_cross_entropy(smoothing):
    logits, labels = Draw(0).normal(2, 3, 5), torch.tensor([[4, 2, 3], [3, PAD, PAD]])
    expected = torch.nn.functional.cross_entropy(
        logits.mT, labels, ignore_index=PAD, label_smoothing=smoothing
    )
    torch.testing.assert_close(smoothed_loss(logits, labels, smoothing), expected)


def test_full_width_beam_search_matches_exhaustive_search():
    tables = sample_log_probabilities(Draw(0), 2, 4, 4)
    total = {
        (first, second): (tables[0, 0, first] + tables[1, first, second]).item()
        for first, second in itertools.product(range(4), repeat=2)
    }
    best = sorted(total, key=total.get, reverse=True)[:4]
    output_ids, scores = probe_search(best_sequences, tables, 4)
    assert list(map(tuple, output_ids.tolist())) == best
    assert scores.tolist() == pytest.approx([total[tokens] for tokens in best])


@given(st.lists(st.tuples(SENTENCES, SENTENCES), min_size=1, max_size=6))
def test_ngram_counts_and_bleu_match_sacrebleu(pairs):
    hypotheses, references = map(list, zip(*pairs))
    expected = sacrebleu.corpus_bleu(hypotheses, [references], smooth_method="none")
    assert bleu(hypotheses, references) == pytest.approx(expected.score)
    for n in (1, 2, 3, 4):
        counts = [clipped_matches(*map(words_of, pair), n) for pair in pairs]
        assert list(map(sum, zip(*counts))) == [expected.counts[n - 1], expected.totals[n - 1]]


@pytest.mark.parametrize("word_limit", [5, 100])
def test_corpus_bleu_matches_sacrebleu_defaults(word_limit):
    references = [french for _, french in sentence_pairs()[:300]]
    hypotheses = [" ".join(s.replace(" la ", " de la ").split()[:word_limit]) for s in references]
    expected = sacrebleu.corpus_bleu(hypotheses, [references]).score
    assert 10 < expected < 99
    assert bleu(hypotheses, references) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("hypotheses", "references", "message"),
    [
        (["un chat", "un chien"], [["un chat", "un chien"]], "flat lists"),
        (["un chat", "un chien"], [["un chat"], ["un chien"]], "flat lists"),
        ([["un", "chat"]], ["un chat"], "flat lists"),
        ("un chat", "un chat", "flat lists"),
        (["un chat", "un chien"], ["un chat"], "2 hypotheses, but 1 references"),
        (["un chat"], ["un chat", "un chien"], "1 hypotheses, but 2 references"),
        ([], [], "0 hypotheses"),
    ],
)
def test_bleu_rejects_nested_or_mismatched_references(hypotheses, references, message):
    with pytest.raises(ValueError, match=message):
        bleu(hypotheses, references)


def test_sentence_pairs_are_distinct_and_deterministic():
    pairs = sentence_pairs()
    assert [len(set(side)) for side in zip(*pairs)] == [8000, 8000]
    assert hashlib.sha256(json.dumps(pairs).encode()).hexdigest().startswith("c60e1dedac418491")


@pytest.mark.parametrize(
    ("english", "french"),
    [
        ("the man", "l'homme"),
        ("an old man", "un vieil homme"),
        ("the old women", "les vieilles femmes"),
        ("a white dress", "une robe blanche"),
        ("two small black horses", "deux petits chevaux noirs"),
        ("the girls are singing", "les filles chantent"),
        ("near the church", "près de l'église"),
        ("near the boats", "près des bateaux"),
        ("near a car", "près d'une voiture"),
    ],
)
def test_sentence_pairs_follow_agreement_order_and_elision_rules(english, french):
    translations = [
        f.lower() for e, f in sentence_pairs() if re.search(rf"\b{english}\b", e.lower())
    ]
    assert translations and all(french in sentence for sentence in translations)


def test_sentence_pairs_have_no_missing_elision():
    unelided = re.compile(r"\b(le|la|de) [aeiouéh]|\bde les?\b|\ba [aeiou]")
    assert [s for pair in sentence_pairs() for s in pair if unelided.search(s.lower())] == []
