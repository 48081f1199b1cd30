"""Capture or replace activations at named hook points, which are the same in every model.

    activations = capture_activations(model, ids)  # name -> tensor, with a batch axis
    with attach_hook(model, "blocks.0.mlp.output", torch.zeros_like):
        logits = model(ids)

`hook_points.py` lists the names and their shapes.
"""

import difflib
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .hook_points import Hook, HookPoint, find_hook_points, find_stack_hook_points
from .interface import get_stack


@contextmanager
def eval_mode(model: nn.Module) -> Iterator[None]:
    """Use eval mode and no gradients inside this `with`, then restore each module's mode."""
    modes = {module: module.training for module in model.modules()}
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for module, was_training in modes.items():
            module.training = was_training


def list_hook_points(model: nn.Module) -> list[str]:
    """The names of the hook points of `model`, such as "blocks.0.attention.weights"."""
    return list(find_hook_points(model))


def get_hook_point(points: dict[str, HookPoint], name: str) -> HookPoint:
    if name not in points:
        matches = difflib.get_close_matches(name, points, n=1)
        suggestion = f" Did you mean {matches[0]!r}?" if matches else ""
        raise ValueError(
            f"The model has no hook point {name!r}.{suggestion} See list_hook_points(model)."
        )
    return points[name]


def attach_hook(model: nn.Module, name: str, hook: Hook) -> AbstractContextManager[Any]:
    """Inside this `with`, call `hook(activation)` at the hook point `name`.

    If `hook` returns a tensor, which must have the same shape, it replaces the activation.
    """
    return get_hook_point(find_hook_points(model), name)(partial(run_hook, name, hook))


def run_hook(name: str, hook: Hook, activation: Tensor) -> Tensor | None:
    result = hook(activation)
    if result is not None and getattr(result, "shape", None) != activation.shape:
        raise ValueError(
            f"The hook at {name!r} must return None or a tensor of shape {tuple(activation.shape)}"
            f", not {tuple(result.shape) if isinstance(result, Tensor) else type(result).__name__}."
        )
    return result


@torch.no_grad()
def record_activations(
    points: dict[str, HookPoint], names: list[str], run_model: Callable[[], Any]
) -> dict[str, Tensor]:
    activations: dict[str, Tensor] = {}

    def store_activation(name: str, activation: Tensor) -> None:
        activations[name] = activation.clone()  # A later hook may modify it in place.

    with ExitStack() as hooks:
        for name in names:
            hooks.enter_context(get_hook_point(points, name)(partial(store_activation, name)))
        run_model()
    if missing := [name for name in names if name not in activations]:
        raise ValueError(f"The forward pass did not reach the hook point {missing[0]!r}.")
    return {name: activations[name] for name in names}


def capture_activations(
    model: nn.Module, ids: Tensor, names: str | Iterable[str] | None = None, **inputs: Any
) -> dict[str, Tensor]:
    """Run `model(ids, **inputs)` in eval mode. Returns the activation at each hook point.

    `names` selects the hook points, and defaults to all of them.
    """
    points = find_hook_points(model)
    selected = [names] if isinstance(names, str) else list(points if names is None else names)
    with eval_mode(model):
        return record_activations(points, selected, partial(model, ids, **inputs))


def capture_per_block(
    model: nn.Module, stack_name: str, suffix: str, run_model: Callable[[], Any]
) -> Tensor:
    """The activation at the hook point `suffix` of each block, stacked along a new first axis."""
    stack = get_stack(model, stack_name)
    names = [f"{stack.name}.{index}.{suffix}" for index in range(len(stack.blocks))]
    activations = record_activations(find_stack_hook_points(stack), names, run_model)
    return torch.stack(list(activations.values()))


def attention_maps(
    model: nn.Module, ids: Tensor, stack: str = "blocks", sublayer: str = "attention", **inputs: Any
) -> Tensor:
    """The attention weights, in eval mode: (layers, batch, heads, queries, keys).

    For an encoder-decoder, `stack` is "encoder" or "decoder", and `sublayer` may be
    "cross_attention". `inputs` are further arguments of the model.
    """
    with eval_mode(model):
        return capture_per_block(model, stack, f"{sublayer}.weights", partial(model, ids, **inputs))


def block_outputs(model: nn.Module, ids: Tensor, stack: str = "blocks", **inputs: Any) -> Tensor:
    """The hidden states after each block of `stack`: (layers, batch, tokens, width)."""
    return capture_per_block(model, stack, "residual_post", partial(model, ids, **inputs))


def zero_head(head: int, head_outputs: Tensor) -> Tensor:
    return head_outputs.index_fill(1, torch.tensor(head, device=head_outputs.device), 0)


@contextmanager
def heads_off(
    model: nn.Module,
    heads: Iterable[tuple[int, int]],
    stack: str = "blocks",
    sublayer: str = "attention",
) -> Iterator[None]:
    """Zero ablation: inside this `with`, each (layer, head) in `heads` outputs zeros."""
    selected = get_stack(model, stack)
    points, layer_indices = find_stack_hook_points(selected), range(len(selected.blocks))
    with ExitStack() as hooks:
        for layer, head in heads:
            name = f"{selected.name}.{layer_indices[layer]}.{sublayer}.head_outputs"
            hooks.enter_context(get_hook_point(points, name)(partial(zero_head, head)))
        yield


@torch.no_grad()
def capture_outputs(
    layers: list[nn.Module], model: nn.Module, *args: Any, **kwargs: Any
) -> list[Any]:
    """Run `model`, and return the outputs of `layers` in call order. They need no hook point."""
    outputs: list[Any] = []
    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(lambda _, __, out: outputs.append(out)))
        model(*args, **kwargs)
    return outputs
