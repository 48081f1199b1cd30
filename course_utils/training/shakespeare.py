"""Project 1: a character-level GPT."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..errors import CourseError
from ..models.interface import Transformer
from ..parts import KVCache, make_causal_mask_with_past
from ..sampling import eval_mode, generate
from .examples import Data
from .layers import TransformerStack, make_model_config
from .loop import LossFunction
from .recipe import Budget, Recipe

DEFAULT_BUDGET = Budget(minutes=1)
QUICK = Recipe(
    width=64,
    heads=2,
    layers=2,
    hidden_width=256,
    context=64,
    batch=16,
    muon_rate=0.04,
    adam_rate=0.02,
)
LONGER = replace(
    QUICK,
    width=96,
    heads=3,
    layers=4,
    hidden_width=192,
    token_size=0.1,
    batch=24,
    muon_rate=0.013,
    adam_rate=0.005,
    weight_decay=0.1,
)


def select_recipe(budget: Budget) -> Recipe:
    """The default hyperparameters for a run of length `budget`."""
    return LONGER if budget.is_longer_than(steps=1000, minutes=0.5) else QUICK


def make_vocabulary(data: Data, recipe: Recipe) -> dict[str, Any]:
    """List the characters of `data`, which must be long enough for `recipe.context`."""
    length, min_length = len(data.train) + len(data.test), 10 * (recipe.context + 1)
    if length < min_length:
        raise CourseError(
            f"{data.name} has {length} tokens (characters). A context of {recipe.context} needs at "
            f"least {min_length}, since a tenth is held out."
        )
    return {"characters": "".join(sorted({*data.train, *data.test}))}


class CharacterGPT(Transformer):
    """A decoder-only model of `recipe`'s sizes, whose tokens are `vocabulary["characters"]`."""

    def __init__(self, recipe: Recipe, vocabulary: dict[str, Any]) -> None:
        super().__init__()
        self.recipe, self.characters = recipe, vocabulary["characters"]
        self.config = make_model_config(recipe, len(self.characters))
        self.tokens = nn.Embedding(len(self.characters), recipe.width)
        self.stack = TransformerStack(recipe, recipe.layers)
        self.head = nn.Linear(recipe.width, len(self.characters), bias=False)
        nn.init.normal_(self.tokens.weight, std=recipe.token_size)
        if recipe.zero_outputs:
            nn.init.zeros_(self.head.weight)

    def decode(self, ids: Tensor, _mask: Any = None, cache: KVCache | None = None) -> Tensor:
        bias = make_causal_mask_with_past(cache.length if cache else 0, ids)
        return self.stack(self.tokens(ids), bias=bias, cache=cache)

    def forward(self, ids: Tensor) -> Tensor:
        return self.head(self.decode(ids))

    def tokenize_text(self, text: str) -> Tensor:
        if unknown := sorted(set(text) - set(self.characters)):
            raise CourseError(f"The vocabulary lacks {', '.join(map(repr, unknown[:5]))}.")
        vocabulary_codes, text_codes = (
            np.frombuffer(s.encode("utf-32-le"), "<u4") for s in (self.characters, text)
        )
        return torch.from_numpy(vocabulary_codes.searchsorted(text_codes))

    def sample(
        self, prompt: str, characters: int = 400, temperature: float = 0.8, seed: int | None = None
    ) -> str:
        """Return `prompt` and `characters` new ones. A full context drops its oldest quarter."""
        if not prompt:
            raise CourseError("prompt is empty: it must have at least one character.")
        ids = self.tokenize_text(prompt)[None].to(self.tokens.weight.device)
        while (remaining := len(prompt) + characters - ids.shape[1]) > 0:
            input_ids = ids[:, -max(1, self.recipe.context * 3 // 4) :]
            count = min(remaining, self.recipe.context + 1 - input_ids.shape[1])
            chunk_seed = None if seed is None else seed * 1_000_003 + remaining
            new_ids = generate(self, input_ids, count, temperature, seed=chunk_seed)[:, -count:]
            ids = torch.cat([ids, new_ids], dim=1)
        return "".join(self.characters[token_id] for token_id in ids[0].tolist())


Model = CharacterGPT


def random_windows(ids: Tensor, batch: int, context: int) -> tuple[Tensor, Tensor]:
    """Inputs and targets, both (batch size, context length), from random offsets in `ids`."""
    # BEGIN ANSWER
    starts = torch.randint(len(ids) - context, (batch, 1))
    windows = ids[starts + torch.arange(context + 1)]
    return windows[:, :-1], windows[:, 1:]
    # END ANSWER


def compute_window_loss(model: nn.Module, inputs: Tensor, targets: Tensor) -> Tensor:
    """The mean next-token cross-entropy. `inputs` and `targets` are (batch, context) ids."""
    device = next(model.parameters()).device
    logits = model(inputs.to(device))
    return nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten().to(device))


def training_loss(model: CharacterGPT, data: Data) -> LossFunction:
    """Make the loss function: cross-entropy on a batch of random windows of `data.train`."""
    ids, shape = model.tokenize_text(data.train), (model.recipe.batch, model.recipe.context)
    return lambda model, _: compute_window_loss(model, *random_windows(ids, *shape))


def compute_text_loss(model: nn.Module, ids: Tensor, context: int) -> float:
    """The mean loss over all of `ids`, in non-overlapping windows of `context` tokens."""
    length = (len(ids) - 1) // context * context
    inputs, targets = ids[:length].view(-1, context), ids[1 : length + 1].view(-1, context)
    with eval_mode(model):
        batches = zip(inputs.split(32), targets.split(32))
        total = sum(compute_window_loss(model, x, y).item() * len(x) for x, y in batches)
    return total / len(inputs)


def compute_metrics(model: CharacterGPT, text: str) -> dict[str, float]:
    """The mean next-character cross-entropy on `text`."""
    return {"val_loss": compute_text_loss(model, model.tokenize_text(text), model.recipe.context)}
