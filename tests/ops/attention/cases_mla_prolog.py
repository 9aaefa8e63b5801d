"""Cases for npu_mla_prolog_v3, which computes the inputs of multi-head latent attention."""

from functools import partial

import torch
import torch.nn.functional as F

import torch_npu
from tests.ops.harness import ON_950, case, integers, refuses, uniform
from tests.ops.matmul.cases_grouped_matmul import (
    bfloat,
    fp8,
    int8,
    powers,
    small,
    spread,
    unpack,
)
from tests.ops.narrow_dtypes import Coded, decode, encode

# The card takes only a few sizes, of which these are the smallest.
HIDDEN, RANK, HEADS, BLOCK = 1024, 1536, 2, 16
SHAPES = {"dq": (HIDDEN, RANK), "uq_qr": (RANK, HEADS * 192), "dkv_kr": (HIDDEN, 576)}
SHARED = {
    "weight_uk": bfloat(HEADS, 128, 512),
    "rmsnorm_gamma_cq": bfloat(RANK),
    "rmsnorm_gamma_ckv": bfloat(512),
}


def weights(make, scale=None, names=tuple(SHAPES)):
    found = {f"weight_{name}": make(*SHAPES[name]) for name in names}
    return found | {f"dequant_scale_w_{name}": scale(*SHAPES[name]) for name in names if scale}


def by_column(_, columns):
    return small(1, columns)


