"""libdevice and tl.math against float64, exact fractions and Python's integers."""

import math
import operator
import struct
from fractions import Fraction

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from torch import special
from triton.language.extra import libdevice
from triton.language.extra.cuda import libdevice as nvidia
from triton.language.math import tanh

from .support import needs_triton_ascend, under_triton_ascend

pytestmark = pytest.mark.emulator
INF, NAN = math.inf, math.nan
EDGES = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.0, 2.5, -3.5, INF, -INF, NAN, 1e-40, 3e38, -3e38]


@triton.jit
def _apply(out, pointers, NAMES: tl.constexpr, NVIDIA: tl.constexpr, N: tl.constexpr):
    i = tl.arange(0, N)
    operands = [tl.load(pointer + i) for pointer in pointers]
    for k in tl.static_range(len(NAMES)):
        result = getattr(nvidia if NVIDIA else libdevice, NAMES[k])(*operands)
        tl.store(out + k * N + i, result)


def apply(names, *operands, dtype=None, from_nvidia=False):
    """Return the results of libdevice's functions by name, from one kernel."""
    count = len(operands[0])
    size = triton.next_power_of_2(count)
    padded = tuple(torch.cat([x, x[: size - count]]).npu() for x in operands)
    out = torch.empty(len(names), size, dtype=dtype or operands[-1].dtype, device="npu")
    _apply[(1,)](out, padded, tuple(map(tl.constexpr, names)), from_nvidia, size)
    return dict(zip(names, out.cpu()[:, :count], strict=True))


def samples(dtype, seed=0):
    generator = torch.Generator().manual_seed(seed)
    normal = torch.randn(3, 80, dtype=torch.float64, generator=generator)
    values = torch.cat([torch.tensor(EDGES), *(normal * torch.tensor([[0.4], [3], [30]]))])
    return values[torch.randperm(len(values), generator=generator)].to(dtype)


def check(results, references, *operands, **tolerances):
    wide = [x.double() for x in operands]
    expected = {name: references[name](*wide).to(results[name].dtype) for name in results}
    torch.testing.assert_close(results, expected, equal_nan=True, **tolerances)


def each(function):
    """Make a function of tensors from one of numbers."""
    return lambda *xs: torch.tensor(
        [function(*x) for x in zip(*(x.tolist() for x in xs), strict=True)], dtype=torch.float64
    )


def of_numpy(function):
    def call(*xs):
        with np.errstate(all="ignore"):
            return torch.from_numpy(function(*(x.numpy() for x in xs)))

    return call


VECTORIZED = {name: getattr(torch, name) for name in ("exp", "exp2", "log", "log2", "tanh", "erf")}


def test_vectorized_functions_are_within_two_ulp_in_both_builds(optimize):
    patterns = (torch.arange(2**15) * 131_071).to(torch.int32).view(torch.float32)
    x = torch.cat([torch.tensor(EDGES), patterns, torch.linspace(-5, 5, 2**14)])
    x = torch.cat([x, torch.linspace(-152, 130, 2**16 - len(x))])
    quick = apply(VECTORIZED, x)
    optimize()
    torch.testing.assert_close(apply(VECTORIZED, x), quick, rtol=0, atol=0, equal_nan=True)
    for name, result in quick.items():
        exact = VECTORIZED[name](x.double())
        rounded = exact.float()
        finite = rounded.isfinite()
        torch.testing.assert_close(result[~finite], rounded[~finite], equal_nan=True)
        ulp = torch.exp2(exact.abs().log2().floor().clamp(min=-126) - 23)
        assert ((result - exact).abs() / ulp)[finite].max() < 2, name
        assert torch.equal(result.signbit()[finite], rounded.signbit()[finite]), name


def _gamma(x):
    sign = torch.where(x.signbit() & ((x.floor() % 2 == 1) | (x == 0)), -1, 1)
    return torch.where((x < 0) & (x == x.floor()), NAN, sign * x.lgamma().exp())


