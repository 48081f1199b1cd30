"""Format tokens as labels with visible whitespace."""

from typing import Any


def escape_whitespace(text: str) -> str:
    """Replace spaces, line breaks and tabs with visible symbols."""
    return text.translate({ord(" "): "␣", ord("\n"): "↵", ord("\t"): "→", ord("\r"): "␍"})


def token_labels(tokenizer: Any, ids: Any) -> list[str]:
    """A label for each id in the 1-D `ids`. ␣ is a space, and � an incomplete UTF-8 sequence."""
    tokens = tokenizer.convert_ids_to_tokens([int(token_id) for token_id in ids])
    if type(tokenizer.backend_tokenizer.decoder).__name__ == "ByteLevel":
        tokens = [tokenizer.convert_tokens_to_string([token or "?"]) for token in tokens]
    return [escape_whitespace((token or "?").replace("▁", " ")) for token in tokens]
