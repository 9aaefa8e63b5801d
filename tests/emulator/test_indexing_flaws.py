"""The emulator's indexing, layout and loss entries have CANN's flaws when called directly."""

from ctypes import byref, c_double, c_int64, c_uint64, c_void_p

import pytest
import torch

from tests.emulator.test_operator_interface import cann, first_phase, handle  # noqa: F401

pytestmark = pytest.mark.emulator

CODES = {torch.float32: 0, torch.int8: 2, torch.int32: 3, torch.int16: 6, torch.int64: 9}


@pytest.fixture
def run(cann):  # noqa: F811
    cann.aclCreateScalar.restype = c_void_p

    def convert(value):
        if isinstance(value, torch.Tensor):
            return handle(cann, value, CODES[value.dtype])
        if isinstance(value, float):
            return c_void_p(cann.aclCreateScalar(byref(c_double(value)), 11))
        return c_int64(value)

    def run(name, *arguments):
        torch.npu.synchronize()
        status, executor = first_phase(cann, name, *map(convert, arguments))
        assert status == getattr(cann, f"aclnn{name}")(None, c_uint64(0), executor, None) == 0
        torch.npu.synchronize()

    return run


def test_a_cast_from_int32_to_int8_is_exact_only_for_small_values(run):
    out = torch.empty(2, dtype=torch.int8, device="npu")
    run("InplaceCopy", out, torch.tensor([257, 2049], dtype=torch.int32).npu())
    assert out.tolist() == [1, 0]


def test_an_int16_linspace_is_computed_in_float16(run):
    out = torch.empty(3, dtype=torch.int16, device="npu")
    run("Linspace", 4097.0, 4101.0, 3, out)
    assert out.tolist() == [4096, 4100, 4100]


def test_index_add_adds_into_its_input(run):
    x, out = torch.zeros(2, device="npu"), torch.empty(2, device="npu")
    run("IndexAdd", x, 0, torch.tensor([1]).npu(), torch.ones(1).npu(), 1.0, out)
    assert x.tolist() == out.tolist() == [0, 1]


def test_nll_loss_without_a_reduction_leaves_the_total_weight(run):
    x, target, weight = torch.ones(1, 2).npu(), torch.tensor([1]).npu(), torch.ones(2).npu()
    out, total = torch.empty(1, device="npu"), torch.full((1,), 7.0, device="npu")
    run("NLLLoss", x, target, weight, 0, -100, out, total)
    assert (out.item(), total.item()) == (-1, 7)
