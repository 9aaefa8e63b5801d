"""Losses give PyTorch's results where CANN's entries, called plainly, would not."""

import pytest
import torch
import torch.nn.functional as F

import torch_npu
from tests.support import check_against_cpu, on_npu


@pytest.mark.parametrize("shape", [(3, 4), (3, 4, 1, 1)])
def test_an_ignore_index_beyond_int32(shape):
    target = torch.tensor([1, 2**40, 3]).view(3, *shape[2:])
    x = torch.randn(shape, requires_grad=True)
    check_against_cpu(F.nll_loss, x, target, ignore_index=2**40)


@pytest.mark.parametrize(("shape", "target"), [((2, 4), [1, 3]), ((4,), 2), ((4,), [2])])
def test_the_total_weight_without_a_reduction(shape, target):
    torch.full((1,), 7.0, device="npu")  # leaves a value in the memory that the result gets
    arguments = torch.randn(shape), torch.tensor(target), torch.rand(4), 0, -100
    check_against_cpu(torch.ops.aten.nll_loss_forward, *arguments)


@pytest.mark.parametrize("weight", [None, torch.arange(1.0, 5)])
@pytest.mark.parametrize(
    ("target", "reduction", "grad"),
    [([-100, -100], "mean", [1.0]), ([-100, 2], "none", [torch.inf, 1])],
)
def test_rows_that_fused_cross_entropy_ignores_get_no_gradient(target, reduction, grad, weight):
    x, target, grad = (
        torch.randn(2, 4, requires_grad=True),
        torch.tensor(target),
        torch.tensor(grad),
    )
    loss = F.cross_entropy(x, target, weight, reduction=reduction)
    want = torch.autograd.grad(loss.view(-1), x, grad)
    loss, *_ = torch_npu.npu_cross_entropy_loss(x.npu(), *on_npu([target, weight]), reduction)
    torch.testing.assert_close(torch.autograd.grad(loss, x, grad.npu()), want)


@pytest.mark.emulator
def test_the_950_ignores_a_target_that_is_not_a_class(run_python):
    def script():
        import torch

        import torch_npu

        x, target = torch.randn(3, 4, requires_grad=True), torch.tensor([1, -100, 3])
        want = torch.autograd.grad(torch.nn.functional.cross_entropy(x, target), x)
        loss, *_ = torch_npu.npu_cross_entropy_loss(x.npu(), target.npu())
        torch.testing.assert_close(torch.autograd.grad(loss, x), want)

    run_python(script, NPU_EMU_CHIP="Ascend950DT")


def test_the_gradient_of_a_weight_that_no_token_used():
    def empty(*shape, dtype=torch.float32):
        return torch.empty(shape, dtype=dtype, device="npu")

    weight = torch.ones(128, 8, dtype=torch.float16, device="npu")
    weight.clone()  # leaves ones in the memory that the result gets
    _, gradient = torch_npu.npu_fused_linear_cross_entropy_loss_with_max_sum_backward(
        empty(0),
        empty(0, 8, dtype=torch.float16),
        weight,
        empty(0, dtype=torch.uint8),
        empty(0, dtype=torch.long),
        softmax=empty(0, 128),
    )
    assert not gradient.any()