UNARY = {
    **VECTORIZED,
    **{
        name: getattr(torch, name)
        for name in (
            *("abs", "floor", "ceil", "trunc", "sqrt", "rsqrt", "log10", "log1p", "expm1"),
            *("sin", "cos", "tan", "asin", "acos", "atan", "erfc", "erfinv", "lgamma"),
            *("sinh", "cosh", "asinh", "acosh", "atanh", "isnan", "isinf"),
        )
    },
    "signbit": torch.signbit,
    "rint": torch.round,
    "nearbyint": torch.round,
    "round": lambda x: (x.abs() + 0.5).floor().copysign(x),
    "exp10": lambda x: 10**x,
    "cbrt": of_numpy(np.cbrt),
    "rcbrt": of_numpy(lambda x: 1 / np.cbrt(x)),
    "logb": lambda x: x.abs().log2().floor(),
    "sinpi": lambda x: torch.sin(x.fmod(2) * math.pi),
    "cospi": lambda x: torch.cos(x.fmod(2) * math.pi),
    "tgamma": _gamma,
    "erfcx": special.erfcx,
    "erfcinv": lambda x: special.ndtri(x / 2) / -math.sqrt(2),
    "normcdf": lambda x: special.log_ndtr(x).exp(),
    "normcdfinv": special.ndtri,
    "cyl_bessel_i0": lambda x: torch.where(x.isinf(), INF, special.i0(x)),
    "cyl_bessel_i1": lambda x: torch.where(x.isinf(), x, special.i1(x)),
}
FAST = {f"fast_{name}f": UNARY[name] for name in "sin cos tan exp exp10 log log2 log10".split()}  # noqa: SIM905
FLOAT32_ONLY = {
    **FAST,
    "finitef": torch.isfinite,
    "rsqrt_rn": torch.rsqrt,
    "saturatef": lambda x: x.nan_to_num(0).clamp(0, 1),
}
TOLERANCES = {
    torch.float64: {"rtol": 1e-12, "atol": 1e-15},
    torch.float32: {"rtol": 3e-7, "atol": 1e-15},
    torch.float16: {"rtol": 2**-10, "atol": 2**-24},
    torch.bfloat16: {"rtol": 2**-7, "atol": 1e-15},
}


@pytest.mark.parametrize(
    ("dtype", "from_nvidia", "more"),
    [
        (torch.float32, False, FLOAT32_ONLY | {"fast_tanhf": torch.tanh}),
        (torch.float32, True, FLOAT32_ONLY),
        (torch.float64, False, {"isfinited": torch.isfinite}),
        (torch.float16, False, {}),
        (torch.bfloat16, False, {}),
    ],
)
def test_functions_of_one_float(dtype, from_nvidia, more):
    x, references = samples(dtype), UNARY | more
    check(apply(references, x, from_nvidia=from_nvidia), references, x, **TOLERANCES[dtype])


def _remainder(x, y):
    return NAN if math.isinf(x) or y == 0 else math.remainder(x, y)


