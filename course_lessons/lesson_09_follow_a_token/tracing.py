"""A decoder's activations at every hook point, grouped by block and indexed by token."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor

from course_utils.errors import CourseError
from course_utils.models.hooks import attach_hook, capture_activations
from course_utils.models.interface import (
    Stack,
    Transformer,
    get_stack,
    has_decoder,
    is_encoder_decoder,
)
from course_utils.parts import merge_heads

Activations = dict[str, Tensor]  # hook point name -> (tokens, ...)


@dataclass(frozen=True)
class Trace:
    """One text's activations, keyed by the names in `course_utils.models.hook_points`.

    `blocks[N]` omits the prefix "blocks.N.", and `activations` has the points outside the blocks.
    "attention.weights" is (tokens, heads, keys). The others are (tokens, features), heads merged.
    """

    ids: Tensor  # (tokens,)
    activations: Activations
    blocks: list[Activations]


def get_decoder_stack(model: Transformer) -> Stack:
    if not has_decoder(model) or is_encoder_decoder(model):
        raise CourseError(
            "Following a token needs a decoder-only model, such as GPT-2 from load_model or a "
            f"shakespeare run from load_run, but model is a {type(model).__name__}."
        )
    return get_stack(model)


@contextmanager
def exit_early(model: Transformer, block_count: int) -> Iterator[None]:
    """Give the final norm the output of the first `block_count` blocks."""
    last_index = len(get_stack(model).blocks) - 1
    outputs: list[Tensor] = []
    with (
        attach_hook(
            model, f"blocks.{block_count - 1}.residual_post", lambda x: outputs.append(x.clone())
        ),
        attach_hook(model, f"blocks.{last_index}.residual_post", lambda _: outputs.pop()),
    ):
        yield


def select_activations(activations: dict[str, Tensor], prefix: str) -> Activations:
    """Return the activations under `prefix`, without the batch axis and with tokens first."""
    selected = {}
    for name, activation in activations.items():
        if not name.startswith(prefix):
            continue
        if name.endswith(".weights"):
            activation = activation.transpose(1, 2)
        elif activation.ndim == 4:
            activation = merge_heads(activation)
        selected[name.removeprefix(prefix)] = activation[0]
    return selected


def trace_forward_pass(
    model: Transformer, ids: Tensor, blocks: int | None = None, positions: bool = True
) -> Trace:
    """Capture the activations of a decoder-only `model` on (1, tokens) `ids`.

    `blocks` limits the model to that many blocks. `positions=False` zeroes the position embedding.
    """
    stack = get_decoder_stack(model)
    block_count = len(stack.blocks) if blocks is None else blocks
    if ids.ndim != 2 or len(ids) != 1 or not ids.numel():
        raise ValueError(f"ids must have shape (1, tokens), not {tuple(ids.shape)}.")
    if not 1 <= block_count <= len(stack.blocks):
        raise ValueError(f"blocks must be from 1 to {len(stack.blocks)}, not {block_count}.")
    if stack.positions is None and not positions:
        raise ValueError("positions must be True: this model's positions are rotary, not added.")

    with ExitStack() as ablations:
        ablations.enter_context(exit_early(model, block_count))
        if not positions:
            ablations.enter_context(attach_hook(model, "position_embedding", torch.zeros_like))
        captured = capture_activations(model, ids)
    return Trace(
        ids[0],
        {name: tensor[0] for name, tensor in captured.items() if not name.startswith("blocks.")},
        [select_activations(captured, f"blocks.{index}.") for index in range(block_count)],
    )
