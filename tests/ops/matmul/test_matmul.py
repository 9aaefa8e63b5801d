"""addmm and its relatives, where CANN's entries round or ignore what PyTorch does not."""

import ctypes
from ctypes import byref, c_int8, c_uint64, c_void_p

import pytest
import torch

import torch_npu
from tests.emulator.test_operator_interface import BAD_ARGUMENT, FLOAT, cann, first_phase, handle
from tests.support import check_against_cpu

__all__ = ["cann"]

HALF = 1


@pytest.mark.parametrize("chip", ["Ascend910B3", "Ascend950DT", "Ascend310P3"])
def test_a_float16_product_does_not_overflow_before_it_is_scaled(run_python, chip):
    def script():
        left, right = torch.full((2, 3, 16), 128.0).half(), torch.full((2, 16, 5), 64.0).half()
        start = torch.full((2, 3, 5), 8.0).half()
        for function, *operands in (
            (torch.baddbmm, start, left, right),
            (torch.addbmm, start[0], left, right),
            (torch.addmm, start[0], left[0], right[0]),
            (torch.addmv, start[0, :, 0], left[0], right[0, :, 0]),
        ):
            for beta in (0, 1, 4):
                got = function(*(x.npu() for x in operands), beta=beta, alpha=1 / 64)
                want = function(*(x.float() for x in operands), beta=beta, alpha=1 / 64)
                assert torch.equal(got.cpu(), want.half()), (function, beta)

    run_python(script, NPU_EMU_CHIP=chip)


@pytest.mark.parametrize(("beta", "alpha"), [(1e-8, 1), (1, 1e-8), (0, 1e-8), (0, 0), (2, 0)])
@pytest.mark.parametrize("batch", [(), (2,)])
def test_tiny_factors(batch, beta, alpha):
    start = torch.randn(*batch, 3, 5) / beta if beta else torch.full((*batch, 3, 5), torch.nan)
    left, right = torch.randn(*batch, 3, 4) / (alpha or 1), torch.randn(*batch, 4, 5)
    function = torch.baddbmm if batch else torch.addmm
    check_against_cpu(function, start, left, right, beta=beta, alpha=alpha)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("shape", [(32, 32), (32, 1), (1, 32)])
def test_fractal_weights(shape, dtype, monkeypatch):
    x, weight = torch.randn(3, shape[0]).to(dtype), torch.randn(shape).to(dtype)
    monkeypatch.setattr(torch.npu.config, "allow_internal_format", True)
    fractal = torch_npu.npu_format_cast(weight.npu(), 29)
    torch.testing.assert_close((x.npu() @ fractal).cpu(), x @ weight, rtol=1e-2, atol=1e-2)


def call_addmm(cann, start, left, right, beta, alpha, math_type=0):
    """Call aclnnAddmm directly, and return the first phase's status and the output."""
    cann.aclCreateScalar.restype = c_void_p
    dtype = HALF if left.dtype == torch.float16 else FLOAT
    tensors = [x.npu() for x in (start, left, right, left.new_zeros(len(left), right.shape[1]))]
    *inputs, out = (handle(cann, x, dtype) for x in tensors)
    factors = [c_void_p(cann.aclCreateScalar(byref(ctypes.c_float(x)), 0)) for x in (beta, alpha)]
    workspace = torch.empty(1024, dtype=torch.uint8, device="npu")
    torch.npu.synchronize()
    status, executor = first_phase(cann, "Addmm", *inputs, *factors, out, c_int8(math_type))
    if status == 0:
        assert cann.aclnnAddmm(c_void_p(workspace.data_ptr()), c_uint64(1024), executor, None) == 0
        torch.npu.synchronize()
    return status, tensors[-1].cpu()


@pytest.mark.emulator
def test_the_emulator_has_the_flaws_of_addmm(cann):
    ones, large = torch.ones(2, 2), torch.full((2, 2), 256.0).half()
    assert call_addmm(cann, ones, ones * 1e8, ones, 1, 1e-8)[1].equal(ones)
    assert call_addmm(cann, ones * torch.nan, ones, ones, 0, 0)[1].isnan().all()
    assert call_addmm(cann, large, large, large, 0, 1 / 64)[1].isinf().all()
    assert call_addmm(cann, ones[0], ones, ones, 1, 1, math_type=4)[0] == BAD_ARGUMENT
