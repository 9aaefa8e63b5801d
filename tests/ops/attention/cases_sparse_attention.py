"""Cases for sparse flash attention, and for the lightning indexer and its losses."""

from functools import partial

import torch
import torch.nn.functional as F

import torch_npu
from tests.ops.harness import (
    DEFAULT,
    ON_950,
    case,
    integers,
    learned,
    randn,
    refuses,
    shuffled,
    uniform,
)
from tests.ops.narrow_dtypes import decode

half = partial(learned, dtype=torch.half)
ints = partial(torch.tensor, dtype=torch.int32)
INF = torch.inf


def visible_rows(query, key, query_lengths, key_lengths, table=None, mode=3):
    """For each row of the flattened queries, return the rows of the keys that it attends to."""

    def sequences(tensor, lengths):
        if tensor.ndim == 3:
            ends = [0, *map(int, lengths)]
            return [range(*ends[i : i + 2]) for i in range(len(lengths))]
        size = tensor.shape[1]
        lengths = [size] * len(tensor) if lengths is None else lengths
        return [range(i * size, i * size + count) for i, count in enumerate(lengths)]

    if table is None:
        keys = sequences(key, key_lengths)
    else:
        rows = torch.arange(key.shape[:2].numel()).view(key.shape[:2])
        keys = [
            rows[pages].flatten()[:n].tolist() for pages, n in zip(table, key_lengths, strict=True)
        ]
    seen = [[] for _ in range(query.shape[:-2].numel())]
    for own, theirs in zip(sequences(query, query_lengths), keys, strict=True):
        for later, row in enumerate(reversed(own)):
            seen[row] = list(theirs)[: max(len(theirs) - later * (mode == 3), 0)]
    return seen


def seen_by(a):
    def first(*names):
        return next((a[name] for name in names if name in a), None)

    return visible_rows(
        first("query", "query_index"),
        first("key", "key_index"),
        first("actual_seq_lengths_query", "actual_seq_qlen"),
        first("actual_seq_lengths_key", "actual_seq_lengths_kv", "actual_seq_klen"),
        a.get("block_table"),
        a.get("sparse_mode", 3),
    )


def picked_by(a):
    block = a.get("sparse_block_size", 1)
    return [
        [row for number in picks if number >= 0 for row in rows[number * block :][:block]]
        for rows, picks in zip(seen_by(a), a["sparse_indices"].flatten(0, -2).tolist(), strict=True)
    ]


def index_scores(query, key, weights, rows):
    """Return the indexer's vector of scores for each query."""
    triples = zip(query.flatten(0, -3), weights.flatten(0, -2), rows, strict=True)
    return [w @ (q @ key.flatten(0, -2)[own].T).relu() for q, w, own in triples]


def attention_scores(a, rows):
    """Return the scores of each query, as [heads, keys]."""
    query, key = (
        torch.cat([a[name] for name in (plain, f"{plain}_rope") if name in a], -1).flatten(0, -3)
        for plain in ("query", "key")
    )
    return [(q * key[own]).sum(-1).T * a["scale_value"] for q, own in zip(query, rows, strict=True)]


def statistics(scores):
    """Return each query's softmax maximum and sum, or zeros if it attends to no key."""
    top = torch.stack([s.amax(-1) if s.shape[-1] else s.sum(-1) for s in scores])
    return top, torch.stack(
        [(s - t[..., None]).exp().sum(-1) for s, t in zip(scores, top, strict=True)]
    )


def heads_first(values, query, *heads):
    return values.reshape(*query.shape[:-2], *heads).transpose(query.ndim - 3, query.ndim - 2)


def indexer(queries, keys, make=randn, suffix=""):
    return {
        f"query{suffix}": make(*queries, 8, 128),
        f"key{suffix}": make(*keys, 1, 128),
        "weights": (make(*queries, 8) / 16).detach().requires_grad_(make is half),
    }


PACKED = {"layout": "TND", "actual_seq_qlen": [2, 2, 5], "actual_seq_klen": [4, 5, 11]}
LSE = "npu_dense_lightning_indexer_softmax_lse"


@case(
    LSE, **indexer([2, 3], [2, 5], suffix="_index"), actual_seq_qlen=[3, 1], actual_seq_klen=[4, 5]
)
@case(LSE, **indexer([5], [11], suffix="_index") | {"weights": uniform(0, 0.1, 5, 8)}, **PACKED)
@case(LSE, **indexer([1, 520], [1, 530], suffix="_index"))  # more than one chunk of queries
@case(LSE, **indexer([2, 3], [2, 5], suffix="_index"))
def indexer_statistics(**a):
    scores = index_scores(a["query_index"], a["key_index"], a["weights"], seen_by(a))
    return [heads_first(values, a["query_index"], 1) for values in statistics(scores)]