BINARY = {
    **{name: getattr(torch, name) for name in ("atan2", "copysign", "hypot", "pow")},
    "fmod": of_numpy(np.fmod),
    "remainder": each(_remainder),
    "rhypot": lambda x, y: 1 / x.hypot(y),
    "fdim": lambda x, y: torch.where(x <= y, 0, x - y),
}


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_functions_of_two_floats(dtype):
    edges = torch.cartesian_prod(*[torch.tensor(EDGES, dtype=torch.float64)] * 2).to(dtype)
    x, y = (torch.cat([edges[:, n], samples(dtype, n)]) for n in range(2))
    fast = {"fast_powf": torch.pow, "fast_dividef": torch.div} if dtype == torch.float32 else {}
    results = apply([*BINARY, *fast, "nextafter"], x, y)
    following = results.pop("nextafter")
    torch.testing.assert_close(following, x.nextafter(y), rtol=0, atol=0, equal_nan=True)
    check(results, BINARY | fast, x, y, **TOLERANCES[dtype])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_functions_of_more_operands(dtype):
    xs = torch.randn(4, 16, dtype=dtype, generator=torch.Generator().manual_seed(0))
    for count in (3, 4):
        norm = xs[:count].double().norm(dim=0).to(dtype)
        expected = {f"norm{count}d": norm, f"rnorm{count}d": 1 / norm}
        torch.testing.assert_close(apply(expected, *xs[:count]), expected)
    n = torch.arange(-8, 8, dtype=torch.int32)
    expected = {"ldexp": xs[0] * 2.0**n, "scalbn": xs[0] * 2.0**n, "pow": xs[0] ** n}
    torch.testing.assert_close(apply(expected, xs[0], n, dtype=dtype), expected)


def test_bessel_functions():
    x = torch.linspace(0.5, 30, 32, dtype=torch.float64)
    expected = {name: getattr(special, f"bessel_{name}")(x) for name in ("j0", "j1", "y0", "y1")}
    torch.testing.assert_close(apply(expected, x), expected, rtol=0, atol=1e-6)
    second = {f"{k}n": 2 / x * expected[f"{k}1"] - expected[f"{k}0"] for k in "jy"}
    order = torch.full((32,), 2, dtype=torch.int32)
    torch.testing.assert_close(apply(second, order, x), second, rtol=0, atol=1e-6)


MODES = ("rn", "rz", "rd", "ru")


def rounded(exact, dtype, mode):
    """Round a fraction to the dtype's precision. It must be within the normal range."""
    if exact == 0:
        return 0.0
    unit = Fraction(torch.finfo(dtype).eps) * Fraction(2) ** (math.frexp(exact)[1] - 1)
    unit /= 2 if abs(exact) < 2.0 ** (math.frexp(exact)[1] - 1) else 1
    return float(to_integer(exact / unit, mode) * unit)


def to_integer(exact, mode):
    return {"rn": round, "rz": math.trunc, "rd": math.floor, "ru": math.ceil}[mode](exact)


def _root(x):
    return Fraction(math.isqrt(int(x * 4**200)), 2**200)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_rounding_modes_hold_in_the_optimized_build(dtype, optimize):
    optimize()
    xs = torch.randn(3, 16, dtype=dtype, generator=torch.Generator().manual_seed(0))
    arithmetic = {name: getattr(operator, name) for name in ("add", "sub", "mul")}
    for operands, functions in (
        (xs[:1].abs(), {"rcp": lambda x: 1 / x, "sqrt": _root}),
        (xs[:2], arithmetic | {"div": operator.truediv}),
        (xs, {"fma": lambda x, y, z: x * y + z}),
    ):
        results = apply([f"{name}_{mode}" for name in functions for mode in MODES], *operands)
        for name, result in results.items():
            function, mode = functions[name[:-3]], name[-2:]
            exact = [function(*map(Fraction, row)) for row in operands.T.tolist()]
            assert result.tolist() == [rounded(x, dtype, mode) for x in exact], name


@pytest.mark.parametrize(("source", "dtype"), [("float", torch.float32), ("double", torch.float64)])
def test_conversions_to_integers(source, dtype):
    x = torch.tensor([0.5, 1.5, 2.5, -0.5, -2.75, 3e9, -3e9, 1e19, 1e30], dtype=dtype)
    ranges = {"int": (-(2**31), 2**31), "uint": (0, 2**32), "ll": (-(2**63), 2**63)}
    ranges["ull"] = (0, 2**64)
    names = [f"{source}2{target}_{mode}" for target in ranges for mode in MODES]
    results = apply([*names, "llrint", "llround", "ilogb"], x, dtype=torch.int64)
    assert results.pop("llrint")[:5].tolist() == [0, 2, 2, 0, -3]
    assert results.pop("llround")[:5].tolist() == [1, 2, 3, -1, -3]
    assert results.pop("ilogb").tolist() == [math.frexp(v)[1] - 1 for v in x.tolist()]
    for name, result in results.items():
        low, end = ranges[name[len(source) + 1 : -3]]
        expected = [min(max(to_integer(v, name[-2:]), low), end - 1) for v in x.tolist()]
        assert [(v - low) % (end - low) + low for v in result.tolist()] == expected, name


