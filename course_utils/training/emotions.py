"""Project 2: a text classifier, with optional masked-language-model pretraining."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from ..models.interface import Transformer
from ..parts import OutputHead, padding_mask
from ..sampling import eval_mode
from ..text.wordpiece import read_wordpiece, train_wordpiece
from .examples import (
    MASK,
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

DEFAULT_BUDGET = Budget(minutes=1)
IGNORE = -100  # the default ignore_index of torch's cross_entropy
RECIPE = Recipe(
    width=96,
    heads=4,
    layers=2,
    hidden_width=192,
    context=64,
    pieces=8000,
    rotary=False,
    token_size=0.02,
    batch=128,
    muon_rate=0.005,
    adam_rate=0.002,
    average_over=0.3,
    token_dropout=0.25,
    balance=0.3,
)
# RECIPE overfits after a few epochs, so longer runs get stronger regularization.
LONGER = replace(
    RECIPE,
    muon_rate=0.003,
    adam_rate=0.001,
    weight_decay=1.0,
    token_dropout=0.2,
    adversary=0.07,
    balance=0.25,
)


def select_recipe(budget: Budget) -> Recipe:
    """The default hyperparameters for a run of length `budget`."""
    return LONGER if budget.is_longer_than(steps=700, minutes=0.4) else RECIPE


def make_vocabulary(data: Data, recipe: Recipe) -> dict[str, Any]:
    """Train a WordPiece tokenizer of `recipe.pieces` tokens on `data.train`; list its labels."""
    tokenizer = train_wordpiece((text for text, _ in data.train), recipe.pieces, lowercase=True)
    return {"tokenizer": tokenizer.to_str(), "labels": sorted({label for _, label in data.train})}


class Classifier(Transformer):
    """An encoder of `recipe`'s sizes, with `vocabulary`'s tokenizer and labels."""

    def __init__(self, recipe: Recipe, vocabulary: dict[str, Any]) -> None:
        super().__init__()
        self.recipe, self.labels = recipe, vocabulary["labels"]
        self.tokenizer = read_wordpiece(vocabulary["tokenizer"])
        self.config = make_model_config(recipe, self.tokenizer.get_vocab_size(), pad_id=PAD)
        self.tokens = nn.Embedding(self.config.vocabulary, recipe.width)
        nn.init.normal_(self.tokens.weight, std=recipe.token_size)
        self.stack = TransformerStack(recipe, recipe.layers)
        self.token_head = OutputHead(self.tokens.weight)  # used only in pretraining
        self.label_head = nn.Linear(recipe.width, len(self.labels))

    def encode(self, ids: Tensor) -> Tensor:
        return self.stack(self.tokens(ids), bias=padding_mask(ids != PAD))

    def forward(self, ids: Tensor) -> Tensor:
        """(batch, tokens) ids to (batch, labels) logits, by mean pooling without the padding."""
        mask = (ids != PAD)[..., None]
        return self.label_head((self.encode(ids) * mask).sum(dim=1) / mask.sum(dim=1))

    def tokenize_texts(self, texts: Sequence[str]) -> list[list[int]]:
        """Return each text's token ids, after START and truncated to the context length."""
        encodings = self.tokenizer.encode_batch_fast(list(texts))
        return [[START, *encoding.ids][: self.recipe.context] for encoding in encodings]

    def probabilities(self, texts: Sequence[str]) -> Tensor:
        """Predict the (texts, labels) class probabilities."""
        rows, result = self.tokenize_texts(texts), torch.zeros(len(texts), len(self.labels))
        with eval_mode(self):
            for indices in batch_indices_by_length(rows, 128):
                ids = pad_batch([rows[index] for index in indices], self.tokens.weight.device)
                result[indices] = self(ids).softmax(dim=-1).cpu()
        return result

    def classify(self, texts: Sequence[str]) -> list[str]:
        return [self.labels[index] for index in self.probabilities(texts).argmax(dim=-1).tolist()]


Model = Classifier


def compute_adversarial_loss(
    compute_loss: Callable[[], Tensor], embedding: nn.Embedding, epsilon: float
) -> Tensor:
    """The loss with each text's embeddings perturbed along its gradient (Miyato et al., 2017).

    The perturbation's norm is `epsilon` times the mean embedding norm. It acts as a regularizer.
    """
    captured: list[Tensor] = []
    with embedding.register_forward_hook(lambda _, __, output: captured.append(output)):
        (gradient,) = torch.autograd.grad(compute_loss(), captured)
    direction = gradient / (gradient.norm(dim=(1, 2), keepdim=True) + 1e-12)
    perturbation = epsilon * captured[0].detach().norm(dim=-1).mean() * direction
    with embedding.register_forward_hook(lambda _, __, output: output + perturbation):
        return compute_loss()


