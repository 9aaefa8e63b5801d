"""torch._scaled_mm and its relatives, against a float64 formula."""

import pytest
import torch
from torch.nn import functional
from torch.testing._internal.common_quantized import to_blocked

from tests.support import TOLERANCE, on_npu

E4M3, E5M2, E8M0 = torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e8m0fnu
IS_950 = "950" in torch.npu.get_device_name()
on_950 = pytest.mark.skipif(not IS_950, reason="needs an Ascend950")
Scaling, Swizzle = functional.ScalingType, functional.SwizzleType


def float8(*shape, dtype=E4M3):
    return torch.randn(shape).to(dtype)


def scales(*shape):
    return torch.rand(shape) / 4 + 0.1


def dequantized(values, grid, block):
    """`values` is [rows, K], and `grid` has a scale for each block of that size."""
    spread = grid.double().repeat_interleave(block[0], 0).repeat_interleave(block[1], 1)
    return values.double() * spread[: len(values), : values.size(1)]


def assert_close(got, want, dtype=torch.float32):
    assert got.is_npu and got.dtype == dtype and got.is_contiguous()
    limit = TOLERANCE[dtype]
    torch.testing.assert_close(got.cpu().double(), want, rtol=limit, atol=limit)


@pytest.mark.skipif(IS_950, reason="is about the other chips")
def test_other_chips_name_the_cause():
    a, one = float8(16, 16).npu(), torch.ones((), device="npu")
    with pytest.raises(RuntimeError, match="need an Ascend950, and this chip is an Ascend"):
        torch._scaled_mm(a, a.t(), one, one, out_dtype=torch.bfloat16)


@pytest.mark.emulator
@pytest.mark.skipif(IS_950, reason="is that run")
def test_on_an_emulated_950(run_python):
    options = ["-q", "-pno:cacheprovider", "-knot other_chips and not emulated_950", __file__]
    run_python(f"raise SystemExit(pytest.main({options!r}))", NPU_EMU_CHIP="Ascend950DT")


@on_950
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("with_bias", [False, True])
@pytest.mark.parametrize(
    ("shape_a", "shape_b"), [((), ()), ((1, 1), (1,)), ((5, 1), (1, 48)), ((), (1, 48))]
)
def test_tensor_and_row_scales(shape_a, shape_b, with_bias, dtype):
    a, b = float8(5, 32, dtype=E5M2), float8(48, 32).t()
    scale_a, scale_b = scales(*shape_a), scales(*shape_b)
    bias = torch.randn(48).to(dtype) if with_bias else None
    want = (a.double() * scale_a) @ (b.double() * scale_b) + (bias if with_bias else 0)
    a, b, scale_a, scale_b, bias = on_npu((a, b, scale_a, scale_b, bias))
    assert_close(torch._scaled_mm(a, b, scale_a, scale_b, bias, out_dtype=dtype), want, dtype)
    out = torch.empty(0, dtype=dtype, device="npu")
    assert torch._scaled_mm(a, b.contiguous(), scale_a, scale_b, bias, out=out) is out
    assert_close(out, want, dtype)
    recipe_a, recipe_b = (
        Scaling.RowWise if s.numel() > 1 else Scaling.TensorWise for s in (scale_a, scale_b)
    )
    got = functional.scaled_mm(
        a, b, scale_a, recipe_a, scale_b, recipe_b, bias=bias, output_dtype=dtype
    )
    assert_close(got, want, dtype)


@on_950
def test_the_default_result_is_float8_and_saturates():
    a, b = float8(16, 32), float8(16, 32).t()
    arguments = a, b, torch.tensor(64.0), torch.tensor(2.0)
    want = (a.double() @ b.double() * 128).clamp(-448, 448).to(E4M3)
    got = torch._scaled_mm(*on_npu(arguments))
    assert got.dtype == E4M3 and want.float().max() == 448
    assert torch.equal(got.cpu().float(), want.float())


@on_950
@pytest.mark.parametrize(("m", "k", "n"), [(0, 32, 16), (4, 0, 16), (4, 32, 0)])
def test_empty_matrices(m, k, n):
    one, bias = torch.ones(()), torch.randn(n)
    arguments = on_npu((float8(m, k), float8(n, k).t(), one, one, bias))
    assert_close(torch._scaled_mm(*arguments, out_dtype=torch.float32), bias.double().expand(m, n))


