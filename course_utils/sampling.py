"""Sampling from logits, and the autoregressive generation loop."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from .kernels.fast_decoding import fast_decoding_context
from .models.hooks import eval_mode
from .models.inputs import validate_inputs
from .models.interface import Transformer, has_decoder, is_encoder_decoder
from .models.patches import is_forward_modified
from .models.precision import upcast_half
from .parts import KVCache, softmax


def apply_temperature(logits: Tensor, temperature: float) -> Tensor:
    """Below 1 sharpens the distribution, above 1 flattens it, and 0 keeps only the argmax."""
    if not 0 <= temperature < math.inf:
        raise ValueError(f"temperature must be 0 or a positive number, not {temperature}.")
    # BEGIN ANSWER
    if temperature < 1e-6:  # The limit at 0, where the division would overflow.
        argmax = logits.argmax(dim=-1, keepdim=True)
        return torch.full_like(logits, -torch.inf).scatter(-1, argmax, 0.0)
    return logits / temperature
    # END ANSWER


def top_k(logits: Tensor, k: int) -> Tensor:
    """Keep each row's k highest logits, and any tied with the last. The others become -inf."""
    if k < 1:
        raise ValueError(f"k must be at least 1 for top-k, not {k}.")
    # BEGIN ANSWER
    k = min(k, logits.shape[-1])
    threshold = logits.topk(k, dim=-1).values[..., -1:]
    return logits.masked_fill(logits < threshold, -torch.inf)
    # END ANSWER


def top_p(logits: Tensor, p: float) -> Tensor:
    """Keep each row's fewest top tokens whose probabilities sum to p. The others become -inf."""
    if not 0 < p <= 1:
        raise ValueError(f"p must be above 0 and at most 1 for top-p, not {p}.")
    if p == 1:  # Rounding in the cumulative sum must not remove the tail.
        return logits.clone()
    # BEGIN ANSWER
    sorted_logits, order = logits.sort(dim=-1, descending=True, stable=True)
    probabilities = softmax(sorted_logits)
    preceding_mass = probabilities.cumsum(dim=-1) - probabilities
    is_removed = preceding_mass >= p  # the more probable tokens already sum to p
    return logits.masked_fill(is_removed.scatter(-1, order, is_removed), -torch.inf)
    # END ANSWER


def slice_at(probabilities: Tensor, draw: float) -> int:
    """Inverse-CDF sampling: the first index whose cumulative probability exceeds `draw`."""
    # BEGIN ANSWER
    cdf = probabilities.cumsum(dim=0)
    index = int((cdf <= draw).sum())
    last_nonzero = int(probabilities.nonzero().max())  # Rounding can leave the sum below 1.
    return min(index, last_nonzero)
    # END ANSWER


def pick_next(
    logits: Tensor,
    temperature: float = 1.0,
    k: int | None = None,
    p: float | None = None,
    generator: torch.Generator | None = None,
) -> Tensor:
    """Sample (batch,) ids from (batch, vocabulary) logits, after temperature, top-k and top-p."""
    logits = apply_temperature(logits, temperature)
    if k is not None:
        logits = top_k(logits, k)
    if p is not None:
        logits = top_p(logits, p)
    if temperature == 0:
        return logits.argmax(dim=-1)
    return torch.multinomial(softmax(logits), 1, generator=generator)[:, 0]


def call_forward(model: nn.Module, ids: Tensor, mask: Tensor, **inputs: Tensor) -> Tensor:
    """The last position's logits from `model(...)`, with no cache."""
    if not mask.all():  # The project models take no attention_mask.
        inputs["attention_mask"] = mask
    return model(ids, **inputs)[:, -1]


def generate(
    model: Transformer,
    ids: Tensor,
    max_new_tokens: int = 20,
    temperature: float = 1.0,
    *,
    attention_mask: Tensor | None = None,
    top_k: int | None = None,
    top_p: float | None = None,
    seed: int | None = None,
    watch: Callable[[Tensor], None] | None = None,
) -> Tensor:
    """Continue each row of `ids`, (batch, tokens), until its end token. Temperature 0 is greedy.

    Returns the prompt, or an encoder-decoder's start token, followed by the new ids.
    `attention_mask` is 0 at padding, on either side. `watch` is a callback that receives the
    output so far after each step.
    """
    if not has_decoder(model):
        raise ValueError(
            f"model must have a decoder, as GPT-2 and T5 from load_model do, "
            f"but it is a {type(model).__name__}."
        )
    config = model.config
    mask = validate_inputs(config, ids, attention_mask)
    if max_new_tokens < 0:
        raise ValueError(f"max_new_tokens cannot be negative, but it is {max_new_tokens}.")
    has_encoder = is_encoder_decoder(model)
    prompt_length = 1 if has_encoder else ids.shape[1]  # The decoder reads only its start token.
    if config.context is not None and prompt_length + max_new_tokens - 1 > config.context:
        if has_encoder:
            raise ValueError(
                f"max_new_tokens={max_new_tokens} exceeds the decoder context of {config.context}."
            )
        raise ValueError(
            f"A prompt of {ids.shape[1]} tokens and max_new_tokens={max_new_tokens} do not fit "
            f"the context of {config.context}. Shorten the prompt or lower max_new_tokens."
        )
    generator = None if seed is None else torch.Generator(ids.device).manual_seed(seed)
    end_ids = ids.new_tensor(config.end_ids)
    pad_token_id = config.pad_id if config.pad_id is not None else next(iter(config.end_ids), 0)
    is_finished = ids.new_zeros(len(ids), dtype=torch.bool)
    cache = KVCache()
    uses_forward = is_forward_modified(model)  # Calling decode and head would skip the patch.

    with eval_mode(model), fast_decoding_context(model) as model:
        if has_encoder:
            prompt, source = ids, model.encode(ids, mask)
            ids = next_input_ids = ids.new_full((len(ids), 1), config.start_id)
        else:  # Move any padding to the left, so that every row ends with its last prompt token.
            mask, order = mask.sort(dim=-1, stable=True)
            prompt = next_input_ids = ids.gather(-1, order)

        for _ in range(max_new_tokens):
            if uses_forward and has_encoder:
                logits = call_forward(model, prompt, mask, decoder_ids=ids)
            elif uses_forward:
                logits = call_forward(model, torch.cat([prompt, ids[:, prompt_length:]], 1), mask)
            elif has_encoder:
                logits = model.head(model.decode(next_input_ids, source, mask, cache)[:, -1])
            else:
                logits = model.head(model.decode(next_input_ids, mask, cache)[:, -1])
            if not has_encoder:
                mask = nn.functional.pad(mask, (0, 1), value=1)
            sampled_ids = pick_next(upcast_half(logits), temperature, top_k, top_p, generator)
            next_input_ids = sampled_ids.masked_fill(is_finished, pad_token_id)[:, None]
            ids = torch.cat([ids, next_input_ids], dim=1)
            if watch:
                watch(ids)
            is_finished |= torch.isin(sampled_ids, end_ids)
            if is_finished.all():
                break
    return ids.clone()  # Autograd rejects a tensor that was created in inference mode.
