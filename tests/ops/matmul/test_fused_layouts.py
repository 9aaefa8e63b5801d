"""Fused operators on what a case of tests/fused cannot hold: fractals, and rows of mixed dtypes."""

import pytest
import torch

import torch_npu
from tests.ops.harness import Case, Options, assert_close, randn
from tests.ops.matmul import cases_fused_layers as fused_layers
from tests.ops.matmul import cases_grouped_matmul_fusions as grouped_matmul_fusions


@pytest.fixture
def fractal(monkeypatch):
    monkeypatch.setattr(torch.npu.config, "allow_internal_format", True)
    return lambda tensor: torch_npu.npu_format_cast(tensor.npu(), 29)


@pytest.mark.parametrize("columns", [48, 20], ids=["aligned", "padded"])
@pytest.mark.parametrize("transposed", [False, True])
def test_grouped_matmul_of_fractals(fractal, columns, transposed):
    x, weight = randn(8, 32), randn(2, 32, columns)
    cast = fractal(weight.mT.contiguous()).mT if transposed else fractal(weight)
    ends = torch.tensor([3, 8]).npu()
    [y] = torch_npu.npu_grouped_matmul(
        [x.npu()], [cast], group_list=ends, group_type=0, split_item=2
    )
    x, weight = x.double(), weight.double()
    assert_close(y, torch.cat([x[:3] @ weight[0], x[3:] @ weight[1]]), 4e-3, "y")


@pytest.mark.parametrize("shape", [(3, 32, 64), (3, 2, 2, 16, 32)])
def test_swiglu_quant_of_fractals_under_either_shape(fractal, shape):
    case = Case("npu_grouped_matmul_swiglu_quant_v2", Options(), grouped_matmul_fusions.GATED_INT8)
    weight = fractal(case.arguments["weight"][0]).view(shape)
    got = case.operator(**case.on_device() | {"weight": [weight]})
    for pair in zip(got, grouped_matmul_fusions.swiglu_quant(**case.in_float64()), strict=True):
        assert_close(*pair, 1e-4, "a result")


def test_mla_prolog_keeps_tiles_key_and_scales_in_one_row():
    case = Case("npu_mla_prolog_v3", Options(), fused_layers.PARTLY_INT8)
    plain = case.in_float64()
    fused_layers.mla_prolog(**plain)
    cache = torch.ones(2, 16, 1, 656, dtype=torch.int8, device="npu")
    case.operator(
        **case.on_device() | {"kv_cache": cache, "kr_cache": cache.new_empty(0).bfloat16()},
        kv_cache_quant_mode=3,
        ckvkr_repo_mode=1,
        quant_scale_repo_mode=1,
        k_nope_clip_alpha=torch.tensor([0.5]).npu(),
    )
    written = [17, 2]
    rows = cache.cpu().view(32, 656)
    numbers, key, scales = rows[written].split([512, 128, 16], 1)
    tiles = plain["kv_cache"].view(32, 4, 128)[written]
    want = 0.5 * tiles.abs().amax(-1) / 127
    assert_close(scales.view(torch.float32), want, 1e-3, "the scales")
    assert_close(numbers, (tiles / want[..., None]).clamp(-127, 127).flatten(1), 1e-3, "the tiles")
    assert_close(key.view(torch.bfloat16), plain["kr_cache"].view(32, 64)[written], 1e-2, "the key")
    assert (rows != 1).any(1).nonzero().flatten().tolist() == sorted(written)
