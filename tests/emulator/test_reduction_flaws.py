"""Reductions and sampling share CANN's flaws when a program calls their entries directly."""

from ctypes import byref, c_double, c_int64, c_uint64, c_void_p

import pytest
import torch

from tests.emulator.test_operator_interface import cann, handle  # noqa: F401 (a fixture)

pytestmark = pytest.mark.emulator

CODES = {torch.float32: 0, torch.int32: 3, torch.int64: 9, torch.float64: 11}


@pytest.fixture
def call(cann):  # noqa: F811
    """Run both phases of an entry, and wait for it. Tensors become handles, and lists arrays."""
    cann.aclCreateScalar.restype = cann.aclCreateIntArray.restype = c_void_p

    def convert(value):
        if isinstance(value, torch.Tensor):
            return handle(cann, value, CODES[value.dtype])
        if isinstance(value, float):
            return c_void_p(cann.aclCreateScalar(byref(c_double(value)), CODES[torch.float64]))
        if isinstance(value, list):
            items = (c_int64 * len(value))(*value)
            return c_void_p(cann.aclCreateIntArray(items, c_uint64(len(value))))
        return c_int64(value) if isinstance(value, int) else value

    def run(name, *arguments):
        size, executor = c_uint64(), c_void_p()
        first_phase = getattr(cann, f"aclnn{name}GetWorkspaceSize")
        assert first_phase(*map(convert, arguments), byref(size), byref(executor)) == 0
        workspace = torch.empty(size.value, dtype=torch.uint8, device="npu")
        torch.npu.synchronize()
        second_phase = getattr(cann, f"aclnn{name}")
        assert second_phase(c_void_p(workspace.data_ptr()), size, executor, None) == 0
        torch.npu.synchronize()

    return run


def test_a_float64_norm_is_computed_in_float32(call):
    x = torch.tensor([1 + 2**-30], dtype=torch.float64, device="npu")
    out = torch.empty_like(x)
    call("LinalgVectorNorm", x, 2.0, [0], True, CODES[torch.float64], out)
    assert out.item() == 1


def test_a_cumulative_minimum_of_int32_has_24_bits(call):
    x = torch.tensor([2**24 + 1], dtype=torch.int32, device="npu")
    values = torch.empty_like(x)
    call("Cummin", x, 0, values, torch.empty_like(x))
    assert values.item() == 2**24


def test_the_gradient_of_a_mean_cross_entropy_of_no_rows_is_nan(call):
    log_probs, target = torch.zeros(2, 4, device="npu"), torch.tensor([3, 3], device="npu")
    grad, out = torch.ones(1, device="npu"), torch.zeros_like(log_probs)
    options = b"mean", 3, c_double(0), c_double(0)
    call("CrossEntropyLossGrad", grad, log_probs, target, None, None, None, *options, out)
    assert out.isnan().all()


def test_all_rows_of_a_large_multinomial_share_their_random_numbers(call):
    out = torch.empty(2, 50, dtype=torch.int64, device="npu")
    call("Multinomial", torch.ones(2, 3000, device="npu"), 50, True, 1, 0, out)
    first, second = out.tolist()
    assert first == second and len(set(first)) > 40
