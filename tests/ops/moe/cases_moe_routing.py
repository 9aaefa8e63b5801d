"""Cases for MoE routing, which sorts tokens by expert and may quantize them."""

import torch
import torch.nn.functional as F

import torch_npu
from tests.ops.harness import DEFAULT, ON_950, VENDOR, case, integers, randn, refuses, uniform
from tests.ops.narrow_dtypes import Coded

EXPERTS = integers(0, 6, 8, 2, dtype=torch.int32)
FIRST = {"x": randn(8, 32), "row_idx": torch.arange(16).view(2, 8).t().int(), "expert_idx": EXPERTS}


@case("npu_moe_init_routing", **FIRST, active_num=3)
@case("npu_moe_init_routing", VENDOR, **FIRST, active_num=99)
def init_routing(x, row_idx, expert_idx, active_num):
    experts, order = expert_idx.flatten().sort(stable=True)
    slots = row_idx.flatten()[order]
    return x[slots % 8][: 2 * active_num], slots.argsort(), experts


def in_blocks(rows, block, largest, choose, width):
    """Return the scaled rows, and their scales padded to `width` per row."""
    parts = rows.split(block, 1)
    scales = [choose(part.abs().amax(1, keepdim=True), largest) for part in parts]
    scaled = torch.cat([part / scale for part, scale in zip(parts, scales, strict=True)], 1)
    return scaled.clamp(-largest, largest), F.pad(
        torch.cat(scales, 1), (0, width - len(scales)), value=torch.nan
    )


def power_above(amax, largest):
    return (amax / largest).log2().ceil().exp2()


def quantized(rows, mode, scale, offset):
    """Quantize the rows. The block-wise modes expect rows of 160 elements."""
    largest = 57344 if mode in (2, 4, 11, 14, 16) else 448
    if mode == 0:
        return (rows * scale + offset).clamp(-128, 127), None
    if mode in (6, 7):
        return Coded(rows * scale, "hifloat8"), None
    if mode in (1, 8, 13):
        largest, code = {1: (127, None), 8: (32768, "hifloat8"), 13: (7, "int4")}[mode]
        scaled, scales = in_blocks(rows * scale, rows.shape[1], largest, torch.div, 1)
        return Coded(scaled, code) if code else scaled, scales[:, 0]
    if mode == 9:
        scaled, scales = in_blocks(rows, 32, 6, lambda amax, _: amax.log2().floor().exp2() / 4, 6)
        return Coded(scaled, "float4_e2m1"), Coded(scales.view(-1, 3, 2), "e8m0")
    if mode in (11, 12):
        scaled, scales = in_blocks(rows, 128, largest, torch.div, 2)
        return scaled, scales.view(-1, 1, 2)
    least = 1e-4 if mode >= 14 else 0
    block, width = (32, 6) if mode in (2, 3, 16, 17) else (128, 2)
    scaled, scales = in_blocks(
        rows, block, largest, lambda amax, top: power_above(amax.clamp(least), top), width
    )
    return scaled, scales


def routing_case(options=DEFAULT, **more):
    usual = {
        "x": randn(8, 32),
        "expert_idx": EXPERTS,
        "expert_num": 6,
        "expert_tokens_num_flag": True,
        "expert_tokens_num_type": 1,
    }
    return case("npu_moe_init_routing_v2", options, **usual | more)


STATIC = {"quant_mode": 0, "scale": uniform(50, 60, 1), "offset": uniform(3, 9, 1)}
PADDED = {"drop_pad_mode": 1, "expert_capacity": 3}
# Some rows are small enough for the modes that bound the maximum from below.
WIDE = (randn(8, 160).float() * torch.logspace(-6, 1, 8)[:, None]).bfloat16()
BYTES = {
    "x": integers(0, 100, 8, 40, dtype=torch.uint8),
    "scale": integers(0, 200, 8, 2, 2, dtype=torch.uint8),
}


