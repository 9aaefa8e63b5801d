"""Cases for the inference attention operators: fused infer, prompt and incremental."""

from functools import partial

import torch

import torch_npu
from tests.ops.attention.inference_formula import SYNONYMS, attention, from_bnsd
from tests.ops.harness import (
    DEFAULT,
    ON_950,
    VENDOR,
    Options,
    case,
    integers,
    randn,
    refuses,
    shuffled,
    uniform,
)
from tests.ops.narrow_dtypes import encode

FIRST, SECOND = "npu_fused_infer_attention_score", "npu_fused_infer_attention_score_v2"
EVERYWHERE = Options(chips=("A2", "950"))
TRIANGLE = torch.ones(2048, 2048, dtype=torch.bool).triu(1)
HALF, BFLOAT = torch.float16, torch.bfloat16


def random_tensor(*shape, dtype):
    if dtype.is_floating_point:
        return randn(*shape, dtype=dtype)
    limits = torch.iinfo(dtype)
    return integers(limits.min, limits.max, *shape, dtype=dtype)


def in_layout(layout, batch, heads, length, width, dtype):
    tensor = random_tensor(batch, heads, length, width, dtype=dtype)
    if layout == "NZ":
        return tensor.unflatten(3, (-1, 32 // dtype.itemsize)).transpose(2, 3).contiguous()
    if "B" not in layout:
        return (tensor[0].transpose(0, 1) if layout == "TND" else tensor[0]).contiguous()
    return from_bnsd(tensor, layout).contiguous()


def inputs(layout, queries, keys, *, width=32, heads=(4, 2), dtype=HALF, **more):
    """`pages` is the layout and block size of a KV cache that holds `keys` keys per sequence."""
    own = layout.split("_")[0]
    batch, cache_dtype = 2 if "B" in own else 1, more.pop("cache_dtype", dtype)
    cache, named = (own, batch, heads[1], keys), {}
    if "pages" in more:
        cache_layout, size = more.pop("pages")
        cache = (cache_layout, 2 * keys // size, heads[1], size)
        named = {"block_table": shuffled(cache[1]).view(2, -1), "block_size": size}
    packing = {torch.int32: 8, torch.uint8: 2}.get(cache_dtype, 1)
    named |= {
        "query": in_layout(own, batch, heads[0], queries, width, dtype),
        "key": in_layout(*cache, width // packing, cache_dtype),
        "value": in_layout(*cache, more.pop("value_width", width) // packing, cache_dtype),
    }
    if rope := more.pop("rope", None):
        named["query_rope"] = in_layout(own, batch, heads[0], queries, 64, rope)
        named["key_rope"] = in_layout(*cache, 64, rope)
    named |= {"num_heads": heads[0], "num_key_value_heads": heads[1], "scale": width**-0.5}
    return named | {"input_layout": layout} | more


def renamed(operator, named):
    wanted = [a.name for a in getattr(torch.ops.npu, operator).default._schema.arguments]
    own = {SYNONYMS.get(name, name): name for name in wanted}
    return {own.get(name, name): value for name, value in named.items()}


def attention_case(named, options=DEFAULT, operator=FIRST):
    case(operator, options, **renamed(operator, named))(attention)


def rejects(message, named, options=DEFAULT, operator=FIRST):
    refuses(operator, message, options, **renamed(operator, named))


def mask(*shape, dtype=torch.bool):
    return (uniform(0, 1, *shape) < 0.3).index_fill(-1, torch.tensor(0), False).to(dtype)


def lengths(queries, keys):
    return {"actual_seq_lengths": queries, "actual_seq_lengths_kv": keys}


def causal(mode=3, **more):
    return {"atten_mask": TRIANGLE, "sparse_mode": mode, **more}


LSE = {"softmax_lse_flag": True}
PROMPT = inputs("BNSD", 5, 7)
STEP = inputs("BNSD", 1, 7)
PACKED = inputs("TND", 9, 12, width=64, **lengths([4, 4, 9], [5, 7, 12]))
PAGED = inputs("TND", 5, 48, width=64, pages=("BSH", 16), **lengths([1, 5], [37, 20]))

# Layouts and lengths.
for operator in FIRST, SECOND:
    attention_case(PROMPT | LSE | lengths([5, 3], [2, 7]), VENDOR, operator)
    attention_case(PAGED | causal(), VENDOR, operator)
    attention_case(PAGED | LSE, ON_950, operator)
for layout in [
    "BSH",
    "BSND",
    "NSD",
    "BNSD_BSND",
    "BSH_BNSD",
    "BSND_BNSD",
    "BSH_NBSD",
    "BSND_NBSD",
    "BNSD_NBSD",
]:
    attention_case(inputs(layout, 3, 6, **LSE))
for layout in "TND", "NTD", "NTD_TND", "TND_NTD":
    attention_case(inputs(layout, 9, 12, dtype=BFLOAT, **LSE, **lengths([4, 4, 9], [0, 7, 12])))
attention_case(inputs("BSH", 1, 9, width=20, heads=(4, 1), **lengths([100], [6])))
attention_case(inputs("BSND", 4, 0))
attention_case(inputs("TND", 3, 3, width=192, value_width=128, **lengths([3], [3])))
attention_case(inputs("BSH", 3, 5, width=64, value_width=16), ON_950)
attention_case(PROMPT | {"key": randn(2, 2, 32, 7).mT, "query": randn(2, 5, 4, 32).transpose(1, 2)})
for pages in "BSH", "BNSD", "NZ":
    attention_case(
        inputs("BNSD", 1, 32, width=64, pages=(pages, 16), **LSE, **lengths(None, [32, 17]))
    )

# Masks, with more than one tile of queries.
LONG = inputs("BSND", 80, 90, width=16, **LSE, **lengths([80, 50], [90, 30]))
attention_case(LONG | causal(2))
attention_case(LONG | causal(3), EVERYWHERE)
attention_case(LONG | causal(4, pre_tokens=9, next_tokens=-2))
attention_case(PAGED | causal(4, pre_tokens=6, next_tokens=0))
attention_case(PROMPT | {"atten_mask": mask(5, 7), "pre_tokens": 9, "next_tokens": 1})
attention_case(PROMPT | {"pre_tokens": 0, "next_tokens": 0})
attention_case(
    PROMPT | {"atten_mask": mask(2, 1, 8, 8, dtype=torch.int8), "sparse_mode": 1, "next_tokens": 0}
)
attention_case(STEP | {"atten_mask": mask(2, 7, dtype=torch.uint8), "next_tokens": 0})
attention_case(PACKED | {"atten_mask": mask(1, 6, 6), "sparse_mode": 1})
for precision in 1, 2:
    attention_case(
        PROMPT
        | {
            "atten_mask": mask(2, 5, 7).index_fill(1, torch.tensor(2), True),
            "inner_precise": precision,
        }
    )

# Score biases, sinks, shared prefixes and padding.
attention_case(PROMPT | {"pse_shift": randn(2, 4, 6, 9), "atten_mask": mask(1, 5, 7)})
attention_case(STEP | {"pse_shift": randn(1, 4, 1, 7)})
SINK = inputs("TND", 6, 8, width=64, dtype=BFLOAT, learnable_sink=randn(4, dtype=BFLOAT) * 3)
attention_case(SINK | LSE | lengths([2, 6], [5, 8]), EVERYWHERE, SECOND)
PREFIX = {"key_shared_prefix": randn(1, 2, 4, 32), "value_shared_prefix": randn(1, 2, 4, 32)}
attention_case(PROMPT | PREFIX | causal(actual_shared_prefix_len=[3]) | lengths(None, [7, 4]))
attention_case(STEP | PREFIX | {"atten_mask": mask(2, 11)})
PADDING = {"query_padding_size": torch.tensor([1]), "kv_padding_size": torch.tensor([2])}
attention_case(PROMPT | PADDING | LSE | lengths([4, 2], [3, 5]) | {"pse_shift": randn(2, 4, 5, 7)})
attention_case(
    PROMPT | PADDING | lengths([4, 2], [5, 4]) | {"atten_mask": mask(5, 7), "inner_precise": 2}
)
attention_case(STEP | {"kv_padding_size": torch.tensor([-1])} | lengths(None, [3, 5]))

# Latent attention.
LATENT = partial(inputs, width=512, heads=(4, 1), dtype=BFLOAT, rope=BFLOAT)
attention_case(
    inputs("TND", 4, 6, width=128, rope=HALF, **LSE, **lengths([1, 4], [2, 6])), EVERYWHERE
)
attention_case(
    LATENT("BNSD_NBSD", 1, 32, pages=("NZ", 16), **lengths(None, [20, 5])), operator=SECOND
)
TREE = {"sparse_mode": 9, "pages": ("BNSD", 16)}
attention_case(
    LATENT("BSND", 3, 16, atten_mask=mask(2, 3, 3), **TREE, **lengths(None, [9, 3])),
    operator=SECOND,
)
attention_case(
    LATENT("TND", 5, 16, atten_mask=mask(13), **TREE, **lengths([2, 5], [9, 6])), operator=SECOND
)
for dtype, size, options in (torch.int8, 0.01, DEFAULT), (torch.float8_e4m3fn, 1, ON_950):
    attention_case(
        LATENT("TND_NTD", 3, 128, dtype=dtype, pages=("NZ", 128), **lengths([1, 3], [9, 100]))
        | {"dequant_scale_query": uniform(size, 2 * size, 3, 4), "query_quant_mode": 3}
        | {f"{name}_antiquant_scale": uniform(size, 2 * size, 1) for name in ("key", "value")},
        options,
        SECOND,
    )


def dequantized(modes, shapes, offsets=True, dtype=HALF, size=0.01):
    named = {}
    for name, mode, shape in zip(("key", "value"), modes, shapes, strict=True):
        own = dtype if mode in (0, 2) else torch.float32
        named[f"{name}_antiquant_mode"] = mode
        named[f"{name}_antiquant_scale"] = uniform(size, 2 * size, *shape, dtype=own)
        if offsets:
            named[f"{name}_antiquant_offset"] = uniform(-9, 9, *shape, dtype=own)
    return named


# Quantized KV caches.
INT8_CACHE = inputs("BNSD", 1, 7, cache_dtype=torch.int8)
PAGED_INT8_CACHE = inputs(
    "BSH", 1, 64, cache_dtype=torch.int8, pages=("NZ", 32), **lengths(None, [40, 7])
)
for mode, shape in (0, (1,)), (0, (1, 2, 1, 32)), (1, (1, 2, 7)), (2, (2,)), (3, (2, 2, 9)):
    attention_case(INT8_CACHE | dequantized([mode] * 2, [shape] * 2))
for mode, shape in (1, (2, 64)), (4, (4, 32)), (5, (4, 2, 32)):
    attention_case(PAGED_INT8_CACHE | dequantized([mode] * 2, [shape] * 2), operator=SECOND)
INT4_CACHE = inputs("BSH", 1, 7, width=64, cache_dtype=torch.int32)
attention_case(INT4_CACHE | dequantized([0, 1], [(1, 128), (1, 2, 7)], size=0.1), EVERYWHERE)
attention_case(
    inputs("BSND", 3, 7, dtype=BFLOAT, cache_dtype=torch.int8)
    | dequantized([0, 0], [(2, 32)] * 2, False, BFLOAT)
)
BOTH = {"antiquant_scale": uniform(0.01, 0.02, 2, 2, 1, 32, dtype=HALF)}
BOTH["antiquant_offset"] = uniform(-9, 9, 2, 2, 1, 32, dtype=HALF)
attention_case(inputs("BNSD", 3, 7, cache_dtype=torch.int8, **BOTH))
attention_case(INT8_CACHE | {"antiquant_scale": uniform(0.01, 0.02, 2, dtype=HALF)})
attention_case(INT8_CACHE | {"antiquant_scale": uniform(0.01, 0.02, 2, 2, 7), "antiquant_mode": 1})
FLOAT8 = inputs("BNSD", 2, 7, cache_dtype=torch.float8_e4m3fn)
attention_case(FLOAT8 | dequantized([1, 1], [(2, 7)] * 2, False, size=1), ON_950)
HIFLOAT8 = {name: encode(randn(2, 2, 7, 32), "hifloat8") for name in ("key", "value")}
HIFLOAT8 |= dict.fromkeys(("key_dtype", "value_dtype"), torch_npu.hifloat8)
attention_case(STEP | HIFLOAT8 | dequantized([0, 0], [(64,)] * 2, False, size=1), ON_950, SECOND)
FLOAT4 = inputs("BNSD", 1, 7, width=64, cache_dtype=torch.uint8)
for name in "key", "value":
    FLOAT4 |= {f"{name}_dtype": torch_npu.float4_e2m1fn_x2, f"{name}_quant_mode": 6}
    FLOAT4[f"dequant_scale_{name}"] = integers(124, 128, 1, 2, 2, 7, 2, dtype=torch.uint8)
    FLOAT4[f"dequant_scale_{name}_dtype"] = torch_npu.float8_e8m0fnu
attention_case(FLOAT4, ON_950, SECOND)

# Quantized queries and results.
BY_CHANNEL = {"quant_scale2": uniform(10, 20, 4, 32), "quant_offset2": uniform(-9, 9, 4, 32)}
attention_case(PROMPT | BY_CHANNEL | lengths([5, 2], None))
attention_case(inputs("BSH", 1, 7, quant_scale2=torch.tensor([20.0])), operator=SECOND)
attention_case(
    PROMPT | {"quant_scale2": torch.tensor([20.0]), "out_dtype": torch.float8_e4m3fn},
    ON_950,
    SECOND,
)
STATIC = inputs("BNSD", 5, 7, dtype=torch.int8, quant_scale1=torch.tensor([127.0]))
STATIC |= {"dequant_scale1": torch.tensor([2e-4]), "dequant_scale2": torch.tensor([1e-4])}
attention_case(
    STATIC | {"dequant_scale1": torch.tensor([2e-4, 0]).view(torch.uint64)}, Options(tolerance=4e-3)
)
attention_case(STATIC | BY_CHANNEL)


def prompt(sparse_mode=0, next_tokens=0, **named):
    return attention(sparse_mode=sparse_mode % 10, next_tokens=next_tokens, **named)[0]


def incremental(actual_seq_lengths=None, **named):
    return attention(actual_seq_lengths_kv=actual_seq_lengths, **named)[0]


for named, options in (
    (PROMPT | {"atten_mask": mask(5, 7), "pse_shift": randn(1, 4, 5, 7)}, VENDOR),
    (inputs("BNSD_BSND", 5, 7, **causal(13), **lengths([5, 3], [6])), DEFAULT),
    (inputs("TND", 9, 12, width=64, dtype=BFLOAT, **lengths([4, 4, 9], [5, 7, 12])), DEFAULT),
    (STATIC | BY_CHANNEL, DEFAULT),
):
    case("npu_prompt_flash_attention", options, **renamed("npu_prompt_flash_attention", named))(
        prompt
    )
for named, options in (
    (inputs("BSH", 1, 32, pages=("BSH", 16), actual_seq_lengths=[20, 3]), VENDOR),
    (
        STEP | {"atten_mask": mask(2, 1, 7), "pse_shift": randn(2, 4, 1, 7), "inner_precise": 0},
        DEFAULT,
    ),
    (
        INT8_CACHE
        | BOTH
        | BY_CHANNEL
        | {"actual_seq_lengths": [4], "kv_padding_size": torch.tensor([2])},
        DEFAULT,
    ),
):
    case("npu_incre_flash_attention", options, **renamed("npu_incre_flash_attention", named))(
        incremental
    )


def into_out(out, **named):
    result, lse = attention(**named)
    out[0].copy_(result)
    if lse.numel() > 0:
        out[1].copy_(lse)
    return tuple(out)


for operator in FIRST, SECOND:
    named = renamed(operator, PROMPT | LSE | lengths([5, 3], None))
    outputs = [randn(2, 5, 4, 32).transpose(1, 2), uniform(0, 1, 2, 4, 5, 1)]
    case(f"{operator}.out", **named, out=outputs)(into_out)
    case(
        f"{operator}.out", EVERYWHERE, **renamed(operator, STEP), out=[randn(2, 4, 1, 32), randn(1)]
    )(into_out)

rejects("input_layout is 'SBH'", PROMPT | {"input_layout": "SBH"})
rejects("multiple of numKeyValueHeads", PROMPT | {"num_key_value_heads": 3})
rejects("not BNSD with 4 heads", PROMPT | {"num_key_value_heads": 0})
rejects("room for 0 to 7", PROMPT | lengths(None, [8]))
rejects("running totals that end at 9", PACKED | lengths([4, 0, 5], [5, 7, 12]))
rejects("room for 0 to 48", PAGED | lengths([1, 5], [49, 1]))
rejects("blockSize is 32", PAGED | {"block_size": 32})
rejects("multiple of 16 up to", inputs("BSH", 1, 8, pages=("BSH", 8), **lengths(None, [3])))
rejects("sparseMode 3 needs attenMask", PROMPT | {"sparse_mode": 3})
rejects("triangle of shape", PROMPT | {"sparse_mode": 3, "atten_mask": mask(5, 7)})
rejects("at least 5 rows and 7 columns", PROMPT | {"atten_mask": mask(5, 6)})
rejects("attenMask has the shape", PROMPT | {"atten_mask": mask(5, 7)}, ON_950)
rejects("only in sparseMode 3 or 4", PACKED | {"atten_mask": mask(1, 6, 6)})
rejects("needs a multiple of 16", inputs("BNSD", 5, 7, width=24))
rejects("pseShift cannot be used with TND", PACKED | {"pse_shift": randn(1, 4, 9, 12)})
rejects("needs keyAntiquantScale", INT8_CACHE)
rejects("the mode 3 takes", INT8_CACHE | dequantized([3, 3], [(2, 2, 6)] * 2))
rejects("cannot be used with a key of floats", STEP | BOTH)
rejects("as many, or 192 and 128", inputs("BSH", 3, 5, width=64, value_width=16))
rejects("needs 128 or 512", inputs("BSND", 3, 5, rope=HALF))
rejects("some query sees no key", inputs("BNSD", 7, 5, **causal(), **BY_CHANNEL))
rejects("query is .*, but Ascend", inputs("BSH", 3, 5, dtype=torch.float32))
rejects("argument key_rope_antiquant_scale", STEP | {"key_rope_antiquant_scale": randn(1)})
rejects("argument quant_scale_p", STEP | {"quant_scale_p": uniform(1, 2, 1)}, operator=SECOND)
rejects("one token, not 5", PROMPT, operator="npu_incre_flash_attention")
rejects("950 lacks it", PROMPT, ON_950, "npu_prompt_flash_attention")
refuses(f"{FIRST}.out", "attentionOut has the shape", **PROMPT, out=[randn(2, 4, 4, 32), randn(1)])
refuses(f"{FIRST}.out", "needs 2 tensors", **PROMPT, out=[randn(2, 4, 5, 32)])
