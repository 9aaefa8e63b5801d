"""Flaws and refusals that the binary and foreach entries share with CANN, at the C interface."""

import ctypes
import math
from ctypes import byref, c_double, c_int64, c_uint64, c_void_p

import pytest
import torch

from torch_npu import _C

pytestmark = pytest.mark.emulator

DTYPES = {
    torch.float: 0,
    torch.half: 1,
    torch.int32: 3,
    torch.uint8: 4,
    torch.double: 11,
    torch.bool: 12,
}
INT64, ND, BAD_ARGUMENT = 9, 2, 161002


@pytest.fixture
def call():
    """Run an entry on device tensors, lists of them and numbers. Return (status, workspace)."""
    torch.npu.init()
    cann = ctypes.CDLL(_C.cann_home() + "/lib64/libopapi.so")
    for name in ("Tensor", "TensorList", "Scalar"):
        getattr(cann, f"aclCreate{name}").restype = c_void_p

    def handle(value):
        if isinstance(value, list):
            items = (c_void_p * len(value))(*map(handle, value))
            return c_void_p(cann.aclCreateTensorList(items, c_uint64(len(value))))
        if isinstance(value, int):
            return c_void_p(cann.aclCreateScalar(byref(c_int64(value)), INT64))
        if isinstance(value, float):
            return c_void_p(cann.aclCreateScalar(byref(c_double(value)), DTYPES[torch.double]))
        sizes, strides = (
            (c_int64 * value.dim())(*items) for items in (value.shape, value.stride())
        )
        view = sizes, c_uint64(value.dim()), DTYPES[value.dtype], strides, c_int64(0), ND
        storage = byref(c_int64(value.numel())), c_uint64(1), c_void_p(value.data_ptr())
        return c_void_p(cann.aclCreateTensor(*view, *storage))

    def run(name, *arguments):
        size, executor = c_uint64(), c_void_p()
        plan = getattr(cann, f"aclnn{name}GetWorkspaceSize")
        status = plan(*map(handle, arguments), byref(size), byref(executor))
        if status == 0:
            workspace = torch.empty(size.value, dtype=torch.uint8, device="npu")
            torch.npu.synchronize()
            status = getattr(cann, f"aclnn{name}")(
                c_void_p(workspace.data_ptr()), size, executor, None
            )
            torch.npu.synchronize()
        return status, size.value

    return run


def npu(values, dtype=torch.float):
    return torch.tensor(values, dtype=dtype).npu()


def test_float64_is_compared_with_a_tolerance(call):
    x, y = (
        npu([1, 1, math.inf, math.inf], torch.double),
        npu([1 + 1e-12, 1.1, math.inf, 0], torch.double),
    )
    out = npu([0] * 4, torch.bool)
    call("EqTensor", x, y, out)
    assert out.tolist() == [True, False, False, True]


def test_floor_division_rounds_the_quotient_first(call):
    out = npu([0])
    call("FloorDivide", npu([1]), npu([0.1]), out)
    assert out.item() == 10


def test_a_shift_count_is_clamped(call):
    out = npu([0], torch.uint8)
    call("RightShift", npu([255], torch.uint8), npu([9], torch.uint8), out)
    assert out.item() == 1


def test_addcdiv_rounds_float16_at_each_step(call):
    x, y, z = (torch.randn(3, 500, generator=torch.Generator().manual_seed(0)).half()).unbind()
    out = x.npu()
    call("Addcdiv", x.npu(), y.npu(), z.npu(), 3.0, out)
    assert torch.equal(out.cpu(), x + y / z * 3)
    call("ForeachAddcdivScalarList", [x.npu()], [y.npu()], [z.npu()], npu([5], torch.half), [out])
    assert torch.equal(out.cpu(), x + y / z * 5)


def test_foreach_leaves_out_tensors_beyond_the_fiftieth(call):
    outs = [npu([0]) for _ in range(51)]
    assert call("ForeachAbs", [npu([-1])] * 51, outs)[0] == 0
    assert torch.cat(outs).tolist() == [1] * 50 + [0]


def test_scalars_and_outputs_must_fit_the_operands(call):
    x, n = npu([1]), npu([1], torch.int32)
    assert call("Add", n, n, 0.5, n)[0] == BAD_ARGUMENT
    assert call("Add", x, x, 1, n)[0] == BAD_ARGUMENT
    assert call("ForeachAddScalarV2", [x], 1, [x])[0] == BAD_ARGUMENT
    assert call("ForeachMaximumScalarV2", [x], -math.inf, [x])[0] == BAD_ARGUMENT


def test_an_expanded_operand_is_copied_but_a_broadcast_one_is_not(call):
    row, out = npu([[1] * 64]), torch.empty(32, 64, device="npu")
    assert call("Mul", out, row, out) == (0, 0)
    assert call("Mul", out, row.expand_as(out), out) == (0, out.nbytes)
