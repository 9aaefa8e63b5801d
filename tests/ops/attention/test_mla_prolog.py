"""The MLA prolog with a KV cache whose rows mix dtypes, which a case cannot describe."""

import torch

from tests.ops.attention.cases_mla_prolog import PARTLY_INT8, mla_prolog
from tests.ops.harness import Case, Options, assert_close


def test_mla_prolog_keeps_tiles_key_and_scales_in_one_row():
    case = Case("npu_mla_prolog_v3", Options(), PARTLY_INT8)
    plain = case.in_float64()
    mla_prolog(**plain)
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
