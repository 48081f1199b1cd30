"""Select the training device, and validate its loss and gradients against the CPU's."""

import copy

import torch
from torch import Tensor, nn

from ..errors import CourseError
from .loop import LossFunction

CPU = torch.device("cpu")
RELATIVE_TOLERANCE = 0.01


def find_device(name: str | None = None) -> torch.device:
    """Return the device `name`. The default is the first available of CUDA, MPS and the CPU."""
    gpu_count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    available = ["cuda"] * (gpu_count > 0) + ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    available += [f"cuda:{index}" for index in range(gpu_count)]
    if name is not None and name.lower() not in available:
        raise CourseError(f"device must be one of {', '.join(available)}, but it is {name!r}.")
    return torch.device((name or available[0]).lower())


def compute_loss_and_gradients(
    model: nn.Module, compute_loss: LossFunction, device: torch.device
) -> list[Tensor]:
    """The loss on the first batch, then each parameter's gradient, all on the CPU."""
    model_copy = copy.deepcopy(model).train()
    torch.manual_seed(0)
    for weight in model_copy.parameters():  # Zero-initialized weights block most gradients.
        weight.data += 0.05 * torch.randn(weight.shape)
    for layer in model_copy.modules():
        if isinstance(layer, nn.Dropout):  # Random masks differ between devices.
            layer.eval()
    loss = compute_loss(model_copy.to(device), 0)
    loss.backward()
    gradients = [torch.zeros_like(w) if w.grad is None else w.grad for w in model_copy.parameters()]
    return [tensor.detach().cpu() for tensor in (loss, *gradients)]


def are_close(actual: list[Tensor], expected: list[Tensor]) -> bool:
    """Whether each tensor's error, in norm, is within RELATIVE_TOLERANCE of its expected norm."""
    # A gradient that is zero in exact arithmetic, such as a key bias's, is all rounding error.
    absolute_tolerance = 1e-5 * max(float(tensor.norm()) for tensor in expected[1:])
    return all(
        (result - reference).norm() <= RELATIVE_TOLERANCE * reference.norm() + absolute_tolerance
        for result, reference in zip(actual, expected, strict=True)
    )


def validate_device(
    device: torch.device, model: nn.Module, compute_loss: LossFunction
) -> torch.device:
    """`device` if it agrees with the CPU on one batch; otherwise the CPU, with a notice."""
    if device == CPU:
        return CPU
    expected = compute_loss_and_gradients(model, compute_loss, CPU)
    try:
        if are_close(compute_loss_and_gradients(model, compute_loss, device), expected):
            return device
        problem = "disagrees with the CPU on one batch"
    except (RuntimeError, TypeError) as error:  # MPS raises TypeError for a dtype that it lacks.
        problem = f"failed on one batch ({str(error).splitlines()[0]})"
    print(f"The device {device} {problem}, so this run uses the CPU.")
    return CPU
