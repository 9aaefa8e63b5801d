"""Binary and foreach operators give the CPU's results where CANN's entries would not."""

import math

import pytest
import torch

from tests.ops.pointwise.test_arithmetic_precision import INTEGERS, check
from tests.support import EDGES

FLOATS = [torch.half, torch.bfloat16, torch.float, torch.double]


def test_float64_equality_is_exact():
    x = torch.cat([EDGES.double(), torch.tensor([1 + 1e-12, 1e300], dtype=torch.double)])
    check(lambda x: [x[:, None] == x, x[:, None] != x, x == 1, x != math.inf, x.clone().eq_(1)], x)
    check(lambda x: [x.isinf(), x.isnan(), x.isposinf(), x.isneginf(), x.isfinite()], x)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("number", [0.3, 0.1, math.inf, 2**63])
def test_a_number_is_compared_in_the_dtype_of_the_tensor(dtype, number):
    x = torch.tensor([0.3, 0.1, -1, math.inf], dtype=dtype)
    check(lambda x: [x > number, x >= number, x < number, x <= number, x == number], x)


@pytest.mark.parametrize(
    ("dtype", "alpha"), [(torch.cfloat, 1 + 2j), (torch.double, 1 + 1e-9), (torch.float, math.nan)]
)
def test_an_alpha_that_resembles_one_is_applied(dtype, alpha):
    x = torch.tensor([2, -4], dtype=dtype)
    check(
        lambda x: [x.add(x, alpha=alpha), x.sub(4, alpha=alpha), torch.rsub(x, 4, alpha=alpha)],
        x,
        rtol=1e-12,
    )


def test_exponents_and_bases_that_resemble_one_or_two():
    x = torch.tensor([3, 1e9], dtype=torch.double)
    check(lambda x: [x ** (2 + 1e-9), x ** (1 + 1e-9), (1 + 1e-9) ** x], x, rtol=1e-12)
    check(lambda z: [z ** (2 + 1j), z ** (1 + 1j)], torch.tensor([3 + 1j]), rtol=1e-5)


def test_a_power_is_computed_before_it_is_narrowed_to_out():
    x = torch.tensor([1e40], dtype=torch.double)
    check(lambda x, out: torch.pow(x, torch.tensor(0.5), out=out), x, torch.empty(1), rtol=1e-6)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_powers_of_integers_wrap(dtype):
    x = torch.tensor([0, 1, 3, 100], dtype=dtype)
    check(lambda x: [x**2, x**7, 3**x, x**x, x ** torch.tensor(-1)], x)


@pytest.mark.parametrize("dtype", [torch.float, torch.double], ids=str)
def test_floor_division_of_floats(dtype):
    x = torch.cat([EDGES.to(dtype), torch.tensor([0.1, -0.1, 0.7, 49], dtype=dtype)])
    check(lambda x: [x[:, None] // x, x.div(0.1, rounding_mode="floor"), 1 // x], x)
    got, want = ((t[:, None] // t).cpu().nan_to_num() for t in (x.npu(), x))
    assert torch.equal(got.signbit(), want.signbit())


def test_floor_division_of_float16_does_not_round_the_quotient_up():
    x, y = (
        torch.tensor([1000, 2047], dtype=torch.half),
        torch.tensor([0.9995, 1024], dtype=torch.half),
    )
    assert (x.npu() // y.npu()).tolist() == (x.double() // y.double()).tolist()


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_shifts_by_a_count_that_is_out_of_range(dtype):
    width = 8 * dtype.itemsize
    x = torch.tensor([[1], [-1], [-128], [77]]).to(dtype)
    counts = torch.tensor([-1, 0, 3, width - 1, width, width + 1]).to(dtype)
    check(lambda x, n: [x << n, x >> n, x.clone().bitwise_right_shift_(n[2])], x, counts)
    check(lambda x: [[x << n, x >> n] for n in counts.tolist()], x)
    check(lambda n: [torch.bitwise_left_shift(5, n), torch.bitwise_right_shift(5, n)], counts)


def test_numbers_keep_their_precision_beside_16_bit_tensors():
    x = torch.tensor([257 * 256, 514, 0]).bfloat16()
    check(lambda x: [x / 257, x.lerp(torch.zeros_like(x), 0.999)], x, rtol=1e-3)
    check(lambda x: [x / 2**63, 2**63 - x], x.float())


def test_addcdiv_of_float16_does_not_overflow_midway():
    ones, tiny = torch.ones(2, dtype=torch.half), torch.full((2,), 1e-5, dtype=torch.half)
    check(lambda a, b: a.addcdiv(a, b, value=0.25), ones, tiny, rtol=1e-3)
    check(lambda a, b: torch._foreach_addcdiv([a], [a], [b], [0.25]), ones, tiny, rtol=1e-3)


def test_foreach_keeps_small_values_signs_and_infinite_bounds():
    x = torch.tensor([1e-10, -1e-10, 0.0, -0.0])
    check(lambda x: [torch._foreach_expm1([x]), torch._foreach_log1p([x])], x, rtol=1e-6)
    check(lambda x: torch._foreach_neg([x])[0].signbit(), x)
    check(lambda x: torch._foreach_clamp_max([x], math.inf), x)


def test_foreach_reaches_every_tensor_of_a_long_list():
    tensors = list(torch.rand(120, 2))
    check(lambda x: [torch._foreach_mul(x, 2), torch._foreach_abs(x)], tensors)


@pytest.mark.emulator
@pytest.mark.parametrize(
    "settings",
    [{"NPU_EMU_CHIP": "Ascend950DT"}, {"NPU_EMU_CHIP": "Ascend310P3"}, {"NPU_EMU_CANN": "8.5.0"}],
    ids=["950", "310P", "8.5"],
)
def test_other_chips_and_releases(run_python, settings):
    def script():
        def results(x, n, z):
            return [
                x.div(49.0, rounding_mode="trunc"),
                x // 0.1,
                torch.logaddexp(x.view(1, 1, 2), x),
                torch.polar(x.view(1, 1, 2), x),
                torch.view_as_real(torch.complex(x.half(), x.half())),
                ((1 + 1e-9) ** z).log(),
                z != z.flip(0),
                n**9,
                n ** torch.tensor(-1),
                n[0] >> n,
                torch._foreach_add([x, x], 1.5),
                torch._foreach_norm([x]),
            ]

        arguments = (
            torch.tensor([49.0, 1.0]),
            torch.tensor([100, 3], dtype=torch.int32),
            torch.tensor([1e9, 1e9 + 0.5], dtype=torch.double),
        )
        got = results(*(tensor.npu() for tensor in arguments))
        torch.testing.assert_close(got, results(*arguments), check_device=False)

    run_python(script, **settings)
