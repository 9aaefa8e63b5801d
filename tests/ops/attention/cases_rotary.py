"""Cases for rotary position embedding and the operators that read and write a KV cache."""

import torch
import torch.nn.functional as F

from tests.ops.harness import (
    ON_950,
    VENDOR,
    case,
    integers,
    learned,
    randn,
    refuses,
    shuffled,
    uniform,
)


def rotate_half(x, mode):
    if mode == "interleave":
        return torch.stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2)
    parts = x.chunk(4 if mode == "quarter" else 2, -1)
    return torch.cat([parts[i ^ 1] * (1 if i % 2 else -1) for i in range(len(parts))], -1)


def operands(shape, angles, dtype=torch.float32):
    return {"self": learned(*shape, dtype=dtype), "r1": learned(*angles), "r2": learned(*angles)}


@case(
    "npu_rotary_mul",
    ON_950,
    **operands((2, 3, 4, 16), (2, 1, 4, 16)),
    rotary_mode="interleave-half",
)
@case("npu_rotary_mul", ON_950, **operands((2, 3, 4, 16), (1, 3, 1, 16)), rotary_mode="quarter")
@case(
    "npu_rotary_mul",
    **operands((2, 3, 4, 16), (1, 3, 1, 16)),
    rotate=randn(16, 16, dtype=torch.float32),
)
@case(
    "npu_rotary_mul", **operands((6, 4, 38), (6, 1, 38), torch.bfloat16), rotary_mode="interleave"
)
@case(
    "npu_rotary_mul",
    self=randn(2, 4, 6, 34).transpose(1, 2),
    r1=randn(2, 1, 4, 34),
    r2=randn(2, 1, 4, 34),
)
# CANN refuses the next four, or their gradients, so the adapter computes them itself.
@case("npu_rotary_mul", **operands((4, 8, 2, 16), (1, 1, 2, 16)))
@case("npu_rotary_mul", **operands((2, 3, 4, 6), (1, 3, 4, 6), torch.float16))
@case("npu_rotary_mul", **operands((2, 3, 4, 6), (2, 1, 4, 6)), rotary_mode="interleave")
@case("npu_rotary_mul", **operands((2, 3, 4, 16), (1, 1, 1, 16)))
@case("npu_rotary_mul", ON_950, **operands((2, 1, 1028), (1, 1, 1028)), rotary_mode="quarter")
@case(
    "npu_rotary_mul", ON_950, **operands((2, 1, 1028), (1, 1, 1028)), rotary_mode="interleave-half"
)
@case(
    "npu_rotary_mul", **operands((3, 4, 16), (3, 1, 16)), rotate=randn(16, 16, dtype=torch.float32)
)
@case("npu_rotary_mul", VENDOR, **operands((2, 4, 6, 64), (1, 1, 6, 64)))
def rotary_mul(self, r1, r2, rotary_mode="half", rotate=None):
    if rotary_mode == "interleave-half":
        self = torch.cat([self[..., ::2], self[..., 1::2]], -1)
    return self * r1 + (rotate_half(self, rotary_mode) if rotate is None else self @ rotate) * r2


@case(
    "npu_rotary_mul_backward",
    grad=randn(2, 4, 6, 8),
    self=randn(2, 4, 6, 8),
    r1=randn(2, 1, 6, 8),
    r2=randn(2, 1, 6, 8),
)
def rotary_mul_backward(grad, self, r1, r2):
    return torch.func.vjp(rotary_mul, self, r1, r2)[1](grad)


@case("npu_interleave_rope", x=randn(2, 4, 3, 64), cos=randn(2, 1, 3, 64), sin=randn(2, 1, 3, 64))
def interleave_rope(x, cos, sin):
    return rotary_mul(x, cos, sin, "interleave-half")


@case(
    "npu_apply_rotary_pos_emb",
    ON_950,
    query=randn(2, 4, 3, 24),
    key=randn(2, 2, 3, 24),
    cos=randn(1, 1, 3, 16),
    sin=randn(1, 1, 3, 16),
    layout="BNSD",
    rotary_mode="quarter",
)
@case(
    "npu_apply_rotary_pos_emb",
    query=randn(3, 4, 128),
    key=randn(3, 2, 128),
    cos=randn(3, 1, 64),
    sin=randn(3, 1, 64),
    layout="TND",
)
@case(
    "npu_apply_rotary_pos_emb",
    query=randn(2, 3, 4, 64),
    key=randn(2, 3, 2, 64),
    cos=randn(2, 3, 1, 64),
    sin=randn(2, 3, 1, 64),
)
def apply_rotary_pos_emb(query, key, cos, sin, layout="BSND", rotary_mode="half"):
    for x in (query, key):
        x[..., : cos.shape[-1]] = rotary_mul(x[..., : cos.shape[-1]], cos, sin, rotary_mode)
    return query, key


