"""The data classes that define an exercise."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from torch import nn

from .inputs import Draw


class Case:
    """The arguments of one test case. `note` describes it in the feedback if it fails."""

    def __init__(self, *args: Any, note: str = "", **kwargs: Any) -> None:
        self.args, self.kwargs, self.note = args, kwargs, note


@dataclass(frozen=True)
class Mistake:
    """A known wrong answer: the reference's source with `edits` (old text -> new text) applied.

    Its `name` and explanation (`why`) are reported only if an answer matches it on every case.
    """

    name: str
    why: str
    edits: Mapping[str, str]
    is_convention: bool = False  # valid under a convention other than the specified one


def call_answer(answer: Any, /, *args: Any, **kwargs: Any) -> Any:
    return answer(*args, **kwargs)


@dataclass(frozen=True, kw_only=True, eq=False)
class Task:
    """The fields common to `Exercise` and `Written`."""

    title: str
    difficulty: Literal[1, 2, 3]
    minutes: int
    points: int
    hints: Sequence[str]  # in order of increasing detail


@dataclass(frozen=True, kw_only=True, eq=False)
class Exercise(Task):
    """A function or class that must behave like `reference`."""

    kind: Literal["build", "debug", "investigate"]
    reference: Any
    explanation: str
    cases: Callable[[Draw], Sequence[Case]]  # smallest first
    probe: Callable[..., Any] = call_answer  # (answer, a case's arguments) -> compared value
    mistakes: Sequence[Mistake] = ()
    planted: Mapping[str, str] | None = None  # the edits that inject a debug exercise's bug
    forbidden: Sequence[str] = ()  # top-level library functions and classes, or torch operators
    tolerance: float = 1e-5  # absolute; the relative tolerance is ten times this
    uses_real_model: bool = False
    # None: compare for a module or for floating-point inputs, unless kind is "investigate".
    compare_gradients: bool | None = None
    constant_inputs: Sequence[str] = ()  # floating-point arguments that need no gradient
    allow_nan_gradients: bool = False  # for formulas that are undefined at masked entries
    allow_number_result: bool = False  # accepts a Python number, which has no gradient

    @property
    def name(self) -> str:
        return self.reference.__name__

    @property
    def is_module(self) -> bool:
        return isinstance(self.reference, type) and issubclass(self.reference, nn.Module)

    def bind_arguments(self, case: Case) -> dict[str, Any]:
        """The arguments of `case`, by parameter name."""
        function = self.reference if self.probe is call_answer else partial(self.probe, None)
        return inspect.signature(function).bind(*case.args, **case.kwargs).arguments


@dataclass(frozen=True, kw_only=True, eq=False)
class Written(Task):
    """A free-response exercise, answered in a string variable `name` and graded manually."""

    name: str
    rubric: Sequence[str]  # one point each
    model_answer: str
    kind: Literal["explain"] = "explain"
