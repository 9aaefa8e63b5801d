"""Lets DTensor run the torch_npu operators, using the sharding strategies in `_sharding`."""

import math
from types import SimpleNamespace
from typing import Any

import torch
from torch._ops import OpOverload
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from torch_npu.distributed._sharding import (
    SUM,
    ShardingStrategy,
    sharding_strategies,
)


def _input_placement(strategy: ShardingStrategy, name: str, tensor: torch.Tensor) -> Placement:
    dim = strategy.input_dim(name, tensor)
    return Replicate() if dim is None else Shard(dim)


def _as_tuple(outputs: Any) -> tuple[Any, ...]:
    return outputs if isinstance(outputs, tuple) else (outputs,)


def _on_meta(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_cpu:
        return tensor
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")


def _bytes(tensor: torch.Tensor) -> int:
    """Return the tensor's size. In a trace with dynamic shapes, that of the example is used."""
    count: Any = tensor.numel()
    return int(count if isinstance(count, int) else count.node.hint or 1) * tensor.itemsize


def _choose_strategies(
    op: OpOverload, named: dict[str, Any], global_outputs: Any, mesh: DeviceMesh
) -> list[ShardingStrategy]:
    """For each mesh dimension, choose the valid strategy that redistributes the fewest bytes."""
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
            if now != _input_placement(strategy, name, tensor):
                moved += math.inf if name in written else (now != Replicate()) * _bytes(tensor)
        return moved

    chosen: list[ShardingStrategy] = []
    strategies = list(sharding_strategies(op, SimpleNamespace(**named)))
    for axis in range(mesh.ndim):
        shards = mesh.size(axis) * math.prod(
            mesh.shape[i] for i in range(axis) if chosen[i].arguments
        )
        fitting = [
            strategy for strategy in strategies if strategy.fits(named, global_outputs, shards)
        ]
        costs = [(cost(strategy, axis), strategy) for strategy in (ShardingStrategy({}), *fitting)]
        least, best = min(costs, key=lambda pair: pair[0])
        if least == math.inf:
            raise RuntimeError(f"{op} cannot write to {', '.join(written)} as it is now sharded")
        chosen.append(best)
    return chosen


def named_arguments(
    op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> dict[str, Any]:
    """Return all the arguments of a call by name, with the defaults filled in."""
    named = {argument.name: argument.default_value for argument in op._schema.arguments}
    return named | dict(zip(named, args, strict=False)) | kwargs


def mesh_of(named: dict[str, Any]) -> DeviceMesh:
    """Return the mesh of the first DTensor among the arguments."""
    return next(leaf for leaf in tree_leaves(named) if isinstance(leaf, DTensor)).device_mesh


def meta_outputs(op: OpOverload, named: dict[str, Any]) -> tuple[Any, ...]:
    """Return the outputs that the operator would give for the whole tensors, on the meta device."""
    return _as_tuple(op(**tree_map_only(torch.Tensor, _on_meta, named)))


def run_sharded(op: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run the operator with its cheapest strategies. This is a handler for DTensor's dispatcher."""
    named = named_arguments(op, args, kwargs)
    global_outputs = meta_outputs(op, named)
    strategies = _choose_strategies(op, named, global_outputs, mesh_of(named))
    return run_with_strategies(op, named, strategies, global_outputs)


def run_with_strategies(
    op: OpOverload,
    named: dict[str, Any],
    strategies: list[ShardingStrategy],
    global_outputs: tuple[Any, ...],
) -> Any:
    """Redistribute the inputs, run the operator on the local shards, and wrap its outputs.

    `strategies` has one entry for each dimension of the mesh.
    """
    mesh = mesh_of(named)

    def local(name: str, value: Any) -> Any:
        def to_local(tensor: torch.Tensor) -> torch.Tensor:
            placements = [_input_placement(strategy, name, tensor) for strategy in strategies]
            if not isinstance(tensor, DTensor):
                if not any(placement.is_shard() for placement in placements):
                    return tensor
                tensor = DTensor.from_local(tensor, mesh)
            return tensor.redistribute(mesh, placements)._local_tensor

        shards = math.prod(
            mesh.size(axis) for axis, strategy in enumerate(strategies) if name in strategy.divided
        )
        return value // shards if shards > 1 else tree_map_only(torch.Tensor, to_local, value)

    def to_dtensors(index: int, output: Any) -> Any:
        def to_dtensor(tensor: Any, global_output: Any) -> Any:
            if not isinstance(tensor, torch.Tensor) or tensor.is_cpu:
                return tensor
            dims = [strategy.output_dim(index, global_output) for strategy in strategies]
            placements = [
                Replicate() if dim is None else Partial() if dim == SUM else Shard(dim)
                for dim in dims
            ]
            if not any(placement.is_shard() for placement in placements):
                # The meta kernel may not know the size, as for a workspace.
                global_output = tensor
            return DTensor.from_local(
                tensor, mesh, placements, shape=global_output.shape, stride=global_output.stride()
            )

        return tree_map(to_dtensor, output, global_outputs[index])

    with torch.no_grad():
        outputs = op(**{name: local(name, value) for name, value in named.items()})
        if isinstance(outputs, tuple):
            return tuple(to_dtensors(index, output) for index, output in enumerate(outputs))
        return to_dtensors(0, outputs)
