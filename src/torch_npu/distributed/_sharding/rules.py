"""How a sharding rule is written."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch._ops import OpOverload
from torch.utils._pytree import tree_leaves

SUM = 1000  # in place of a result's dimension: the ranks' results add up to the whole


@dataclass
class ShardingStrategy:
    """The dimension along which each tensor is split. The others, and size 1, stay whole."""

    arguments: dict[str, int]
    results: tuple[int | None, ...] = ()
    divided: tuple[str, ...] = ()  # integer arguments, such as a count of heads

    def input_dim(self, name: str, tensor: torch.Tensor) -> int | None:
        dim = self.arguments.get(name)
        if dim is None or not -tensor.ndim <= dim < tensor.ndim or tensor.shape[dim] <= 1:
            return None
        return dim % tensor.ndim

    def output_dim(self, index: int, tensor: torch.Tensor) -> int | None:
        """A placeholder for an unwanted result stays whole."""
        dim = self.results[index] if index < len(self.results) else None
        if dim == SUM:
            return SUM if tensor.numel() > 0 else None
        if dim is None or not -tensor.ndim <= dim < tensor.ndim or tensor.shape[dim] == 0:
            return None
        return dim % tensor.ndim

    def fits(self, named: dict[str, Any], results: tuple[Any, ...], parts: int) -> bool:
        """All sizes and counts divide evenly, or there is one size, which then may not."""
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
            for index, result in enumerate(results)
            for tensor in tree_leaves(result)
            if isinstance(tensor, torch.Tensor)
            and (dim := self.output_dim(index, tensor)) not in (None, SUM)
        ]
        counts = [named[name] for name in self.divided if name in named]
        return all(size % parts == 0 for size in sizes + counts) or (
            not counts and len(set(sizes)) == 1
        )


# Takes the arguments of a call as attributes.
Rule = Callable[[Any], Iterable[ShardingStrategy]]
_RULES: dict[str, Rule] = {}


def sharding_rule(*operators: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        _RULES.update(dict.fromkeys(operators, function))
        return function

    return register


def shard_along(names: str, dim: int, *results: int | None) -> ShardingStrategy:
    return ShardingStrategy(dict.fromkeys(names.split(), dim), results)


def shard_rows(operators: str, names: str, results: int = 1, inner: int = 1) -> None:
    """These tensors and the results share all but the last `inner` dimensions of the first."""

    @sharding_rule(*operators.split())
    def split(a: Any) -> Iterator[ShardingStrategy]:
        for dim in range(getattr(a, names.split()[0]).ndim - inner):
            yield shard_along(names, dim, *[dim] * results)


def sharding_strategies(op: OpOverload, arguments: Any) -> Iterable[ShardingStrategy]:
    found = _RULES.get(op.name().partition("::")[2])
    return found(arguments) if found else ()


def primitive_operators() -> Iterator[OpOverload]:
    for qualified in torch._C._dispatch_get_all_op_names():
        namespace, _, name = qualified.partition("::")
        has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
        if namespace in ("npu", "atb") and has_kernel(qualified, "Meta"):
            name, _, overload = name.partition(".")
            yield getattr(getattr(getattr(torch.ops, namespace), name), overload or "default")
