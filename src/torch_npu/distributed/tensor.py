"""Lets DTensor run the torch_npu operators, as `_sharding/` says that each may be split."""

import math
from types import SimpleNamespace
from typing import Any

import torch
from torch._ops import OpOverload
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from torch_npu._core.triggers import Trigger, fire
from torch_npu.distributed._sharding import (
    SUM,
    ShardingStrategy,
    sharding_strategies,
)


def _wanted(strategy: ShardingStrategy, name: str, tensor: torch.Tensor) -> Placement:
    dim = strategy.input_dim(name, tensor)
    return Replicate() if dim is None else Shard(dim)


def _as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)


def _on_meta(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_cpu:
        return tensor
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")


def _choose(
    op: OpOverload, named: dict[str, Any], wholes: Any, mesh: Any
) -> list[ShardingStrategy]:
    """For each dimension of the mesh, the strategy that fits and moves the fewest bytes."""
    tensors = [
        (name, leaf)
        for name, value in named.items()
        for leaf in tree_leaves(value)
        if isinstance(leaf, torch.Tensor)
    ]
    written = {argument.name for argument in op._schema.arguments if argument.is_write}

    def cost(strategy: ShardingStrategy, axis: int) -> float:
        moved = 0.0
        for name, tensor in tensors:
            now = tensor.placements[axis] if isinstance(tensor, DTensor) else Replicate()
            if now != _wanted(strategy, name, tensor):
                moved += math.inf if name in written else (now != Replicate()) * tensor.nbytes
        return moved

    chosen: list[ShardingStrategy] = []
    strategies = list(sharding_strategies(op, SimpleNamespace(**named)))
    for axis in range(mesh.ndim):
        parts = mesh.size(axis) * math.prod(
            mesh.shape[i] for i in range(axis) if chosen[i].arguments
        )
        fitting = [strategy for strategy in strategies if strategy.fits(named, wholes, parts)]
        costs = [(cost(strategy, axis), strategy) for strategy in (ShardingStrategy({}), *fitting)]
        least, best = min(costs, key=lambda pair: pair[0])
        if least == math.inf:
            raise RuntimeError(f"{op} cannot write to {', '.join(written)} as it is now sharded")
        chosen.append(best)
    return chosen


def _run_sharded(op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    schema = op._schema.arguments
    named = {argument.name: argument.default_value for argument in schema}
    named |= dict(zip(named, args, strict=False)) | kwargs
    mesh = next(leaf for leaf in tree_leaves(named) if isinstance(leaf, DTensor)).device_mesh
    wholes = _as_tuple(op(**tree_map_only(torch.Tensor, _on_meta, named)))
    strategies = _choose(op, named, wholes, mesh)

    def local(name: str, value: Any) -> Any:
        def part(tensor: torch.Tensor) -> torch.Tensor:
            placements = [_wanted(strategy, name, tensor) for strategy in strategies]
            if not isinstance(tensor, DTensor):
                if not any(placement.is_shard() for placement in placements):
                    return tensor
                tensor = DTensor.from_local(tensor, mesh)
            return tensor.redistribute(mesh, placements)._local_tensor

        parts = math.prod(
            mesh.size(axis) for axis, strategy in enumerate(strategies) if name in strategy.divided
        )
        return value // parts if parts > 1 else tree_map_only(torch.Tensor, part, value)

    def spread(index: int, result: Any) -> Any:
        def join(tensor: Any, whole: Any) -> Any:
            if not isinstance(tensor, torch.Tensor) or tensor.is_cpu:
                return tensor
            dims = [strategy.output_dim(index, whole) for strategy in strategies]
            placements = [
                Replicate() if dim is None else Partial() if dim == SUM else Shard(dim)
                for dim in dims
            ]
            if not any(placement.is_shard() for placement in placements):
                whole = tensor  # whose size may be known only to the device, as a workspace's is
            return DTensor.from_local(
                tensor, mesh, placements, shape=whole.shape, stride=whole.stride()
            )

        return tree_map(join, result, wholes[index])

    with torch.no_grad():
        results = op(**{name: local(name, value) for name, value in named.items()})
        if isinstance(results, tuple):
            return tuple(spread(index, result) for index, result in enumerate(results))
        return spread(0, results)


fire(Trigger.DTENSOR)  # This makes _run_sharded the DTensor handler of each operator.
