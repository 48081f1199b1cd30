"""The probability of a multi-token continuation under a language model."""

from typing import Any

import torch
from torch import Tensor


def continuation_probability(model: Any, tokenizer: Any, prompt: str, continuation: str) -> float:
    """Return P(`continuation` | `prompt`). " Paris" and "Paris" are different tokens."""
    if not prompt or not continuation:
        raise ValueError("prompt and continuation must each have at least one character.")
    # BEGIN ANSWER
    ids = tokenizer(prompt).input_ids
    probability = 1.0
    for next_id in tokenizer(continuation).input_ids:
        with torch.no_grad():
            logits = model(torch.tensor([ids]))[0, -1]
        probability *= logits.softmax(dim=-1)[next_id].item()
        ids = [*ids, next_id]
    return probability
    # END ANSWER


@torch.no_grad()
def score_continuation(
    model: Any, tokenizer: Any, prompt: str, continuation: str
) -> tuple[list[int], Tensor]:
    """Return the continuation's ids and their conditional probabilities, in one forward pass."""
    prefix = prompt.rstrip(" ")  # Trailing spaces belong to the continuation's first token.
    prompt_ids = tokenizer.encode(prefix)
    new_ids = tokenizer.encode(prompt[len(prefix) :] + continuation, add_special_tokens=False)
    if not prompt_ids or not continuation:
        raise ValueError("prompt and continuation must each have at least one token.")
    logits = model(torch.tensor([prompt_ids + new_ids[:-1]]))[0, -len(new_ids) :]
    return new_ids, logits.softmax(dim=-1)[range(len(new_ids)), new_ids]