@pytest.mark.parametrize(
    ("source", "dtype", "values"),
    [
        ("int", torch.int32, [2**24 + 1, -(2**30) - 65, 2**31 - 1, 0]),
        ("uint", torch.uint32, [2**24 + 1, 2**31 + 129, 2**32 - 1, 0]),
        ("ll", torch.int64, [2**53 + 1, -(2**62) - 513, 2**63 - 1, 0]),
        ("ull", torch.uint64, [2**53 + 1, 2**63 + 1025, 2**64 - 1, 0]),
        ("double", torch.float64, [0.1, -0.1, 1 + 2**-24, 0]),
    ],
)
def test_conversions_to_floats(source, dtype, values):
    names = [f"{source}2{target}_{mode}" for target in ("float", "double") for mode in MODES]
    names = [name for name in names if hasattr(libdevice, name)]
    for name, result in apply(names, torch.tensor(values, dtype=dtype), dtype=torch.double).items():
        target = torch.float32 if "2float" in name else torch.float64
        assert result.tolist() == [rounded(Fraction(v), target, name[-2:]) for v in values], name


def _low_24(x):
    return (x + 2**23) % 2**24 - 2**23


def _permute(x, y, selector):
    pool = struct.pack("<ii", x, y)
    return int.from_bytes(bytes(pool[selector >> 4 * i & 7] for i in range(4)), "little")


