import pytest
import torch

from course_lessons.lesson_00_start_here.exercises import gradient_step
from course_utils.checks import Draw
from course_utils.checks.result import Status

ALTERNATIVE_ANSWERS = [
    """
    def softmax(x):
        return torch.exp(x - torch.logsumexp(x, -1).unsqueeze(-1))
    """,
    """
    def all_dot_products(a, b):
        return torch.einsum("...iw,...jw->...ij", a, b)
    """,
    """
    def gradient_step(weights, inputs, targets, rate):
        return weights - rate * 2 * inputs.T @ (inputs @ weights - targets) / len(targets)
    """,
]


@pytest.mark.parametrize("source", ALTERNATIVE_ANSWERS)
def test_check_accepts_alternative_answers(evaluate_source, source):
    verdict = evaluate_source(source)
    assert verdict.status is Status.PASSED, verdict


def test_gradient_step_matches_torch_sgd():
    draw = Draw(0)
    weights, inputs, targets = draw.normal(3), draw.normal(5, 3), draw.normal(5)
    expected = weights.clone().requires_grad_()
    torch.nn.functional.mse_loss(inputs @ expected, targets).backward()
    torch.optim.SGD([expected], lr=0.3).step()
    torch.testing.assert_close(gradient_step(weights, inputs, targets, 0.3), expected)
