"""Cases for MoE gating and expert load balancing."""

import math

import torch
import torch.nn.functional as F

from tests.ops.harness import (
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

ON_A3 = Options(chips=("A3", "950"))
GROUPS = {"k": 4, "k_group": 2, "group_count": 4}
TABLE = {
    "k": 2,
    "input_ids": integers(0, 9, 6, dtype=torch.long),
    "tid2eid": uniform(0, 1, 9, 32).argsort(1)[:, :2].int(),
}


def scores_of(x, norm_type):
    return (x.softmax(1), x.sigmoid(), F.softplus(x).sqrt(), x.sigmoid())[norm_type]


def weights_of(scores, experts, norm_type=0, renorm=0, routed_scaling_factor=1, eps=1e-20, **_):
    weights = scores.gather(1, experts.long())
    if renorm or norm_type in (1, 2):
        weights = weights / (weights.sum(1, keepdim=True) + eps)
    return weights * routed_scaling_factor


@case("npu_moe_gating_top_k", ON_950, x=learned(6, 32), **GROUPS, norm_type=3)
@case("npu_moe_gating_top_k", x=learned(6, 32), **TABLE, norm_type=2, out_flag=True)
@case("npu_moe_gating_top_k", x=learned(6, 32), **TABLE, routed_scaling_factor=2.0)
@case("npu_moe_gating_top_k", x=learned(6, 32), k=3, norm_type=2)
@case("npu_moe_gating_top_k", x=learned(6, 32), k=3, renorm=1, eps=0.1)
@case("npu_moe_gating_top_k", x=learned(6, 32), **GROUPS, routed_scaling_factor=2.5)
@case("npu_moe_gating_top_k", x=learned(6, 32, dtype=torch.bfloat16), **GROUPS, norm_type=1)
@case(
    "npu_moe_gating_top_k",
    VENDOR,
    x=randn(6, 32),
    **GROUPS,
    bias=randn(32),
    group_select_mode=1,
    norm_type=1,
    out_flag=True,
)
def gating_top_k(x, k, bias=0, k_group=1, group_count=1, group_select_mode=0, **a):
    scores = scores_of(x, a.get("norm_type", 0))
    experts = []
    for row in (scores + bias).tolist():
        ranking = sorted(range(32), key=lambda expert, row=row: -row[expert])
        groups = [[e for e in ranking if e * group_count // 32 == g] for g in range(group_count)]
        groups.sort(key=lambda group, row=row: -sum(row[e] for e in group[: group_select_mode + 1]))
        experts.append([e for e in ranking if any(e in group for group in groups[:k_group])][:k])
    experts = a["tid2eid"][a["input_ids"]] if "tid2eid" in a else torch.tensor(experts)
    return weights_of(scores, experts, **a), experts, scores if a.get("out_flag") else None


@case(
    "npu_moe_gating_top_k_backward",
    x_norm=uniform(0.1, 0.9, 9, 32),
    grad_y=randn(9, 2),
    expertIdx=TABLE["tid2eid"],
    norm_type=1,
    routed_scaling_factor=2.5,
)
def gating_top_k_backward(x_norm, grad_y, **a):
    x = x_norm.logit().requires_grad_()
    return torch.autograd.grad(weights_of(x.sigmoid(), a["expertIdx"], **a), x, grad_y)


@case("npu_moe_gating_top_k_softmax", x=torch.zeros(3, 40), k=3)
@case("npu_moe_gating_top_k_softmax", x=randn(2, 3, 16), finished=uniform(0, 1, 2, 3) < 0.5, k=2)
@case("npu_moe_gating_top_k_softmax", VENDOR, x=randn(6, 16), k=4)
def gating_softmax(x, k, finished=None):
    weights, experts = (part[..., :k] for part in x.softmax(-1).sort(descending=True, stable=True))
    if finished is not None:
        experts[finished] = x.shape[-1]
    tokens = torch.arange(x[..., 0].numel()).view(*x.shape[:-1], 1)
    return weights, experts, tokens + tokens.numel() * torch.arange(k)


BALANCED = {
    "expert_ids": integers(0, 5, 6, 3, dtype=torch.int32),
    "eplb_table": torch.cat(
        [torch.tensor([[1], [2], [3], [3], [2]]), torch.arange(15).view(5, 3)], 1
    ).int(),
}
PRUNED = {"expert_scales": uniform(0, 1, 6, 3), "pruning_threshold": uniform(0.2, 0.4, 3)}


@case("npu_moe_update_expert", ON_A3, **BALANCED, balance_mode=1)
@case(
    "npu_moe_update_expert",
    ON_A3,
    **BALANCED,
    **PRUNED,
    active_mask=torch.arange(6) < 4,
    local_rank_id=5,
    world_size=8,
)
def update_expert(expert_ids, eplb_table, balance_mode=0, **a):
    def replica(token, expert):
        count, *replicas = eplb_table[expert].tolist()
        if balance_mode == 1:
            return replicas[token % count]
        return replicas[a["local_rank_id"] // math.ceil(a["world_size"] / count)]

    balanced = torch.tensor([[replica(i, e) for e in row] for i, row in enumerate(expert_ids)])
    if "expert_scales" not in a:
        return balanced, None
    shares = a["expert_scales"] / a["expert_scales"].sum(1, keepdim=True)
    return balanced, (shares >= a["pruning_threshold"]) & a["active_mask"][:, None]


refuses("npu_moe_gating_top_k", "E % groupCount", x=randn(6, 32), k=2, group_count=5)
refuses("npu_moe_gating_top_k", "k <= E", x=randn(6, 32), k=9, group_count=4)
refuses("npu_moe_gating_top_k", "together", x=randn(6, 32), k=2, tid2eid=TABLE["tid2eid"])
refuses("npu_moe_gating_top_k_softmax", "k <= E", x=randn(6, 4), k=5)
refuses("npu_moe_update_expert", "worldSize", ON_A3, **BALANCED)
