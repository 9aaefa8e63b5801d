"""Reductions give PyTorch's results where CANN's entries narrow, round or skip something."""

import pytest
import torch

from tests.support import assert_matches, check_against_cpu

LARGE = torch.tensor([[3, 1, 2, 0], [0, 5, 4, 6]]) + 2**30


def test_a_float16_product_is_rounded_once():
    x = torch.rand(15, 200).add(1).half()
    assert_matches(x.npu().prod(0), x.float().prod(0).half(), tolerance=1e-3)


def test_a_boolean_product_does_not_underflow():
    assert torch.full((4,), 1e-20).npu().prod(dtype=torch.bool).item() is True


@pytest.mark.parametrize("order", [1, 2, 3, 0.5, torch.inf])
def test_a_float64_norm_keeps_its_range_and_precision(order):
    x = torch.randn(3, 7, dtype=torch.float64) * 1e60
    check_against_cpu(torch.linalg.vector_norm, x, order, 1, tolerance=1e-13)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_a_variance_is_taken_around_the_exact_mean(dtype):
    x = torch.tensor([1, 1 + torch.finfo(dtype).eps] * 8, dtype=dtype) * 128
    assert x.npu().var(correction=0).item() == x.double().var(correction=0).item()


@pytest.mark.filterwarnings("ignore:var.*degrees of freedom")
def test_a_variance_without_degrees_of_freedom():
    check_against_cpu(torch.var, torch.tensor([[1.0, 1], [1, 2]]), 1, correction=2)


def test_nansum_of_a_single_nan_is_zero():
    check_against_cpu(torch.nansum, torch.tensor(torch.nan))


@pytest.mark.parametrize("operator", [torch.cummin, torch.cummax, torch.max, torch.min, torch.sort])
def test_large_int32_values_are_compared_exactly(operator):
    check_against_cpu(operator, LARGE.int(), 1)


@pytest.mark.parametrize("operator", [torch.median, torch.nanmedian])
def test_the_median_of_a_single_bfloat16_value(operator):
    check_against_cpu(operator, torch.randn(3, 1).bfloat16(), 1)


def test_unique_counts_both_zeros_as_one():
    x = torch.tensor([0.0, -0.0, 1, -0.0])
    check_against_cpu(torch.unique, x, return_inverse=True, return_counts=True)


@pytest.mark.parametrize(
    ("values", "low", "high"),
    [
        (torch.arange(10) * 1e-8, 0, 4.5e-8),
        (torch.tensor([0, 1000, 60000, 65504]).half(), 0, 1e5),
        (torch.arange(0, 256, 5).byte(), -100, 300),
        (torch.tensor([-(2**31), -5, 2**31 - 1]).int(), 0, 0),
        (torch.arange(10), 0.5, 7.5),
        (torch.full((5,), 2.0**31), 0, 0),
    ],
)
def test_histc_keeps_its_bounds(values, low, high):
    expected = values.double().histc(4, low, high).to(values.dtype)
    assert_matches(values.npu().histc(4, low, high), expected, tolerance=0)


@pytest.mark.emulator
@pytest.mark.parametrize("chip", ["Ascend950DT", "Ascend310P3"])
def test_the_flaws_of_other_chips_are_avoided(run_python, chip):
    def script():
        for operator in (torch.max, torch.min):
            for x in (LARGE, LARGE.int()):
                assert all(
                    map(torch.equal, [t.cpu() for t in operator(x.npu(), 1)], operator(x, 1))
                )
        assert torch.full((2,), 1000.0).half().npu().prod(0, dtype=torch.float32).item() == 1e6
        assert torch.arange(8.0).npu().histc(2).tolist() == [4, 4]

        drawn = torch.empty(20_000, dtype=torch.float16, device="npu").random_(2000)
        assert drawn.max().item() == 1999 and drawn.cpu().unique().numel() > 1990
        kept = torch.nn.functional.dropout(torch.ones(20_000, device="npu"), 0.25) > 0
        assert kept.float().mean().item() == pytest.approx(0.75, abs=0.02)

        weight = torch.ones(4, device="npu", requires_grad=True)
        weight.grad = torch.ones_like(weight)
        torch.optim.AdamW([weight], lr=0.5, weight_decay=0, fused=True).step()
        assert weight.tolist() == pytest.approx([0.5] * 4, abs=1e-5)

    run_python(script, NPU_EMU_CHIP=chip, TORCH_NPU_FALLBACK_CPU_DISABLE=1)


@pytest.mark.emulator
def test_cann_8_5_needs_no_fallback_for_norms_and_singular_values(run_python):
    def script():
        x = torch.randn(4, 3)
        for operator in (torch.linalg.svdvals, lambda t: torch.linalg.vector_norm(t, 1.5)):
            torch.testing.assert_close(operator(x.npu()).cpu(), operator(x))

    run_python(script, NPU_EMU_CANN="8.5.0", TORCH_NPU_FALLBACK_CPU_DISABLE=1)