def latent(queries, keys, heads, key_heads=1, width=512, make=randn, rope=True):
    shapes = {"query": (*queries, heads, width), "key": (*keys, key_heads, width)}
    if rope:
        shapes |= {f"{name}_rope": (*shape[:-1], 64) for name, shape in shapes.items()}
    return {name: make(*shape) for name, shape in shapes.items()} | {"scale_value": 0.06}


def picks(*queries, count=4, among=6):
    """Return distinct key indices for each query, with -1 at the end of some rows."""
    rows = torch.stack([shuffled(among)[:count] for _ in range(torch.Size(queries).numel())])
    rows[::2, -1] = -1
    return rows.view(*queries, 1, count)


def for_training(queries, keys, *, sparse, rope=True, **more):
    """Return the loss's arguments, including the statistics of the forward passes."""
    heads = (4, 1, 32) if sparse else (32, 32, 128)
    given = (
        latent(queries, keys, *heads, rope=rope) | indexer(queries, keys, suffix="_index") | more
    )
    if sparse:
        given["sparse_indices"] = picks(*queries)
    a = {k: v.double() if getattr(v, "dtype", None) == torch.half else v for k, v in given.items()}
    found = statistics(attention_scores(a, picked_by(a) if sparse else seen_by(a)))
    shape = (1, 4) if sparse else (32, 1)
    names, values = (
        ["softmax_max", "softmax_sum"],
        [heads_first(v, a["query"], *shape) for v in found],
    )
    if not sparse:
        names += ["softmax_max_index", "softmax_sum_index"]
        values += indexer_statistics(**a)
    return given | {name: value.float() for name, value in zip(names, values, strict=True)}


DENSE_LOSS = "npu_dense_lightning_indexer_grad_kl_loss"
SPARSE_LOSS = "npu_sparse_lightning_indexer_grad_kl_loss"


@case(SPARSE_LOSS, **for_training([5], [11], sparse=True, rope=False, **PACKED))
@case(SPARSE_LOSS, **for_training([2, 3], [2, 6], sparse=True))
@case(DENSE_LOSS, **for_training([5], [11], sparse=False, rope=False, **PACKED))
@case(DENSE_LOSS, **for_training([2, 3], [2, 5], sparse=False), pre_tokens=1, next_tokens=1)
def indexer_loss(**a):
    rows = picked_by(a) if "sparse_indices" in a else seen_by(a)
    trained = [a[name].clone().requires_grad_() for name in ("query_index", "key_index", "weights")]
    loss = sum(
        F.kl_div(guess.log_softmax(0), target.softmax(1).mean(0), reduction="sum")
        for guess, target in zip(
            index_scores(*trained, rows), attention_scores(a, rows), strict=True
        )
    )
    return *torch.autograd.grad(loss, trained), loss.view(1)


def top_k(scores, count, query):
    pairs = [row.topk(min(count, len(row))) for row in scores]
    return [
        torch.stack(
            [F.pad(pair[i], (0, count - len(pair[i])), value=filler) for pair in pairs]
        ).view(*query.shape[:-2], 1, count)
        for i, filler in ((1, -1), (0, -INF))
    ]


def lengths(key, queries, keys, layouts, **more):
    """The indexer and the attention spell these arguments differently."""
    query_layout, key_layout = layouts.split()
    return more | {
        "actual_seq_lengths_query": ints(queries),
        f"actual_seq_lengths_{key}": ints(keys),
        "layout_query": query_layout,
        f"layout_{key}": key_layout,
    }


def paged(key, layout):
    """Return the arguments for two sequences in four pages of 16 tokens."""
    queries = [2, 5] if layout == "TND" else [3, 2]
    return lengths(key, queries, [21, 6], f"{layout} PA_BSND", block_table=ints([[3, 1], [2, -1]]))


def packed(key):
    """The last query belongs to no sequence."""
    return lengths(key, [2, 2, 5], [4, 5, 11], "TND TND")


def padded(key):
    """The second sequence has a query that sees nothing, and one that is padding."""
    return lengths(key, [3, 2], [6, 1], "BSND BSND")


INDEXER = "npu_lightning_indexer"
TRAINED = {"sparse_count": 4, "return_value": True}


