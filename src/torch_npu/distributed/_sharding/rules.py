"""The types and helpers with which sharding rules are written, and the registry of the rules."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch._ops import OpOverload
from torch.utils._pytree import tree_leaves

# Stands in for an output's dimension when each rank holds a partial sum of that output.
SUM = 1000


@dataclass
class ShardingStrategy:
    """The dimension along which each argument and each output is sharded.

    A tensor that is not listed is replicated, and so is an argument of size 1 in its dimension.
    """

    arguments: dict[str, int]
    outputs: tuple[int | None, ...] = ()
    divided: tuple[str, ...] = ()  # These integer arguments, such as a head count, are divided.

    def input_dim(self, name: str, tensor: torch.Tensor) -> int | None:
        """Return the sharded dimension of an argument, or None if it is replicated."""
        dim = self.arguments.get(name)
        if dim is None or not -tensor.ndim <= dim < tensor.ndim or tensor.shape[dim] <= 1:
            return None
        return dim % tensor.ndim

    def output_dim(self, index: int, tensor: torch.Tensor) -> int | None:
        """Return an output's sharded dimension, SUM or None. An empty placeholder is replicated."""
        dim = self.outputs[index] if index < len(self.outputs) else None
        if dim == SUM:
            return SUM if tensor.numel() > 0 else None
        if dim is None or not -tensor.ndim <= dim < tensor.ndim or tensor.shape[dim] == 0:
            return None
        return dim % tensor.ndim

    def fits(self, named: dict[str, Any], outputs: tuple[Any, ...], shards: int) -> bool:
        """Return whether the call can be split into that many shards.

        All sharded sizes and divided counts must be multiples of it. Uneven shards are allowed only
        if the sizes are all equal and no count is divided.
        """
        sizes = [
            tensor.shape[dim]
            for name in self.arguments
            for tensor in tree_leaves(named.get(name))
            if tensor is not None and (dim := self.input_dim(name, tensor)) is not None
        ]
        if not sizes:
            return False
        sizes += [
            tensor.shape[dim]
            for index, output in enumerate(outputs)
            for tensor in tree_leaves(output)
            if isinstance(tensor, torch.Tensor)
            and (dim := self.output_dim(index, tensor)) not in (None, SUM)
        ]
        counts = [named[name] for name in self.divided if name in named]
        return all(size % shards == 0 for size in sizes + counts) or (
            not counts and all(size == sizes[0] for size in sizes)
        )


# A rule takes a call's arguments as attributes, and yields the strategies that are valid for it.
Rule = Callable[[Any], Iterable[ShardingStrategy]]
_RULES: dict[str, Rule] = {}


def sharding_rule(*operators: str) -> Callable[[Rule], Rule]:
    """Return a decorator that registers a rule for the named operators."""

    def register(function: Rule) -> Rule:
        _RULES.update(dict.fromkeys(operators, function))
        return function

    return register


def shard_along(names: str, dim: int, *outputs: int | None) -> ShardingStrategy:
    """Return a strategy that shards the named arguments along `dim`, and the outputs as given."""
    return ShardingStrategy(dict.fromkeys(names.split(), dim), outputs)


def shard_rows(operators: str, names: str, outputs: int = 1, inner: int = 1) -> None:
    """Register a rule for operators that treat each row independently.

    The named arguments and the outputs can be sharded along any dimension of the first named
    argument, except its last `inner` ones.
    """

    @sharding_rule(*operators.split())
    def split(a: Any) -> Iterator[ShardingStrategy]:
        for dim in range(getattr(a, names.split()[0]).ndim - inner):
            yield shard_along(names, dim, *[dim] * outputs)


def has_rule(op: OpOverload) -> bool:
    """Return whether a rule is registered for the operator."""
    return op.name().partition("::")[2] in _RULES


def sharding_strategies(op: OpOverload, arguments: Any) -> Iterable[ShardingStrategy]:
    """Return the valid strategies for a call, whose arguments are given as attributes."""
    found = _RULES.get(op.name().partition("::")[2])
    return found(arguments) if found else ()


def primitive_operators() -> Iterator[OpOverload]:
    """Yield the torch_npu operators that DTensor sees, which are those with a meta kernel."""
    for qualified in torch._C._dispatch_get_all_op_names():
        namespace, _, name = qualified.partition("::")
        has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
        if namespace in ("npu", "atb") and has_kernel(qualified, "Meta"):
            name, _, overload = name.partition(".")
            yield getattr(getattr(getattr(torch.ops, namespace), name), overload or "default")
