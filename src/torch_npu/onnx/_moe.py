"""Formulas of a mixture of experts: gating, sorting tokens by expert, the matmul, and combining."""

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_npu.onnx._formulas import formula, positions, require

_SOFTMAX, _SIGMOID, _ROOT_OF_SOFTPLUS = range(3)  # norm_type


@formula("npu_moe_gating_top_k_softmax")
def gating_softmax(x: Tensor, finished: Tensor | None, k: int) -> tuple[Tensor, Tensor, Tensor]:
    weights, experts = x.float().softmax(-1).topk(k)  # ONNX, like CANN, breaks ties by index.
    if finished is not None:
        experts = torch.where(
            finished.unsqueeze(-1), torch.zeros_like(experts) + x.size(-1), experts
        )
    tokens = x.flatten(0, -2).size(0)
    rows = positions(tokens, x).unsqueeze(1) + positions(k, x) * tokens
    return weights.to(x.dtype), experts.int(), rows.reshape(experts.shape).int()


@formula("npu_moe_gating_top_k", ignores=("out_flag",))
def gating(
    x: Tensor,
    k: int,
    bias: Tensor | None,
    k_group: int,
    group_count: int,
    group_select_mode: int,
    renorm: int,
    norm_type: int,
    routed_scaling_factor: float,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    if norm_type == _ROOT_OF_SOFTPLUS:
        scores = F.softplus(x.float()).sqrt()
    else:
        scores = x.float().softmax(1) if norm_type == _SOFTMAX else x.float().sigmoid()
    ranked = scores if bias is None else scores + bias.float()
    if k_group < group_count:
        groups = ranked.reshape(x.size(0), group_count, -1)
        best = groups.topk(group_select_mode + 1)[0].sum(2).topk(k_group)[1]
        is_kept = (best.unsqueeze(1) == positions(group_count, x).unsqueeze(1)).any(2, True)
        ranked = groups.masked_fill(~is_kept, -torch.inf).flatten(1)
    experts = ranked.topk(k)[1]
    weights = scores.gather(1, experts)
    if renorm or norm_type in (_SIGMOID, _ROOT_OF_SOFTPLUS):
        weights = weights / (weights.sum(1, True) + eps)
    return (weights * routed_scaling_factor).to(x.dtype), experts.int(), scores


def _sorted_slots(experts: Tensor) -> tuple[Tensor, Tensor]:
    """Return each row's slot, and each slot's row, when the slots are stably sorted by expert."""
    flat = experts.flatten().long()
    slots = positions(flat.size(0), flat)
    order = (flat * flat.size(0) + slots).sort()[1]
    return order, slots.scatter(0, order, slots)


@formula("npu_moe_token_permute")
def permute(tokens: Tensor, indices: Tensor, num_out_tokens: int | None) -> tuple[Tensor, Tensor]:
    order, rows = _sorted_slots(indices)
    order = order[:num_out_tokens] if num_out_tokens else order
    return tokens[order // indices.size(1) if indices.ndim == 2 else order], rows.int()


@formula("npu_moe_init_routing_v2", ignores=("expert_capacity", "expert_tokens_num_flag"))
def init_routing(
    x: Tensor,
    expert_idx: Tensor,
    active_num: int,
    expert_num: int,
    expert_tokens_num_type: int,
    active_expert_range: list[int],
    row_idx_type: int,
) -> tuple[Tensor, ...]:
    require(expert_tokens_num_type < 2, f"expert_tokens_num_type={expert_tokens_num_type}")
    start, end = active_expert_range or (0, expert_num)
    experts = expert_idx.long().masked_fill((expert_idx < start) | (expert_idx >= end), end)
    order, rows = _sorted_slots(experts)
    compare = torch.eq if expert_tokens_num_type else torch.le
    counts = compare(experts.reshape(-1, 1), positions(end, x)[start:]).long().sum(0)
    kept = (experts < end).long().sum()  # The slots of other experts are sorted last, and dropped.
    is_unused = positions(order.size(0), x) >= kept
    expanded = x[order // experts.size(1)].masked_fill(is_unused.unsqueeze(1), 0)
    expanded = expanded[:active_num] if active_num > 0 else expanded
    indices = (
        order.masked_fill(is_unused, -1) if row_idx_type else rows.masked_fill(rows >= kept, -1)
    )
    return expanded, indices.int(), counts, torch.zeros_like(expanded[:, 0], dtype=torch.float32)


@formula("npu_moe_compute_expert_tokens", sorted_expert_for_source_row="experts")
def expert_ends(experts: Tensor, num_expert: int) -> Tensor:
    return (experts.long().unsqueeze(1) <= positions(num_expert, experts)).long().sum(0).int()


@formula("npu_grouped_matmul", ignores=("tuning_config",))
def grouped_matmul(
    x: list[Tensor],
    weight: list[Tensor],
    bias: list[Tensor] | None,
    group_list: Tensor | None,
    split_item: int | None,
    group_type: int | None,
    group_list_type: int | None,
) -> list[Tensor]:
    """ONNX has no such operator, so each row is multiplied by every group's weight."""
    require(group_type == 0, f"group_type={group_type}")
    require(split_item in (2, 3), f"split_item={split_item}")
    require(group_list_type != 2, "group_list_type=2")
    require(len(x) == len(weight) == 1 and group_list is not None, "several tensors in x or weight")
    is_plain = x[0].is_floating_point() and x[0].itemsize > 1 and weight[0].dtype == x[0].dtype
    require(is_plain, "a quantized x or weight")
    assert group_list is not None
    ends, rows = (
        group_list.cumsum(0) if group_list_type else group_list,
        positions(x[0].size(0), x[0]),
    )
    groups = (rows.unsqueeze(1) >= ends[:-1]).long().sum(1)
    out = (x[0].float() @ weight[0].float()).flatten(0, 1)[groups * x[0].size(0) + rows]
    return [(out + bias[0].float()[groups] if bias else out).to(x[0].dtype)]


def _gathered(rows: Tensor, indices: Tensor) -> Tensor:
    """Return those rows in float32, or zeros for an index that is out of range."""
    is_dropped = (indices < 0) | (indices >= rows.size(0))
    gathered = rows[indices.long().masked_fill(is_dropped, 0)].float()
    return gathered.masked_fill(is_dropped.unsqueeze(-1), 0)


@formula("npu_moe_token_unpermute", ignores=("restore_shape",))
def unpermute(permuted_tokens: Tensor, sorted_indices: Tensor, probs: Tensor | None) -> Tensor:
    if probs is None:
        return _gathered(permuted_tokens, sorted_indices).to(permuted_tokens.dtype)
    rows = _gathered(permuted_tokens, sorted_indices.reshape(probs.shape))
    return (rows * probs.float().unsqueeze(2)).sum(1).to(permuted_tokens.dtype)


@formula(
    "npu_moe_finalize_routing",
    expanded_permuted_rows="x",
    expanded_src_to_dst_row="indices",
    export_for_source_row="experts",
)
def finalize_routing(
    x: Tensor,
    skip1: Tensor | None,
    skip2: Tensor | None,
    bias: Tensor | None,
    scales: Tensor | None,
    indices: Tensor,
    experts: Tensor | None,
    drop_pad_mode: int | None,
    k: int | None,
) -> Tensor:
    width = (k or 1) if scales is None else scales.size(1)
    slots = (
        indices.reshape(-1, width) if drop_pad_mode in (2, 3) else indices.reshape(width, -1).t()
    )
    rows = _gathered(x.flatten(0, -2), slots)
    if bias is not None and experts is not None:
        rows = rows + bias.float()[experts.long()]
    out = (rows if scales is None else rows * scales.float().unsqueeze(2)).sum(1)
    for skip in (skip1, skip2):
        out = out if skip is None else out + skip.float()
    return out.to(x.dtype)
