"""Quantized matmuls with a weight in each supported layout."""

from pathlib import Path

import pytest
import torch

import torch_npu

FRACTAL = torch_npu.Format.FRACTAL_NZ


@pytest.fixture(autouse=True)
def _private_formats(monkeypatch):
    monkeypatch.setattr(torch.npu.config, "allow_internal_format", True)
    torch.manual_seed(0)


def int32_matmul(x, weight):
    scale = torch.ones(1, device="npu")
    return torch_npu.npu_quant_matmul(x.npu(), weight, scale, output_dtype=torch.int32).cpu()


LAYOUTS = {
    "plain": lambda w: w.npu(),
    "transposed": lambda w: w.t().contiguous().npu().t(),
    "with gaps": lambda w: w.repeat(1, 2).npu()[:, w.shape[1] :],
    "every other": lambda w: w.repeat_interleave(2, 1).npu()[:, ::2],
    "fractal": lambda w: torch_npu.npu_format_cast(w.npu(), FRACTAL),
    "transposed fractal": lambda w: torch_npu.npu_format_cast(w.t().npu(), FRACTAL).t(),
    "part of a fractal": lambda w: torch_npu.npu_format_cast(w.repeat(2, 1).npu(), FRACTAL)[
        len(w) :
    ],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("m", "k", "n"), [(1, 3, 1), (1, 1203, 333), (5, 1203, 70), (65, 1203, 9)])
def test_int8_sums_are_exact(layout, m, k, n):
    x, weight = (torch.randint(-128, 128, shape, dtype=torch.int8) for shape in ((m, k), (k, n)))
    x[0, 1:] = weight[:, 0] = -128  # a sum that float32 cannot hold
    assert torch.equal(int32_matmul(x, LAYOUTS[layout](weight)), x.int() @ weight.int())


@pytest.mark.emulator
def test_a_whole_fractal_weight_is_read_without_conversion(run_python):
    def script():
        import torch_npu

        torch.npu.config.allow_internal_format = True
        x, weight = (torch.randint(-9, 9, (2, 40, 40), device="npu").char() for _ in range(2))
        scale = torch.rand(40, device="npu") / 10
        for matmul in (
            lambda w: torch_npu.npu_quant_matmul(x, w(weight), scale),
            lambda w: torch_npu.npu_quant_matmul_gelu(x, w(weight), scale, scale),
            lambda w: torch_npu.npu_transpose_batchmatmul(
                x.half().transpose(0, 1), w(weight.half()), perm_x1=[1, 0, 2]
            ),
        ):
            assert matmul(lambda w: torch_npu.npu_format_cast(w, 29)).equal(matmul(lambda w: w))
        calls = Path("calls.jsonl").read_text()
        for entry in ("QuantMatmul", "FusedQuantMatmul", "TransposeBatchMatMul"):
            assert f'"aclnn{entry}WeightNz"' in calls

    run_python(script, NPU_EMU_TRACE="calls.jsonl")


@pytest.mark.emulator
def test_fractal_weights_of_float8_and_float4(run_python):
    def script():
        import torch_npu

        fp8, fp4, e8m0 = torch.float8_e4m3fn, torch_npu.float4_e2m1fn_x2, torch.float8_e8m0fnu
        x, weight = torch.randn(2, 2, 64).to(fp8).npu(), torch.randn(2, 64, 40).to(fp8).npu()
        halves = torch.randn(3, 64).half().npu()
        codes = torch.randint(0, 256, (40, 32), dtype=torch.uint8).npu()
        rows, columns = (
            torch.randint(125, 129, shape, dtype=torch.uint8).view(e8m0).npu()
            for shape in ((2, 2, 1, 2), (2, 1, 40, 2))
        )
        for matmul in (
            lambda w: torch_npu.npu_quant_matmul(
                x, w(weight), columns, pertoken_scale=rows, output_dtype=torch.half
            ),
            lambda w: torch_npu.npu_quant_matmul(
                x[0],
                w(codes, customize_dtype=fp8, input_dtype=fp4).t(),
                columns[0],
                pertoken_scale=rows[0],
                x2_dtype=fp4,
                output_dtype=torch.half,
            ),
            lambda w: torch_npu.npu_transpose_quant_batchmatmul(
                x, w(weight), torch.half, x1_scale=rows, x2_scale=columns
            ),
            lambda w: torch_npu.npu_weight_quant_batchmatmul(
                halves[:2], w(weight[0].view(torch.int8)), halves[2, :40]
            ),
        ):
            cast = matmul(lambda w, **dtypes: torch_npu.npu_format_cast(w, 29, **dtypes))
            assert cast.equal(matmul(lambda w, **dtypes: w))
        calls = Path("calls.jsonl").read_text()
        for entry in (
            "QuantMatmulWeight",
            "TransposeQuantBatchMatMulWeight",
            "WeightQuantBatchMatmul",
        ):
            assert f'"aclnn{entry}Nz"' in calls

    run_python(script, NPU_EMU_CHIP="Ascend950DT", NPU_EMU_TRACE="calls.jsonl")


@pytest.mark.filterwarnings("ignore:.*strips of 64 bytes")
@pytest.mark.parametrize("packs_first", [False, True])
def test_int4_weights_may_be_cast_before_or_after_packing(packs_first):
    x, weight = torch.randint(-4, 4, (3, 48)).half(), torch.randint(-8, 8, (48, 24)).int()
    steps = [
        lambda w: torch_npu.npu_format_cast(w, FRACTAL, customize_dtype=torch.int32),
        torch_npu.npu_convert_weight_to_int4pack,
    ]
    held = steps[not packs_first](steps[packs_first](weight.npu()))
    got = torch_npu.npu_weight_quant_batchmatmul(x.npu(), held, torch.ones(1).half().npu())
    assert torch.equal(got.cpu().float(), x.float() @ weight.float())


def test_a_cast_refuses_an_unknown_dtype():
    with pytest.raises(ValueError, match="input_dtype is 999"):
        torch_npu.npu_format_cast(torch.ones(2, 2, device="npu"), FRACTAL, input_dtype=999)
