"""Arithmetic gives the CPU's results where CANN would narrow an operand or a quotient."""

import math

import pytest
import torch
import torch.nn.functional as F

from tests.support import EDGES, check_against_cpu, on_npu

INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]


def check(function, *args, rtol=0.0):
    """Compare with the CPU with no absolute tolerance, so a small result cannot pass as zero."""
    got, want = function(*on_npu(args)), function(*args)
    torch.testing.assert_close(got, want, rtol=rtol, atol=0, equal_nan=True, check_device=False)


def spread_over(dtype, count=200):
    limits = torch.iinfo(dtype)
    return torch.randint(limits.min + 1, limits.max, (count,), dtype=dtype)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_truncating_division_of_integers_is_exact(dtype):
    x, divisors = spread_over(dtype), torch.randint(1, 100, (200,), dtype=dtype)
    divisors[::2] *= -1
    check(lambda x, y: x.div(y, rounding_mode="trunc"), x, divisors)
    check(lambda x: x.div(1, rounding_mode="trunc"), x)
    check(lambda x: x.clone().div_(-7, rounding_mode="trunc"), x)
    check(lambda y: torch.div(2**30 + 1, y, rounding_mode="trunc"), divisors)


def test_truncating_division_of_float64_is_exact():
    x = torch.tensor([20000001.5, -1e15 - 3, 1e300, -0.5, math.inf], dtype=torch.double)
    check(lambda x: x.div(1, rounding_mode="trunc"), x)
    check(lambda x, y: x.div(y, rounding_mode="trunc"), x, torch.full_like(x, 3))


def test_average_pooling_of_integers_is_exact():
    check(lambda x: F.avg_pool2d(x, 2), spread_over(torch.int32, 64).long().view(1, 8, 8))