def mx_scales(k, columns):
    return powers(columns, k // 32).view(torch.float8_e8m0fnu)


def hifloat8(*shape):
    return encode(torch.linspace(-2, 2, 64), "hifloat8")[integers(0, 64, *shape, dtype=torch.long)]


def tokens(*shape, make=bfloat):
    angles = {"rope_sin": bfloat(*shape, 64), "rope_cos": bfloat(*shape, 64)}
    return SHARED | angles | {"token_x": make(*shape, HIDDEN)}


def caches(*shape, kv=bfloat, kr=bfloat):
    return {"kv_cache": kv(*shape, 1, 512), "kr_cache": kr(*shape, 1, 64)}


SLOTS = {"cache_index": torch.tensor([17, -1, 2])}
BF16 = weights(bfloat)
PAGED = tokens(3) | BF16 | SLOTS | caches(2, BLOCK)
PARTLY_INT8 = PAGED | weights(int8, by_column, ["uq_qr"]) | {"weight_quant_mode": 1}
SCALED_X = {"dequant_scale_x": uniform(1, 2, 3, 1), "query_norm_flag": True}
QUANTIZED_CACHE = {
    "kv_cache_quant_mode": 1,
    "query_quant_mode": 1,
    "quant_scale_ckv": uniform(9, 11, 1),
}
ALL_INT8 = PAGED | tokens(3, make=int8) | weights(int8, by_column) | SCALED_X
ALL_FP8 = PAGED | tokens(3, make=fp8) | weights(fp8, by_column) | SCALED_X
ALL_MX = ALL_FP8 | weights(fp8, mx_scales) | {"dequant_scale_x": mx_scales(HIDDEN, 3)}
ALL_HIF8 = PAGED | tokens(3, make=hifloat8) | weights(hifloat8, by_column) | SCALED_X
ALL_HIF8 |= {f"{name}_dtype": torch_npu.hifloat8 for name in ("token_x", *BF16)}
prolog = partial(case, "npu_mla_prolog_v3")


def rms_norm(x, gamma, epsilon):
    return F.rms_norm(x, gamma.shape, gamma, epsilon)


def rotated(x, cos, sin):
    first, second = x[..., ::2], x[..., 1::2]
    return torch.cat([first, second], -1) * cos + torch.cat([-second, first], -1) * sin


def slots(mode, count, cache_index, actual_seq_len):
    if "BLK" not in mode:
        return range(count) if cache_index is None else cache_index.flatten().tolist()
    lengths = [count // len(cache_index)] * len(cache_index)
    if actual_seq_len is not None:
        lengths = actual_seq_len.diff(prepend=torch.zeros(1, dtype=torch.int32)).tolist()
    blocks = iter(cache_index.flatten().tolist())
    found = []
    for length in lengths:
        for start in range(0, length, BLOCK):
            first = next(blocks) * BLOCK
            found += range(first, first + min(BLOCK, length - start))
    return found


def write(cache, rows, cache_slots, fractal):
    run = (32 if cache.dtype == torch.int8 else 16) if fractal else rows.shape[1]
    rows = rows.clamp(-128, 127) if cache.dtype == torch.int8 else rows
    cache.data = cache.double()  # so that it is compared with the values before rounding
    blocks = cache.view(len(cache), -1, cache.shape[1], run)
    for row, place in zip(rows, cache_slots, strict=True):
        if place >= 0:
            blocks[place // cache.shape[1], :, place % cache.shape[1]] = row.view(-1, run)


def requantized(cq, mode):
    """Return the scaled values before rounding, their scales, and the dequantized values."""
    if mode == 3:
        cq = cq.bfloat16().double()
        scale = 2 ** (cq.unflatten(1, (-1, 32)).abs().amax(-1).log2().floor() - 8)
    else:
        scale = cq.abs().amax(1, keepdim=True) / {1: 127, 2: 127, 4: 448, 5: 32768}[mode]
    exact = cq / spread(scale, RANK, 1)
    if mode == 5:
        rounded, exact = decode(encode(exact, "hifloat8"), "hifloat8"), Coded(exact, "hifloat8")
    elif mode >= 3:
        exact = exact.clamp(-448, 448)
        rounded = exact.to(torch.float8_e4m3fn).double()
    else:
        rounded = exact.round()
    return exact, scale, rounded * spread(scale, RANK, 1)


@prolog(**tokens(1, 3), **BF16, **caches(1, 3), cache_mode="BSND", query_norm_flag=True)
@prolog(
    **PAGED | caches(3) | {"cache_index": None},
    cache_mode="TND",
    rmsnorm_epsilon_cq=999.0,
    rmsnorm_epsilon_ckv=3000.0,
)
@prolog(**PAGED | tokens(0) | {"cache_index": torch.zeros(0, dtype=torch.long)})
@prolog(
    **tokens(2, 17),
    **BF16,
    **caches(5, BLOCK),
    cache_mode="PA_BLK_BSND",
    cache_index=torch.tensor([[4, 0], [1, 3]]),
)
@prolog(
    **tokens(20),
    **BF16,
    **caches(4, BLOCK),
    cache_mode="PA_BLK_NZ",
    cache_index=torch.tensor([3, 2, 0]),
    actual_seq_len=torch.tensor([2, 20], dtype=torch.int32),
)
@prolog(
    **PARTLY_INT8 | caches(2, BLOCK, kv=int8, kr=int8),
    cache_mode="PA_NZ",
    kv_cache_quant_mode=2,
    quant_scale_ckv=uniform(9, 20, 1, 512),
    quant_scale_ckr=uniform(0.5, 1, 1, 64),
)
@prolog(
    **ALL_INT8 | caches(2, BLOCK, kv=int8),
    **QUANTIZED_CACHE,
    weight_quant_mode=2,
    smooth_scales_cq=uniform(1, 2, 1, RANK),
)
@prolog(ON_950, **ALL_MX | caches(2, BLOCK, kv=fp8), **QUANTIZED_CACHE, weight_quant_mode=3)
@prolog(ON_950, **ALL_FP8, weight_quant_mode=4)
@prolog(ON_950, **ALL_HIF8, weight_quant_mode=5)
@prolog(**PAGED, qc_qr_scale=2.0, kc_scale=0.5)
def mla_prolog(token_x, rope_sin, rope_cos, weight_uk, weight_quant_mode=0, **a):
    def dequantized(tensor, scale, transpose=False):
        values = unpack(tensor, a.get("token_x_dtype"))
        if scale is None or weight_quant_mode != 3:
            return values if scale is None else values * scale
        scale = scale.repeat_interleave(32, 1)
        return values * (scale.T if transpose else scale)

    def weight(name):
        return dequantized(a[f"weight_{name}"], a.get(f"dequant_scale_w_{name}"), transpose=True)

    x = dequantized(token_x.flatten(0, -2), a.get("dequant_scale_x"))
    cos, sin = rope_cos.flatten(0, -2), rope_sin.flatten(0, -2)
    latent, key = (x @ weight("dkv_kr")).split([512, 64], 1)
    latent = rms_norm(latent, a["rmsnorm_gamma_ckv"], a.get("rmsnorm_epsilon_ckv", 1e-5))
    mode = a.get("cache_mode", "PA_BSND")
    cache_slots = slots(mode, len(x), a.get("cache_index"), a.get("actual_seq_len"))
    latent = latent * a.get("kc_scale", 1) * a.get("quant_scale_ckv", 1)
    write(a["kv_cache"], latent, cache_slots, "NZ" in mode)
    write(
        a["kr_cache"],
        rotated(key, cos, sin) * a.get("quant_scale_ckr", 1),
        cache_slots,
        "NZ" in mode,
    )

    cq = rms_norm(x @ weight("dq"), a["rmsnorm_gamma_cq"], a.get("rmsnorm_epsilon_cq", 1e-5))
    cq = cq * a.get("qc_qr_scale", 1) * a.get("smooth_scales_cq", 1)
    absent = torch.zeros(0)
    norm, norm_scale, query_scale = cq.view(*token_x.shape[:-1], RANK), absent, absent
    if weight_quant_mode:
        norm, norm_scale, cq = requantized(cq, weight_quant_mode)
    nope, rope = (cq @ weight("uq_qr")).view(len(x), HEADS, 192).split([128, 64], -1)
    query, rope = (
        torch.einsum("tnd,ndh->tnh", nope, weight_uk),
        rotated(rope, cos[:, None], sin[:, None]),
    )
    if a.get("query_quant_mode"):
        query_scale = query.abs().amax(-1, keepdim=True) / (127 if weight_quant_mode == 2 else 448)
        query, rope = query / query_scale, rope * a["quant_scale_ckv"] / query_scale
    query, rope = (part.unflatten(0, token_x.shape[:-1]) for part in (query, rope))
    return (
        query,
        rope,
        query_scale,
        *((norm, norm_scale) if a.get("query_norm_flag") else (absent, absent)),
    )


refused = partial(refuses, "npu_mla_prolog_v3")
refused("cacheIndex", **PAGED | {"cache_index": None})
refused("kvCacheQuantMode", **PAGED, kv_cache_quant_mode=1)
refused("Block % 16", **PAGED | caches(2, 20))