HEADS = {
    "query": randn(4, 128),
    "key": randn(4, 64),
    "cos_sin_cache": randn(9, 32),
    "head_size": 64,
}
AXES = HEADS | {"positions": integers(0, 9, 3, 4, dtype=torch.int64), "mrope_section": [8, 4, 4]}


@case("npu_mrope", **AXES | {"cos_sin_cache": randn(9, 64), "mrope_section": [8, 12, 12]})
@case(
    "npu_mrope",
    **HEADS | {"query": randn(128, 4).t()},
    positions=integers(0, 9, 4, dtype=torch.int32),
)
@case("npu_mrope", **AXES, cache_mode="interleave")
@case("npu_mrope", **AXES, rotary_mode="interleave")
@case("npu_mrope", **HEADS, positions=integers(0, 9, 4, dtype=torch.int64))
def mrope(
    positions,
    query,
    key,
    cos_sin_cache,
    head_size,
    mrope_section=(16,),
    rotary_mode="half",
    cache_mode="default",
):
    axes = [axis for axis, count in enumerate(mrope_section) for _ in range(count)]
    if cache_mode == "interleave":
        axes = [i % 3 if i < 3 * mrope_section[i % 3] else 0 for i in range(16)]
    rows = positions.reshape(-1, len(query))[axes * 2].t()
    angles = cos_sin_cache.gather(0, rows).unsqueeze(1).chunk(2, -1)
    cos, sin = (
        a.repeat(1, 1, 2) if rotary_mode == "half" else a.repeat_interleave(2, -1) for a in angles
    )
    heads = (x.unflatten(1, (-1, head_size)).clone() for x in (query, key))
    return [x.flatten(1) for x in apply_rotary_pos_emb(*heads, cos, sin, "TND", rotary_mode)]


def write(cache, slots, tokens, strips=False):
    """Write to a KV cache of [blocks, tokens, ...], or of [blocks, strips, tokens, 32 bytes]."""
    pages = cache.transpose(1, 2) if strips else cache
    for slot, token in zip(slots.flatten().tolist(), tokens, strict=True):
        if slot >= 0:
            pages[divmod(slot, pages.shape[1])] = token.reshape(pages.shape[2:]).to(cache.dtype)


LATENTS = {
    "kv": randn(2, 1, 3, 576),
    "gamma": randn(512),
    "cos": randn(2, 1, 3, 64),
    "sin": randn(2, 1, 3, 64),
}
PAGES = LATENTS | {
    "k_cache": randn(4, 2, 1, 64),
    "ckv_cache": randn(4, 2, 1, 512),
    "is_output_kv": True,
}
INT8_PAGES = {
    "k_cache": integers(0, 9, 4, 2, 1, 64),
    "ckv_cache": integers(0, 9, 4, 2, 1, 512),
    "k_rope_scale": uniform(1, 9, 64),
    "c_kv_scale": uniform(1, 9, 512),
}


