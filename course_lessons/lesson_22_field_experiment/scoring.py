"""A scoring rule for replies, to pass to `marked_by`."""

import re

from .trials import normalize_name

PHRASE_START = r"(?<!\w)(?!(?<=\d[.,])\d|(?<=[-−])\d)"  # not within a word, nor after "3." or "-"
PHRASE_END = r"(?!\w|(?<=\d)[.,]\d)"  # not within a word, nor before ".5"


def contains_phrase(reply: str, phrase: str) -> bool:
    """Whether `reply` contains `phrase` as whole words: "4" is not in "14", "-4" or "4.5"."""
    pattern = PHRASE_START + re.escape(normalize_name(phrase)) + PHRASE_END
    return bool(phrase.strip() and re.search(pattern, normalize_name(reply)))