@routing_case(ON_950, **BYTES, x_dtype=torch_npu.float4_e2m1fn_x2)
@routing_case(ON_950, x=BYTES["x"], x_dtype=torch_npu.hifloat8, **PADDED)
@routing_case(ON_950, x=randn(8, 128, dtype=torch.float8_e4m3fn), scale=BYTES["scale"])
@routing_case(ON_950, quant_mode=7, scale=uniform(2, 3, 1))
@routing_case(ON_950, x=WIDE, quant_mode=13, scale=uniform(1, 2, 1, 160), x_dtype=torch_npu.int4)
@routing_case(x=randn(0, 32), expert_idx=EXPERTS[:0])
@routing_case(x=integers(-9, 9, 8, 32), scale=uniform(1, 2, 8), row_idx_type=1)
@routing_case(expert_idx=EXPERTS - 1, expert_tokens_num_flag=False)
@routing_case(active_expert_range=[2, 5], expert_tokens_num_type=2)
@routing_case(active_num=5, expert_tokens_num_type=0)
@routing_case(**PADDED, scale=uniform(1, 2, 8))
@routing_case(**PADDED, **STATIC)
@routing_case(**PADDED, quant_mode=1, scale=uniform(1, 3, 6, 32))
@routing_case(**STATIC)
@routing_case(quant_mode=1, scale=uniform(1, 3, 3, 32), active_expert_range=[1, 4])
@routing_case(quant_mode=1, scale=uniform(1, 3, 1, 32))
@routing_case(VENDOR, quant_mode=1, active_num=16, active_expert_range=[0, 6])
@routing_case(VENDOR, active_num=16, active_expert_range=[0, 6])
def init_routing_v2(x, expert_idx, scale=None, offset=None, quant_mode=-1, **a):
    start, end = a.get("active_expert_range", (0, 6))
    chosen = expert_idx.flatten().tolist()
    queues = [[i for i, e in enumerate(chosen) if e == expert] for expert in range(start, end)]
    capacity = a.get("expert_capacity")
    if capacity:
        slots = [slot for queue in queues for slot in (queue + [-1] * capacity)[:capacity]]
    else:
        slots = [slot for queue in queues for slot in queue]
        slots += [-1] * (len(chosen) - len(slots))
    indices = [slots.index(i) if i in slots else -1 for i in range(len(chosen))]
    indices = torch.tensor(slots if a.get("row_idx_type") else indices, dtype=torch.long)

    counts = torch.tensor([len(queue) for queue in queues])
    pairs = [[start + i, len(queue)] for i, queue in enumerate(queues) if queue]
    forms = counts.cumsum(0), counts, torch.tensor((pairs + [[0, 0]] * 6)[:6])
    counts = forms[a["expert_tokens_num_type"]] if a["expert_tokens_num_flag"] else None

    slots = torch.tensor(slots[: a.get("active_num")], dtype=torch.long)

    def copies(by_token):
        return torch.cat([by_token, by_token.new_zeros(1, *by_token.shape[1:])])[slots // 2]

    rows, scales = copies(x), None
    if quant_mode == -1 and scale is not None:
        scales = copies(scale)
    elif quant_mode != -1:
        if quant_mode == 1 and scale is not None and len(scale) > 1:
            scale = scale[(expert_idx.flatten()[slots] - start).clamp(0, len(scale) - 1)]
        rows, scales = quantized(rows, quant_mode, 1 if scale is None else scale, offset)
        if quant_mode in (0, 1):
            rows[slots < 0] = 0
    return rows.view(6, capacity, -1) if capacity else rows, indices, counts, scales


for _mode in (2, 3, 4, 5, 6, 8, 9, 11, 12, 14, 15, 16, 17):
    routing_case(ON_950, x=WIDE, quant_mode=_mode)(init_routing_v2)


@case("npu_moe_compute_expert_tokens", sorted_expert_for_source_row=EXPERTS[:0, 0], num_expert=2)
@case(
    "npu_moe_compute_expert_tokens",
    VENDOR,
    sorted_expert_for_source_row=EXPERTS.flatten().sort()[0],
    num_expert=8,
)
def compute_expert_tokens(sorted_expert_for_source_row, num_expert):
    return sorted_expert_for_source_row.bincount(minlength=num_expert).cumsum(0)


RECEIVED = {"expert_token_num_per_rank": torch.tensor([[2, 0, 3], [1, 4, 2]])}


@case(
    "npu_moe_re_routing",
    ON_950,
    **RECEIVED,
    tokens=randn(12, 8, dtype=torch.float8_e5m2),
    idx_type=1,
)
@case("npu_moe_re_routing", **RECEIVED, tokens=randn(12, 8))
@case(
    "npu_moe_re_routing",
    **RECEIVED,
    tokens=integers(-9, 9, 12, 8),
    per_token_scales=uniform(1, 2, 12),
)
def re_routing(tokens, expert_token_num_per_rank, per_token_scales=None, idx_type=0):
    runs = torch.arange(12).split(expert_token_num_per_rank.flatten().tolist())
    order = torch.cat([runs[3 * rank + expert] for expert in range(3) for rank in range(2)])
    scales = None if per_token_scales is None else per_token_scales[order]
    indices = order.argsort() if idx_type else order
    return tokens[order], scales, indices, expert_token_num_per_rank.sum(0)


PLAIN = {"x": randn(8, 32), "expert_idx": EXPERTS, "expert_num": 6}
refuses("npu_moe_init_routing_v2", "expert_num must", **PLAIN | {"expert_num": -1})
refuses("npu_moe_init_routing_v2", "activeExpertRange", **PLAIN, active_expert_range=[2, 7])
refuses("npu_moe_init_routing_v2", "offset when", **PLAIN, quant_mode=0, scale=uniform(1, 2, 1))
refuses("npu_moe_init_routing_v2", "scale.shape", **PLAIN, quant_mode=1, scale=uniform(1, 2, 5, 32))
refuses("npu_moe_init_routing_v2", "expandedXOut", **PLAIN, quant_mode=3)
refuses("npu_moe_init_routing_v2", "activeNum", ON_950, **PLAIN, active_num=5)
refuses(
    "npu_moe_compute_expert_tokens",
    "2048",
    sorted_expert_for_source_row=EXPERTS[0],
    num_expert=2049,
)
refuses("npu_moe_re_routing", "must be 1", **RECEIVED, tokens=randn(12, 8), expert_token_num_type=0)
