"""Called directly, the unary entries show the flaws that they have on a card."""

import math
from ctypes import c_uint64

import pytest
import torch

from tests.emulator.test_operator_interface import cann, first_phase, handle  # noqa: F401

pytestmark = pytest.mark.emulator

ACL_DTYPES = {torch.float32: 0, torch.float16: 1, torch.float64: 11, torch.bool: 12}


@pytest.fixture
def run_entry(cann):  # noqa: F811
    def run(name, value, dtype, out_dtype=None):
        x = torch.tensor([value], dtype=dtype, device="npu")
        out = torch.empty_like(x, dtype=out_dtype)
        torch.npu.synchronize()
        handles = [handle(cann, tensor, ACL_DTYPES[tensor.dtype]) for tensor in (x, out)]
        status, executor = first_phase(cann, name, *handles)
        assert status == getattr(cann, f"aclnn{name}")(None, c_uint64(0), executor, None) == 0
        torch.npu.synchronize()
        return out.item()

    return run


def test_signbit_misses_a_negative_zero(run_entry):
    assert run_entry("Signbit", -1.0, torch.float32, torch.bool)
    assert not run_entry("Signbit", -0.0, torch.float32, torch.bool)


def test_sinc_overflows_in_float16(run_entry):
    assert math.isnan(run_entry("Sinc", 30000, torch.float16))


def test_round_takes_almost_a_half_for_a_tie(run_entry):
    assert run_entry("Round", math.nextafter(1.5, 0), torch.float64) == 2


def test_the_result_is_cast_after_it_is_computed(run_entry):
    assert run_entry("Exp", 12, torch.float16, torch.float32) == math.inf