@case(INDEXER, **indexer([2, 3], [4, 16]), **paged("key", "BSND"), sparse_count=2048)
@case(INDEXER, **indexer([6], [11], half), **packed("key"), **TRAINED)
@case(INDEXER, **indexer([2, 3], [2, 5], half), **TRAINED, sparse_mode=0)
@case(INDEXER, **indexer([2, 3], [2, 6], half), **padded("key"), **TRAINED)
@case(INDEXER, **indexer([5], [4, 16]), **paged("key", "TND"), sparse_count=8)
def lightning_indexer(**a):
    scores = index_scores(a["query"], a["key"], a["weights"], seen_by(a))
    indices, values = top_k(scores, a["sparse_count"], a["query"])
    return indices, values if a.get("return_value") else torch.zeros(0)


@case(
    "npu_lightning_indexer_grad",
    **indexer([2, 3], [2, 6]),
    dy=randn(2, 3, 4),
    sparse_indices=picks(2, 3).squeeze(2),
    sparse_mode=0,
)
def lightning_indexer_grad(**a):
    trained = [a[name].clone().requires_grad_() for name in ("query", "key", "weights")]
    pairs = zip(index_scores(*trained, picked_by(a)), a["dy"].flatten(0, 1), strict=True)
    return torch.autograd.grad(sum(row @ dy[: len(row)] for row, dy in pairs), trained)


def codes(dtype, *shape):
    if dtype == torch.float8_e4m3fn:
        return (randn(*shape) * 40).to(dtype)
    if dtype == torch.int8:
        return integers(-128, 128, *shape)
    found = integers(0, 256, *shape, dtype=torch.uint8)
    return found.where(decode(found, "hifloat8").isfinite(), 0)


def dequantize(tensor):
    return decode(tensor, "hifloat8") if tensor.dtype == torch.uint8 else tensor.double()


def quantized_indexer(queries, keys, dtype=torch.int8):
    return {
        "query": codes(dtype, *queries, 8, 128),
        "key": codes(dtype, *keys, 1, 128),
        "weights": randn(*queries, 8),
        "query_dequant_scale": uniform(0.1, 1, *queries, 8, dtype=torch.half),
        "key_dequant_scale": uniform(0.1, 1, *keys, 1, dtype=torch.half),
        "query_quant_mode": 0,
        "key_quant_mode": 0,
        "sparse_count": 7,
    }


QUANT_INDEXER = "npu_quant_lightning_indexer"
HIFLOAT8 = torch_npu.hifloat8
# This table is so long that the queries are processed in several chunks.
LONG_TABLE = {"block_table": F.pad(ints([[3, 1], [2, 0]]), (0, 2000), value=-1)}


@case(QUANT_INDEXER, **quantized_indexer([5], [4, 16]), **paged("key", "TND") | LONG_TABLE)
@case(
    QUANT_INDEXER, ON_950, **quantized_indexer([2, 3], [2, 9], torch.float8_e4m3fn), sparse_mode=0
)
@case(
    QUANT_INDEXER,
    **quantized_indexer([6], [11], torch.uint8),
    **packed("key"),
    query_dtype=HIFLOAT8,
    key_dtype=HIFLOAT8,
)
@case(QUANT_INDEXER, **quantized_indexer([2, 3], [2, 6]), **padded("key"))
@case(QUANT_INDEXER, **quantized_indexer([5], [4, 16]), **paged("key", "TND"))
def quant_lightning_indexer(**a):
    query, key = (dequantize(a[n]) * a[f"{n}_dequant_scale"][..., None] for n in ("query", "key"))
    return top_k(index_scores(query, key, a["weights"], seen_by(a)), a["sparse_count"], query)[0]


def attention_inputs(queries, keys, make=randn, rope=True, among=6):
    return latent(queries, keys, 4, make=make, rope=rope) | {
        "value": make(*keys, 1, 512),
        "sparse_indices": picks(*queries, among=among),
        "attention_mode": 2,
    }


ATTENTION = "npu_sparse_flash_attention"
WITH_STATISTICS = {"return_softmax_lse": True}