@on_950
@pytest.mark.parametrize(("rows_a", "rows_b"), [(1, 128), (128, 1), (1, 1)])
@pytest.mark.parametrize(("m", "k", "n"), [(256, 384, 128), (130, 144, 272), (3, 128, 256)])
def test_block_scales(m, k, n, rows_a, rows_b):
    a, b, bias = float8(m, k), float8(n, k), torch.randn(n)
    grid_a, grid_b = (
        scales(-(-r // block), -(-k // 128)) for r, block in [(m, rows_a), (n, rows_b)]
    )
    want = dequantized(a, grid_a, (rows_a, 128)) @ dequantized(b, grid_b, (rows_b, 128)).t()
    column_major_a = grid_a.t().contiguous().t()
    arguments = on_npu((a, b.t(), column_major_a, grid_b.t()))
    with torch.autocast("npu"):
        assert_close(torch._scaled_mm(*arguments, out_dtype=torch.float32), want)

    def declared(grid, rows):
        if rows == 1:
            return grid.t().contiguous().t().npu(), Scaling.BlockWise1x128
        return functional.pad(grid, (0, -grid.size(1) % 4)).t().npu(), Scaling.BlockWise128x128

    got = functional.scaled_mm(
        *arguments[:2], *declared(grid_a, rows_a), *declared(grid_b, rows_b), bias=bias.npu()
    )
    assert_close(got, want + bias, torch.bfloat16)


def float4(rows, depth):
    """Return packed values, and the numbers that they stand for."""
    codes = torch.randint(16, (rows, depth))
    magnitudes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    packed = (codes[:, ::2] + 16 * codes[:, 1::2]).byte().npu().view(torch.float4_e2m1fn_x2)
    return packed, torch.cat([magnitudes, -magnitudes])[codes]


@on_950
@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize(("m", "k", "n"), [(130, 160, 48), (128, 128, 128)])
def test_mx_scales_in_each_layout(m, k, n, bits):
    def operand(rows):
        numbers = float8(rows, k)
        values, numbers = (numbers.npu(), numbers) if bits == 8 else float4(rows, k)
        codes = torch.randint(123, 128, (rows, k // 32), dtype=torch.uint8)
        return values, codes, dequantized(numbers, 2.0 ** (codes.double() - 127), (1, 32))

    def as_scales(codes):
        return codes.npu().view(E8M0)

    def in_pairs(codes):
        return as_scales(functional.pad(codes, (0, k // 32 % 2)).view(len(codes), -1, 2))

    (a, codes_a, exact_a), (b, codes_b, exact_b) = operand(m), operand(n)
    bias = torch.randn(n)
    want = exact_a @ exact_b.t() + bias
    swizzled = [as_scales(to_blocked(codes)) for codes in (codes_a, codes_b)]
    paired = [in_pairs(codes_a), in_pairs(codes_b).transpose(0, 1)]
    plain = [as_scales(codes_a), as_scales(codes_b)]
    for pair in (swizzled, paired):
        assert_close(torch._scaled_mm(a, b.t(), *pair, bias.npu(), out_dtype=torch.float32), want)
    mx = Scaling.BlockWise1x32
    for pair in (swizzled, paired, plain):
        swizzle = Swizzle.SWIZZLE_32_4_4 if pair is swizzled else Swizzle.NO_SWIZZLE
        got = functional.scaled_mm(
            a, b.t(), pair[0], mx, pair[1], mx, swizzle, swizzle, bias.npu(), torch.float32
        )
        assert_close(got, want)


@on_950
@pytest.mark.parametrize("groups", ["along M", "along K", "batch"])
def test_groups(groups):
    offs = torch.tensor([16, 16, 48], dtype=torch.int32)
    parts = [slice(0, 16), slice(16, 16), slice(16, 48)]
    b, scale_b = float8(3, 32, 64).mT, scales(3, 32)
    if groups == "along M":
        a, scale_a = float8(48, 64), scales(48)
        left = a.double() * scale_a.unsqueeze(1)
        want = torch.cat([left[p] @ b[i].double() * scale_b[i] for i, p in enumerate(parts)])
    elif groups == "along K":
        a, b, scale_a = float8(16, 48), float8(32, 48).t(), scales(3, 16)
        want = torch.stack([a.double()[:, p] @ b.double()[p] for p in parts])
        want = want * scale_a.unsqueeze(2) * scale_b.unsqueeze(1)
        scale_a, scale_b = scale_a.flatten(), scale_b.flatten()
    else:
        a, scale_a, offs = float8(3, 16, 64), scales(3, 16), None
        want = a.double() @ b.double() * scale_a.unsqueeze(2) * scale_b.unsqueeze(1)
    a, b, scale_a, scale_b, offs = on_npu((a, b, scale_a, scale_b, offs))
    assert_close(torch._scaled_grouped_mm(a, b, scale_a, scale_b, offs), want, torch.bfloat16)
    rows = Scaling.RowWise
    got = functional.scaled_grouped_mm(a, b, scale_a, rows, scale_b, rows, offs=offs)
    assert_close(got, want, torch.bfloat16)


@on_950
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mat2": float8(16, 16)}, "cannot be multiplied"),
        ({"mat2": torch.ones(32, 16)}, "must be float8_e4m3fn"),
        ({"scale_a": scales(7)}, r"RowWise scales of the shape \[7\] do not fit 4 rows"),
        ({"scale_a": scales(1, 4)}, "do not fit 4 rows"),
        ({"scale_a": scales(1).half()}, "must be torch.float32"),
        ({"scale_a": float8(512)}, "NVFP4"),
        ({"scale_a": scales(512).to(E8M0)}, "cannot be combined"),
        ({"scale_a": scales(4, 1).to(E8M0)}, "512 swizzled scales are needed"),
        ({"bias": torch.ones(3)}, "bias needs 16 numbers"),
        ({"scale_result": torch.ones(())}, "scale_result is not supported"),
        ({"out_dtype": torch.int32}, "choose another out_dtype"),
    ],
)
def test_refusals(change, message):
    given = {"mat2": float8(16, 32).t(), "scale_a": scales(1), "scale_b": scales(1)} | change
    with pytest.raises(RuntimeError, match=message):
        torch._scaled_mm(float8(4, 32).npu(), **on_npu(given))
