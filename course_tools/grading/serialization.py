"""Serialize a worker's results as JSON. Unlike unpickling, deserializing them runs no code."""

import base64
import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from course_utils.checks.execution import MAX_OUTPUT_LENGTH, Failure, Outcome

COLLECTION_TYPES = {
    collection_type.__name__: collection_type for collection_type in (list, tuple, set, frozenset)
}
NUMERIC_DTYPES = {
    "bool",
    "uint8",
    "int8",
    "int16",
    "int32",
    "int64",
    "float16",
    "float32",
    "float64",
}
MAX_DEPTH = 30


@dataclass(frozen=True, repr=False)
class UnsupportedValue:
    """A placeholder for a value of a type that no exercise returns."""

    description: str

    def __repr__(self) -> str:
        return self.description


def serialize_value(value: Any, depth: int = 0) -> Any:
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, Tensor):
        tensor = value.detach().cpu()
        array = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()
        return ["tensor", serialize_value(array)]
    if isinstance(value, np.ndarray) and value.dtype.name in NUMERIC_DTYPES:
        return ["array", [value.dtype.name, value.shape, serialize_value(value.tobytes())]]
    if isinstance(value, np.ndarray | np.generic):
        return serialize_value(value.tolist(), depth + 1)
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    if isinstance(value, bytes):
        return ["bytes", base64.b64encode(value).decode()]
    if depth < MAX_DEPTH:
        if isinstance(value, Mapping):
            return [
                "dict",
                [[serialize_value(x, depth + 1) for x in item] for item in value.items()],
            ]
        for name, collection_type in COLLECTION_TYPES.items():
            if isinstance(value, collection_type):
                return [name, [serialize_value(item, depth + 1) for item in value]]
    return ["other", f"<a {type(value).__name__}>"]


def deserialize_value(serialized: Any, depth: int = 0) -> Any:
    """Invert `serialize_value`. Malformed input raises a built-in exception such as ValueError."""
    if serialized is None or isinstance(serialized, bool | int | float | str):
        return serialized
    if depth > MAX_DEPTH + 3:
        raise ValueError(f"nesting depth exceeds MAX_DEPTH={MAX_DEPTH}")
    name, content = serialized
    if name == "tensor":
        return torch.from_numpy(deserialize_value(content, depth + 1))
    if name == "array":
        dtype, shape, data = content
        # An empty array has no data, but `tolist` allocates its nonzero dimensions.
        if dtype not in NUMERIC_DTYPES or 0 in shape and math.prod(filter(None, shape)) > 1e5:
            raise ValueError(f"unsupported array: dtype={dtype!r}, shape={shape!r}")
        return np.frombuffer(deserialize_value(data, depth + 1), dtype).reshape(shape).copy()
    if name == "bytes":
        return base64.b64decode(content)
    if name == "dict":
        return {
            deserialize_value(key, depth + 1): deserialize_value(value, depth + 1)
            for key, value in content
        }
    if name == "other":
        return UnsupportedValue(truncate_text(content))
    return COLLECTION_TYPES[name](deserialize_value(item, depth + 1) for item in content)


def truncate_text(text: Any) -> str:
    return str(text)[:MAX_OUTPUT_LENGTH]


def serialize_outcome(outcome: Outcome) -> list[Any]:
    return [
        serialize_value(outcome.value),
        outcome.error,
        outcome.printed,
        outcome.changed_its_input,
        outcome.attributes,
        outcome.parameters,
        serialize_outcome(outcome.gradients) if outcome.gradients else None,
    ]


def deserialize_outcome(serialized: Any) -> Outcome:
    value, error, printed, changed_its_input, attributes, parameters, gradients = serialized
    return Outcome(
        value=deserialize_value(value),
        error=Failure(*map(truncate_text, error)) if error else None,
        printed=truncate_text(printed),
        changed_its_input=bool(changed_its_input),
        attributes=None if attributes is None else dict(attributes),
        parameters=list(map(truncate_text, parameters)),
        gradients=deserialize_outcome(gradients) if gradients else None,
    )
