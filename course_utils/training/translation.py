"""Project 3: an encoder-decoder model for translation."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from torch import Tensor, nn

from ..beam import beam_search
from ..errors import CourseError
from ..models.interface import Transformer
from ..parts import KVCache, OutputHead, make_causal_mask_with_past, padding_mask
from ..text.bleu import bleu
from ..text.wordpiece import read_wordpiece, train_wordpiece
from .examples import (
    END,
    PAD,
    START,
    Data,
    batch_indices_by_length,
    make_length_batch_sampler,
    pad_batch,
)
from .layers import TransformerStack, make_model_config
from .loop import LossFunction
from .recipe import Budget, Recipe

DEFAULT_BUDGET = Budget(minutes=5)
RECIPE = Recipe(
    width=128,
    heads=4,
    layers=3,
    decoder_layers=2,
    hidden_width=256,
    context=512,
    pieces=3000,
    token_size=0.12,
    batch=56,
    muon_rate=0.012,
    adam_rate=0.02,
    smoothing=0.1,
)
LONGER = replace(RECIPE, batch=80, muon_rate=0.01, adam_rate=0.012, weight_decay=0.05)


def select_recipe(budget: Budget) -> Recipe:
    """The default hyperparameters for a run of length `budget`."""
    return LONGER if budget.is_longer_than(steps=1000, minutes=2) else RECIPE


def make_vocabulary(data: Data, recipe: Recipe) -> dict[str, Any]:
    """Train one tokenizer on both languages, so that a name has the same tokens in each."""
    sentences = (sentence for pair in data.train for sentence in pair)
    return {"tokenizer": train_wordpiece(sentences, recipe.pieces).to_str()}


class Translator(Transformer):
    """An encoder-decoder whose encoder, decoder and output head share one embedding matrix."""

    def __init__(self, recipe: Recipe, vocabulary: dict[str, Any]) -> None:
        super().__init__()
        self.recipe, self.tokenizer = recipe, read_wordpiece(vocabulary["tokenizer"])
        self.config = make_model_config(
            recipe, self.tokenizer.get_vocab_size(), start_id=START, end_ids=(END,), pad_id=PAD
        )
        self.tokens = nn.Embedding(self.config.vocabulary, recipe.width)
        nn.init.normal_(self.tokens.weight, std=recipe.token_size)
        self.encoder = TransformerStack(recipe, recipe.layers)
        self.decoder = TransformerStack(recipe, recipe.decoder_layers, reads_source=True)
        self.head = OutputHead(self.tokens.weight)

    def encode(self, ids: Tensor, attention_mask: Tensor) -> Tensor:
        return self.encoder(self.tokens(ids), bias=padding_mask(attention_mask))

    def decode(
        self, ids: Tensor, source: Tensor, source_mask: Tensor, cache: KVCache | None = None
    ) -> Tensor:
        bias = make_causal_mask_with_past(cache.length if cache else 0, ids)
        x = self.tokens(ids)
        return self.decoder(x, source, padding_mask(source_mask), bias=bias, cache=cache)

    def forward(self, ids: Tensor, decoder_ids: Tensor) -> Tensor:
        mask = ids != PAD
        return self.head(self.decode(decoder_ids, self.encode(ids, mask), mask))

    def tokenize_texts(self, texts: Sequence[str]) -> list[list[int]]:
        rows = [[*encoding.ids, END] for encoding in self.tokenizer.encode_batch_fast(list(texts))]
        for text, row in zip(texts, rows):
            if len(row) > self.recipe.context:
                raise CourseError(
                    f"{text[:40]!r}... has {len(row)} tokens, and the limit is "
                    f"{self.recipe.context}. Split it into sentences."
                )
        return rows

    def translate(self, texts: Sequence[str], beams: int = 4) -> list[str]:
        """Translate each of `texts` by beam search. `beams` (num_beams) of 1 is greedy."""
        rows, result = self.tokenize_texts(texts), [""] * len(texts)
        for indices in batch_indices_by_length(rows, 64):
            ids = pad_batch([rows[index] for index in indices], self.tokens.weight.device)
            max_length = min(self.recipe.context, 2 * ids.shape[1] + 10)
            outputs = beam_search(self, ids, ids != PAD, beams, max_length)
            for index, output in zip(indices, outputs):
                result[index] = self.tokenizer.decode(output) if texts[index].strip() else ""
        return result


Model = Translator


def smoothed_loss(logits: Tensor, labels: Tensor, smoothing: float) -> Tensor:
    """Mean cross-entropy over the labels that are not PAD. logits: (batch, tokens, vocabulary).

    Label smoothing: the target is 1 - smoothing on the label, plus smoothing spread uniformly.
    """
    # BEGIN ANSWER
    log_probabilities = logits.log_softmax(dim=-1)
    label_term = log_probabilities.gather(-1, labels[..., None])[..., 0]
    losses = -(1 - smoothing) * label_term - smoothing * log_probabilities.mean(dim=-1)
    return losses[labels != PAD].mean()
    # END ANSWER


def training_loss(model: Translator, data: Data) -> LossFunction:
    """Make the loss function: label-smoothed cross-entropy on batches of `data.train`."""
    recipe = model.recipe
    sources, targets = (model.tokenize_texts(side) for side in zip(*data.train))
    lengths = [max(len(source), len(target)) for source, target in zip(sources, targets)]
    sample_batch = make_length_batch_sampler(lengths, recipe.batch, recipe.seed)

    def compute_batch_loss(model: Translator, step: int) -> Tensor:
        indices, device = sample_batch(step), model.tokens.weight.device
        source = pad_batch([sources[index] for index in indices], device)
        target = pad_batch([[START, *targets[index]] for index in indices], device)
        # Teacher forcing: the decoder's input is the target, and its labels are shifted by one.
        return smoothed_loss(model(source, target[:, :-1]), target[:, 1:], recipe.smoothing)

    return compute_batch_loss


def compute_metrics(model: Translator, examples: Sequence[tuple[str, str]]) -> dict[str, float]:
    """Corpus BLEU on (source, reference) `examples`."""
    sources, references = zip(*examples)
    return {"bleu": bleu(model.translate(sources), references)}