def training_loss(model: Classifier, data: Data) -> LossFunction:
    """Make the loss function: class-weighted cross-entropy on batches of `data.train`."""
    recipe, rows = model.recipe, model.tokenize_texts([text for text, _ in data.train])
    label_indices = {label: index for index, label in enumerate(model.labels)}
    labels = torch.tensor([label_indices[label] for _, label in data.train])
    # Macro-F1 weights all classes equally, so the loss upweights the rare ones.
    class_counts = labels.bincount(minlength=len(label_indices)).clamp(min=1)
    class_weights = class_counts ** -float(recipe.balance)
    sample_batch = make_length_batch_sampler([len(row) for row in rows], recipe.batch, recipe.seed)

    def compute_batch_loss(model: Classifier, step: int) -> Tensor:
        indices, device = sample_batch(step), model.tokens.weight.device
        ids = pad_batch([rows[index] for index in indices], device)
        is_dropped = (torch.rand(ids.shape).to(device) < recipe.token_dropout) & (ids > MASK)
        ids, targets = ids.masked_fill(is_dropped, MASK), labels[indices].to(device)

        def compute_loss() -> Tensor:
            return nn.functional.cross_entropy(model(ids), targets, class_weights.to(device))

        if recipe.adversary:
            return compute_adversarial_loss(compute_loss, model.tokens, recipe.adversary)
        return compute_loss()

    return compute_batch_loss


def mask_tokens(ids: Tensor, vocabulary: int) -> tuple[Tensor, Tensor]:
    """Select 15% of the non-special `ids`: 80% become MASK, 10% a random token, and 10% stay.

    `vocabulary` is vocab_size. Returns the masked ids, and labels: the original id where selected,
    IGNORE elsewhere.
    """
    # BEGIN ANSWER
    is_selected = (torch.rand(ids.shape) < 0.15) & (ids > MASK)  # ids up to MASK are special
    uniform_sample = torch.rand(ids.shape)
    masked_ids = ids.masked_fill(is_selected & (uniform_sample < 0.8), MASK)
    random_ids = torch.randint(MASK + 1, vocabulary, ids.shape)
    masked_ids = torch.where(is_selected & (uniform_sample >= 0.9), random_ids, masked_ids)
    return masked_ids, ids.masked_fill(~is_selected, IGNORE)
    # END ANSWER


def make_pretraining_loss(model: Classifier, texts: Sequence[str]) -> LossFunction:
    """Make the masked-language-model loss function on `texts`, which needs no labels."""
    recipe, rows = model.recipe, model.tokenize_texts(texts)
    sample_batch = make_length_batch_sampler([len(row) for row in rows], recipe.batch, recipe.seed)

    def compute_batch_loss(model: Classifier, step: int) -> Tensor:
        ids = pad_batch([rows[index] for index in sample_batch(step)])
        masked = mask_tokens(ids, model.tokens.num_embeddings)
        masked_ids, labels = (tensor.to(model.tokens.weight.device) for tensor in masked)
        is_selected = labels != IGNORE
        logits = model.token_head(model.encode(masked_ids)[is_selected])
        total = nn.functional.cross_entropy(logits, labels[is_selected], reduction="sum")
        return total / is_selected.sum().clamp(min=1)  # A short batch may select no token.

    return compute_batch_loss


def macro_f1(truth: Sequence[str], predicted: Sequence[str]) -> float:
    """The unweighted mean F1 of the labels in `truth` (y_true) or `predicted` (y_pred)."""
    # BEGIN ANSWER
    true_positives = Counter(t for t, p in zip(truth, predicted, strict=True) if t == p)
    counts = Counter(truth) + Counter(predicted)
    return sum(2 * true_positives[label] / counts[label] for label in counts) / len(counts)
    # END ANSWER


def compute_metrics(model: Classifier, examples: Sequence[tuple[str, str]]) -> dict[str, float]:
    """Return the macro-F1 and accuracy of `model` on (text, label) `examples`."""
    texts, truth = zip(*examples)
    predicted = model.classify(texts)
    accuracy = sum(t == p for t, p in zip(truth, predicted)) / len(truth)
    return {"macro_f1": macro_f1(truth, predicted), "accuracy": accuracy}
