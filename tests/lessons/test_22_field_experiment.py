import nbformat
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from course_lessons.lesson_22_field_experiment import exercises as lesson
from course_lessons.lesson_22_field_experiment.scoring import contains_phrase
from course_tools.paths import get_checkout_root
from course_utils.checks import real_tokenizer
from course_utils.checks.result import Status
from course_utils.models import SMOLLM2_INSTRUCT

ALTERNATIVE_SOLUTIONS = [
    """
    def is_right_reply(reply, expected, rivals):
        words = set("".join(c if c.isalnum() else " " for c in reply.casefold()).split())
        return words & {expected, *rivals} == {expected}
    """,
    r"""
    def is_right_reply(reply, expected, rivals):
        def find_word(word):
            return re.search(rf"\b{word}\b", reply, re.IGNORECASE)
        return not any(map(find_word, rivals)) and find_word(expected)
    """,
    """
    def count_outcomes(rows):
        scores = [correct for _, _, correct in sorted(rows)]
        counts = [0, 0, 0, 0]
        for control, test in zip(scores[::2], scores[1::2]):
            counts[3 - 2 * control - test] += 1
        return counts
    """,
    """
    def coin_toss_p(a, b):
        n = a + b
        return sum(math.comb(n, k) / 2**n for k in range(n + 1) if abs(2 * k - n) >= abs(a - b))
    """,
    """
    def wilson_interval(k, n):
        square = 1.959964**2
        a, b, c = n + square, -(2 * k + square), k * k / n
        return [(-b + sign * (b * b - 4 * a * c) ** 0.5) / (2 * a) for sign in (-1, 1)]
    """,
    """
    def answer_lead(model, tokenizer, prompt, start, pair):
        chat = [{"role": "user", "content": prompt}]
        text = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
        ids = tokenizer(text + start, return_tensors="pt").input_ids
        probabilities = model(ids)[0, -1].softmax(0)
        one, other = (tokenizer(f"{start} {word}").input_ids[-1] for word in pair)
        return (probabilities[one] / probabilities[other]).log()
    """,
]
FORBIDDEN_SOLUTIONS = [
    """
    from course_lessons.lesson_22_field_experiment.scoring import contains_phrase
    def is_right_reply(reply, expected, rivals):
        has_rival = any(contains_phrase(reply, rival) for rival in rivals)
        return contains_phrase(reply, expected) and not has_rival
    """,
    """
    from course_lessons.lesson_22_field_experiment.trials import Trial, pair_trials
    def count_outcomes(rows):
        pairs = pair_trials([Trial(problem, name, correct=score) for problem, name, score in rows])
        outcomes = [2 * control.correct + test.correct for control, test in pairs]
        return [outcomes.count(outcome) for outcome in (3, 2, 1, 0)]
    """,
    """
    from scipy.stats import binomtest
    def coin_toss_p(a, b):
        return binomtest(a, a + b).pvalue if a + b else 1
    """,
    """
    from scipy.stats import binomtest
    def wilson_interval(right, total):
        return tuple(binomtest(right, total).proportion_ci(method="wilson"))
    """,
]


@pytest.mark.parametrize("source", ALTERNATIVE_SOLUTIONS)
def test_alternative_solutions_pass(evaluate_source, source):
    result = evaluate_source(source)
    assert result.status is Status.PASSED, result


@pytest.mark.parametrize("source", FORBIDDEN_SOLUTIONS)
def test_solutions_that_call_forbidden_functions_are_rejected(evaluate_source, source):
    assert evaluate_source(source).status is Status.BORROWED


@pytest.mark.parametrize(
    ("text", "phrase", "expected"),
    [
        ("In the **Box**.", "box", True),
        ("New\nYork", "new york", True),
        ("It is 4.", "4", True),
        ("It is -4, or $5", "-4", True),
        ("It costs $5", "$5", True),
        ("I do not know", "no", False),
        ("14, -4, 4.5, 3.4 or 4,000", "4", False),
        ("a b", "", False),
    ],
)
def test_contains_phrase_matches_only_whole_words_and_numbers(text, phrase, expected):
    assert contains_phrase(text, phrase) == expected


@given(st.integers(0, 80), st.integers(1, 80))
def test_reference_statistics_match_scipy(successes, failures):
    scipy_result = binomtest(successes, successes + failures)
    assert lesson.coin_toss_p(successes, failures) == pytest.approx(scipy_result.pvalue)
    bounds = tuple(scipy_result.proportion_ci(method="wilson"))
    assert lesson.wilson_interval(successes, successes + failures) == pytest.approx(
        bounds, abs=1e-4
    )


def test_each_location_encodes_to_one_token():
    tokenizer = real_tokenizer(SMOLLM2_INSTRUCT)
    assert {len(tokenizer.encode(" " + location)) for location in lesson.LOCATIONS} == {1}


def test_lesson_lists_every_rubric_line():
    cells = nbformat.read(
        get_checkout_root() / "notebooks/22_field_experiment.ipynb", as_version=4
    ).cells
    text = "\n".join(cell.source for cell in cells)
    assert [line for line in lesson.FIELD_REPORT.rubric if line not in text] == []
