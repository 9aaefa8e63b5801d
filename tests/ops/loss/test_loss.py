"""Losses give PyTorch's results where CANN's entries, called plainly, would not."""

import pytest
import torch
import torch.nn.functional as F

import torch_npu
from tests.support import check_against_cpu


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