@pytest.mark.parametrize("dtype", INTEGERS[:4], ids=str)
@pytest.mark.parametrize("scalar", [300, -3, 70001, 2**32 + 5])
def test_a_scalar_wraps_to_the_dtype_of_an_integer_tensor(dtype, scalar):
    def results(x):
        quotients = [x.div(scalar, rounding_mode=mode) for mode in ("floor", "trunc")]
        return [x % scalar, x.fmod(scalar), x // scalar, *quotients, x < scalar, x == scalar]

    check(results, spread_over(dtype))


def test_remainder_of_int32_is_exact():
    x, y = spread_over(torch.int32), spread_over(torch.int32) >> 4 | 1
    check(lambda x, y: [x % 1000, x % y, (2**30 + 1) % y, x.clone().remainder_(7)], x, y)


@pytest.mark.parametrize("dtype", INTEGERS[3:], ids=str)
def test_large_integer_scalars_are_exact(dtype):
    n = 2**24 + 1
    check(
        lambda x: [x + n, x - n, n - x, x * n, x.add(x, alpha=n), x.add(3, alpha=n)],
        torch.arange(-20, 20, dtype=dtype),
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("scalar", [0.7, 0.1, 257])
def test_rounded_quotients_and_remainders_use_the_cpus_divisor(dtype, scalar):
    x = (torch.arange(1, 40) * scalar).to(dtype)
    check(lambda x: [x // scalar, x.div(scalar, rounding_mode="trunc"), x.fmod(scalar)], x)


LARGE = torch.tensor([1e4, -6e4, 300, 0], dtype=torch.half)
SMALL = torch.tensor([1e-4, -3e-3, 0.25, 0], dtype=torch.half)
BEYOND_FLOAT16 = {
    "mul tiny": lambda large, small: large * 1e-8,
    "mul subnormal": lambda large, small: large * 1e-7,
    "mul huge": lambda large, small: small * 1e5,
    "mul integer": lambda large, small: small.clone().mul_(65536),
    "mul host tensor": lambda large, small: large * torch.tensor(1e-8),
    "mul 0-d tensor": lambda large, small: small * torch.tensor(65536.0, device=small.device),
    "div tiny": lambda large, small: small / 1e-8,
    "div huge": lambda large, small: large / 1e6,
    "div 0-d tensor": lambda large, small: large / torch.tensor(70000, device=large.device),
    "floor": lambda large, small: large // 70000,
    "trunc": lambda large, small: small.div(1e-8, rounding_mode="trunc"),
    "addcmul": lambda large, small: small.addcmul(large, large, value=1e-8),
    "addcdiv": lambda large, small: small.addcdiv(small, large + 1, value=1e6),
    "lerp": lambda large, small: small.lerp(large, 1e-8),
    "foreach mul": lambda large, small: torch._foreach_mul([large], 1e-8),
    "foreach mul list": lambda large, small: torch._foreach_mul([large, small], [1e-8, 1e5]),
    "foreach div": lambda large, small: torch._foreach_div([large], 1e6),
    "foreach addcmul": lambda large, small: torch._foreach_addcmul([small], [large], [large], 1e-8),
    "foreach addcdiv": lambda large, small: torch._foreach_addcdiv([small], [small], [large], 1e6),
}


@pytest.mark.parametrize("name", BEYOND_FLOAT16)
def test_a_scalar_beyond_float16_keeps_its_value(name):
    check(BEYOND_FLOAT16[name], LARGE, SMALL, rtol=2e-3)


def test_a_tiny_learning_rate_moves_float16_weights():
    weights = [torch.zeros_like(LARGE, device="npu")]
    torch._foreach_add_(weights, [LARGE.npu()], alpha=-1e-8)
    torch.testing.assert_close(weights[0].cpu(), (LARGE.double() * -1e-8).half(), rtol=2e-3, atol=0)


@pytest.mark.parametrize("dtype", [torch.half, torch.bfloat16, torch.float, torch.double], ids=str)
def test_ldexp_rounds_once_over_the_whole_range(dtype):
    limits = torch.finfo(dtype)
    values = [0, -1.75, limits.max, limits.tiny * limits.eps, limits.tiny * 1.5, math.inf, math.nan]
    x, exponents = torch.tensor(values, dtype=dtype), torch.arange(-2200, 2200, dtype=torch.int32)
    x = x.expand(len(exponents), -1).clone()
    # The reference is math.ldexp, since the CPU kernel overflows in older releases of torch.
    want = torch.tensor(
        [[exact_ldexp(value, n) for value in x[0].tolist()] for n in exponents.tolist()],
        dtype=torch.double,
    ).to(dtype)
    x, exponents = x.npu(), exponents[:, None].npu()
    out = x.new_empty(0)
    results = [x.ldexp(exponents), torch.ldexp(x, exponents, out=out), x.ldexp_(exponents)]
    for got in results:
        torch.testing.assert_close(got.cpu(), want, rtol=0, atol=0, equal_nan=True)


def exact_ldexp(value, exponent):
    try:
        return math.ldexp(value, exponent)
    except OverflowError:
        return math.copysign(math.inf, value)


@pytest.mark.parametrize("dtype", [torch.half, torch.float, torch.double], ids=str)
def test_log_sigmoid_at_its_extremes(dtype):
    x = torch.tensor([-math.inf, -1e4, -21, -1, 0, 5, 30, 1e4, math.inf, math.nan], dtype=dtype)
    check(F.logsigmoid, x, rtol=4 * torch.finfo(dtype).eps)


@pytest.mark.parametrize(
    "name", ["hypot", "nextafter", "copysign", "fmax", "fmin", "logaddexp", "xlogy"]
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_binary_edges(name, dtype):
    edges = torch.cat([EDGES, torch.tensor([1e-44, 2e38])]).to(dtype)
    got, want = (getattr(torch, name)(e[:, None], e).cpu() for e in (edges.npu(), edges))
    torch.testing.assert_close(
        got, want, equal_nan=True, atol=0, rtol=0 if name == "nextafter" else 1e-6
    )


def test_an_infinite_complex_product_stays_infinite_in_addcmul():
    z = torch.tensor([1 - 4j, 2 + 1j])
    check_against_cpu(torch.addcmul, z, z, torch.tensor([torch.inf, 3]))
