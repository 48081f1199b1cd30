"""Beam search for an encoder-decoder: keep the few highest-scoring prefixes at each step."""

import torch
from torch import Tensor

from .kernels.fast_decoding import fast_decoding_context
from .models.hooks import eval_mode
from .models.inputs import validate_inputs
from .models.interface import Transformer
from .models.precision import upcast_half
from .parts import KVCache


def extend_beams(scores: Tensor, log_probabilities: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The top one-token extensions of each sequence's beams, highest score first.

    scores: (batch, beams), summed log-probabilities. log_probabilities: (batch, beams, vocabulary).
    Returns the new scores, the parent beam indices and the token ids; all (batch, beams).
    """
    # BEGIN ANSWER
    _, beams, vocabulary = log_probabilities.shape
    totals = scores[..., None] + log_probabilities
    # The top-k spans all beams, so several extensions may have the same parent.
    top_scores, index = totals.flatten(1).topk(beams)
    return top_scores, index // vocabulary, index % vocabulary
    # END ANSWER


def beam_search(
    model: Transformer,
    ids: Tensor,
    attention_mask: Tensor | None = None,
    beams: int = 4,
    max_new_tokens: int = 50,
    length_penalty: float = 1.0,
) -> list[list[int]]:
    """The best output ids for each row of `ids`, (batch, tokens), without start and end tokens.

    `beams` is num_beams, and 1 is greedy decoding. A finished beam is not replaced. Finished beams
    are ranked by log-probability / length ** length_penalty, where length counts the end token.
    """
    config, mask = model.config, validate_inputs(model.config, ids, attention_mask)
    if not 1 <= beams <= config.vocabulary or max_new_tokens < 1:
        raise ValueError(
            f"beams must be 1 to {config.vocabulary}, and max_new_tokens at least 1, "
            f"not beams={beams} and max_new_tokens={max_new_tokens}."
        )
    best: list[tuple[float, list[int]]] = [(-torch.inf, [])] * len(ids)
    active_rows = torch.arange(len(ids), device=ids.device)  # sequences still being searched
    open_beam_count = torch.full_like(active_rows, beams)
    beam_index = torch.arange(beams, device=ids.device)
    scores = torch.where(beam_index == 0, 0.0, -torch.inf).repeat(len(ids), 1)  # one initial beam
    output_ids = ids.new_full((len(ids) * beams, 1), config.start_id)
    cache = KVCache()

    with eval_mode(model), fast_decoding_context(model) as model:
        source, mask = (x.repeat_interleave(beams, dim=0) for x in (model.encode(ids, mask), mask))
        for length in range(1, max_new_tokens + 1):
            logits = model.head(model.decode(output_ids[:, -1:], source, mask, cache)[:, 0])
            log_probabilities = upcast_half(logits).log_softmax(dim=-1).unflatten(0, (-1, beams))
            scores, parents, tokens = extend_beams(scores, log_probabilities)
            scores = scores.masked_fill(beam_index >= open_beam_count[:, None], -torch.inf)
            rows = parents + beams * torch.arange(len(active_rows), device=ids.device)[:, None]
            extended_ids = torch.cat([output_ids[rows], tokens[..., None]], dim=-1)

            is_end = torch.isin(tokens, ids.new_tensor(config.end_ids))
            has_ended = (is_end | (length == max_new_tokens)) & scores.isfinite()
            for row, beam in has_ended.nonzero().tolist():
                output = extended_ids[row, beam, 1 : length + 1 - int(is_end[row, beam])].tolist()
                candidate = (scores[row, beam].item() / length**length_penalty, output)
                best[active_rows[row]] = max(best[active_rows[row]], candidate)
            scores = scores.masked_fill(has_ended, -torch.inf)
            open_beam_count = open_beam_count - has_ended.sum(1)

            is_active = scores.isfinite().any(dim=1)
            if not is_active.any():
                break
            active_rows, scores = active_rows[is_active], scores[is_active]
            open_beam_count = open_beam_count[is_active]
            output_ids, rows = extended_ids[is_active].flatten(0, 1), rows[is_active].flatten()
            if not is_active.all():  # The beams of a sequence share its source, in any order.
                source, mask = source[rows], mask[rows]
            cache.reorder_cache(rows)
    return [output for _, output in best]
