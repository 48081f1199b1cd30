"""The names of the hook points, and the module boundary at which each one is located.

    embedding, position_embedding, final_norm       (batch, tokens, width)
    logits                                          (batch, tokens, vocabulary)
    blocks.N.
      residual_pre, residual_mid, residual_post     (batch, tokens, width)
      attention.norm, attention.output              (batch, tokens, width)
      attention.query, .key, .value, .head_outputs  (batch, heads, tokens, head_width)
      attention.weights                             (batch, heads, queries, keys)
      mlp.norm, mlp.output                          (batch, tokens, width)
      mlp.pre_activation, mlp.post_activation       (batch, tokens, hidden_width)

An encoder-decoder has `encoder.N.` and `decoder.N.` for `blocks.N.`, and `encoder.embedding` and
so on. Its decoder adds `cross_attention.*` and `residual_mid_cross`. A gated MLP adds
`mlp.pre_linear`, the up projection. Only additive positions have a `position_embedding`.

A hook point is not a module: it registers torch hooks on demand, by the attribute names that
the exercises fix. So it costs nothing when unused, and works on a learner's classes.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial, wraps
from typing import Any

from torch import Tensor, nn

from ..parts import repeat_heads
from .interface import Stack, get_stacks, get_sublayer, has_decoder, is_encoder_decoder

Hook = Callable[[Tensor], Tensor | None]  # returns a replacement, or None
HookPoint = Callable[[Hook], AbstractContextManager[Any]]  # attaches a hook for a `with`


def apply_hook(hook: Hook, activation: Tensor) -> Tensor:
    replacement = hook(activation)
    return activation if replacement is None else replacement


@contextmanager
def hook_output(module: nn.Module, hook: Hook) -> Iterator[None]:
    with module.register_forward_hook(lambda _, __, output: hook(output)):
        yield


@contextmanager
def hook_input(module: nn.Module, index: int, hook: Hook) -> Iterator[None]:
    """Hook the argument at `index`, whether it is passed by position or by keyword."""

    def replace_input(_: nn.Module, args: Any, kwargs: Any) -> Any:
        if index < len(args):
            return (*args[:index], apply_hook(hook, args[index]), *args[index + 1 :]), kwargs
        name = list(inspect.signature(module.forward).parameters)[index]
        return args, kwargs | {name: apply_hook(hook, kwargs[name])}

    with module.register_forward_pre_hook(replace_input, with_kwargs=True):
        yield


@contextmanager
def hook_added_term(module: nn.Module, hook: Hook) -> Iterator[None]:
    """Hook the term that `module` adds to its first argument."""

    def replace_term(_: nn.Module, args: Any, output: Tensor) -> Tensor | None:
        replacement = hook(output - args[0])
        return None if replacement is None else args[0] + replacement

    with module.register_forward_hook(replace_term):
        yield


@contextmanager
def hook_residual_before(block: nn.Module, sublayer: str, hook: Hook) -> Iterator[None]:
    """Hook the residual stream where `sublayer` reads it.

    The first reader is the norm in a pre-norm block, and the sublayer in a post-norm block.
    """
    is_first_reader = True

    def update_residual(x: Tensor) -> None:
        nonlocal is_first_reader
        if is_first_reader:  # In place, so that the block's skip connection sees the change too.
            x.copy_(apply_hook(hook, x.clone()))
        is_first_reader = False

    def reset_reader(*_: Any) -> None:
        nonlocal is_first_reader
        is_first_reader = True

    with ExitStack() as hooks:
        hooks.enter_context(block.register_forward_pre_hook(reset_reader))
        for reader in (block.get_submodule(f"{sublayer}_norm"), get_sublayer(block, sublayer)):
            hooks.enter_context(hook_input(reader, 0, update_residual))
        yield


@contextmanager
def hook_head_outputs(attend: nn.Module, hook: Hook) -> Iterator[None]:
    with attend.register_forward_hook(lambda _, __, out: (apply_hook(hook, out[0]), out[1])):
        yield


@contextmanager
def hook_attention_weights(attend: nn.Module, hook: Hook) -> Iterator[None]:
    """Wraps `forward`, so that new weights take effect before any hook on the head outputs."""
    forward, was_patched = attend.forward, "forward" in vars(attend)

    @wraps(forward)
    def run_forward(*args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        head_outputs, weights = forward(*args, **kwargs)
        if weights is None:
            raise ValueError("Fused attention has no weights in training mode. Call model.eval().")
        if (replacement := hook(weights)) is None:
            return head_outputs, weights
        arguments = inspect.signature(forward).bind(*args, **kwargs).arguments
        cache = arguments.get("cache")
        values = arguments["values"] if cache is None else cache.layers[attend][1]
        return replacement @ repeat_heads(values, weights.shape[1]), replacement

    vars(attend)["forward"] = run_forward
    try:
        yield
    finally:
        del attend.forward
        if was_patched:
            vars(attend)["forward"] = forward


def find_block_hook_points(block: nn.Module) -> Iterator[tuple[str, HookPoint]]:
    """A point whose module `block` lacks is omitted: a mixture of experts has no `up`, say."""
    yield "residual_pre", partial(hook_input, block, 0)
    residual_names = iter([None, "residual_mid", "residual_mid_cross"])
    for name in ("attention", "cross_attention", "feed_forward"):
        if not hasattr(block, name):
            continue
        sublayer = dict(get_sublayer(block, name).named_children())
        prefix, residual_name = name.replace("feed_forward", "mlp"), next(residual_names)
        if (norm := getattr(block, f"{name}_norm", None)) is not None:
            if residual_name:
                yield residual_name, partial(hook_residual_before, block, name)
            yield f"{prefix}.norm", partial(hook_output, norm)
        if "attend" in sublayer:
            for index, role in enumerate(("query", "key", "value")):
                yield f"{prefix}.{role}", partial(hook_input, sublayer["attend"], index)
            yield f"{prefix}.weights", partial(hook_attention_weights, sublayer["attend"])
            yield f"{prefix}.head_outputs", partial(hook_head_outputs, sublayer["attend"])
        if "up" in sublayer and "down" in sublayer:
            yield "mlp.pre_activation", partial(hook_output, sublayer.get("gate", sublayer["up"]))
            if "gate" in sublayer:
                yield "mlp.pre_linear", partial(hook_output, sublayer["up"])
            yield "mlp.post_activation", partial(hook_input, sublayer["down"], 0)
        yield f"{prefix}.output", partial(hook_output, block.get_submodule(name))
    yield "residual_post", partial(hook_output, block)


def find_stack_hook_points(stack: Stack) -> dict[str, HookPoint]:
    return {
        f"{stack.name}.{index}.{name}": point
        for index, block in enumerate(stack.blocks)
        for name, point in find_block_hook_points(block)
    }


def find_hook_points(model: nn.Module) -> dict[str, HookPoint]:
    points: dict[str, HookPoint] = {}
    for stack in get_stacks(model):
        prefix = f"{stack.name}." if is_encoder_decoder(model) else ""
        if prefix:  # Both stacks call one embedding module, so hook the module that follows it.
            reader = stack.positions or stack.blocks[0]
            points[f"{prefix}embedding"] = partial(hook_input, reader, 0)
        elif hasattr(model, "tokens"):
            points["embedding"] = partial(hook_output, model.get_submodule("tokens"))
        if stack.positions is not None:
            points[f"{prefix}position_embedding"] = partial(hook_added_term, stack.positions)
        points |= find_stack_hook_points(stack)
        # A post-norm stack ends with the norm of its last block.
        points[f"{prefix}final_norm"] = partial(hook_output, stack.final_norm or stack.blocks[-1])
    # Generation calls a decoder's head directly, bypassing `forward`.
    last_module = model.get_submodule("head") if has_decoder(model) else model
    return points | {"logits": partial(hook_output, last_module)}
