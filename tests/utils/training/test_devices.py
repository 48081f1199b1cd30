"""Device selection and validation."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from course_utils.training import devices, shakespeare
from course_utils.training.data_sets import load_data
from course_utils.training.runs import PROJECTS, train

OTHER_DEVICE = torch.device("cpu", 0)  # Not equal to "cpu", so it is compared with the CPU.


@pytest.mark.parametrize(
    "corrupt_gradient",
    [torch.neg, lambda gradient: gradient.flip(0), lambda gradient: gradient * torch.nan],
    ids=["negated", "permuted", "nan"],
)
def test_device_with_one_wrong_gradient_is_rejected(data_files, capsys, corrupt_gradient):
    data = load_data("shakespeare", data_files["shakespeare"])
    recipe = shakespeare.QUICK
    model = shakespeare.Model(recipe, shakespeare.make_vocabulary(data, recipe))
    loss_function, hooks = shakespeare.training_loss(model, data), [torch.clone, corrupt_gradient]

    def compute_loss(model, step):
        model.tokens.weight.register_hook(hooks.pop(0))  # The loss is unchanged.
        return loss_function(model, step)

    assert devices.validate_device(OTHER_DEVICE, model, compute_loss) == devices.CPU
    assert "disagrees with the CPU" in capsys.readouterr().out


class RejectFloat64(TorchDispatchMode):
    """Rejects float64 results, as Apple's MPS does."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        assert getattr(result, "dtype", None) != torch.float64, func
        return result


@pytest.mark.parametrize("project", PROJECTS)
def test_training_and_evaluation_use_no_float64(tmp_path, data_files, project):
    with RejectFloat64():
        metrics = train(project, tmp_path, data_files[project], steps=2, device="cpu", layers=1)
    assert metrics["steps"] == 2


@pytest.mark.skipif(devices.find_device().type == "cpu", reason="needs CUDA or MPS")
@pytest.mark.parametrize("device", ["cpu", None])
def test_train_preserves_the_accelerator_rng_state(tmp_path, data_files, device):
    backend = torch.get_device_module(devices.find_device())
    torch.manual_seed(123)
    expected = backend.get_rng_state()
    train("shakespeare", tmp_path, data_files["shakespeare"], steps=2, device=device, dropout=0.1)
    assert torch.equal(backend.get_rng_state(), expected)
