"""Support for `model.half()` and `model.bfloat16()`.

The parts are written for float32: masks and rotation angles are float32, and a norm's sum of
squares overflows float16. So the residual stream stays float32, and autocast runs the matrix
products in the dtype of the weights.
"""

from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from typing import Any

import torch
from torch import Tensor, nn

HALF_DTYPES = (torch.float16, torch.bfloat16)


def upcast_half(x: Any) -> Any:
    """Convert a float16 or bfloat16 tensor to float32. Return any other value unchanged."""
    return x.float() if isinstance(x, Tensor) and x.dtype in HALF_DTYPES else x


def wrap_with_autocast(method: Callable[..., Tensor]) -> Callable[..., Tensor]:
    @wraps(method)
    def run_method(model: nn.Module, *args: Any, **kwargs: Any) -> Tensor:
        weight = next(model.parameters())
        if weight.dtype not in HALF_DTYPES:
            return method(model, *args, **kwargs)
        with torch.autocast(weight.device.type, weight.dtype), ExitStack() as hooks:
            # The residual stream starts at the token embedding, or else at the first argument.
            if isinstance(embedding := getattr(model, "tokens", None), nn.Module):
                hook = embedding.register_forward_hook(lambda _, __, output: output.float())
                hooks.enter_context(hook)
            hidden_states = method(model, *map(upcast_half, args[:1]), *args[1:], **kwargs)
        return hidden_states.to(weight.dtype)

    return run_method


def enable_half_precision(model_class: type[nn.Module], *method_names: str) -> None:
    """Wrap the methods that return hidden states.

    Call it after the class definition: a decorator would appear in the source that lessons show.
    """
    for name in method_names:
        setattr(model_class, name, wrap_with_autocast(getattr(model_class, name)))
