"""A float64 reference for inference attention, with every option of the operators."""

from itertools import pairwise
from types import SimpleNamespace

import torch

import torch_npu
from tests.ops.narrow_dtypes import decode

# The other operators' names for the arguments of npu_fused_infer_attention_score.
SYNONYMS = {
    "actual_seq_qlen": "actual_seq_lengths",
    "actual_seq_kvlen": "actual_seq_lengths_kv",
    "dequant_scale_key": "key_antiquant_scale",
    "dequant_scale_value": "value_antiquant_scale",
    "dequant_offset_key": "key_antiquant_offset",
    "dequant_offset_value": "value_antiquant_offset",
    "key_quant_mode": "key_antiquant_mode",
    "value_quant_mode": "value_antiquant_mode",
    "quant_scale_out": "quant_scale2",
    "quant_offset_out": "quant_offset2",
    "deq_scale1": "dequant_scale1",
    "deq_scale2": "dequant_scale2",
    "num_query_heads": "num_heads",
    "softmax_scale": "scale",
    "scale_value": "scale",
    "return_softmax_lse": "softmax_lse_flag",
}
DEFAULTS = {"input_layout": "BSH", "num_heads": 1, "scale": 1, "sparse_mode": 0}
DEFAULTS |= {"pre_tokens": 2**31, "next_tokens": 2**31}


class Arguments(SimpleNamespace):
    def __getattr__(self, name):
        return None


