"""The vendor's operators that are thin wrappers of ATen operators, against float64 formulas."""

import pytest
import torch
import torch.nn.functional as F

import torch_npu
from tests.support import assert_matches, with_gradients

CASES = {
    "fast_gelu": ((), lambda x: x / (1 + (-1.702 * x).exp())),
    "npu_fast_gelu": ((), lambda x: x / (1 + (-1.702 * x).exp())),
    "npu_geglu": (
        (-1, 0),
        lambda x: (x[..., :2] * (gate := x[..., 2:] * torch.special.ndtr(x[..., 2:])), gate),
    ),
    "npu_mish": ((), lambda x: x * x.exp().log1p().tanh()),
    "npu_silu": ((), lambda x: x / (1 + (-x).exp())),
    "npu_transpose": (([2, 0, 1],), lambda x: torch.einsum("abc->cab", x)),
    "npu_confusion_transpose": (([1, 0], [6, 4], False), lambda x: x.view(6, 4).T),
    "npu_dtype_cast": ((torch.float32,), lambda x: x.float()),
    "npu_broadcast": (([2, 2, 3, 4],), lambda x: torch.stack([x, x])),
    "npu_slice": (([1, 0, 2], [1, 2, -1]), lambda x: x[1:, :2, 2:]),
    "npu_pad": (([0, 1, 0, 0, 2, 3],), lambda x: F.pad(x, (2, 3, 0, 0, 0, 1))),
    "npu_sort_v2": ((1, True), lambda x: x.topk(3, 1).values),
    "npu_max": ((1,), lambda x: (x.amax(1), x.argmax(1).int())),
    "npu_min": ((1,), lambda x: (x.amin(1), x.argmin(1).int())),
    "batch_norm_reduce": ((0.0,), lambda x: (x.sum((0, 2)), (x * x).sum((0, 2)))),
}


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(name):
    rest, formula = CASES[name]
    x = torch.randn(2, 3, 4, dtype=torch.float64, requires_grad=True)
    got = with_gradients(getattr(torch_npu, name), (x.detach().npu().requires_grad_(), *rest), {})
    assert_matches(got, with_gradients(formula, (x,), {}))
    assert name in dir(torch_npu)


def test_a_slice_into_a_given_tensor():
    x, out = torch.randn(3, 4), torch.empty(0, device="npu")
    assert torch_npu.npu_slice(x.npu(), [1, 2], [2, -1], out=out) is out
    assert_matches(out, x[1:, 2:])


def test_matmuls_and_one_hot():
    x, weight, bias = torch.randn(3, 4), torch.randn(5, 4), torch.randn(5)
    assert_matches(torch_npu.npu_linear(x.npu(), weight.npu(), bias.npu()), x @ weight.T + bias)
    assert_matches(torch_npu.npu_bmmV2(x.npu(), weight.npu().T, []), x @ weight.T)
    assert_matches(torch_npu.npu_silu_(x.npu()), x * x.sigmoid())
    got = torch_npu.npu_one_hot(torch.tensor([2, 0, 7]).npu(), depth=3, on_value=5, off_value=-1)
    assert got.tolist() == [[-1, -1, 5], [5, -1, -1], [-1, -1, -1]]


@pytest.mark.parametrize("order", [1, 2, 3.5, torch.inf])
def test_the_gradient_of_renorm(order):
    x, grad = (
        (torch.randn(4, 5) * torch.tensor([[0.01], [1], [2], [3]])).requires_grad_(),
        torch.randn(4, 5),
    )
    (want,) = torch.autograd.grad(x.renorm(order, 0, 1.0), x, grad)
    assert_matches(torch_npu.npu_renorm_backward(grad.npu(), x.detach().npu(), order, 0, 1.0), want)
