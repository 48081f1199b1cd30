"""The optimizer, the project layers and beam search, each against a reference implementation."""

from dataclasses import replace

import pytest
import torch

from course_utils import generate, load_model
from course_utils.beam import beam_search
from course_utils.checks import Draw, with_weights
from course_utils.parts import KVCache
from course_utils.training.optimizers import Muon
from course_utils.training.shakespeare import QUICK, CharacterGPT


@pytest.mark.parametrize("shape", [(8, 8), (6, 20), (20, 6)])
def test_muon_matches_torch(shape):
    draw, options = Draw(0), {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.2}
    initial = draw.normal(*shape)
    actual, expected = initial.clone().requires_grad_(), initial.clone().requires_grad_()
    optimizers = [Muon([actual], **options), torch.optim.Muon([expected], **options)]
    for _ in range(3):
        actual.grad = draw.normal(*shape)
        expected.grad = actual.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    # The tolerance allows for torch's bfloat16 arithmetic.
    assert (actual - expected).norm() < 0.05 * (expected - initial).norm()


@pytest.mark.parametrize("rotary", [True, False])
def test_cached_decoding_matches_training_forward_pass(rotary):
    recipe = replace(QUICK, width=16, hidden_width=16, rotary=rotary)
    model = with_weights(CharacterGPT(recipe, {"characters": "abcde"}))
    ids, cache = Draw(0).integers(5, 2, 9), KVCache()
    expected = model.train().decode(ids)
    chunks = [model.eval().decode(chunk, None, cache) for chunk in ids.split([3, 1, 5], dim=1)]
    torch.testing.assert_close(torch.cat(chunks, dim=1), expected, atol=1e-4, rtol=0)


@torch.no_grad()
def run_reference_beam_search(model, ids, beams, max_length, penalty):
    active, finished = [(0.0, [])], []
    for length in range(1, max_length + 1):
        candidates = []
        for score, tokens in active:
            logits = model(ids, decoder_ids=torch.tensor([[0, *tokens]]))[0, -1]
            steps = enumerate(logits.log_softmax(-1).tolist())
            candidates += [(score + step, [*tokens, token]) for token, step in steps]
        active = []
        for score, tokens in sorted(candidates, reverse=True)[: beams - len(finished)]:
            is_end = tokens[-1] in model.config.end_ids
            if is_end or length == max_length:
                finished.append((score / length**penalty, tokens[:-1] if is_end else tokens))
            else:
                active.append((score, tokens))
    return max(finished)[1]


@pytest.mark.parametrize(("beams", "penalty"), [(1, 1.0), (3, 0.0), (4, 1.0)])
def test_batched_cached_beam_search_matches_reference(save_tiny_checkpoint, beams, penalty):
    model = load_model(save_tiny_checkpoint("t5", eos_token_id=list(range(1, 50, 4))))
    ids, lengths = Draw(2).integers(50, 6, 7), [7, 2, 5, 1, 7, 4]
    mask = torch.arange(7) < torch.tensor(lengths)[:, None]
    expected = [
        run_reference_beam_search(model, row[None, :length], beams, 6, penalty)
        for row, length in zip(ids, lengths)
    ]
    assert len(set(map(len, expected))) > 1  # Rows finish at different steps.
    assert beam_search(model, ids, mask, beams, 6, penalty) == expected


def test_single_beam_matches_greedy_decoding(save_tiny_checkpoint):
    model, ids = (
        load_model(save_tiny_checkpoint("t5", eos_token_id=None)),
        Draw(2).integers(50, 3, 7),
    )
    assert beam_search(model, ids, None, 1, 6) == generate(model, ids, 6, 0)[:, 1:].tolist()
