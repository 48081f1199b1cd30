"""BLEU: the precision of a hypothesis's 1- to 4-grams against a reference translation."""

import math
from collections import Counter
from collections.abc import Sequence
from importlib import import_module

import regex

# The scripts that are written without spaces between words.
UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"


def select_tokenizer(references: Sequence[str]) -> str:
    """The name of sacrebleu's tokenizer for the script of `references`.

    "zh" for Chinese, "char" for other scripts without spaces, and otherwise the standard "13a".
    """
    text = " ".join(references)
    unspaced_text = "".join(regex.findall(f"[{UNSPACED_SCRIPTS}]", text))
    spaced_words = regex.findall(rf"[^\W\d{UNSPACED_SCRIPTS}]+", text)
    if len(unspaced_text) <= len(spaced_words):
        return "13a"
    is_chinese = len(regex.findall(r"\p{Han}", unspaced_text)) > 0.9 * len(unspaced_text)
    return "zh" if is_chinese else "char"


def words_of(sentence: str, tokenizer: str = "13a") -> list[str]:
    """Tokenize as sacrebleu does. Scores are comparable only under the same `tokenizer`."""
    module = import_module(f"sacrebleu.tokenizers.tokenizer_{tokenizer}")
    return getattr(module, f"Tokenizer{tokenizer.capitalize()}")()(sentence).split()


def clipped_matches(hypothesis: Sequence[str], reference: Sequence[str], n: int) -> tuple[int, int]:
    """Return the clipped count of matching n-grams, and the hypothesis's total count of n-grams.

    An n-gram is a run of `n` words. Each one in `reference` can be matched only once.
    """
    # BEGIN ANSWER
    hypothesis_ngrams, reference_ngrams = (
        Counter(tuple(words[start : start + n]) for start in range(len(words) - n + 1))
        for words in (hypothesis, reference)
    )
    return (hypothesis_ngrams & reference_ngrams).total(), hypothesis_ngrams.total()
    # END ANSWER


def check_pairing(hypotheses: Sequence[str], references: Sequence[str]) -> None:
    """Raise ValueError unless both are flat, non-empty lists of strings of the same length."""
    for sentences in (hypotheses, references):
        if isinstance(sentences, str) or not all(isinstance(s, str) for s in sentences):
            raise ValueError("hypotheses and references must be flat lists of strings.")
    if len(hypotheses) != len(references) or not hypotheses:
        raise ValueError(
            f"There are {len(hypotheses)} hypotheses, but {len(references)} references."
        )


def bleu(hypotheses: Sequence[str], references: Sequence[str]) -> float:
    """Corpus BLEU, from 0 to 100, with one reference per hypothesis. 0 if no 4-gram matches."""
    check_pairing(hypotheses, references)
    tokenizer = select_tokenizer(references)
    pairs = [
        (words_of(hypothesis, tokenizer), words_of(reference, tokenizer))
        for hypothesis, reference in zip(hypotheses, references)
    ]
    # BEGIN ANSWER
    precisions = []
    for n in (1, 2, 3, 4):
        counts = [clipped_matches(hypothesis, reference, n) for hypothesis, reference in pairs]
        matched, total = sum(count[0] for count in counts), sum(count[1] for count in counts)
        if matched == 0:
            return 0.0
        precisions.append(matched / total)
    hypothesis_length = sum(len(hypothesis) for hypothesis, _ in pairs)
    reference_length = sum(len(reference) for _, reference in pairs)
    brevity_penalty = min(1.0, math.exp(1 - reference_length / hypothesis_length))
    return 100 * brevity_penalty * math.prod(precisions) ** (1 / 4)
    # END ANSWER
