"""Operators that are fused with a collective, against formulas in float64. Needs two ranks.

Both ranks draw the inputs of both, and a tensor's first dimension is the rank.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch.utils._pytree import tree_map_only

from tests.ops.harness import assert_close, integers, randn, shuffled, uniform

M, K, N = 6, 256, 8
TOKENS, TOP, EXPERTS = 5, 2, 4


def world() -> str:
    backend: Any = dist.distributed_c10d._get_default_group()._get_backend(torch.device("npu"))
    return str(backend.get_hccl_comm_name(dist.get_rank()))


def call(name: str, *args: Any, **named: Any) -> Any:
    args, named = tree_map_only(torch.Tensor, lambda tensor: tensor.to("npu"), (args, named))
    return getattr(torch.ops.npu, name)(*args, **named)


def close(got: torch.Tensor, want: torch.Tensor) -> None:
    assert_close(got, want.double(), 3e-2 if got.dtype == torch.bfloat16 else 4e-3, "the result")


def all_reduce(x: torch.Tensor, w: torch.Tensor, **named: Any) -> Any:
    rank = dist.get_rank()
    return call("npu_mm_all_reduce_base", x[rank], w[rank], world(), **named)


def summed(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    return (x.double() @ w.double()).sum(0)


def matmul_all_reduce() -> None:
    x, w, bias, x3 = randn(2, M, K), randn(2, K, N), randn(N), randn(M, N)
    close(all_reduce(x, w), summed(x, w))
    close(all_reduce(x, w, bias=bias, x3=x3), summed(x, w) + 2 * (bias.double() + x3))


def weight_quant_matmul_all_reduce() -> None:
    x, w, scale, offset = randn(2, M, K), integers(-9, 9, 2, K, N), randn(N), randn(N)
    got = all_reduce(x, w, antiquant_scale=scale, antiquant_offset=offset)
    close(got, summed(x, (w + offset.double()) * scale))


def quant_matmul_all_reduce() -> None:
    x, w = integers(-9, 9, 2, M, 32), integers(-9, 9, 2, 32, N)
    scale, tokens = uniform(0.01, 0.1, N, dtype=torch.bfloat16), uniform(1, 2, M)
    close(all_reduce(x, w, dequant_scale=scale), summed(x, w) * scale)
    got = all_reduce(x, w, dequant_scale=scale.float(), pertoken_scale=tokens)
    close(got, summed(x, w) * scale * tokens[:, None])


def all_reduce_with_int8_communication() -> None:
    x, w = integers(-9, 9, 2, M, 32), integers(-9, 9, 2, 32, N)
    first, second = (2.0 ** integers(low, low + 3, N).bfloat16() for low in (2, 4))
    sent = (x.double() @ w.double() / first).round().clamp(-128, 127)
    scales = {"comm_quant_scale_1": first, "comm_quant_scale_2": second}
    got = all_reduce(x, w, dequant_scale=torch.ones(N).bfloat16(), **scales)
    close(got, (sent.sum(0) * first / second).round() * second)


def float8_matmul_all_reduce() -> None:
    x, w = (randn(2, *shape, dtype=torch.float8_e4m3fn) for shape in ((M, K), (K, N)))
    left, right = uniform(1, 2, M), uniform(1, 2, N)
    got = all_reduce(x, w, pertoken_scale=left, dequant_scale=right, y_dtype=torch.float32)
    close(got, summed(x, w) * left[:, None] * right)


def gather_and_scatter_matmuls() -> None:
    rank, x, w = dist.get_rank(), randn(2, M, K), randn(2, K, N)
    y, gathered = call("npu_all_gather_base_mm", x[rank], w[rank], world(), 2)
    close(y, x.flatten(0, 1).double() @ w[rank].double())
    close(gathered, x.flatten(0, 1))
    shard = call("npu_mm_reduce_scatter_base", x[rank], w[rank], world(), 2)
    close(shard, summed(x, w).chunk(2)[rank])


def experts_with_an_all_to_all() -> None:
    # The dimensions are the sender, the receiver, the receiver's expert, the row and the column.
    rank, x, w = dist.get_rank(), randn(2, 2, 2, 3, 16), randn(2, 2, 16, N)
    common = w[rank], world(), 2, [3] * 4, [3] * 4
    received = x[:, rank].transpose(0, 1)
    y = call("npu_alltoallv_gmm", x[rank].flatten(0, 2), *common)[0]
    close(y, (received.double() @ w[rank, :, None].double()).flatten(0, 2))
    back = call("npu_gmm_alltoallv", received.flatten(0, 2), *common)[0]
    close(back, (x[rank].double() @ w.double()).flatten(0, 2))


def round_trip(
    dispatch: str, combine: str, *more: torch.Tensor, **named: Any
) -> tuple[Any, torch.Tensor]:
    """Send tokens through experts that double them. Return the result and the expected sums."""
    rank = dist.get_rank()
    x, weights = randn(2, TOKENS, 7168, dtype=torch.bfloat16)[rank], uniform(0.5, 1, TOKENS, TOP)
    ids = torch.stack([shuffled(EXPERTS)[:TOP] for _ in range(TOKENS)])
    named |= {"group_ep": world(), "ep_world_size": 2, "ep_rank_id": rank}
    named |= {"moe_expert_num": EXPERTS}
    rows, _, indices, _, counts, tp_counts, _ = call(dispatch, x, ids, **named)
    named |= {"tp_send_counts": tp_counts}
    got = call(combine, rows * 2, ids, indices, counts, weights, *more, **named)
    return got, 2 * x.double() * weights.sum(1, keepdim=True)


def dispatch_and_combine() -> None:
    close(*round_trip("npu_moe_distribute_dispatch", "npu_moe_distribute_combine"))


def dispatch_and_combine_v2() -> None:
    names = "npu_moe_distribute_dispatch_v2", "npu_moe_distribute_combine_v2"
    close(*round_trip(*names))
    close(*round_trip(*names, zero_expert_num=1))


def combine_add_rms_norm() -> None:
    residual, gamma = (randn(*shape, dtype=torch.bfloat16) for shape in ((TOKENS, 1, 7168), [7168]))
    names = "npu_moe_distribute_dispatch_v2", "npu_moe_distribute_combine_add_rms_norm"
    (y, _, x), sums = round_trip(*names, residual, gamma)
    total = sums.unsqueeze(1) + residual
    close(x, total)
    close(y, torch.rms_norm(total, (7168,), gamma.double(), 1e-6))


PROGRAMS: dict[str, list[Callable[[], None]]] = {
    "A2": [
        matmul_all_reduce,
        weight_quant_matmul_all_reduce,
        quant_matmul_all_reduce,
        all_reduce_with_int8_communication,
        gather_and_scatter_matmuls,
        dispatch_and_combine_v2,
    ],
    "950": [
        float8_matmul_all_reduce,
        experts_with_an_all_to_all,
        dispatch_and_combine,
        dispatch_and_combine_v2,
        combine_add_rms_norm,
    ],
}
