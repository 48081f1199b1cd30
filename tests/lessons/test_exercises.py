"""Every exercise and known mistake, evaluated by the engine that `check` uses."""

import json

import pytest
import torch

from course_tools.grading.serialization import deserialize_value, serialize_value
from course_utils.checks import Exercise, Written
from course_utils.checks.compare import values_match
from course_utils.checks.evaluation import (
    evaluate_answer,
    evaluate_outcomes,
    get_expected_results,
    run_answer,
)
from course_utils.checks.registry import LESSONS, get_quiz, iterate_exercises
from course_utils.checks.result import Status
from course_utils.checks.source import compile_definition, compile_mutant, get_starter_code

ALL_EXERCISES = [pytest.param(e, id=f"{lesson}-{e.name}") for lesson, e in iterate_exercises()]
CHECKED = [p for p in ALL_EXERCISES if isinstance(p.values[0], Exercise)]
WRITTEN = [p for p in ALL_EXERCISES if isinstance(p.values[0], Written)]
MISTAKES = [
    pytest.param(p.values[0], mistake, id=f"{p.id}-{mistake.name}")
    for p in CHECKED
    for mistake in p.values[0].mistakes
]


def get_seeds(exercise):
    return [0] if exercise.uses_real_model else [0, 1, 2]


def has_nan(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return any(map(has_nan, value))
    return bool(value.isnan().any()) if isinstance(value, torch.Tensor) else value != value


@pytest.mark.parametrize("exercise", CHECKED)
def test_reference_source_passes_on_at_least_two_cases(exercise):
    for seed in get_seeds(exercise):
        verdict = evaluate_answer(exercise, compile_mutant(exercise, {}), seed)
        assert verdict.status is Status.PASSED, verdict
        results = [result for _, result in get_expected_results(exercise, seed)]
        assert len(results) >= 2
        assert not has_nan(results)


@pytest.mark.parametrize("exercise", CHECKED)
def test_expected_results_round_trip_through_serialization(exercise):
    for _, result in get_expected_results(exercise, 0):
        assert values_match(
            result, deserialize_value(json.loads(json.dumps(serialize_value(result)))), tolerance=0
        )


@pytest.mark.parametrize("exercise", CHECKED)
def test_memorized_outputs_fail_on_fresh_inputs(exercise):
    memorized = run_answer(exercise, compile_mutant(exercise, {}), 0)
    assert evaluate_outcomes(exercise, memorized, seed=0).status is Status.PASSED
    for seed in [2] if exercise.uses_real_model else range(2, 7):
        fresh = [result for _, result in get_expected_results(exercise, seed)]
        assert not values_match(
            fresh, [outcome.value for outcome in memorized], exercise.tolerance
        ), seed


@pytest.mark.parametrize("exercise", CHECKED)
def test_starter_code_is_not_attempted(exercise):
    verdict = evaluate_answer(
        exercise, compile_definition(get_starter_code(exercise), exercise.reference)
    )
    assert verdict.status is Status.NOT_ATTEMPTED, verdict
    assert (exercise.kind == "debug") == bool(exercise.planted)


@pytest.mark.parametrize("exercise", CHECKED)
def test_calling_the_reference_is_rejected(exercise):
    assert evaluate_answer(exercise, exercise.reference).status is Status.BORROWED


@pytest.mark.parametrize(("exercise", "mistake"), MISTAKES)
def test_each_mutant_is_diagnosed_as_its_mistake(exercise, mistake):
    for seed in get_seeds(exercise):
        verdict = evaluate_answer(exercise, compile_mutant(exercise, mistake.edits), seed)
        assert verdict.status is (Status.CONVENTION if mistake.is_convention else Status.MISTAKE)
        assert mistake.name in verdict.headline
        assert mistake.why in verdict.advice


@pytest.mark.parametrize("exercise", WRITTEN)
def test_written_answer_awaits_manual_grading_with_its_rubric(exercise):
    assert evaluate_answer(exercise, "\n\n").status is Status.NOT_ATTEMPTED
    verdict = evaluate_answer(exercise, exercise.model_answer)
    assert verdict.status is Status.TO_MARK
    assert all(point in verdict.advice for point in exercise.rubric)
    assert exercise.points == len(exercise.rubric)


def test_exercise_names_are_unique_and_each_has_two_hints():
    exercises = [exercise for _, exercise in iterate_exercises()]
    assert len({exercise.name for exercise in exercises}) == len(exercises)
    assert [exercise.name for exercise in exercises if len(exercise.hints) < 2] == []


@pytest.mark.parametrize("lesson", LESSONS)
def test_quiz_has_four_questions_with_feedback_for_every_choice(lesson):
    questions = get_quiz(lesson)
    assert len(questions) >= 4
    for question in questions:
        assert len({choice.text for choice in question.get_choices()}) >= 3
        assert all([question.right[1], *question.wrong.values()])