@case(
    "npu_kv_rmsnorm_rope_cache",
    **LATENTS,
    k_cache=randn(2, 1, 5, 64),
    ckv_cache=randn(2, 1, 5, 512),
    index=torch.tensor([[4, 0, 1], [2, 3, 1]]),
)
@case(
    "npu_kv_rmsnorm_rope_cache",
    **PAGES | INT8_PAGES,
    index=shuffled(8, torch.int64)[:6],
    cache_mode="PA_NZ",
)
@case(
    "npu_kv_rmsnorm_rope_cache", **PAGES, index=torch.tensor([6, 0, 2, 4]), cache_mode="PA_BLK_NZ"
)
@case(
    "npu_kv_rmsnorm_rope_cache",
    **PAGES,
    index=torch.tensor([7, 0, -1, 4, 3, 2]),
    cache_mode="PA",
    epsilon=0.1,
)
@case(
    "npu_kv_rmsnorm_rope_cache",
    **LATENTS
    | INT8_PAGES
    | {"k_cache": integers(0, 9, 2, 1, 5, 64), "ckv_cache": integers(0, 9, 2, 1, 5, 512)},
    index=torch.tensor([[4, -1, 1], [2, 3, 1]]),
    is_output_kv=True,
)
def kv_rmsnorm_rope_cache(
    kv,
    gamma,
    cos,
    sin,
    index,
    k_cache,
    ckv_cache,
    k_rope_scale=None,
    c_kv_scale=None,
    epsilon=1e-5,
    cache_mode="Norm",
    is_output_kv=False,
):
    rope = interleave_rope(kv[..., 512:], cos, sin)
    latent = F.rms_norm(kv[..., :512], (512,), gamma, epsilon)
    if cache_mode == "Norm":
        index = index + torch.tensor([[0], [5]])
    elif "BLK" in cache_mode:
        index = torch.tensor([[index[2 * b + s // 2] + s % 2 for s in range(3)] for b in range(2)])
    for cache, values, scale in ((k_cache, rope, k_rope_scale), (ckv_cache, latent, c_kv_scale)):
        tokens = values.flatten(0, 2) if scale is None else (values * scale).round().flatten(0, 2)
        pages = cache.view(4, -1, 2, 16 if scale is None else 32) if "NZ" in cache_mode else cache
        write(pages, index, tokens, "PA" not in cache_mode or "NZ" in cache_mode)
    return k_cache, ckv_cache, *((rope, latent) if is_output_kv else (None, None))


TOKENS = {"key": randn(3, 2, 32), "value": randn(3, 2, 16)}
CACHES = {"key_cache": randn(3, 4, 2, 32), "value_cache": randn(3, 4, 2, 16)}
SLOTS = torch.tensor([9, -1, 2], dtype=torch.int32)


@case(
    "npu_scatter_pa_kv_cache",
    **TOKENS,
    key_cache=randn(3, 4, 4, 16),
    value_cache=randn(3, 2, 4, 16),
    slot_mapping=SLOTS,
)
@case("npu_scatter_pa_kv_cache", **TOKENS, **CACHES, slot_mapping=SLOTS, cache_mode="Norm")
def scatter_pa_kv_cache(key, value, key_cache, value_cache, slot_mapping, cache_mode="PA_NZ"):
    write(key_cache, slot_mapping, key, cache_mode == "PA_NZ")
    write(value_cache, slot_mapping, value, cache_mode == "PA_NZ")


@case(
    "_npu_reshape_and_cache",
    **TOKENS | {"key": randn(2, 3, 32).transpose(0, 1)},
    **CACHES,
    slot_indices=SLOTS,
)
@case("_npu_reshape_and_cache", **TOKENS, **CACHES, slot_indices=SLOTS)
def reshape_and_cache(slot_indices, **tensors):
    scatter_pa_kv_cache(**tensors, slot_mapping=slot_indices, cache_mode="Norm")


def int32(*rows):
    return torch.tensor(rows, dtype=torch.int32)


GATHERED = CACHES | {
    "block_tables": int32([2, 0], [1, 2]),
    "key": randn(9, 2, 32),
    "value": randn(9, 2, 16),
}


@case("npu_gather_pa_kv_cache", **GATHERED, seq_lens=int32(0, 0, 7), is_seq_lens_cumsum=True)
@case("npu_gather_pa_kv_cache", **GATHERED, seq_lens=int32(6, 3), seq_offset=int32(3, 4))
def gather_pa_kv_cache(block_tables, seq_lens, seq_offset=(0, 0), is_seq_lens_cumsum=False, **t):
    lengths = seq_lens.diff() if is_seq_lens_cumsum else seq_lens
    for name in ("key", "value"):
        sequences = zip(t[f"{name}_cache"][block_tables], seq_offset, lengths, strict=True)
        found = torch.cat([pages[start // 4 :].flatten(0, 1)[:n] for pages, start, n in sequences])
        t[name][: len(found)] = found


refuses("npu_gather_pa_kv_cache", "requires seqLens.numel", **GATHERED, seq_lens=int32(0, 6, 9))
refuses(
    "npu_rotary_mul",
    "but must be one of half",
    **operands((2, 2, 8), (2, 1, 8)),
    rotary_mode="halves",
)
refuses(
    "npu_rotary_mul",
    "should be half or interleave",
    **operands((2, 2, 8), (2, 1, 8)),
    rotary_mode="quarter",
)
refuses("npu_rotary_mul", "one shape that broadcasts", **operands((2, 2, 8), (3, 1, 8)))
ANGLES = {"cos": randn(1, 1, 1, 128), "sin": randn(1, 1, 1, 128)}
refuses(
    "npu_apply_rotary_pos_emb",
    "must be half before",
    query=randn(1, 1, 2, 128),
    key=randn(1, 1, 2, 128),
    **ANGLES,
    rotary_mode="interleave",
)
refuses(
    "npu_apply_rotary_pos_emb",
    "<= buffer_bytes",
    query=randn(1, 1, 192, 128),
    key=randn(1, 1, 8, 128),
    **ANGLES,
)
refuses("npu_mrope", "must divide 16 frequencies", **AXES | {"mrope_section": [8, 4, 5]})
refuses(
    "npu_scatter_pa_kv_cache",
    "seqLensOptional is not emulated",
    **TOKENS,
    **CACHES,
    slot_mapping=SLOTS,
    seq_lens=SLOTS,
)
refuses(
    "npu_kv_rmsnorm_rope_cache",
    "does not support the argument v ",
    **PAGES,
    index=SLOTS.long(),
    cache_mode="PA",
    v=randn(2),
)
