"""Explain why an answer cannot be trained: its gradients, parameters or attribute names differ."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from .compare import format_comparison
from .execution import Outcome
from .exercise import Exercise
from .result import CheckResult, Status

GRADIENT_TOLERANCE = 1e-3  # relative to a gradient's largest entry, or absolute below 1
MAX_ITEMS_SHOWN = 4
DETACH_ADVICE = (
    ".detach(), .data, .item(), float(), math functions, numpy, torch.tensor(...) and "
    "torch.no_grad() all take a tensor out of the autograd graph. Use torch operations from the "
    "inputs to the result."
)


def format_names(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:MAX_ITEMS_SHOWN] + ["..."] * (len(distinct) > MAX_ITEMS_SHOWN))


def get_gradient_tolerance(exercise: Exercise, expected: Tensor) -> float:
    magnitudes = expected[expected.isfinite()].abs().tolist()
    return max(GRADIENT_TOLERANCE, exercise.tolerance) * max([1.0, *magnitudes])


def is_gradient_close(exercise: Exercise, expected: Tensor, actual: Any) -> bool:
    """`actual` is None for a tensor that backpropagation never reached, which equals zero."""
    actual = torch.zeros_like(expected) if actual is None else actual
    if not isinstance(actual, Tensor) or actual.shape != expected.shape:
        return False
    actual = actual.cpu()
    is_ignored = ~expected.isfinite()
    if exercise.allow_nan_gradients:
        is_ignored |= actual.isnan()
    is_close = (actual.double() - expected).abs() <= get_gradient_tolerance(exercise, expected)
    return bool((is_close | is_ignored).all())


def find_gradient_mismatches(
    exercise: Exercise, expected: Mapping[str, Any], actual: Mapping[str, Any]
) -> dict[str, tuple[Tensor, Any]]:
    """The (expected, actual) gradients that differ, by input or parameter name."""
    mismatches = {}
    for group in ("inputs", "parameters"):
        for name, gradient in expected.get(group, {}).items():
            submitted = actual.get(group, {})
            # A renamed parameter is accepted if it receives the expected gradient.
            candidates = [submitted[name]] if name in submitted else [None, *submitted.values()]
            if gradient is not None and not any(
                is_gradient_close(exercise, gradient, candidate) for candidate in candidates
            ):
                mismatches[name] = gradient, submitted.get(name)
    return mismatches


def diagnose_attributes(
    exercise: Exercise, expected: Outcome, actual: Outcome
) -> CheckResult | None:
    """For a failing module: the supplied attribute that it lacks or that is not a parameter."""
    if expected.attributes is None or actual.attributes is None:
        return None
    missing_parameters = [name for name in expected.parameters if name not in actual.parameters]
    error_text = actual.error.text if actual.error_kind == "AttributeError" and actual.error else ""
    missing_attributes = [
        name
        for name, has_parameters in expected.attributes.items()
        if name not in actual.attributes and (has_parameters or f"attribute '{name}'" in error_text)
    ]
    has_enough_parameters = len(actual.parameters) >= len(expected.parameters)
    if missing_attributes or (missing_parameters and has_enough_parameters):
        names = format_names(f"self.{name}" for name in missing_attributes or missing_parameters)
        summary = f"Supplied attribute renamed or removed: {names}."
        advice = (
            "Keep the attribute names of the starting code. The check sets weights by those "
            "names, and so does loading a checkpoint."
        )
    elif missing_parameters:
        summary = f"Not a trainable parameter: {format_names(missing_parameters)}."
        advice = (
            "An optimizer updates only what module.parameters() lists. Keep each weight an "
            "nn.Parameter with requires_grad=True, not a plain tensor or a buffer, and each "
            "layer an attribute or an item of an nn.ModuleList."
        )
    else:
        return None
    return CheckResult(exercise.name, Status.MISTAKE, summary, advice)


def diagnose_gradients(
    exercise: Exercise, expected: Outcome, actual: Outcome
) -> CheckResult | None:
    """For an answer with correct values: a failing result, or None if its gradients match.

    Text from the answer goes only into the evidence, which the grader drops for secret inputs.
    """

    def make_result(summary: str, advice: str, evidence: str) -> CheckResult:
        advice = f"The values are right, but a model could not be trained with this. {advice}"
        return CheckResult(exercise.name, Status.MISTAKE, summary, advice, evidence)

    if exercise.allow_number_result and isinstance(actual.value, Real):
        return None
    reference, submitted = get_gradients(expected), get_gradients(actual)
    mismatches = find_gradient_mismatches(exercise, reference, submitted)
    if not mismatches:
        return None
    if actual.gradients and (error := actual.gradients.error):
        if "inplace" in error.text or "in-place" in error.text:
            summary = "An in-place operation breaks backpropagation."
            advice = "It overwrites a tensor that autograd needs. Write x = x / y, not x /= y."
            return make_result(summary, advice, error.text)
        return make_result("It fails when gradients are required.", DETACH_ADVICE, error.text)
    has_fewer_parameters = len(actual.parameters) < len(expected.parameters)
    if has_fewer_parameters and (result := diagnose_attributes(exercise, expected, actual)):
        return result

    detached = list(submitted.get("detached", {}).items())[:MAX_ITEMS_SHOWN]
    evidence = "\n".join(f"{operation} at: {line}"[:200] for line, operation in detached)
    if missing := [name for name, (_, gradient) in mismatches.items() if gradient is None]:
        summary = f"No gradient reaches {format_names(missing)}."
        return make_result(summary, DETACH_ADVICE, evidence)

    name, (gradient, submitted_gradient) = next(iter(mismatches.items()))
    comparison = format_comparison(gradient, submitted_gradient, exercise.tolerance)
    evidence = f"{evidence}\nGradient for {name}, near one of the cases:\n{comparison}".strip()
    if not submitted_gradient.isfinite().all():
        advice = (
            "An intermediate value is infinite or NaN. Masking it afterwards, as with "
            "torch.where, repairs the result but not the gradient: avoid computing it."
        )
        return make_result(f"The gradient for {name} is not finite.", advice, evidence)
    summary = f"The gradient for {name} is wrong: part of the computation is detached."
    return make_result(summary, DETACH_ADVICE, evidence)


def get_gradients(outcome: Outcome) -> Mapping[str, Any]:
    """The result of `differentiate_probe`; empty if it was not run or it raised."""
    return (outcome.gradients.value if outcome.gradients else None) or {}
