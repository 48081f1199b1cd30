"""One interface to the Hugging Face, TinyGPT and character-level tokenizers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from course_utils.errors import CourseError
from course_utils.models import tiny
from course_utils.models.interface import Transformer
from course_utils.views.tokens import escape_whitespace, token_labels

if TYPE_CHECKING:
    from course_utils.training.shakespeare import CharacterGPT

MAX_TOKENS = 16  # limited by the figure's size


class Token(NamedTuple):
    text: str  # the span of the input text; empty for a generated token
    id: int


@dataclass(frozen=True)
class TokenizerAdapter:
    tokenize: Callable[[str], list[Token]]
    decode: Callable[[list[int]], str]
    get_label: Callable[[int], str]
    max_tokens: int


def make_tokenizer_adapter(model: Transformer, tokenizer: Any = None) -> TokenizerAdapter:
    """`tokenizer` is required unless `model` is a TinyGPT or has a character vocabulary."""
    max_tokens = min(MAX_TOKENS, model.config.context or MAX_TOKENS)
    if tokenizer is not None:

        def tokenize_text(text: str) -> list[Token]:
            encoding = tokenizer(
                text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
            )
            return [
                Token(text[start:end], token_id)
                for (start, end), token_id in zip(encoding.offset_mapping, encoding.input_ids)
            ]

        def decode_ids(ids: list[int]) -> str:
            return tokenizer.decode(ids, clean_up_tokenization_spaces=False)

        return TokenizerAdapter(
            tokenize_text,
            decode_ids,
            lambda token_id: token_labels(tokenizer, [token_id])[0],
            max_tokens,
        )
    if isinstance(model, tiny.TinyGPT):
        return TokenizerAdapter(
            lambda text: [Token(word, tiny.get_token_id(word)) for word in tiny.split_tokens(text)],
            lambda ids: " ".join(tiny.WORDS[token_id] for token_id in ids),
            lambda token_id: tiny.WORDS[token_id],
            max_tokens,
        )
    if hasattr(model, "characters"):
        gpt = cast("CharacterGPT", model)
        return TokenizerAdapter(
            lambda text: [Token(*pair) for pair in zip(text, gpt.tokenize_text(text).tolist())],
            lambda ids: "".join(gpt.characters[token_id] for token_id in ids),
            lambda token_id: escape_whitespace(gpt.characters[token_id]),
            max_tokens,
        )
    raise CourseError(
        f"{type(model).__name__} needs its tokenizer, but tokenizer is None. "
        "Pass tokenizer=load_tokenizer(name)."
    )
