"""A WordPiece tokenizer trained for one task, whose decoding preserves the spaces."""

from collections.abc import Iterable

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[START]", "[END]", "[MASK]"]


def train_wordpiece(texts: Iterable[str], vocab_size: int, lowercase: bool = False) -> Tokenizer:
    """Train on `texts`. A word-initial subword starts with ▁, so "l'eau" differs from "l' eau".

    BERT prefixes the other subwords with ## instead, which loses the spaces around punctuation.
    """
    options = {"unk_token": "[UNK]", "continuing_subword_prefix": ""}
    tokenizer = Tokenizer(models.WordPiece(**options))
    steps = [normalizers.NFC(), normalizers.Replace("’", "'"), normalizers.Strip()]
    steps += [normalizers.Replace(Regex(r"\s+"), " "), *[normalizers.Lowercase()] * lowercase]
    tokenizer.normalizer = normalizers.Sequence(steps)
    word_splitter = pre_tokenizers.Split(Regex(r"▁?(\w+'?|[^\w▁])"), "isolated")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Metaspace(), word_splitter])
    tokenizer.decoder = decoders.Metaspace()
    trainer = trainers.WordPieceTrainer(
        vocab_size=vocab_size,
        special_tokens=SPECIAL_TOKENS,
        continuing_subword_prefix="",
        limit_alphabet=10**6,
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


def read_wordpiece(serialized: str) -> Tokenizer:
    tokenizer = Tokenizer.from_str(serialized)
    tokenizer.encode_special_tokens = True  # A literal "[PAD]" in the input is ordinary text.
    return tokenizer
