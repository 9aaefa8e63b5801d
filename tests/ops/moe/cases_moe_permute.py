"""Cases for MoE token permutation, unpermutation and finalize_routing."""

import torch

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

EXPERTS = integers(0, 5, 6, 2, dtype=torch.int32)
ROWS = shuffled(12)


def gradients(formula, grad_outputs, **arguments):
    """Return the formula's gradient for each argument, given the gradients of its outputs."""
    leaves = {name: value.detach().requires_grad_() for name, value in arguments.items()}
    with torch.enable_grad():
        return torch.autograd.grad(formula(**leaves), list(leaves.values()), grad_outputs)


@case("npu_moe_token_permute", tokens=randn(0, 8), indices=EXPERTS[:0])
@case("npu_moe_token_permute", tokens=integers(-9, 9, 6, 8), indices=EXPERTS[:, 0])
@case("npu_moe_token_permute", ON_950, tokens=learned(6, 8), indices=EXPERTS, num_out_tokens=-3)
@case("npu_moe_token_permute", tokens=learned(6, 8), indices=EXPERTS, num_out_tokens=-3)
@case("npu_moe_token_permute", tokens=learned(6, 8), indices=EXPERTS.long(), num_out_tokens=7)
@case("npu_moe_token_permute", tokens=randn(8, 6).t(), indices=EXPERTS, num_out_tokens=99)
@case("npu_moe_token_permute", VENDOR, tokens=learned(6, 32, dtype=torch.bfloat16), indices=EXPERTS)
def permute(tokens, indices, num_out_tokens=None):
    order = indices.flatten().argsort(stable=True)
    copies = tokens.repeat_interleave(indices.shape[1] if indices.ndim == 2 else 1, 0)
    return copies[order][:num_out_tokens], order.argsort()


PERMUTE_GRAD = {"grad_permuted_tokens": randn(12, 8), "sorted_indices": ROWS}


@case("npu_moe_token_permute_grad", **PERMUTE_GRAD, tokens=randn(6, 8), indices=EXPERTS)
@case(
    "npu_moe_token_permute_grad_v2",
    **PERMUTE_GRAD,
    tokens_size_0=6,
    tokens_dtype=torch.half,
    num_topK=2,
)
def permute_grad(grad_permuted_tokens, sorted_indices, **_):
    return grad_permuted_tokens[sorted_indices].view(6, 2, 8).sum(1)


def rows_at(rows, indices):
    """Index the rows, giving zeros for -1 and for rows that were dropped."""
    return torch.cat([rows, rows.new_zeros(len(indices) + 1, rows.shape[1])])[indices]


def unpermute_case(*options, rows=12, indices=ROWS, dtype=torch.float32, **more):
    tokens = learned(rows, 32, dtype=dtype)
    return case(
        "npu_moe_token_unpermute", *options, permuted_tokens=tokens, sorted_indices=indices, **more
    )


@unpermute_case(ON_950, indices=ROWS.where(ROWS < 9, -1), probs=learned(6, 2))
@unpermute_case(ON_950)
@unpermute_case(rows=0, indices=ROWS[:0], probs=learned(0, 2))
@unpermute_case(rows=7, probs=learned(4, 3), restore_shape=[2, 2, 32])
@unpermute_case(dtype=torch.bfloat16, probs=learned(6, 2))
@unpermute_case(VENDOR)
@unpermute_case(VENDOR, dtype=torch.half, probs=learned(6, 2, dtype=torch.half))
@case(
    "_npu_moe_token_unpermute_keeping",
    permuted_tokens=randn(12, 8),
    sorted_indices=ROWS,
    probs=randn(4, 3),
)
def unpermute(permuted_tokens, sorted_indices, probs=None, restore_shape=None):
    slots = rows_at(permuted_tokens, sorted_indices)
    return slots if probs is None else (slots.unflatten(0, probs.shape) * probs[..., None]).sum(1)


@case("_npu_moe_token_unpermute", permuted_tokens=randn(12, 8), sorted_indices=ROWS)
def unpermute_and_kept(permuted_tokens, sorted_indices):
    return permuted_tokens[sorted_indices], None


UNPERMUTE_GRAD = {
    "permuted_tokens": randn(12, 8),
    "grad_unpermuted_tokens": randn(6, 8),
    "sorted_indices": ROWS,
    "probs": randn(6, 2),
}
SIZED = {"permuted_tokens_size_0": 12, "permuted_tokens_dtype": torch.half}


