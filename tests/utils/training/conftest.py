import csv
import itertools

import pytest

ANIMALS = {"cat": "le chat", "dog": "le chien", "bird": "l'oiseau", "elephant": "l'éléphant"}
VERBS = {"sees": "voit", "follows": "suit", "hears": "entend", "fears": "craint"}
MOODS = {"joy": ["happy", "glad", "delighted"], "fear": ["afraid", "scared", "frightened"]}


def write_table(path, header, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


@pytest.fixture
def data_files(tmp_path):
    """The path of a small user-supplied data file, for each project."""
    text = tmp_path / "poème.txt"
    text.write_text("Le thé est prêt, dit-elle.\n" * 60, encoding="utf-8")
    labeled_rows = [
        (f"Well, the {animal} is {word}{punctuation}", label)
        for label, words in MOODS.items()
        for word, animal, punctuation in itertools.product(words, ANIMALS, ".!?")
    ]
    pairs = [
        (f"The {a} {verb} the {b}.", f"{ANIMALS[a].capitalize()} {VERBS[verb]} {ANIMALS[b]}.")
        for a, verb, b in itertools.product(ANIMALS, VERBS, ANIMALS)
    ]
    return {
        "shakespeare": text,
        "emotions": write_table(tmp_path / "moods.csv", ["text", "label"], labeled_rows),
        "translation": write_table(tmp_path / "pairs.csv", ["source", "target"], pairs),
    }
