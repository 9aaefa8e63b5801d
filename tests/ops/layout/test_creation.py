"""Operators that create or fill a tensor."""

import pytest
import torch

from tests.support import check_against_cpu


@pytest.mark.parametrize("function", [torch.linspace, torch.logspace])
def test_linspace_and_logspace_fill_an_out_of_any_shape(function):
    check_against_cpu(lambda t: (function(0, 3, 4, out=t[:, 1:]), t), torch.zeros(2, 3))


def test_deterministic_mode_fills_new_memory():
    torch.use_deterministic_algorithms(True)
    try:
        assert torch.empty(3, device="npu").isnan().all()
        assert torch.zeros(1, dtype=torch.int8, device="npu").resize_(2).tolist() == [0, 127]
        index = torch.randint(3, (1000,))
        check_against_cpu(lambda t, i: t[:3].index_add(0, i, t), torch.randn(1000), index)
    finally:
        torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize(
    ("start", "end", "steps", "dtype"),
    [
        (2**40, 2**40 + 10, 7, torch.int64),
        (2**30, 2**30 + 100, 31, torch.int32),
        (-30001, 30001, 50, torch.int16),
        (0, 255, 97, torch.uint8),
        (4.7, -3.2, 1, torch.int32),
    ],
)
def test_an_integer_linspace_is_exact(start, end, steps, dtype):
    got = torch.linspace(start, end, steps, dtype=dtype, device="npu")
    assert torch.equal(got.cpu(), torch.linspace(start, end, steps, dtype=dtype))


def test_logspace_does_not_round_its_exponents():
    got = torch.logspace(0, 30, 50, dtype=torch.bfloat16, device="npu").cpu()
    want = torch.logspace(0, 30, 50, dtype=torch.float64)
    torch.testing.assert_close(got.double(), want, rtol=2**-8, atol=0)


@pytest.mark.filterwarnings("ignore:torch.range")
@pytest.mark.parametrize(
    ("function", "arguments", "dtype"),
    [
        (torch.range, (4090, 4096, 1), torch.float64),
        (torch.range, (3, 0, -0.5), torch.float64),
        (torch.range, (9, 0, -3), torch.int64),
        (torch.arange, (0, 2.5, 1), torch.int64),
        (torch.arange, (0, 2, 0.5), torch.int32),
        (torch.arange, (2**62, 2**62 + 2**12, 2**10 + 1), torch.int64),
    ],
)
def test_a_range_has_all_of_its_values(function, arguments, dtype):
    got = function(*arguments, dtype=dtype, device="npu")
    assert torch.equal(got.cpu(), function(*arguments, dtype=dtype))


def test_conversions_to_bytes_wrap_around():
    large = torch.tensor([2049, -4097, 70001, 2**31 - 1], dtype=torch.int32)
    check_against_cpu(lambda t: t.to(torch.int8), large)
    check_against_cpu(lambda t: t.to(torch.uint8), torch.tensor([-1.5, -200, 7]).double())