@case("npu_moe_token_unpermute_grad", **UNPERMUTE_GRAD)
@case("npu_moe_token_unpermute_grad_v2", **UNPERMUTE_GRAD, **SIZED)
def unpermute_grad(permuted_tokens, grad_unpermuted_tokens, sorted_indices, probs, **_):
    def forward(rows, probs):
        return unpermute(rows, sorted_indices, probs)

    return gradients(forward, grad_unpermuted_tokens, rows=permuted_tokens, probs=probs)


@case(
    "npu_moe_token_unpermute_grad_v2",
    grad_unpermuted_tokens=randn(12, 8),
    sorted_indices=ROWS,
    **SIZED,
)
def unpermute_grad_without_probs(grad_unpermuted_tokens, sorted_indices, **_):
    return grad_unpermuted_tokens[sorted_indices.argsort()], None


# Six tokens choose two of four experts.
MAP = uniform(0, 1, 6, 4).argsort(1) < 2


def owners_and_experts(routing_map, capacity=None):
    """Return the token and the expert of each permuted row."""
    pairs = []
    for expert, column in enumerate(routing_map.t().tolist()):
        chosen = [token for token, flag in enumerate(column) if flag]
        others = [token for token, flag in enumerate(column) if not flag]
        kept = chosen if capacity is None else (chosen + others)[:capacity]
        pairs += [(token, expert) for token in kept]
    return torch.tensor(pairs).unbind(1)


def map_case(*options, routing_map=MAP, **more):
    name = "npu_moe_token_permute_with_routing_map"
    return case(name, *options, tokens=learned(6, 8), routing_map=routing_map, **more)


