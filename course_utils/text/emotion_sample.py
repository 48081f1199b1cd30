"""The fallback dataset for GoEmotions: short sentences, model-written and model-labelled.

It is far smaller and simpler than GoEmotions, so scores on the two are not comparable.
"""

from pathlib import Path


def emotion_sample() -> list[tuple[str, str]]:
    """(text, label) pairs for anger, disgust, fear, joy, neutral, sadness and surprise."""
    _header, *lines = Path(__file__).with_suffix(".tsv").read_text(encoding="utf-8").splitlines()
    return [(text, label) for text, label in (line.split("\t") for line in lines)]
