"""Cases for attention update, Floyd attention and block-sparse attention."""

from dataclasses import replace
from functools import partial

import torch

from tests.ops.harness import Options, case, integers, learned, randn, refuses, uniform

half = partial(learned, dtype=torch.half)
# A gradient starts from the output, which was rounded to float16.
ROUNDED = Options(tolerance=1.5e-2)


def gradients(formula, grad, names, arguments):
    leaves = {name: arguments[name].detach().requires_grad_() for name in names.split()}
    return torch.autograd.grad(formula(**arguments | leaves), list(leaves.values()), grad)


def in_float32(arguments):
    return {
        k: v.float() if getattr(v, "dtype", None) == torch.half else v for k, v in arguments.items()
    }


def parts(count, width=16, dtype=torch.half):
    return {
        "lse": [uniform(-90, 90, 6) if i else uniform(85, 90, 6) for i in range(count)],
        "local_out": [randn(6, width, dtype=dtype) for _ in range(count)],
    }


@case(
    "npu_attention_update",
    **parts(2) | {"lse": [torch.full([6], torch.inf), uniform(0, 1, 6)]},
    update_type=1,
)
@case("npu_attention_update", **parts(16, dtype=torch.float), update_type=0)
@case("npu_attention_update", **parts(3) | {"lse": list(uniform(99, 101, 3, 6))}, update_type=1)
def attention_update(lse, local_out, update_type):
    lse = torch.stack(lse).nan_to_num(posinf=-torch.inf)
    out = (lse.softmax(0)[..., None] * torch.stack(local_out)).sum(0)
    return out, lse.logsumexp(0) if update_type else None


refuses("npu_attention_update", "len.lse. <= 16", **parts(17), update_type=0)
refuses("npu_attention_update", "D % 8 == 0", **parts(2, 12), update_type=0)
refuses("npu_attention_update", "updateType", **parts(2), update_type=2)
refuses(
    "npu_attention_update",
    "lse holds both",
    **parts(2) | {"lse": [uniform(0, 1, 6), uniform(0, 1, 1)]},
    update_type=0,
)


def triangle(batch=1, heads=1, rows=16, keys=128, make=half):
    near, far = (batch, heads, rows, keys, 32), (batch, heads, keys, 128, 32)
    return {
        "query_ik": make(batch, heads, rows, 128, 32),
        "key_ij": make(*near),
        "value_ij": make(*near),
        "key_jk": make(*far),
        "value_jk": make(*far),
    }


@case(
    "npu_fused_floyd_attention",
    **triangle(batch=2, rows=32),
    atten_mask=uniform(0, 1, 2, 1, 32, 1, 128) < 0.5,
    scale_value=0.1,
)
@case("npu_fused_floyd_attention", **triangle(heads=2), scale_value=0.2)
def floyd(query_ik, key_ij, value_ij, key_jk, value_jk, atten_mask=None, scale_value=1.0):
    scores = query_ik @ key_ij.mT + torch.einsum("bhnmd,bhkmd->bhnmk", query_ik, key_jk)
    scores = scores * scale_value
    if atten_mask is not None:
        scores = scores.masked_fill(atten_mask.bool(), -torch.inf)
    maxima, weights = scores.amax(4, keepdim=True), scores.softmax(4)
    sums = (scores - maxima).exp().sum(4, keepdim=True)
    out = weights @ value_ij + torch.einsum("bhnmk,bhkmd->bhnmd", weights, value_jk)
    return maxima.repeat(1, 1, 1, 1, 8), sums.repeat(1, 1, 1, 1, 8), out


def after_floyd(**arguments):
    maxima, sums, out = floyd(**in_float32(arguments))
    saved = {"softmax_max": maxima, "softmax_sum": sums, "attention_out": out.half()}
    return arguments | saved | {"grad_output": randn(*out.shape)}


@case(
    "npu_fused_floyd_attention_backward",
    ROUNDED,
    **after_floyd(
        **triangle(heads=2, make=randn),
        atten_mask=integers(0, 2, 1, 1, 16, 1, 128, dtype=torch.uint8),
        scale_value=0.1,
    ),
)
def floyd_backward(grad_output, attention_out, softmax_max, softmax_sum, **arguments):
    names = "query_ik key_ij value_ij key_jk value_jk"
    return gradients(lambda **given: floyd(**given)[2], grad_output, names, arguments)


refuses("npu_fused_floyd_attention", "K % 128 == 0", **triangle(keys=130))
refuses(
    "npu_fused_floyd_attention", "attenMask", **triangle(), atten_mask=torch.zeros(16, 128).bool()
)


