"""Grouped matmuls with FRACTAL_NZ weights or special strides, which a case cannot describe."""

import pytest
import torch

import torch_npu
from tests.ops.harness import Case, Options, assert_close, randn
from tests.ops.matmul.cases_grouped_matmul_fusions import GATED_INT8, swiglu_quant


@pytest.fixture
def fractal(monkeypatch):
    monkeypatch.setattr(torch.npu.config, "allow_internal_format", True)
    return lambda tensor: torch_npu.npu_format_cast(tensor.npu(), 29)


@pytest.mark.parametrize("columns", [48, 20], ids=["aligned", "padded"])
@pytest.mark.parametrize("transposed", [False, True])
def test_grouped_matmul_of_fractals(fractal, columns, transposed):
    x, weight = randn(8, 32), randn(2, 32, columns)
    cast = fractal(weight.mT.contiguous()).mT if transposed else fractal(weight)
    ends = torch.tensor([3, 8]).npu()
    [y] = torch_npu.npu_grouped_matmul(
        [x.npu()], [cast], group_list=ends, group_type=0, split_item=2
    )
    x, weight = x.double(), weight.double()
    assert_close(y, torch.cat([x[:3] @ weight[0], x[3:] @ weight[1]]), 4e-3, "y")


@pytest.mark.parametrize("shape", [(3, 32, 64), (3, 2, 2, 16, 32)])
def test_swiglu_quant_of_fractals_under_either_shape(fractal, shape):
    case = Case("npu_grouped_matmul_swiglu_quant_v2", Options(), GATED_INT8)
    weight = fractal(case.arguments["weight"][0]).view(shape)
    got = case.operator(**case.on_device() | {"weight": [weight]})
    for pair in zip(got, swiglu_quant(**case.in_float64()), strict=True):
        assert_close(*pair, 1e-4, "a result")


@pytest.mark.parametrize("tokens", [0, 1, 5])
def test_the_gradient_of_the_weights_for_few_tokens(tokens):
    x, grad = torch.randn(tokens, 12), torch.randn(tokens, 4)
    operands = [x.npu()[:, :8].t()], [grad.npu()]
    ends = torch.tensor([tokens, tokens]).npu()
    torch.ones(2, 8, 4, device="npu")  # The output reuses this block.
    (got,) = torch_npu.npu_grouped_matmul(*operands, group_list=ends, group_type=2, split_item=3)
    torch.testing.assert_close(got.cpu(), torch.stack([x[:, :8].t() @ grad, torch.zeros(8, 4)]))