@map_case(num_out_tokens=9, drop_and_pad=True, routing_map=MAP.char())
@map_case(probs=learned(6, 4), num_out_tokens=16, drop_and_pad=True)
@map_case(routing_map=uniform(0, 1, 6, 4).argsort(1) < 1)
@map_case(VENDOR, probs=learned(6, 4), num_out_tokens=12)
def permute_with_map(tokens, routing_map, probs=None, num_out_tokens=None, drop_and_pad=False):
    owners, experts = owners_and_experts(routing_map, num_out_tokens // 4 if drop_and_pad else None)
    picked = None if probs is None else probs[owners, experts]
    return tokens[owners], picked, owners if drop_and_pad else owners.argsort(stable=True)


SLOTS = owners_and_experts(MAP)[0].argsort(stable=True).int()
OWNERS = owners_and_experts(MAP, 3)[0].int()


@case(
    "npu_moe_token_permute_with_routing_map_grad",
    permuted_token_out_grad=randn(12, 8),
    probs_grad=randn(12),
    sorted_indices=SLOTS,
    routing_map=MAP,
    experts_num=4,
    tokens_num=6,
    drop_and_pad=False,
)
def permute_with_map_grad(permuted_token_out_grad, probs_grad, routing_map, **_):
    def forward(tokens, probs):
        return permute_with_map(tokens, routing_map, probs)[:2]

    zeros = probs_grad.new_zeros
    return gradients(
        forward, (permuted_token_out_grad, probs_grad), tokens=zeros(6, 8), probs=zeros(6, 4)
    )


def restore_case(*options, name="npu_moe_token_unpermute_with_routing_map", **more):
    return case(name, *options, permuted_tokens=learned(12, 8), restore_shape=[6, 8], **more)


# The first token has one expert, so its second slot is empty.
SPARSE_MAP = MAP & ((torch.arange(6) > 0)[:, None] | (MAP.cumsum(1) == 1))
SPARSE_SLOTS = owners_and_experts(SPARSE_MAP)[0].argsort(stable=True).tolist()
SPARSE_SLOTS.insert(1, -1)


@restore_case(
    sorted_indices=torch.tensor(SPARSE_SLOTS).int(), routing_map=SPARSE_MAP, probs=learned(6, 4)
)
@restore_case(sorted_indices=OWNERS, drop_and_pad=True)
@restore_case(sorted_indices=OWNERS, drop_and_pad=True, routing_map=MAP, probs=learned(6, 4))
@restore_case(sorted_indices=SLOTS)
@restore_case(sorted_indices=SLOTS, routing_map=MAP.char(), probs=learned(6, 4))
def unpermute_with_map(permuted_tokens, routing_map=MAP, probs=None, drop_and_pad=False, **_):
    owners, experts = owners_and_experts(routing_map, 3 if drop_and_pad else None)
    rows = permuted_tokens[: len(owners)]
    weighted = rows if probs is None else rows * probs[owners, experts, None]
    return rows.new_zeros(6, 8).index_add(0, owners, weighted)


@restore_case(
    name="_npu_moe_token_unpermute_with_routing_map",
    sorted_indices=OWNERS,
    drop_and_pad=True,
    routing_map=MAP,
    probs=learned(6, 4),
)
def unpermute_with_map_and_indices(sorted_indices, probs, **rest):
    owners, order = sorted_indices.sort(stable=True)
    picked = probs[sorted_indices, torch.arange(12) // 3]
    return unpermute_with_map(probs=probs, **rest), order, owners, picked


@case(
    "npu_moe_token_unpermute_with_routing_map_grad",
    unpermuted_tokens_grad=randn(6, 8),
    out_index=SLOTS,
    permuted_token_id=SLOTS,
    routing_map=MAP,
    permuted_tokens=randn(12, 8),
    probs=randn(6, 4),
    drop_and_pad=False,
    restore_shape=[6, 8],
)
def unpermute_with_map_grad(unpermuted_tokens_grad, permuted_tokens, probs, **_):
    return gradients(
        unpermute_with_map, unpermuted_tokens_grad, permuted_tokens=permuted_tokens, probs=probs
    )


BARE = dict.fromkeys(("skip1", "skip2", "bias", "scales", "export_for_source_row")) | {
    "expanded_permuted_rows": randn(12, 32),
    "expanded_src_to_dst_row": ROWS,
}
FULL = BARE | {
    "skip1": randn(6, 32),
    "skip2": randn(6, 32),
    "bias": randn(5, 32),
    "scales": randn(6, 2),
    "export_for_source_row": EXPERTS,
}
DROPPED = {
    "expanded_permuted_rows": randn(5, 2, 32),
    "expanded_src_to_dst_row": ROWS.where(ROWS < 10, -1),
}


@case("npu_moe_finalize_routing", **BARE)
@case("npu_moe_finalize_routing", **BARE, k=3)
@case("npu_moe_finalize_routing", **FULL | DROPPED, drop_pad_mode=1)
@case(
    "npu_moe_finalize_routing", **FULL | DROPPED | {"skip1": None, "skip2": None}, drop_pad_mode=3
)
@case("npu_moe_finalize_routing", VENDOR, **BARE | {"scales": randn(6, 2)}, drop_pad_mode=2)
@case("npu_moe_finalize_routing", VENDOR, **FULL)
def finalize_routing(skip1, skip2, bias, scales, drop_pad_mode=0, k=1, **a):
    k = k if scales is None else scales.shape[1]
    indices = a["expanded_src_to_dst_row"]
    slots = rows_at(a["expanded_permuted_rows"].view(-1, 32), indices)
    slots = slots.view(k, -1, 32).transpose(0, 1) if drop_pad_mode < 2 else slots.view(-1, k, 32)
    if bias is not None:
        slots = slots + bias[a["export_for_source_row"]]
    if scales is not None:
        slots = slots * scales[..., None]
    return slots.sum(1) + sum(skip for skip in (skip1, skip2) if skip is not None)


refuses(
    "npu_moe_token_permute", "paddedMode", tokens=randn(6, 8), indices=EXPERTS, padded_mode=True
)
refuses("npu_moe_token_permute", r"fits\(indices", tokens=randn(5, 8), indices=EXPERTS)
refuses(
    "npu_moe_token_unpermute",
    "sortedIndices",
    permuted_tokens=randn(12, 8),
    sorted_indices=ROWS.long(),
)
refuses(
    "npu_moe_token_unpermute",
    r"S == N \* K",
    permuted_tokens=randn(12, 8),
    sorted_indices=ROWS,
    probs=randn(5, 2),
)
refuses(
    "npu_moe_token_permute_with_routing_map",
    "numOutTokens",
    tokens=randn(6, 8),
    routing_map=MAP,
    num_out_tokens=28,
    drop_and_pad=True,
)
refuses("npu_moe_finalize_routing", "x1 when x2", **FULL | {"skip1": None})
refuses("npu_moe_finalize_routing", "k is 3", **FULL, k=3)