@case(
    ATTENTION,
    ON_950,
    **attention_inputs([5], [4, 16], among=21),
    **paged("kv", "TND"),
    **WITH_STATISTICS,
)
@case(
    ATTENTION, **attention_inputs([2, 3], [2, 6], half), sinks=uniform(0, 2, 4), **WITH_STATISTICS
)
@case(ATTENTION, **attention_inputs([2, 3], [4, 16]), **paged("kv", "BSND"), sparse_block_size=4)
@case(
    ATTENTION,
    **attention_inputs([2, 3], [2, 11], half, rope=False),
    sparse_block_size=2,
    sparse_mode=0,
)
@case(ATTENTION, **attention_inputs([6], [11], half), **packed("kv"), **WITH_STATISTICS)
@case(ATTENTION, **attention_inputs([2, 3], [2, 6], half), **padded("kv"), **WITH_STATISTICS)
def sparse_flash_attention(**a):
    rows, query, values = picked_by(a), a["query"], a["value"].flatten(0, -2)
    scores = attention_scores(a, rows)
    if "sinks" in a:
        scores = [torch.cat([row, a["sinks"][:, None]], 1) for row in scores]
    out = [s.softmax(1)[:, : len(own)] @ values[own] for s, own in zip(scores, rows, strict=True)]
    kept = [heads_first(found, query, 1, query.shape[-2]) for found in statistics(scores)]
    return torch.stack(out).view(*query.shape[:-1], -1), *(
        kept if a.get("return_softmax_lse") else [torch.zeros(0)] * 2
    )


def after_forward(given):
    wide = {
        k: v.double() if getattr(v, "dtype", None) == torch.half else v for k, v in given.items()
    }
    out, top, total = sparse_flash_attention(**wide, **WITH_STATISTICS)
    return given | {"out": out.half(), "softmax_max": top.float(), "softmax_sum": total.float()}


@case(
    "npu_sparse_flash_attention_grad",
    **after_forward(attention_inputs([2, 3], [2, 6])),
    d_out=randn(2, 3, 4, 512),
    sparse_block_size=1,
)
def sparse_flash_attention_grad(**a):
    names = ("query", "key", "value", "query_rope", "key_rope")
    trained = {name: a[name].clone().requires_grad_() for name in names}
    out = sparse_flash_attention(**a | trained)[0]
    return torch.autograd.grad(out, list(trained.values()), a["d_out"])


def quantized_attention(queries, keys, dtype=torch.int8, options=DEFAULT, **more):
    plain, rope = codes(dtype, *keys, 1, 512), randn(*keys, 1, 64)
    scales = uniform(0.5, 1, *keys, 1, 4) / float(dequantize(plain).std())
    key = torch.cat([part.view(torch.uint8) for part in (plain, rope, scales)], -1).view(dtype)
    # The operator rounds the dequantized values to the dtype of the query.
    value = (dequantize(plain) * scales.repeat_interleave(128, -1)).half().double()

    @case(
        "npu_kv_quant_sparse_flash_attention",
        options,
        query=randn(*queries, 4, 576),
        key=key,
        value=key,
        sparse_indices=picks(*queries),
        scale_value=0.06,
        key_quant_mode=2,
        value_quant_mode=2,
        attention_mode=2,
        **more,
    )
    def formula(**a):
        return sparse_flash_attention(**a | {"key": torch.cat([value, rope], -1), "value": value})[
            0
        ]


quantized_attention([2, 3], [4, 16], **paged("kv", "BSND"), sparse_block_size=4)
quantized_attention([2, 3], [2, 6], **padded("kv"), sinks=uniform(0, 2, 4))
quantized_attention(
    [6], [11], torch.uint8, **packed("kv"), key_dtype=HIFLOAT8, value_dtype=HIFLOAT8
)
quantized_attention([2, 3], [2, 6], torch.float8_e4m3fn, ON_950, sparse_mode=0)

refuses(LSE, "sparseMode == 3", **indexer([2, 3], [2, 5], suffix="_index"), sparse_mode=0)
refuses(LSE, "actualSeqLengthsQuery and", **indexer([3], [5], suffix="_index"), layout="TND")
refuses(
    DENSE_LOSS,
    "DenseLightningIndexerGradKLLoss",
    ON_950,
    **for_training([1, 2], [1, 2], sparse=False),
)
refuses(
    SPARSE_LOSS,
    "argument sinks",
    **for_training([1, 2], [1, 6], sparse=True),
    sinks=uniform(0, 1, 4),
)
refuses(INDEXER, "sparseCount", **indexer([1, 2], [1, 2]), sparse_count=2049)
refuses(INDEXER, "not returnValues", **indexer([5], [4, 16]), **paged("key", "TND"), **TRAINED)
refuses(ATTENTION, "attentionMode == 2", **attention_inputs([1, 2], [1, 6]) | {"attention_mode": 0})
refuses(
    ATTENTION,
    "sparseBlockSize == 1",
    ON_950,
    **attention_inputs([1, 2], [1, 6]),
    sparse_block_size=2,
)
refuses(
    QUANT_INDEXER, "query_dtype must be hifloat8", **quantized_indexer([1, 2], [1, 2], torch.uint8)
)
refuses(QUANT_INDEXER, "same batch size", **quantized_indexer([1, 2], [2, 2]))