def to_bnsd(tensor, layout, heads):
    if layout == "BSH":
        return tensor.unflatten(2, (heads, tensor.shape[2] // heads)).transpose(1, 2)
    if "B" not in layout:
        return to_bnsd(tensor[None], "B" + layout.replace("T", "S"), heads)
    return torch.einsum(f"{layout}->BNSD", tensor)


def from_bnsd(tensor, layout):
    if layout == "BSH":
        return tensor.transpose(1, 2).flatten(2)
    return torch.einsum("BNSD->" + layout.replace("T", "S"), tensor)


def spans(lengths, count, capacity, totals, padding):
    if totals:
        return [slice(*pair) for pair in pairwise([0, *lengths])]
    lengths = (lengths or [capacity]) * count
    ends = lengths if padding is None else [capacity - max(int(padding), 0)] * count
    return [slice(end - length, end) for end, length in zip(ends, lengths[:count], strict=False)]


def tokens_of(a, cache, index, span):
    """Return one sequence's part of a KV cache, as [heads, tokens, width]."""
    if cache.dtype == torch.int32:
        cache = decode(cache, "int4")
    elif cache.dtype == torch.uint8:
        cache = decode(cache, "hifloat8" if a.key_dtype == torch_npu.hifloat8 else "float4_e2m1")
    if a.block_table is None or span is None:
        return to_bnsd(cache, a.layout, a.key_heads)[index][:, span or slice(None)].double()
    if cache.ndim == 5:
        cache = cache.transpose(2, 3).flatten(3)
    blocks = to_bnsd(cache, "BSH" if cache.ndim == 3 else "BNSD", a.key_heads)
    return torch.cat([blocks[block] for block in a.block_table[index]], 1)[:, span].double()


def quant_parameters(a, given, mode, index, columns):
    """Reshape scales or offsets to broadcast with [heads, tokens, width]."""
    if given is None or given.numel() == 1:
        return 0 if given is None else given
    if mode in (4, 5):
        given = torch.cat([given[block] for block in a.block_table[index]], -1)
        return given[..., columns, None]
    if mode == 6:
        return decode(given, "e8m0")[0, index][:, columns].repeat_interleave(32, -1)
    if mode in (0, 2):
        return given.reshape(a.key_heads, 1, -1)
    return (given.flatten(0, -2) if mode == 1 else given)[index][..., columns, None]


def gathered(a, name, index, span, columns):
    rows = tokens_of(a, getattr(a, name), index, span)
    if a.key_shared_prefix is not None:
        shared = tokens_of(a, getattr(a, f"{name}_shared_prefix"), 0, None)
        rows = torch.cat([shared[:, : a.prefix], rows], 1)
    if name == "key" and a.key_rope is not None:
        rows = torch.cat([rows, tokens_of(a, a.key_rope, index, span)], -1)
    scale, offset, mode = (getattr(a, f"{name}_antiquant_{p}") for p in ("scale", "offset", "mode"))
    if scale is None and a.antiquant_scale is not None:
        half = int(name == "value")
        scale, mode = a.antiquant_scale[half], a.antiquant_mode
        offset = None if a.antiquant_offset is None else a.antiquant_offset[half]
    if scale is not None:
        rows = rows + quant_parameters(a, offset, mode or 0, index, columns)
        rows = rows * quant_parameters(a, scale, mode or 0, index, columns)
    return rows.repeat_interleave(a.num_heads // a.key_heads, 0)


def as_float(scale):
    return scale.view(torch.float32)[0].double() if scale.dtype == torch.uint64 else scale


def masked_scores(a, index, rows, columns, earlier_rows):
    """Return two masks: the scores outside the band, and those that atten_mask covers."""
    count, width = rows.stop - rows.start, columns.stop - columns.start
    lag = torch.arange(count)[:, None] - torch.arange(width)
    nothing = torch.zeros(count, width, dtype=torch.bool)
    mask, mode = a.atten_mask, a.sparse_mode
    if mask is None:
        return nothing, nothing
    if mode in (3, 4):
        lag += width - count
    band = (lag > a.pre_tokens) | (-lag > a.next_tokens)
    if mode in (2, 3, 4):
        return band if mode == 4 else lag < 0, nothing
    if mode == 9:
        start = sum(length**2 for length in earlier_rows)
        tree = mask[start:][: count**2].view(count, -1) if a.packed else mask[index]
        return nothing, torch.cat([nothing[:, count:], tree.bool()], 1)
    if mask.ndim == 2:
        mask = mask[:, None] if a.decodes else mask[None]
    padded = a.query_padding_size is not None or a.kv_padding_size is not None
    mask = mask.flatten(0, -3)[index % len(mask)][rows, columns].bool()
    return nothing if mode == 1 or padded or a.decodes else band, mask


def attention(**named):
    a = Arguments(**DEFAULTS | {SYNONYMS.get(name, name): value for name, value in named.items()})
    a.layout, a.key_heads = a.input_layout.split("_")[0], a.num_key_value_heads or a.num_heads
    a.packed, a.prefix = "T" in a.layout, 0
    if a.key_shared_prefix is not None:
        a.prefix = (a.actual_shared_prefix_len or [a.key_shared_prefix.shape[a.layout.find("S")]])[
            0
        ]
    query = to_bnsd(a.query.double(), a.layout, a.num_heads)
    if a.query_rope is not None:
        query = torch.cat([query, to_bnsd(a.query_rope, a.layout, a.num_heads)], -1)
    if a.dequant_scale_query is not None:
        query = query * to_bnsd(a.dequant_scale_query[..., None], a.layout, a.num_heads)
    a.decodes = query.shape[2] == 1 and not a.packed
    lengths = None if a.decodes else a.actual_seq_lengths
    queries = spans(lengths, len(query), query.shape[2], a.packed, a.query_padding_size)
    paged = a.block_table is not None
    capacity = 0 if paged else to_bnsd(a.key, a.layout, a.key_heads).shape[2]
    keys = spans(
        a.actual_seq_lengths_kv, len(queries), capacity, a.packed and not paged, a.kv_padding_size
    )

    out, lse = None, torch.full((*query.shape[:3], 1), torch.inf, dtype=torch.float64)
    for index, (own, span) in enumerate(zip(queries, keys, strict=True)):
        item = 0 if a.packed else index
        rows = slice(0, own.stop - own.start) if a.packed else own
        columns = slice(0 if a.packed else span.start, a.prefix + span.stop - span.start * a.packed)
        key, value = (
            gathered(a, name, index if paged else item, span, columns) for name in ("key", "value")
        )
        scores = query[item, :, own] @ key.mT * a.scale
        if a.dequant_scale1 is not None:
            scores = scores * as_float(a.dequant_scale1)
        if a.pse_shift is not None:
            scores = scores + a.pse_shift[index % len(a.pse_shift)][:, rows, columns]
        outside, covered = masked_scores(
            a, index, rows, columns, [s.stop - s.start for s in queries[:index]]
        )
        scores = scores.masked_fill(covered, -torch.inf if (a.inner_precise or 0) > 1 else -1e30)
        scores = scores.masked_fill(outside, -torch.inf)
        sink = (
            torch.full((a.num_heads,), -torch.inf) if a.learnable_sink is None else a.learnable_sink
        )
        scores = torch.cat([scores, sink.double()[:, None, None].expand(*scores.shape[:2], 1)], -1)
        weights = scores.softmax(-1)[..., :-1].nan_to_num()
        if a.quant_scale1 is not None:
            peak = weights.amax(-1, keepdim=True)
            weights = (weights / peak * a.quant_scale1).round() * peak * as_float(a.dequant_scale2)
        result = weights @ value
        if a.quant_scale2 is not None:
            result = result * quant_parameters(
                Arguments(key_heads=a.num_heads), a.quant_scale2, 0, 0, None
            )
            result = result + quant_parameters(
                Arguments(key_heads=a.num_heads), a.quant_offset2, 0, 0, None
            )
        out = query.new_zeros(*query.shape[:3], value.shape[-1]) if out is None else out
        out[item, :, own] = result
        lse[item, :, own] = scores.logsumexp(-1, keepdim=True).nan_to_num(neginf=torch.inf)
    lse = from_bnsd(lse, "TND" if a.packed else "BNSD") if a.softmax_lse_flag else torch.empty(0)
    return from_bnsd(out, a.input_layout.split("_")[-1]), lse
