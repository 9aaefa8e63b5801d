"""Cases for npu_fusion_attention, its v3, their gradients and their dropout masks."""

from functools import partial
from itertools import pairwise

import torch

from tests.ops.harness import (
    DEFAULT,
    ON_950,
    VENDOR,
    Options,
    case,
    integers,
    learned,
    randn,
    refuses,
    uniform,
)

ALL = 2147483647
HOST = Options(host=("actual_seq_qlen", "actual_seq_kvlen"))
CAUSAL = torch.ones(2048, 2048, dtype=torch.bool).triu(1)
PREFIXED = torch.cat([CAUSAL, (torch.arange(2048) >= 1024).expand(1024, -1)])


def operands(
    layout="BNSD", queries=6, keys=10, key_heads=2, width=8, make=learned, batch=2, heads=4
):
    def tensor(count, length, size):
        sizes = {"B": batch, "N": count, "S": length, "T": length, "D": size, "H": count * size}
        return make(*(sizes[letter] for letter in layout))

    return {
        "query": tensor(heads, queries, 8),
        "key": tensor(key_heads, keys, 8),
        "value": tensor(key_heads, keys, width),
        "head_num": heads,
        "input_layout": layout,
    }


def packed(query_ends=(3, 3, 9), key_ends=(5, 5, 13), container=list, **sizes):
    ends = {"actual_seq_qlen": container(query_ends), "actual_seq_kvlen": container(key_ends)}
    return operands("TND", **{"queries": max(query_ends), "keys": max(key_ends)} | sizes) | ends


def sequences(tensor, layout, heads, ends):
    """Return a view of each sequence, of the shape [heads, tokens, width]."""
    if layout == "TND":
        ends = torch.as_tensor(ends).cummax(0).values.tolist()
        return [tensor[start:end].transpose(0, 1) for start, end in pairwise([0, *ends])]
    if "H" in layout:
        tensor, layout = tensor.unflatten(2, (heads, -1)), layout.replace("H", "ND")
    tensor = tensor.permute([layout.index(letter) for letter in "BNSD"])
    return [tensor[i] for i in range(len(tensor))]


def excluded(mask, mode, before, after, prefix, index, count, queries, keys):
    if mode in (0, 1, 5):
        return mask[:queries, :keys] if mask.ndim == 2 else mask[index % len(mask)]
    mode = {7: 4 if index == count - 1 else 3, 8: 4 if index == 0 else 2}.get(mode, mode)
    ahead = torch.arange(keys) - torch.arange(queries)[:, None] - (mode != 2) * (keys - queries)
    if mode == 4:
        return (ahead > after) | (ahead < -before)
    return (ahead > 0) & (torch.arange(keys) >= (prefix[index] if mode == 6 else 0))


