"""Compare an expected and an actual result, and format their difference."""

import pprint
import textwrap
from collections.abc import Mapping
from itertools import zip_longest
from numbers import Real
from typing import Any

import numpy as np
from torch import Tensor

MAX_ELEMENTS_SHOWN = 48
MAX_LINES_SHOWN = 24


def values_match(expected: Any, actual: Any, tolerance: float) -> bool:
    """Lists equal tuples and scalar tensors equal numbers, but tensor shapes must match."""
    if isinstance(expected, Tensor) and expected.ndim > 0:
        if not isinstance(actual, Tensor) or actual.shape != expected.shape:
            return False
        if actual.is_floating_point() and not expected.is_floating_point():
            return False  # Integer results are used as indices.
        return bool(compare_elements(expected, actual, tolerance).all())
    expected, actual = to_builtin(expected), to_builtin(actual)
    if isinstance(expected, Real) and isinstance(actual, Real):
        if isinstance(expected, int):
            return expected == actual
        return bool(np.isclose(float(actual), float(expected), 10 * tolerance, tolerance, True))
    if isinstance(expected, Mapping) and isinstance(actual, Mapping):
        return expected.keys() == actual.keys() and all(
            values_match(value, actual[key], tolerance) for key, value in expected.items()
        )
    if isinstance(expected, list | tuple) and isinstance(actual, list | tuple):
        return len(expected) == len(actual) and all(
            values_match(item, actual_item, tolerance)
            for item, actual_item in zip(expected, actual)
        )
    return isinstance(actual, type(expected)) and expected == actual


def compare_elements(expected: Tensor, actual: Tensor, tolerance: float) -> Tensor:
    actual = actual.cpu().double()
    return actual.isclose(expected.double(), rtol=10 * tolerance, atol=tolerance, equal_nan=True)


def to_builtin(value: Any) -> Any:
    return value.tolist() if isinstance(value, Tensor | np.ndarray | np.generic) else value


def format_value(value: Any) -> str:
    if isinstance(value, Tensor):
        if value.numel() > MAX_ELEMENTS_SHOWN:
            return f"a tensor of shape {tuple(value.shape)}"
        array = value.detach().cpu()
        array = array.double() if array.is_floating_point() else array
        return np.array2string(array.numpy(), 60, 5, suppress_small=True, separator=", ")
    items = dict(enumerate(value)) if isinstance(value, list | tuple) else value
    if isinstance(items, dict) and any(isinstance(item, Tensor) for item in items.values()):
        labeled = (format_labeled_value(f"{key}: ", item) for key, item in items.items())
        lines = "\n".join(labeled).splitlines()
    else:
        lines = pprint.pformat(value, width=48, compact=True, sort_dicts=False).splitlines()
    if len(lines) > MAX_LINES_SHOWN:
        lines = [*lines[:MAX_LINES_SHOWN], "..."]
    return "\n".join(line if len(line) <= 100 else line[:97] + "..." for line in lines)


def format_labeled_value(label: str, value: Any) -> str:
    return label + textwrap.indent(format_value(value), " " * len(label))[len(label) :]


def format_comparison(expected: Any, actual: Any, tolerance: float) -> str:
    """Format `expected` and `actual` in two columns, reduced to the first item that differs."""
    for cls in (tuple, dict):
        if isinstance(expected, cls) and isinstance(actual, cls) and len(expected) == len(actual):
            keys = list(expected) if isinstance(expected, dict) else range(len(expected))
            for key in keys:
                if (cls is tuple or key in actual) and not values_match(
                    expected[key], actual[key], tolerance
                ):
                    details = format_comparison(expected[key], actual[key], tolerance)
                    return f"In item {key!r} of the result:\n{details}"
    note = ""
    if isinstance(expected, Tensor) and isinstance(actual, Tensor):
        if expected.shape != actual.shape:
            note = f"Expected shape {tuple(expected.shape)}; yours is {tuple(actual.shape)}.\n"
        elif actual.is_floating_point() and not expected.is_floating_point():
            note = f"Expected {expected.dtype}; yours is {actual.dtype}.\n"
        elif expected.numel() > MAX_ELEMENTS_SHOWN:
            index = tuple((~compare_elements(expected, actual, tolerance)).nonzero()[0].tolist())
            note = f"The shape is right. The first difference is at {list(index)}:\n"
            expected, actual = expected[index], actual[index]
    elif isinstance(expected, Tensor) and expected.ndim and actual is not None:
        note = f"Expected a tensor; yours is of type {type(actual).__name__}.\n"
    left = ["expected", *format_value(expected).splitlines()]
    right = ["yours", *format_value(actual).splitlines()]
    width = max(map(len, left)) + 4
    rows = (first.ljust(width) + second for first, second in zip_longest(left, right, fillvalue=""))
    return note + "\n".join(row.rstrip() for row in rows)
