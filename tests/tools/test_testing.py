"""torch_npu.testing decides whether other suites pass, so its comparisons are pinned here."""

import unittest

import numpy as np
import pytest
import torch

from torch_npu.testing import common_distributed, common_utils, decorator, testcase

CASE = testcase.TestCase()


def passes(check, *args, **kwargs):
    try:
        check(*args, **kwargs)
    except AssertionError:
        return False
    return True


def with_wrong(count, size, dtype=np.float32):
    return np.ones(size, dtype), np.where(np.arange(size) < count, 9, 1).astype(dtype)


@pytest.mark.parametrize(
    ("pair", "verdict"),
    [
        (with_wrong(2, 20_000), True),
        (with_wrong(3, 20_000), False),
        (with_wrong(2, 2_000, np.float16), True),
        (with_wrong(3, 2_000, np.float16), False),
        ((np.float32([1e4]), np.float32([1e4 + 0.5])), True),
        ((np.float32([0]), np.float32([5e-5])), True),
        (
            (np.float32([1e4, 0]), np.float32([1e4 + 0.5, 5e-5])),
            False,
        ),  # fails rtol and atol once each
        ((np.float32([np.nan]), np.float32([np.nan])), True),
        ((np.float32([np.nan]), np.float32([1])), False),
        ((np.float32([np.inf]), np.float32([np.inf])), False),
        ((np.float32([1]), np.float64([1])), False),
        ((np.float32([1]), np.float32([[1]])), False),
        ((np.complex64([1]), np.complex64([1])), False),
        ((torch.ones(1).bfloat16(), torch.full((1,), 1.01).bfloat16()), False),
        (([torch.ones(2), 3], [[1, 1], 3]), True),
    ],
)
def test_relative_equality(pair, verdict):
    assert passes(CASE.assertRtolEqual, *pair) == verdict


def test_absolute_equality():
    one, inf = torch.ones(2), torch.full((1,), torch.inf)
    assert passes(CASE.assertEqual, one.npu(), one + 9e-6) and passes(
        CASE.assertEqual, one, one.int()
    )
    assert passes(CASE.assertEqual, {"a": [one, "x"]}, {"a": (one, "x")})
    assert not passes(CASE.assertEqual, one * 1000, one * 1000.001)
    assert not passes(CASE.assertEqual, one, one.int(), exact_dtype=True)
    assert not passes(CASE.assertEqual, inf, inf) and passes(
        CASE.assertEqual, inf, inf, allow_inf=True
    )
    assert passes(CASE.assertNotEqual, one, one * 2) and not passes(CASE.assertNotEqual, one, one)


@pytest.mark.emulator
@pytest.mark.parametrize(
    ("rule", "runs"),
    [
        (common_utils.SupportedDevices(["Ascend910B"]), True),
        (common_utils.SupportedDevices(["Ascend910B3", "Ascend950"]), False),
        (common_utils.SkipIfNotGteCANNVersion("9.1.RC1"), True),
        (common_utils.SkipIfNotGteCANNVersion("10.0.0"), False),
        (common_distributed.skipIfUnsupportMultiNPU(1), True),
        (common_distributed.skipIfUnsupportMultiNPU(17), False),
    ],
)
def test_skip_rules(rule, runs):
    result = unittest.FunctionTestCase(rule(lambda: None)).run(unittest.TestResult())
    assert (len(result.skipped), result.errors) == (not runs, [])


def test_instantiation_and_inputs():
    @decorator.instantiate_tests
    class Tests:
        @decorator.Dtypes(torch.half, torch.int32)
        @decorator.Formats(2)
        def test_it(self, device, dtype, npu_format):
            return common_utils.create_dtype_tensor(
                (4, 5), dtype, npu_format, no_zero=True, device=device
            )

    assert [name for name in vars(Tests) if "test" in name] == [
        "test_it_float16_2",
        "test_it_int32_2",
    ]
    host, device = Tests().test_it_int32_2()
    assert (
        device.is_npu
        and host.dtype == torch.int32
        and host.all()
        and torch.equal(device.cpu(), host)
    )
