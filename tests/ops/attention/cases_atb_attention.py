"""Cases for the ATB attention operators: flash attention and paged attention."""

import torch

from tests.ops.harness import Options, case, randn, refuses, shuffled

PACKED = Options(chips=("A2", "950"), host=("seq_len",))
PAGED = Options(chips=("A2", "950"), host=("context_lens",))
ABOVE = torch.ones(8, 8, dtype=torch.bool).triu(1)


def attention(query, key, value, scale, bias=0):
    """Compute attention on tensors of the shape [tokens, heads, width]."""
    key, value = (t.repeat_interleave(query.shape[1] // t.shape[1], 1) for t in (key, value))
    scores = torch.einsum("qnd,knd->nqk", query, key) * scale + bias
    return torch.einsum("nqk,knd->qnd", scores.softmax(-1), value)


def sequences(width=32, value_width=32, dtype=torch.float16, key_heads=2):
    """Return arguments for three packed sequences, followed by two tokens of padding."""
    return {
        "query": randn(13, 4, width, dtype=dtype),
        "key": randn(13, key_heads, width, dtype=dtype),
        "value": randn(13, key_heads, value_width, dtype=dtype),
        "seq_len": torch.tensor([6, 1, 4], dtype=torch.int32),
        "scale_value": 0.2,
        "num_heads": 4,
        "num_kv_heads": key_heads,
        "out": randn(13, 4, value_width, dtype=dtype),
    }


@case("_npu_flash_attention_unpad", PACKED, **sequences(20, 7, key_heads=1))
@case("_npu_flash_attention_unpad", PACKED, **sequences())
@case("_npu_flash_attention", PACKED, **sequences(dtype=torch.bfloat16), mask=ABOVE.bfloat16())
@case("_npu_flash_attention", PACKED, **sequences(32, 5), mask=randn(3, 6, 6))
@case(
    "_npu_flash_attention", PACKED, **sequences(), mask=randn(8, 8).masked_fill(ABOVE, -torch.inf)
)
def flash_attention(query, key, value, seq_len, scale_value, out, mask=None, **heads):
    if mask is not None and mask.equal(ABOVE.double()):
        mask = mask * -1e30
    parts = [t[: seq_len.sum()].split(seq_len.tolist()) for t in (query, key, value, out)]
    for index, (*operands, result) in enumerate(zip(*parts, strict=True)):
        bias = 0 if mask is None else mask.expand(3, -1, -1)[index, : len(result), : len(result)]
        result.copy_(attention(*operands, scale_value, bias))


def pages(width, value_width, key_heads=2, latent=False):
    named = {
        "query": randn(2, 4, width),
        "key_cache": randn(6, 16, key_heads, width),
        "num_kv_heads": key_heads,
        "num_heads": 4,
        "scale_value": width**-0.5,
        "block_table": shuffled(6).view(2, 3),
        "context_lens": torch.tensor([37, 16], dtype=torch.int32),
        "out": randn(2, 4, value_width),
    }
    if latent:
        return named | {"mla_vheadsize": value_width}
    return named | {"value_cache": randn(6, 16, key_heads, value_width)}


@case("_npu_paged_attention_mla", PAGED, **pages(80, 64, latent=True))
@case("_npu_paged_attention_mla", PAGED, **pages(576, 512, key_heads=1, latent=True))
@case("_npu_paged_attention", PAGED, **pages(48, 16))
@case("_npu_paged_attention", PAGED, **pages(32, 32))
def paged_attention(query, key_cache, block_table, context_lens, scale_value, out, **more):
    caches = key_cache, more.get("value_cache", key_cache)[..., : out.shape[-1]]
    for index, length in enumerate(context_lens):
        tokens = [cache[block_table[index]].flatten(0, 1)[:length] for cache in caches]
        out[index] = attention(query[index][None], *tokens, scale_value)[0]


refuses("_npu_flash_attention", "S at least 6", PACKED, **sequences(), mask=randn(5, 5))
refuses(
    "_npu_flash_attention_unpad",
    "adds up to 14",
    PACKED,
    **sequences() | {"seq_len": torch.tensor([14])},
)
refuses(
    "_npu_paged_attention",
    "room for 0 to 48",
    PAGED,
    **pages(32, 32) | {"context_lens": torch.tensor([1, 49])},
)
refuses(
    "_npu_paged_attention", "workspace is too small", PAGED, **pages(48, 16), workspace=randn(8)
)