def flash(
    query,
    key,
    value,
    head_num,
    input_layout,
    pse=None,
    atten_mask=None,
    scale=1.0,
    keep_prob=1.0,
    pre_tockens=ALL,
    next_tockens=ALL,
    prefix=None,
    actual_seq_qlen=None,
    actual_seq_kvlen=None,
    sparse_mode=0,
    softmax_layout="",
    sink=None,
    dropout_mask=None,
):
    """Return the output, the softmax maxima and sums, and the number of scores."""
    layout = input_layout
    key_heads = (
        key.size(2) * head_num // query.size(2) if "H" in layout else key.size(layout.find("N"))
    )
    out = query.new_zeros(*query.shape[:-1], query.size(-1) * value.size(-1) // key.size(-1))
    members = list(
        zip(
            sequences(query, layout, head_num, actual_seq_qlen),
            sequences(key, layout, key_heads, actual_seq_kvlen),
            sequences(value, layout, key_heads, actual_seq_kvlen),
            strict=True,
        )
    )
    maxima, sums, scores_before, keys_before = [], [], 0, 0
    for i, (q, k, v) in enumerate(members):
        if q.numel() == 0:
            continue
        k, v = (t.repeat_interleave(head_num // key_heads, 0) for t in (k, v))
        scores = q @ k.mT
        place = slice(scores_before, scores_before + scores.numel())
        _, queries, keys = scores.shape
        if pse is not None and pse.ndim == 4:
            scores = scores + pse[i % len(pse), :, :queries, :keys]
        elif pse is not None and len(pse) == len(key) * head_num:
            scores = scores + pse.view(-1, head_num)[keys_before:][:keys].view(head_num, 1, keys)
        elif pse is not None:
            scores = scores + pse[place].view_as(scores)
        scores = scores * scale
        if atten_mask is not None:
            band = (sparse_mode, pre_tockens, next_tockens, prefix)
            hidden = excluded(atten_mask, *band, i, len(members), queries, keys)
            scores = scores.masked_fill(hidden.bool(), -torch.inf)
        if sink is not None:
            scores = torch.cat([scores, sink.view(-1, 1, 1).expand(-1, queries, 1)], 2)
        weights = scores.softmax(2)[..., :keys]
        if dropout_mask is not None:
            kept = (dropout_mask[:, None] >> torch.arange(8) & 1).flatten()
            weights = weights * kept[place].view_as(weights) / keep_prob
        sequences(out, layout, head_num, actual_seq_qlen)[i].copy_(weights @ v)
        maxima.append(scores.amax(2))
        sums.append((scores - maxima[-1][..., None]).exp().sum(2))
        scores_before, keys_before = place.stop, keys_before + keys

    def as_statistics(parts):
        if layout != "TND":
            return torch.stack(parts)[..., None].expand(-1, -1, -1, 8)
        flat = torch.cat([(part.T if softmax_layout else part).flatten() for part in parts])
        flat = torch.cat([flat, flat.new_full([len(query) * head_num - len(flat)], torch.nan)])
        return flat.view(-1, head_num, 1).expand(-1, -1, 8)

    return out, as_statistics(maxima), as_statistics(sums), scores_before


def some_excluded(*shape):
    return (uniform(0, 1, *shape) < 0.4).index_fill(-1, torch.tensor(0), False)


half = partial(learned, dtype=torch.half)
v1_case = partial(case, "npu_fusion_attention")


# Long enough for several tiles of keys, and for several threads per head.
@v1_case(
    **operands(queries=260, keys=2300, batch=1, heads=1, key_heads=1),
    sink=learned(1),
    atten_mask=CAUSAL,
    sparse_mode=3,
)
@v1_case(
    **operands(queries=130, keys=1200, batch=1, heads=2, key_heads=1),
    atten_mask=(torch.arange(1200) < 1100).repeat(130, 1),
)
@v1_case(**packed(), keep_prob=0.5, dropout_mask=integers(0, 256, 32, dtype=torch.uint8))
@v1_case(**operands(), keep_prob=0.5, dropout_mask=integers(0, 256, 64, dtype=torch.uint8))
@v1_case(**packed((3, 9), (5, 13)), pse=randn(4 * 13, dtype=torch.float), scale=0.5)
@v1_case(**packed((3, 9), (5, 13)), pse=randn(4 * 63, dtype=torch.float), scale=0.5)
@v1_case(**packed(), atten_mask=CAUSAL, pre_tockens=5, next_tockens=1, sparse_mode=8)
@v1_case(**packed(), atten_mask=CAUSAL, pre_tockens=8, next_tockens=-1, sparse_mode=7)
@v1_case(**packed(), atten_mask=CAUSAL, pre_tockens=2, next_tockens=1, sparse_mode=4)
@v1_case(**packed(), atten_mask=PREFIXED, sparse_mode=6, prefix=[4, 0, 7])
@v1_case(**operands(), atten_mask=PREFIXED, sparse_mode=6, prefix=[6, 9])
@v1_case(**operands(), atten_mask=some_excluded(2, 4, 6, 10).byte(), sparse_mode=1)
@v1_case(**packed(), atten_mask=some_excluded(6, 8))
@v1_case(**packed((3, 7, 0), (5, 9, 0), queries=9, keys=13), softmax_layout="TND")
@v1_case(**packed(), sink=learned(4), softmax_layout="TND")
@v1_case(**packed(), sink=learned(4), atten_mask=CAUSAL, sparse_mode=3)
@v1_case(
    **operands("SBH", key_heads=1, width=4), sink=learned(4), atten_mask=some_excluded(2, 1, 6, 10)
)
@v1_case(**operands("BSH", width=4), pse=randn(1, 4, 6, 10, dtype=torch.float), scale=0.5)
@v1_case(ON_950, **packed(), softmax_layout="TND")
@v1_case(VENDOR, **packed(make=half), softmax_layout="TND", scale=0.25)
@v1_case(VENDOR, **operands("BSND", make=half), atten_mask=CAUSAL, sparse_mode=3, scale=0.25)
@v1_case(VENDOR, **operands(make=half), scale=0.25)
def fusion_attention(**arguments):
    *results, scores = flash(**arguments)
    return *results, torch.empty(0), None, None, scores


def alibi(rows, length):
    """Return the last rows of the ALiBi bias for two heads."""
    behind = torch.arange(length - rows, length)[:, None] - torch.arange(length)
    return -behind.abs() * torch.tensor([0.5, 0.01]).view(1, 2, 1, 1)


ALIBI = {"atten_mask": CAUSAL, "sparse_mode": 2, "scale": 0.5}


@v1_case(**packed((5, 12), (5, 12), heads=2), pse=alibi(1024, 7), **ALIBI)
@v1_case(**operands(queries=1100, keys=1100, batch=1, heads=2), pse=alibi(1024, 1100), **ALIBI)
def compressed_alibi(pse, **arguments):
    return fusion_attention(pse=alibi(pse.size(3), pse.size(3)).double(), **arguments)


@case(
    "npu_fusion_attention_v3",
    HOST,
    **packed(container=torch.tensor),
    sink=learned(4),
    softmax_layout="TND",
)
@case("npu_fusion_attention_v3", **operands(), atten_mask=PREFIXED, sparse_mode=6, prefix=[6, 9])
@case("npu_fusion_attention_v3", **operands("BSH"), scale=0.5)
def fusion_attention_v3(**arguments):
    return *flash(**arguments)[:3], torch.empty(0), None, None


def float32(*shape):
    return randn(*shape, dtype=torch.float)


RESULTS = {
    "attention_score": float32(9, 4, 8),
    "softmax_max": float32(9, 4, 8),
    "softmax_sum": float32(9, 8, 4).mT,
    "softmax_out": float32(0),
    "seed": torch.zeros(1, dtype=torch.long),
    "offset": torch.zeros(1, dtype=torch.long),
}


@case(
    "npu_fusion_attention_v3.out", HOST, **packed(container=torch.tensor, make=float32), **RESULTS
)
@case(
    "npu_fusion_attention_v3.out",
    **operands(make=float32),
    **RESULTS | {name: float32(2, 4, 6, 8) for name in list(RESULTS)[:3]},
)
def fusion_attention_v3_out(**arguments):
    results = [arguments.pop(name) for name in RESULTS]
    for result, value in zip(results, flash(**arguments)[:3], strict=False):
        result.copy_(value)
    return results


def after_forward(**arguments):
    out, maxima, sums, _ = flash(**arguments)
    saved = {
        "attention_in": out,
        "softmax_max": maxima.contiguous(),
        "softmax_sum": sums.contiguous(),
    }
    arguments["scale_value"] = arguments.pop("scale", 1.0)
    return arguments | saved | {"dy": float32(*out.shape)}


@case(
    "npu_fusion_attention_grad_v3",
    HOST,
    **after_forward(**packed(container=torch.tensor, make=float32)),
)
@case("npu_fusion_attention_grad_v3", **after_forward(**operands(make=float32), scale=0.5))
@case("npu_fusion_attention_grad", **after_forward(**packed(make=float32), softmax_layout="TND"))
@case(
    "npu_fusion_attention_grad",
    **after_forward(**operands("SBH", key_heads=1, make=float32), pse=float32(2, 4, 1, 10)),
)
@case(
    "npu_fusion_attention_grad",
    **after_forward(**operands("BSH", make=float32), sink=float32(4), scale=0.5),
)
def fusion_attention_grad(dy, attention_in, softmax_max, softmax_sum, scale_value, **arguments):
    names = [name for name in ("query", "key", "value", "sink") if name in arguments]
    leaves = {name: arguments[name].detach().requires_grad_() for name in names}
    out = flash(**arguments | leaves, scale=scale_value)[0]
    dq, dk, dv, *dsink = torch.autograd.grad(out, list(leaves.values()), dy)
    return dq, dk, dv, None, *(dsink or [torch.empty(0)])


@case(
    "npu_fusion_attention_grad_v3.out",
    **after_forward(**operands(make=float32), sink=float32(4)),
    dq=float32(2, 4, 6, 8),
    dk=float32(2, 2, 10, 8),
    dv=float32(2, 2, 10, 8),
    dpse=float32(0),
    dsink=float32(4),
)
def fusion_attention_grad_out(dq, dk, dv, dpse, dsink, **arguments):
    found = fusion_attention_grad(**arguments)
    return dq.copy_(found[0]), dk.copy_(found[1]), dv.copy_(found[2]), dpse, dsink.copy_(found[4])


@case("_npu_dropout_gen_mask.Tensor", self=randn(2), size=[3, 50], p=1.0, seed=1, offset=0)
@case("_npu_dropout_gen_mask.Tensor", self=randn(2), size=[3, 50], p=0.0, seed=1, offset=0)
def dropout_gen_mask(p, **_):
    return torch.full([32], 0 if p else 255)


def refused(message, options=DEFAULT, /, **arguments):
    refuses("npu_fusion_attention", message, options, **operands() | arguments)


refused("padding_mask", padding_mask=float32(6, 10))
refused("softmax_layout goes only with", softmax_layout="TND")
refused("sink.numel == headNum", sink=float32(3))
refused("sinkOptional .* takes no tensor", ON_950, sink=float32(4))
refused("a bit for each of the 480", keep_prob=0.5, dropout_mask=torch.zeros(59, dtype=torch.uint8))
refused("with TND must be", **packed((3, 9), (5, 13)), pse=float32(50))
refused("pse takes no empty sequence", **packed(), pse=float32(4 * 13))
refused("causal attenMask", **packed((5, 12), (5, 12), heads=2), pse=alibi(1024, 7))
refused("as many keys as queries", **packed((6, 9), (5, 13)), atten_mask=CAUSAL, sparse_mode=3)
refused("preTokens of at least 5", **packed(), atten_mask=CAUSAL, pre_tockens=2, sparse_mode=8)
refused("attenMask is", **packed(), atten_mask=some_excluded(9, 13))
refused("must finish with 0", **packed((3, 7), (5, 9), queries=9, keys=13))
refused("prefix holds 3", atten_mask=PREFIXED, sparse_mode=6, prefix=[3, 9])
refused("not running totals", **packed((9, 3), (5, 13)))
refuses("npu_fusion_attention_v3", "on the CPU", **packed(container=torch.tensor))
refuses(
    "npu_fusion_attention_grad_v3",
    "seed and offset",
    **after_forward(**operands(make=float32)),
    keep_prob=0.5,
)
refuses(
    "npu_fusion_attention_grad",
    "8 numbers for each",
    **after_forward(**operands(make=float32)) | {"softmax_sum": float32(2, 4, 6, 1)},
)