@pytest.mark.parametrize("dtype", [torch.int32, torch.uint32, torch.int64, torch.uint64])
def test_functions_of_integers(dtype):
    bits, signed = 8 * dtype.itemsize, dtype.is_signed
    generator = torch.Generator().manual_seed(0)
    xs = torch.randint(256, (3, 2 * bits), dtype=torch.uint8, generator=generator)
    xs[0, : bits // 8] = 0
    groups = [{}, {"mulhi": lambda x, y: x * y >> bits}, {}]
    if signed:
        groups[0] = {
            "abs": abs,
            "clz": lambda x: bits - (x % 2**bits).bit_length(),
            "popc": lambda x: (x % 2**bits).bit_count(),
            "ffs": lambda x: (x & -x).bit_length(),
            "brev": lambda x: int(f"{x % 2**bits:0{bits}b}"[::-1], 2),
        }
    if bits == 32:
        low = _low_24 if signed else lambda x: x % 2**24
        groups[1]["mul24"] = lambda x, y: low(x) * low(y)
        groups[1]["hadd"] = lambda x, y: (x + y) // 2
        groups[1]["rhadd"] = lambda x, y: (x + y + 1) // 2
        groups[2] = {"byte_perm": _permute} if signed else {"sad": lambda x, y, z: abs(x - y) + z}
    for count, functions in enumerate(groups, start=1):
        operands = xs.view(dtype)[:count]
        for name, result in (apply(functions, *operands) if functions else {}).items():
            expected = [functions[name](*row) % 2**bits for row in operands.T.tolist()]
            assert [v % 2**bits for v in result.tolist()] == expected, name


def test_integer_power():
    base, exponent = torch.cartesian_prod(
        torch.arange(-3, 5), torch.tensor([-3, -2, 0, 1, 7, 40])
    ).T
    assert torch.equal(apply(["pow"], base, exponent)["pow"], base**exponent)


@triton.jit
def _reinterpret(x_ptr, out):
    x = tl.load(x_ptr)
    high, low = libdevice.double2hiint(x), libdevice.double2loint(x)
    tl.store(out, libdevice.hiloint2double(high, low))
    tl.store(out + 1, libdevice.longlong_as_double(libdevice.double_as_longlong(x) + 1))
    tl.store(out + 2, libdevice.int_as_float(libdevice.float_as_int(x.to(tl.float32)) + 1))
    bits = libdevice.float_as_uint(x.to(tl.float32)).to(tl.uint32)
    tl.store(out + 3, libdevice.uint_as_float(bits - 1))
    tl.store(out + 4, tanh(x) + tl.math.tanh(x))
    tl.store(out + 5, libdevice.rcp64h(x))


def test_reinterpreting_bits_and_ascends_name_for_tanh():
    x = torch.tensor(-0.1, dtype=torch.float64)
    out = torch.empty(6, dtype=torch.float64, device="npu")
    _reinterpret[(1,)](x.npu(), out)
    single = x.float()
    steps = [x.nextafter(2 * x), single.nextafter(2 * single), single.nextafter(-single)]
    assert out.tolist()[:4] == [-0.1, *map(float, steps)]
    assert out[4].item() == pytest.approx(2 * math.tanh(-0.1), rel=1e-15)
    assert out[5].item() == pytest.approx(-10, rel=1e-6)


def test_a_wrong_dtype_is_named():
    with pytest.raises(triton.CompilationError, match=r"libdevice.clz does not take \(fp32\)"):
        apply(["clz"], torch.ones(1))


@needs_triton_ascend
def test_triton_ascends_functions_and_scaled_dot(run_python):
    def script():
        import triton
        import triton.language as tl
        from triton.language.extra.ascend import libdevice

        @triton.jit
        def functions(x_ptr, out):
            i = tl.arange(0, 16)
            x = tl.load(x_ptr + i)
            tl.store(out + i, libdevice.reciprocal(x) + libdevice.relu(x) + libdevice.atan(x))
            tl.store(out + 16 + i, libdevice.ilogb(x))
            tl.store(out + 32 + i, libdevice.ldexp(x, x))
            tl.store(out + 48 + i, libdevice.pow(tl.abs(x), x))

        @triton.jit
        def scaled(a, a_scale, b, b_scale, out):
            i, k, group = tl.arange(0, 16), tl.arange(0, 64), tl.arange(0, 2)
            scales = i[:, None] * 2 + group[None, :]
            left = tl.load(a + i[:, None] * 64 + k[None, :])
            right = tl.load(b + k[:, None] * 16 + i[None, :])
            c = tl.dot_scaled(
                left, tl.load(a_scale + scales), "bf16", right, tl.load(b_scale + scales), "bf16"
            )
            tl.store(out + i[:, None] * 16 + i[None, :], c)

        for dtype in (torch.float32, torch.float16):
            x = torch.linspace(-3, 4, 16, dtype=dtype)
            out = torch.empty(4, 16, dtype=dtype, device="npu")
            functions[(1,)](x.npu(), out)
            # Huawei's compiler lowers its ldexp of two floats to their product.
            rows = [1 / x + x.relu() + x.atan(), x.abs().log2().floor(), x * x, x.abs() ** x]
            torch.testing.assert_close(out.cpu(), torch.stack(rows))

        torch.manual_seed(0)
        a, b = torch.randn(16, 64).bfloat16(), torch.randn(64, 16).bfloat16()
        scales = torch.randint(-3, 3, (2, 16, 2), dtype=torch.int8)
        out = torch.empty(16, 16, device="npu")
        scaled[(1,)](a.npu(), scales[0].npu(), b.npu(), scales[1].npu(), out)
        left, right = (2.0 ** scales.double()).repeat_interleave(32, dim=2)
        expected = (a * left) @ (b * right.T)
        torch.testing.assert_close(out.cpu().double(), expected, rtol=1e-5, atol=1e-4)

    run_python(script, **under_triton_ascend())
