"""Fine-tuning losses for a chat model: supervised, policy gradient and DPO."""

from itertools import takewhile
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from course_utils.errors import CourseError


def get_start_ids(tokenizer: Any) -> list[int]:
    """The special tokens that `tokenizer` prepends to a text, such as BOS."""
    encoding = tokenizer("a", return_special_tokens_mask=True)
    start_count = len(list(takewhile(bool, encoding.special_tokens_mask)))
    return encoding.input_ids[:start_count]


def make_chat_batch(
    tokenizer: Any, prompts: list[str], answers: list[str]
) -> tuple[Tensor, Tensor]:
    """Return the ids of each prompt and its answer, and the answer mask: both (batch, tokens).

    Rows are right-padded, so the causal mask stops other tokens from attending to the padding.
    """
    if len(prompts) != len(answers) or not prompts or not all([*prompts, *answers]):
        raise CourseError(
            "prompts must hold at least one prompt, and answers an answer for each, none of them "
            f"empty. Got {len(prompts)} prompts and {len(answers)} answers."
        )
    rows, answer_masks = [], []
    start_ids = get_start_ids(tokenizer)
    prompt_ids = tokenizer(prompts, add_special_tokens=False).input_ids
    answer_ids = tokenizer(answers, add_special_tokens=False).input_ids
    for prompt, answer in zip(prompt_ids, answer_ids):
        if prompt[: len(start_ids)] != start_ids:  # A chat template may have inserted them.
            prompt = start_ids + prompt
        rows.append(torch.tensor(prompt + answer))
        answer_masks.append(torch.tensor([False] * len(prompt) + [True] * len(answer)))
    return pad_sequence(rows, batch_first=True), pad_sequence(answer_masks, batch_first=True)


def answer_loss(model: Any, ids: Tensor, is_answer: Tensor) -> Tensor:
    """The mean cross-entropy of the tokens where `is_answer` is True. Both are (batch, tokens)."""
    # BEGIN ANSWER
    hidden_states = model.decode(ids)[:, :-1]  # position t predicts token t + 1
    targets = ids[:, 1:]
    is_scored = is_answer[:, 1:]
    logits = model.head(hidden_states[is_scored])  # Skips the LM head at other positions.
    return nn.functional.cross_entropy(logits, targets[is_scored])
    # END ANSWER


def policy_gradient_loss(log_probabilities: Tensor, rewards: Tensor) -> Tensor:
    """REINFORCE with a baseline per prompt. Both arguments are (prompts, samples)."""
    # BEGIN ANSWER
    advantages = rewards - rewards.mean(dim=1, keepdim=True)
    return -(advantages * log_probabilities).mean()
    # END ANSWER


def preference_loss(policy: Tensor, reference: Tensor, beta: float) -> Tensor:
    """The DPO loss. Each tensor is (pairs, 2): the chosen and rejected log-probabilities."""
    # BEGIN ANSWER
    log_ratios = policy - reference
    margins = log_ratios[:, 0] - log_ratios[:, 1]
    return -nn.functional.logsigmoid(beta * margins).mean()
    # END ANSWER
