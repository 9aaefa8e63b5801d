"""DTensor handlers for the matmuls that are fused with an all-gather or a reduce-scatter.

On DTensors both compute `self @ x2` of the whole tensors. The operator's own collective runs along
the mesh dimension whose communicator is `hcom`, and the tensors are replicated along the others.
"""

from typing import Any

import torch
from torch._ops import OpOverload
from torch.distributed.tensor import DTensor, Shard

from torch_npu.distributed._dtensor.custom_operators import (
    mesh_of,
    named_arguments,
    run_with_strategies,
)
from torch_npu.distributed._sharding import ShardingStrategy


def _mesh_dim_of_communicator(op: OpOverload, named: dict[str, Any]) -> int:
    mesh = mesh_of(named)
    for dim in range(mesh.ndim):
        backend: Any = mesh.get_group(dim)._get_backend(torch.device("npu"))
        if backend.get_hccl_comm_name(0, init_comm=False) == named["hcom"]:
            return dim
    raise ValueError(
        f"{op}: hcom {named['hcom']!r} is not the communicator of a dimension of {mesh}"
    )


def _run(op: OpOverload, named: dict[str, Any], along: int, strategy: ShardingStrategy) -> Any:
    mesh, x, weight = mesh_of(named), named["self"], named["x2"]
    if x.ndim != 2 or weight.ndim != 2:
        raise ValueError(f"{op}: self and x2 must be matrices, not {x.shape} and {weight.shape}")
    ranks = mesh.size(along)
    for dim in {0, strategy.arguments["self"]}:
        if x.shape[dim] % ranks:
            raise ValueError(
                f"{op}: {ranks} ranks cannot divide dimension {dim} of self, {x.shape}"
            )
    strategies = [strategy if dim == along else ShardingStrategy({}) for dim in range(mesh.ndim)]
    product = torch.empty(x.shape[0], weight.shape[1], device="meta")
    gathered = torch.empty(x.shape, device="meta")
    return run_with_strategies(op, named, strategies, (product, gathered))


def _all_gather_matmul(op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The rows of `self` are gathered. The result is sharded by columns if `x2` is."""
    named = named_arguments(op, args, kwargs)
    along, weight = _mesh_dim_of_communicator(op, named), named["x2"]
    strategy = ShardingStrategy({"self": 0, "x1_scale": 0})
    if (
        isinstance(weight, DTensor)
        and weight.placements[along] == Shard(1)
        and weight.shape[1] % weight.device_mesh.size(along) == 0
    ):
        strategy = ShardingStrategy(strategy.arguments | {"x2": 1, "x2_scale": -1, "bias": 0}, (1,))
    return _run(op, named, along, strategy)


def _matmul_reduce_scatter(op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The inner dimension is sharded, and the result is sharded by rows.

    Each rank scales its own partial product, so `x1_scale` has a column for each rank, and
    `x2_scale` a row. A scale with only one is shared by all ranks. `bias` is the ranks' biases,
    concatenated.
    """
    named = named_arguments(op, args, kwargs)
    dims = {"self": 1, "x2": 0, "bias": 0, "x1_scale": 1, "x2_scale": -2}
    return _run(op, named, _mesh_dim_of_communicator(op, named), ShardingStrategy(dims, (0,)))


HANDLERS = {
    torch.ops.npu.npu_all_gather_base_mm.default: _all_gather_matmul,
    torch.ops.npu.npu_mm_reduce_scatter_base.default: _matmul_reduce_scatter,
}
