"""Chat with a decoder: apply the chat template, generate, and decode the reply."""

from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from .errors import CourseError
from .models.interface import Transformer
from .sampling import generate

Message = dict[str, str]  # {"role": "system", "user" or "assistant", "content": the text}
Conversation = str | Sequence[Message]  # A string is one message from the user.


def chat_ids(tokenizer: Any, messages: Conversation) -> list[int]:
    """Encode `messages` with the tokenizer's chat template, including the generation prompt."""
    if not tokenizer.chat_template:
        raise CourseError(
            "This tokenizer has no chat template. Use a chat model's, such as SMOLLM2_INSTRUCT's."
        )
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    if not messages or not all(
        isinstance(message, dict) and "role" in message and isinstance(message.get("content"), str)
        for message in messages
    ):
        example = '[{"role": "user", "content": "Hi"}]'
        raise ValueError(f"messages must be a list such as {example}, not {messages!r:.80}.")
    text = tokenizer.apply_chat_template(list(messages), add_generation_prompt=True, tokenize=False)
    return tokenizer.encode(text, add_special_tokens=False)  # The template includes them.


def decode_reply_ids(model: Transformer, tokenizer: Any, new_ids: Tensor) -> str:
    """Decode `new_ids`, of shape (tokens,), up to the first EOS token."""
    end_ids = {*model.config.end_ids, tokenizer.eos_token_id}
    reply_ids = list(takewhile(lambda token: token not in end_ids, new_ids.tolist()))
    text = tokenizer.decode(reply_ids, skip_special_tokens=True)
    return text.rstrip("\ufffd")  # Drops an incomplete UTF-8 sequence at the end.


def reply(
    model: Transformer,
    tokenizer: Any,
    messages: Conversation,
    max_new_tokens: int = 60,
    temperature: float = 0.0,
    *,
    watch: Callable[[str], None] | None = None,
    **sampling: Any,
) -> str:
    """Generate the assistant's reply to `messages`. A `temperature` of 0 is greedy decoding.

    `sampling` takes top_k, top_p and seed. The callback `watch` gets the text after each token.
    """
    prompt = torch.tensor([chat_ids(tokenizer, messages)], device=next(model.parameters()).device)

    def decode_reply(ids: Tensor) -> str:
        return decode_reply_ids(model, tokenizer, ids[0, prompt.shape[1] :])

    callback = (lambda ids: watch(decode_reply(ids))) if watch else None
    output_ids = generate(model, prompt, max_new_tokens, temperature, watch=callback, **sampling)
    return decode_reply(output_ids)


def replies(
    model: Transformer,
    tokenizer: Any,
    conversations: Sequence[Conversation],
    max_new_tokens: int = 60,
    batch_size: int = 16,
) -> list[str]:
    """Generate the greedy reply to each conversation, in left-padded batches of `batch_size`."""
    if isinstance(conversations, str):
        raise ValueError("conversations must be a list, not a str. For a single one, use reply.")
    if batch_size < 1:
        raise ValueError(f"batch_size must be at least 1, not {batch_size}.")
    prompts = [chat_ids(tokenizer, messages) for messages in conversations]
    device = next(model.parameters()).device
    texts = []
    for start in range(0, len(prompts), batch_size):
        rows = [torch.tensor(row, device=device) for row in prompts[start : start + batch_size]]
        ids = pad_sequence(rows, batch_first=True, padding_side="left")
        mask = pad_sequence(list(map(torch.ones_like, rows)), batch_first=True, padding_side="left")
        output_ids = generate(model, ids, max_new_tokens, temperature=0, attention_mask=mask)
        texts += [decode_reply_ids(model, tokenizer, row[ids.shape[1] :]) for row in output_ids]
    return texts