def blocks(layout, queries, keys, block_shape, key_heads=2, width=128, make=half):
    """`queries` and `keys` hold the length of each sequence."""

    def tensor(heads, lengths):
        if layout == "TND":
            return make(sum(lengths), heads, width)
        return make(len(lengths), heads, max(lengths), width)

    counts = [-(-max(n) // size) for n, size in zip((queries, keys), block_shape, strict=True)]
    arguments = {
        "query": tensor(4, queries),
        "key": tensor(key_heads, keys),
        "value": tensor(key_heads, keys),
        "block_sparse_mask": (uniform(0, 1, len(queries), 4, *counts) < 0.6).char(),
        "block_shape": block_shape,
        "q_input_layout": layout,
        "kv_input_layout": layout,
        "num_key_value_heads": key_heads,
        "scale_value": 0.1,
    }
    uneven = layout == "TND" or len(set(queries)) > 1
    lengths = {"actual_seq_lengths": queries, "actual_seq_lengths_kv": keys}
    return arguments | (lengths if uneven else dict.fromkeys(lengths))


sparse = partial(case, "npu_block_sparse_attention")


@sparse(
    replace(ROUNDED, chips=("950",)), **blocks("TND", [5, 9], [40, 20], [4, 16]), inner_precise=4
)
@sparse(
    **blocks("BNSD", [7], [130], [2, 128], 1, 64, partial(randn, dtype=torch.bfloat16)),
    inner_precise=0,
    softmax_lse_flag=1,
)
@sparse(ROUNDED, **blocks("BNSD", [5, 9], [290, 100], [4, 128]))
@sparse(ROUNDED, **blocks("TND", [5, 9], [290, 100], [4, 128]), softmax_lse_flag=1)
@sparse(ROUNDED, **blocks("BNSD", [7, 7], [160, 160], [3, 128]), softmax_lse_flag=1)
def block_sparse(
    query,
    key,
    value,
    block_sparse_mask,
    block_shape,
    q_input_layout,
    num_key_value_heads,
    scale_value,
    actual_seq_lengths,
    actual_seq_lengths_kv,
    softmax_lse_flag=0,
    **_,
):
    def member(tensor, lengths, i):
        if q_input_layout == "TND":
            return tensor[sum(lengths[:i]) :][: lengths[i]].transpose(0, 1)
        return tensor[i, :, : lengths[i] if lengths else None]

    out, lse = torch.zeros_like(query), torch.full_like(query[..., :1], torch.nan)
    for i, included in enumerate(block_sparse_mask):
        q = member(query, actual_seq_lengths, i)
        k, v = (
            member(t, actual_seq_lengths_kv, i).repeat_interleave(len(q) // num_key_value_heads, 0)
            for t in (key, value)
        )
        for dim, size in enumerate(block_shape or [128, 128], 1):
            included = included.repeat_interleave(size, dim)
        terms = (q @ k.mT * scale_value).exp() * included[:, : q.size(1), : k.size(1)]
        sums = terms.sum(2, keepdim=True)
        member(out, actual_seq_lengths, i).copy_(terms / (sums + (sums == 0)) @ v)
        member(lse, actual_seq_lengths, i).copy_(sums.detach().log())
    return out, lse if softmax_lse_flag else None


def after_block_sparse(**arguments):
    out, lse = block_sparse(**in_float32(arguments), softmax_lse_flag=1)
    return arguments | {"attention_out": out.half(), "softmax_lse": lse, "d_out": randn(*out.shape)}


@case(
    "npu_block_sparse_attention_backward",
    ROUNDED,
    **after_block_sparse(
        **blocks("TND", [130, 3], [140, 9], [128, 128], 1, make=randn) | {"block_shape": None}
    ),
)
@case(
    "npu_block_sparse_attention_backward",
    ROUNDED,
    **after_block_sparse(**blocks("BNSD", [7, 7], [160, 160], [3, 128], make=randn)),
)
def block_sparse_backward(d_out, attention_out, softmax_lse, **arguments):
    return gradients(lambda **given: block_sparse(**given)[0], d_out, "query key value", arguments)


def refused(message, **changes):
    refuses(
        "npu_block_sparse_attention",
        message,
        **blocks("TND", [5, 9], [290, 100], [4, 128]) | changes,
    )


refused("queries make 5 blocks", block_shape=[2, 128])
refused("blockShape.1. %", block_shape=[4, 100])
refused("sum.actualSeqLengths. == query", actual_seq_lengths=[5, 8])
refused("not the lengths of 2 sequences", actual_seq_lengths=[-1, 15])
refused("numKeyValueHeads 1", num_key_value_heads=1)
refused("innerPrecise", inner_precise=4)
