"""The fallback dataset for translation: English and French captions, from a small grammar."""

import hashlib
import tomllib
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple, TypeVar

Option = TypeVar("Option")
Phrase = tuple[str, str]  # English, French
PAIR_COUNT = 8000
LEXICON = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
ADJECTIVES, VERBS = LEXICON["adjectives"], LEXICON["verbs"]


class Noun(NamedTuple):
    english: str
    french: str
    is_feminine: bool
    category: str


def get_nouns(categories: Sequence[str]) -> list[Noun]:
    return [
        Noun(english, french, gender == "f", category)
        for category in categories
        for english, (french, gender) in LEXICON["nouns"][category].items()
    ]


class Chooser:
    """Pseudorandom choices from a hash of `seed`, which are stable across Python versions."""

    def __init__(self, seed: int) -> None:
        self.digits = int.from_bytes(hashlib.sha256(str(seed).encode()).digest(), "big")

    def __call__(self, options: Sequence[Option]) -> Option:
        self.digits, index = divmod(self.digits, len(options))
        return options[index]


def has_initial_vowel(french: str) -> bool:
    return french[0] in "aeiouéh"  # Every h in this grammar is silent.


def pluralize_french(word: str) -> str:
    if word.endswith(("s", "x")):
        return word
    if word.endswith("al"):
        return word.removesuffix("al") + "aux"
    return word + ("x" if word.endswith("eau") else "s")


def generate_noun_phrase(
    choose: Chooser, noun: Noun, is_plural: bool, before: str, after: str
) -> Phrase:
    """`before` and `after` are the categories of the optional adjectives around the French noun."""
    plural = LEXICON["english_plurals"].get(noun.english, noun.english + "s")
    english, french = [plural if is_plural else noun.english], [noun.french]
    if choose([False, True]):
        english.insert(0, adjective := choose(list(ADJECTIVES[after])))
        french.append(ADJECTIVES[after][adjective][noun.is_feminine])
    if choose([False, False, True]):
        # English adjective order: size precedes color, but mood precedes age.
        english.insert(-1 if after == "moods" else 0, adjective := choose(list(ADJECTIVES[before])))
        french.insert(0, ADJECTIVES[before][adjective][noun.is_feminine])
    if is_plural:
        french = [pluralize_french(word) for word in french]
    elif french[0] == "vieux" and has_initial_vowel(noun.french):
        french[0] = "vieil"

    determiner = choose(["the", "two", "three"] if is_plural else ["a", "a", "the"])
    article = LEXICON["determiners"][determiner][noun.is_feminine] + " "
    if determiner == "the" and is_plural:
        article = "les "
    elif determiner == "the" and has_initial_vowel(french[0]):
        article = "l'"
    elif determiner == "a" and english[0][0] in "aeiou":
        determiner = "an"
    return " ".join([determiner, *english]), article + " ".join(french)


def apply_contractions(french: str) -> str:
    for expanded, contraction in [(" de le ", " du "), (" de les ", " des "), (" de un", " d'un")]:
        french = french.replace(expanded, contraction)
    return french


def generate_sentence(choose: Chooser) -> Phrase:
    subject, is_plural = choose(get_nouns(["people", "animals"])), choose([False, False, True])
    is_person = subject.category == "people"
    adjectives = ("ages", "moods") if is_person else ("sizes", "animal_colors")
    verbs = VERBS["any_subject"] | (VERBS["human_subject"] if is_person else {})
    verb, (singular, plural, object_categories) = choose(list(verbs.items()))
    phrases = [
        generate_noun_phrase(choose, subject, is_plural, *adjectives),
        (f"are {verb}", plural) if is_plural else (f"is {verb}", singular),
    ]
    if object_categories:
        noun = choose(get_nouns(object_categories))
        is_plural_object = is_plural if verb == "wearing" else choose([False, False, True])
        colors = "animal_colors" if noun.category == "animals" else "colors"
        phrases.append(generate_noun_phrase(choose, noun, is_plural_object, "sizes", colors))
    if choose([False, False, True] if object_categories else [False, True, True]):
        phrases.append(choose(LEXICON["locations"]))
    english, french = (" ".join(side).capitalize() + "." for side in zip(*phrases))
    return english, apply_contractions(french)


def sentence_pairs() -> list[tuple[str, str]]:
    """Generate PAIR_COUNT distinct (English, French) sentence pairs, deterministically."""
    pairs: dict[str, str] = {}
    seeds = count()
    while len(pairs) < PAIR_COUNT:
        pairs.setdefault(*generate_sentence(Chooser(next(seeds))))
    return list(pairs.items())
