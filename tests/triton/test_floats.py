"""Casts of the narrow floats against torch, for every value and every tie, and tl.dot_scaled."""

import pytest
import torch
import triton
import triton.language as tl

pytestmark = pytest.mark.emulator
FP8 = [torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz]
NARROW = [torch.float16, torch.bfloat16, *FP8]
BITS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


@triton.jit
def _cast(x_ptr, outs, count, ROUNDINGS: tl.constexpr):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    x = tl.load(x_ptr + i, i < count)
    for k in tl.static_range(len(outs)):
        cast = x.to(outs[k].dtype.element_ty, fp_downcast_rounding=ROUNDINGS[k])
        tl.store(outs[k] + i, cast, i < count)


def cast(x, dtypes, roundings=None):
    """Return `x` in each of the dtypes. Tensors travel as bits, since an A2 has no FP8."""
    outs = [torch.empty(len(x), dtype=BITS[dtype.itemsize], device="npu") for dtype in dtypes]
    source = triton.reinterpret(x.view(BITS[x.itemsize]).npu(), x.dtype)
    modes = tuple(map(tl.constexpr, roundings or [None] * len(dtypes)))
    targets = tuple(map(triton.reinterpret, outs, dtypes))
    _cast[(triton.cdiv(len(x), 1024),)](source, targets, len(x), modes)
    return [out.cpu().view(dtype) for out, dtype in zip(outs, dtypes, strict=True)]


def all_values(dtype):
    return torch.arange(256**dtype.itemsize).to(BITS[dtype.itemsize]).view(dtype)


def assert_same(actual, expected):
    actual, expected = actual.double(), expected.double()
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
    assert torch.equal(actual.nan_to_num().signbit(), expected.nan_to_num().signbit())


def saturated(x, dtype):
    largest = torch.finfo(dtype).max
    return (x.clamp(-largest, largest) if dtype in FP8 else x).to(dtype)


@pytest.mark.parametrize("dtype", NARROW)
def test_every_value_widens(dtype):
    x = all_values(dtype)
    assert_same(cast(x, [torch.float32])[0], x)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_every_16_bit_value_narrows_to_fp8(dtype):
    x = all_values(dtype)
    for result in cast(x, FP8):
        assert_same(result, saturated(x.float(), result.dtype))


@pytest.mark.parametrize("source", [torch.float32, torch.float64])
@pytest.mark.parametrize("dtype", NARROW)
def test_every_tie_and_its_neighbours(source, dtype, optimize):
    if source == torch.float32:
        optimize()
    values = all_values(dtype).double()
    values = values[values.isfinite()].abs().unique().to(source)
    low, high = values[:-1], values[1:]
    ties = low + (high - low) / 2
    even = torch.where(torch.arange(len(ties)) % 2 == 0, low, high)
    x = torch.cat([values, ties.nextafter(low), ties, ties.nextafter(high)])
    nearest, truncated = torch.cat([values, low, even, high]), torch.cat([values, low, low, low])

    top, step = values[-1].item(), (high - low)[-1].item()
    beyond = torch.tensor([top + step / 4, top + step / 2, torch.inf, torch.nan], dtype=source)
    x = torch.cat([x, beyond])
    nearest = torch.cat([nearest, saturated(beyond.float(), dtype).to(source)])
    truncated = torch.cat([truncated, values[-1:], values[-1:], nearest[-2:]])

    results = cast(torch.cat([x, -x]), [dtype, dtype], ["rtne", "rtz"])
    for result, expected in zip(results, (nearest, truncated), strict=True):
        assert_same(result, torch.cat([expected, -expected]).to(dtype))


@pytest.mark.parametrize("source", [torch.float32, torch.float64])
def test_casts_to_integers_saturate_in_both_builds(source, optimize):
    values = [0.9, -0.9, -1.5, 127.5, 2**31, -(2**31), 2**32, 2**63, 2**64, -1e30]
    x = torch.tensor([*values, torch.inf, -torch.inf, torch.nan], dtype=source)
    dtypes = [torch.int32, torch.int64, torch.uint32, torch.uint64]
    for _ in range(2):
        for result in cast(x, dtypes):
            low, high = torch.iinfo(result.dtype).min, torch.iinfo(result.dtype).max
            expected = [min(max(int(value), low), high) for value in values]
            assert result.tolist() == [*expected, high, low, 0]
        optimize()


