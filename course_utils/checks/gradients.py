"""Compute an answer's gradients as plain data, for `trainability.py` to compare."""

import linecache
import sys
import traceback
import zlib
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from .execution import LIBRARY_PREFIXES, Outcome, get_trainable_parameters, run_case
from .exercise import Case, Exercise
from .inputs import Draw, Module

PERTURBATION_SCALE = 0.05
DETACHING_OPERATIONS = {
    "detach": ".detach()",
    "detach_": ".detach_()",
    "item": ".item()",
    "tolist": ".tolist()",
    "__float__": "float()",
    "tensor": "torch.tensor()",
}
tracked_modules: ContextVar[dict[str, nn.Module]] = ContextVar("tracked_modules")


def track_parameters(module: Module, prefix: str = "") -> Module:
    """In a probe: also compare gradients for this module's parameters, named under `prefix`."""
    tracked_modules.get({})[prefix] = module
    return module


def iterate_float_tensors(value: Any, path: str = "") -> Iterator[tuple[str, Tensor]]:
    """Yield each floating-point tensor in nested collections, with a path such as `x[0]`."""
    if isinstance(value, Tensor) and value.is_floating_point():
        yield path, value
    elif isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from iterate_float_tensors(item, f"{path}[{key!r}]")


def get_differentiable_inputs(exercise: Exercise, case: Case) -> dict[str, Tensor]:
    return {
        path: tensor
        for name, value in exercise.bind_arguments(case).items()
        if name not in exercise.constant_inputs
        for path, tensor in iterate_float_tensors(value, name)
    }


def needs_gradients(exercise: Exercise, case: Case) -> bool:
    if exercise.compare_gradients is not None:
        return exercise.compare_gradients
    if exercise.kind == "investigate":
        return False
    return exercise.is_module or bool(get_differentiable_inputs(exercise, case))


def sample_noise(name: str, tensor: Tensor) -> Tensor:
    """Uniform in [-1, 1) and shaped like `tensor`. It depends only on `name` and that shape."""
    noise = Draw(zlib.crc32(name.encode())).state.uniform(-1, 1, tuple(tensor.shape))
    return torch.tensor(noise, dtype=tensor.dtype, device=tensor.device)


class DetachRecorder(TorchFunctionMode):
    """Records the lines of an answer that take a tensor out of the autograd graph."""

    def __init__(self) -> None:
        super().__init__()
        self.operations_by_line: dict[str, str] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if any(isinstance(argument, Tensor) and argument.requires_grad for argument in args):
            name = getattr(func, "__name__", "")
            is_in_place = name.endswith("_") and not name.endswith("__")  # as in initialization
            if name in DETACHING_OPERATIONS:
                self.record_operation(DETACHING_OPERATIONS[name])
            elif getattr(func, "__self__", None) is vars(torch._C.TensorBase)["data"]:
                self.record_operation(".data")
            elif isinstance(result, Tensor) and not (torch.is_grad_enabled() or is_in_place):
                self.record_operation("torch.no_grad()")
        return result

    def record_operation(self, operation: str) -> None:
        stack = traceback.walk_stack(sys._getframe())
        for frame, lineno in takewhile(lambda entry: entry[0].f_code is not ENTRY_POINT, stack):
            if not frame.f_code.co_filename.startswith(LIBRARY_PREFIXES):
                line = linecache.getline(frame.f_code.co_filename, lineno).strip()
                self.operations_by_line.setdefault(line or f"line {lineno}", operation)
                return


def differentiate_probe(exercise: Exercise, answer: Any, case: Case) -> dict[str, Any]:
    """Run the probe on `case`, which is modified, and backpropagate from its result."""
    inputs = get_differentiable_inputs(exercise, case)
    for name, tensor in inputs.items():
        # At ties and exact zeros, correct answers can have different subgradients.
        tensor.data = tensor.data + PERTURBATION_SCALE * sample_noise(name, tensor)
        tensor.requires_grad_()

    def build_tracked_module(*args: Any, **kwargs: Any) -> Any:
        return track_parameters(answer(*args, **kwargs))

    modules: dict[str, nn.Module] = {}
    token = tracked_modules.set(modules)
    try:
        with DetachRecorder() as recorder:
            probe_target = build_tracked_module if exercise.is_module else answer
            result = exercise.probe(probe_target, *case.args, **case.kwargs)
    finally:
        tracked_modules.reset(token)

    parameters: dict[str, nn.Parameter] = {}
    for prefix, module in modules.items():
        parameters |= get_trainable_parameters(module, prefix)
    # Random weights, because a plain sum of a softmax or a normalized vector is constant.
    terms = [
        (tensor * sample_noise(path, tensor)).sum() if tensor.ndim else tensor
        for path, tensor in iterate_float_tensors(result)
        if tensor.requires_grad
    ]
    if terms and (leaves := [*inputs.values(), *parameters.values()]):
        sum(terms, torch.zeros(())).backward(inputs=leaves)
    return {
        "inputs": {name: tensor.grad for name, tensor in inputs.items()},
        "parameters": {name: tensor.grad for name, tensor in parameters.items()},
        "detached": recorder.operations_by_line,
    }


ENTRY_POINT = differentiate_probe.__code__


def run_gradient_case(
    exercise: Exercise, answer: Any, case: Case, is_reference: bool = False
) -> Outcome:
    """An outcome whose value is the dictionary from `differentiate_probe`."""
    probe = partial(differentiate_probe, exercise)
    return run_case(replace(exercise, probe=probe), answer, Case(case), is_reference)
