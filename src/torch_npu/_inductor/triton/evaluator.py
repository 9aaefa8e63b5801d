"""Computes what a kernel computes with one aclnn operator for each step, on whole tensors."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor

from torch_npu._compiler.overlap import storage_id

_SAME_NAME = """
    abs add atan bitwise_and bitwise_not bitwise_or bitwise_xor ceil cos eq erf exp exp2 floor ge gt
    isinf isnan le log log1p log2 logical_and logical_not logical_or logical_xor lt maximum minimum
    mul ne neg pow reciprocal relu rsqrt sigmoid sign sin sqrt square sub tan tanh where
"""
# Maps Inductor's pointwise operations to torch's.
FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    **{name: getattr(torch, name) for name in _SAME_NAME.split()},
    "and_": torch.bitwise_and,
    "or_": torch.bitwise_or,
    "xor": torch.bitwise_xor,
    "truediv": torch.div,
    "div_rn": torch.div,
    "fma": lambda a, b, c: a * b + c,
    "identity": lambda a: a,
}
_REDUCTIONS: dict[str, Callable[..., Tensor]] = {
    "sum": torch.sum,
    "max": torch.amax,
    "min": torch.amin,
    "any": torch.any,
}
# The most elements that are computed at once, which bounds the memory of the temporaries.
_SLAB = 1 << 23


def _extreme(of_numbers: Any, of_tensors: Any, *values: Any) -> Any:
    tensors = [x for x in values if isinstance(x, Tensor)]
    if not tensors:
        return of_numbers(values)
    numbers = [torch.full_like(tensors[0], x) for x in values if not isinstance(x, Tensor)]
    return reduce(of_tensors, [*tensors, *numbers])


# The names that a formula may use. An index in it is a number or a tensor.
SCOPE = {
    "torch": torch,
    "math": math,
    "min": partial(_extreme, min, torch.minimum),
    "max": partial(_extreme, max, torch.maximum),
}


def slabs(sizes: Sequence[int], parallel_axes: int) -> Iterator[list[range]]:
    """Split the iterations along the longest parallel axis. Yield the range of each axis."""
    ranges = list(map(range, sizes))
    if not parallel_axes:
        yield ranges
        return
    axis = max(range(parallel_axes), key=sizes.__getitem__)
    length = max(_SLAB * sizes[axis] // max(math.prod(sizes), 1), 1)
    for start in range(0, sizes[axis], length):
        yield [*ranges[:axis], ranges[axis][start : start + length], *ranges[axis + 1 :]]


def _whole_storage(tensor: Tensor) -> Tensor:
    return tensor.as_strided([tensor.untyped_storage().nbytes() // tensor.itemsize], [1], 0)


class Evaluator:
    """Has a method for each kind of step. A value has one dimension for each of the kernel's axes.

    A place in a tensor is an offset and strides, or else a tensor of indices and None.
    """

    def __init__(
        self,
        ranges: list[range],
        parallel_axes: int,
        device: torch.device,
        sources: dict[int, Tensor],
    ) -> None:
        self.sources = sources  # Maps the id of an overwritten tensor to a copy of its old values.
        self.ranges = ranges
        self.reduced = list(range(parallel_axes, len(ranges)))
        self.device = device
        self.stores: dict[Any, tuple[Tensor, Tensor | None, Any]] = {}

    def axis(self, position: int) -> Tensor:
        part = self.ranges[position]
        shape = [len(part) if i == position else 1 for i in range(len(self.ranges))]
        return torch.arange(part.start, part.stop, device=self.device).view(shape)

    def _tensor(self, value: Any, dtype: torch.dtype) -> Tensor:
        if isinstance(value, Tensor):
            return value.to(dtype)
        # A number that is out of range overflows as in a kernel, whereas `full` would refuse it.
        wide = torch.float64 if isinstance(value, float) else torch.int64
        value = torch.tensor(value, dtype=wide, device="cpu").to(dtype).item()
        return torch.full([1] * len(self.ranges), value, dtype=dtype, device=self.device)

    def constant(self, value: Any, dtype: torch.dtype) -> Any:
        return self._tensor(value, dtype)

    index = constant

    def _view(self, tensor: Tensor, offset: int, strides: list[int]) -> Tensor:
        pairs = list(zip(self.ranges, strides, strict=True))
        offset += int(tensor.storage_offset()) + sum(part.start * stride for part, stride in pairs)
        shape = [len(part) if stride else 1 for part, stride in pairs]
        return tensor.as_strided(shape, strides, offset)

    def load(self, tensor: Tensor, index: Any, strides: list[int] | None, *masks: Any) -> Any:
        tensor = self.sources.get(id(tensor), tensor)
        if strides is not None:
            return self._view(tensor, index, strides)
        if not (storage := _whole_storage(tensor)).numel():  # The masks exclude everything.
            return self._tensor(0, tensor.dtype)
        index = self._tensor(index, torch.int64) + tensor.storage_offset()
        return storage[reduce(operator.mul, masks, index)]

    def store(self, tensor: Tensor, index: Any, strides: list[int] | None, value: Any) -> None:
        """Note a store. It is delayed, since a loaded value is a view of what it may overwrite."""
        if strides is None:
            indices = index + tensor.storage_offset()
            self.stores[len(self.stores)] = _whole_storage(tensor), indices, value
        else:
            place = tensor.data_ptr(), index, *strides
            self.stores[place] = self._view(tensor, index, strides), None, value

    def apply(self, name: str, *operands: Any) -> Any:
        return FUNCTIONS[name](*operands)

    def cast(self, value: Any, dtype: torch.dtype) -> Any:
        return value.to(dtype)

    def reload(self, value: Any, dtype: torch.dtype) -> Any:
        """Return a value that was stored in a 16-bit tensor. A kernel may or may not round it."""
        return value

    def masked(self, mask: Any, value: Any, other: Any) -> Any:
        return torch.where(mask, value, self._tensor(other, value.dtype))

    def reduce(self, kind: str, value: Any) -> Any:
        shape = [len(x) if i in self.reduced else -1 for i, x in enumerate(self.ranges)]
        return _REDUCTIONS[kind](value.expand(shape), self.reduced, keepdim=True).to(value.dtype)

    def finish(self) -> None:
        """Carry out the stores."""
        written = {storage_id(target) for target, _, _ in self.stores.values()}
        stores = [
            (target, indices, value.clone() if storage_id(value) in written else value)
            for target, indices, value in self.stores.values()
        ]
        for target, indices, value in stores:
            if indices is None:
                target.copy_(value)
            else:
                target[indices] = value.to(target.dtype)