@triton.jit
def _load(pointer, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    return tl.load(pointer + tl.arange(0, ROWS * COLUMNS)).reshape(ROWS, COLUMNS)


@triton.jit
def _scaled_dot(
    out,
    a,
    a_scale,
    b,
    b_scale,
    LEFT: tl.constexpr,
    RIGHT: tl.constexpr,
    SHAPES: tl.constexpr,
    K_PACK: tl.constexpr,
):
    a, b = _load(a, SHAPES[0][0], SHAPES[0][1]), _load(b, SHAPES[1][0], SHAPES[1][1])
    if a_scale is not None:
        a_scale = _load(a_scale, SHAPES[2][0], SHAPES[2][1])
    if b_scale is not None:
        b_scale = _load(b_scale, SHAPES[3][0], SHAPES[3][1])
    ones = tl.full((8, 16), 1, tl.float32)
    c = tl.dot_scaled(
        a, a_scale, LEFT, b, b_scale, RIGHT, ones, lhs_k_pack=K_PACK, rhs_k_pack=K_PACK
    )
    tl.store(out + tl.arange(0, 128), c.reshape(128))


def _operand(format, rows, scale_format, k_pack):
    """Return the bits, the scales and the values of a matrix whose second dimension is k."""
    if format == "e2m1":
        codes = torch.randint(16, (rows, 64), dtype=torch.uint8)
        magnitudes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
        values = torch.cat([magnitudes, -magnitudes])[codes.long()]
        bits = codes[:, ::2] | codes[:, 1::2] << 4 if k_pack else codes[::2] | codes[1::2] << 4
    else:
        dtype = {"e4m3": FP8[0], "e5m2": FP8[1], "bf16": torch.bfloat16}[format]
        values = torch.randn(rows, 64).to(dtype)
        bits = values.view(torch.uint8) if dtype in FP8 else values
    if scale_format is None:
        return bits, None, values.double()
    if scale_format == "e8m0":
        scales = torch.randint(124, 130, (rows, 2), dtype=torch.uint8)
        scales[0, 0] = 255
        factors = scales.view(torch.float8_e8m0fnu)
    else:
        factors = (torch.rand(rows, 4) + 0.5).to(FP8[0])
        scales = factors.view(torch.uint8)
    values = values.double() * factors.double().repeat_interleave(64 // scales.shape[1], dim=1)
    scales = scales.npu()
    return bits, scales if scale_format == "e8m0" else triton.reinterpret(scales, FP8[0]), values


@pytest.mark.parametrize(
    ("formats", "scale_formats", "k_pack"),
    [
        (("e4m3", "e2m1"), ("e8m0", "e8m0"), True),
        (("bf16", "e5m2"), (None, "e8m0"), True),
        (("e2m1", "e2m1"), ("e8m0", None), False),
        (("e2m1", "e2m1"), ("e4m3", "e4m3"), True),
    ],
)
def test_scaled_dot(formats, scale_formats, k_pack):
    torch.manual_seed(0)
    a, a_scale, left = _operand(formats[0], 8, scale_formats[0], k_pack)
    b, b_scale, right = _operand(formats[1], 16, scale_formats[1], k_pack)
    b = b.T.contiguous()
    shapes = tuple(() if x is None else tuple(x.shape) for x in (a, b, a_scale, b_scale))
    out = torch.empty(8, 16, device="npu")
    _scaled_dot[(1,)](out, a.npu(), a_scale, b.npu(), b_scale, *formats, shapes, k_pack)
    expected = left @ right.T + 1
    torch.testing.assert_close(out.cpu().double(), expected, rtol=1e-5, atol=1e-4, equal_nan=True)
